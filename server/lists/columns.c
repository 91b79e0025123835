#include "server/lists/columns.h"

#include <csv.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>

enum {
    MAX_TITLE_ROWS = 100,
    SUSPECT_ROWS = 10, /* How many rows are examined for signs of another delimiter. */
    MAX_SHOWN = 360,   /* Bytes of cells in a message. */
    MAX_CELL_SHOWN = 60,
    STRICT = CSV_STRICT | CSV_STRICT_FINI,
};

/* Columns count from 1, so that 0 is none. */
struct row {
    uint64_t line;
    size_t size;
    size_t n_cells;
    size_t width;        /* The last column that is not empty. */
    size_t named;        /* The first column that holds the name asked for. */
    size_t named_again;  /* Another one. */
    const char *advice;  /* other_delimiter of the first cell, until the column is found. */
    struct buffer item;  /* The cell in the chosen column. */
    struct buffer shown; /* The cells as a message shows them; kept only before the first item. */
};

struct list_columns {
    struct list_problem *problem;
    const struct list_options *options;
    struct csv_parser parser;
    locale_t utf8;

    const char *name; /* NULL if the column was given by number, or not at all. */
    size_t column;    /* Known from the start if it was given by number. */
    bool found;       /* A row has had the column. */
    bool has_items;
    uint64_t n_rows;
    uint64_t header_line;
    size_t header_cells; /* 0 without a header. */
    bool header_alone;   /* Only its first cell has text. */
    struct row row;
    struct row widest; /* Of the rows passed over in search of the column. */
};

/* Options */

static bool has_extension(const char *name, const char *extension)
{
    if (name == NULL)
        return false;
    size_t size = strlen(name);
    if (size >= strlen(".gz") && strcasecmp(name + size - strlen(".gz"), ".gz") == 0)
        size -= strlen(".gz");
    return size >= strlen(extension) &&
           strncasecmp(name + size - strlen(extension), extension, strlen(extension)) == 0;
}

bool list_has_columns(const struct list_options *options)
{
    if (options->format != NULL)
        return strcasecmp(options->format, "lines") != 0;
    return options->column != NULL || options->delimiter != NULL ||
           (!options->raw &&
            (has_extension(options->name, ".csv") || has_extension(options->name, ".tsv")));
}

/* 0 if the option is not a delimiter. */
static unsigned char delimiter_of(const struct list_options *options)
{
    const char *const text = options->delimiter;
    if (text == NULL)
        return (options->format != NULL ? strcasecmp(options->format, "tsv") == 0
                                        : has_extension(options->name, ".tsv"))
                   ? '\t'
                   : ',';
    if (strcmp(text, "\\t") == 0 || strcasecmp(text, "tab") == 0)
        return '\t';
    const unsigned char first = (unsigned char)text[0];
    return strlen(text) == 1 && first < 0x80 && strchr("\"\r\n", first) == NULL ? first : 0;
}

static bool is_number(const char *text)
{
    return text[strspn(text, "0123456789")] == '\0';
}

const char *list_columns_problem(const struct list_options *options)
{
    if (options->column != NULL && is_number(options->column) &&
        strtoull(options->column, NULL, 10) == 0)
        return "--column takes a name, or a number from 1";
    if (delimiter_of(options) == 0)
        return "--delimiter takes \"tab\", or one ASCII character that is not a quote or line end";
    return NULL;
}

static int is_never_space(unsigned char c)
{
    (void)c;
    return false;
}

struct list_columns *list_columns_create(struct list_problem *problem)
{
    struct list_columns *const columns = calloc(1, sizeof *columns);
    if (columns == NULL)
        return NULL;
    const struct list_options *const options = columns->options = problem->options;
    columns->problem = problem;
    if (options->column != NULL && is_number(options->column))
        columns->column = strtoull(options->column, NULL, 10);
    else
        columns->name = options->column;
    columns->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

    csv_init(&columns->parser, STRICT);
    csv_set_delim(&columns->parser, delimiter_of(options));
    csv_set_blk_size(&columns->parser, LIST_CHUNK);
    if (options->raw)
        csv_set_space_func(&columns->parser, is_never_space);
    return columns;
}

void list_columns_destroy(struct list_columns *columns)
{
    if (columns == NULL)
        return;
    csv_free(&columns->parser);
    if (columns->utf8 != NULL)
        freelocale(columns->utf8);
    buffer_fini(&columns->row.item);
    buffer_fini(&columns->row.shown);
    buffer_fini(&columns->widest.shown);
    free(columns);
}

/* Cells */

/* Takes a character off the front, in lower case. A byte that begins none stands for itself. */
static wint_t take_folded(struct bytes *text)
{
    wchar_t letter;
    size_t size = mbrtowc(&letter, text->data, text->size, &(mbstate_t){0});
    if (size == 0 || size > text->size) {
        letter = (unsigned char)text->data[0];
        size = 1;
    }
    *text = (struct bytes){text->data + size, text->size - size};
    return towlower(towupper((wint_t)letter));
}

static bool is_name(const struct list_columns *columns, struct bytes cell)
{
    struct bytes name = list_trim(bytes_of(columns->name));
    cell = list_trim(cell);
    locale_t before = uselocale(columns->utf8);
    bool same = true;
    while (same && name.size > 0 && cell.size > 0)
        same = take_folded(&name) == take_folded(&cell);
    uselocale(before);
    return same && name.size == 0 && cell.size == 0;
}

static void show_cell(struct buffer *shown, size_t column, struct bytes cell)
{
    if (shown->size > MAX_SHOWN)
        return;
    size_t size = min_u64(cell.size, MAX_CELL_SHOWN);
    while (size > 0 && size < cell.size && (cell.data[size] & 0xc0) == 0x80)
        size--; /* To the start of a character. */
    buffer_printf(shown, "%s%zu \"%.*s%s\"", column > 1 ? ", " : "", column, (int)size, cell.data,
                  size < cell.size ? "..." : "");
    if (shown->size > MAX_SHOWN)
        buffer_printf(shown, ", ...");
}

/* How to ask for a delimiter that the text holds, if the user chose none; otherwise NULL. */
static const char *other_delimiter(const struct list_columns *columns, struct bytes text)
{
    static const struct {
        char delimiter;
        const char *advice;
    } usual[] = {{';', " --delimiter ';'"}, {'\t', " --delimiter tab"}, {'|', " --delimiter '|'"}};

    for (size_t i = 0; i < COUNT_OF(usual) && columns->options->delimiter == NULL; i++) {
        if (text.size > 0 && memchr(text.data, usual[i].delimiter, text.size) != NULL)
            return usual[i].advice;
    }
    return NULL;
}

static void on_cell(void *data, size_t size, void *context)
{
    struct list_columns *const columns = context;
    struct row *const row = &columns->row;
    struct bytes cell = {data, size};
    if (!columns->options->raw)
        cell = list_trim(cell);

    row->n_cells++;
    if (cell.size > 0)
        row->width = row->n_cells;
    if (row->n_cells == columns->column)
        buffer_append(&row->item, cell.data, cell.size);
    if (columns->has_items)
        return;
    if (row->n_cells == 1 && !columns->found)
        row->advice = other_delimiter(columns, cell);
    show_cell(&row->shown, row->n_cells, cell);
    if (columns->name != NULL && is_name(columns, cell))
        *(row->named == 0 ? &row->named : &row->named_again) = row->n_cells;
}

/* Rows */

static bool fail_not_found(struct list_columns *columns)
{
    const struct row *const row = &columns->widest;
    const char *const column = columns->options->column;
    const char *const advice = other_delimiter(columns, buffer_bytes(&row->shown));
    return list_fail(columns->problem, STATUS_MISSING,
                     "%s%.80s%s; line %" PRIu64 " has %s; choose one with --column NAME or "
                     "--column N%s%s",
                     column != NULL ? "there is no column \"" : "no column was chosen",
                     column != NULL ? column : "", column != NULL ? "\"" : "", row->line,
                     row->shown.data, advice != NULL ? ", and try" : "",
                     advice != NULL ? advice : "");
}

static bool pass_over(struct list_columns *columns)
{
    const struct row *const row = &columns->row;
    struct row *const widest = &columns->widest;
    /* A row that another delimiter would split is the likelier header, however narrow it seems. */
    if (row->width > widest->width &&
        other_delimiter(columns, buffer_bytes(&widest->shown)) == NULL) {
        widest->line = row->line;
        widest->width = row->width;
        widest->shown.size = 0;
        buffer_printf(&widest->shown, "%s", row->shown.data);
    }
    if (widest->shown.failed)
        return list_fail_nomem(columns->problem);
    return columns->n_rows <= MAX_TITLE_ROWS || fail_not_found(columns);
}

static bool take_header(struct list_columns *columns)
{
    const struct row *const row = &columns->row;
    if (row->named_again != 0)
        return list_fail(columns->problem, STATUS_RANGE,
                         "line %" PRIu64 " names both column %zu and column %zu \"%.80s\"; "
                         "choose one with --column N --header",
                         row->line, row->named, row->named_again, columns->name);
    if (columns->name != NULL)
        columns->column = row->named;
    columns->found = true;
    columns->header_line = row->line;
    columns->header_alone = row->width == 1;
    /* With no name to go by, a lone cell padded with empty ones is as likely to be a title. */
    columns->header_cells = columns->header_alone && columns->name == NULL ? 1 : row->n_cells;
    return true;
}

static bool is_header(const struct list_columns *columns)
{
    const struct row *const row = &columns->row;
    if (columns->name == NULL)
        return columns->options->header && !columns->found && columns->column != 0 &&
               row->width >= columns->column;
    /* A title may be the column's very name, but then a wider row that follows has it too. */
    return row->named != 0 && (!columns->found || (columns->header_alone && row->width > 1));
}

static bool fail_delimiter(struct list_columns *columns, const char *advice)
{
    return list_fail(columns->problem, STATUS_RANGE,
                     "line %" PRIu64 " seems to have another delimiter; give%s or, if that is part "
                     "of a cell, the --delimiter that the file does use",
                     columns->row.line, advice);
}

/* A row of another shape has its cells in other columns, or was split at the wrong delimiter. */
static bool check_shape(struct list_columns *columns)
{
    const struct row *const row = &columns->row;
    if (row->n_cells < columns->column)
        return list_fail(columns->problem, STATUS_CORRUPT,
                         "line %" PRIu64 " ends after column %zu, and the items are in column %zu; "
                         "mend the line, or skip it with --comment",
                         row->line, row->n_cells, columns->column);
    if (columns->header_cells != 0 && row->width > columns->header_cells)
        return list_fail(columns->problem, STATUS_CORRUPT,
                         "line %" PRIu64 " has %zu columns, but the header on line %" PRIu64
                         " has %zu; quote the cells that hold the delimiter or, if that header is "
                         "a title, give --column NAME",
                         row->line, row->width, columns->header_line, columns->header_cells);

    const bool suspect = columns->name == NULL && columns->n_rows <= SUSPECT_ROWS;
    const char *const advice = suspect ? other_delimiter(columns, buffer_bytes(&row->item)) : NULL;
    return advice == NULL || fail_delimiter(columns, advice);
}

static enum list_row finish_row(struct list_columns *columns, struct buffer *items)
{
    const struct row *const row = &columns->row;
    if (row->width == 0)
        return ROW_SKIPPED;
    columns->n_rows++;
    /* Decimal commas can lend a file of semicolons the numbered column. */
    if (columns->column > 1 && row->n_cells >= columns->column && row->advice != NULL) {
        fail_delimiter(columns, row->advice);
        return ROW_FAILED;
    }
    if (is_header(columns))
        return take_header(columns) ? ROW_SKIPPED : ROW_FAILED;

    if (!columns->options->header && columns->column != 0 && row->n_cells >= columns->column)
        columns->found = true;
    if (!columns->found)
        return pass_over(columns) ? ROW_SKIPPED : ROW_FAILED;
    if (!check_shape(columns))
        return ROW_FAILED;
    if (row->item.size == 0)
        return ROW_SKIPPED;
    columns->has_items = true;
    buffer_append(items, row->item.data, row->item.size);
    return ROW_ITEM;
}

static bool fail_quotes(struct list_columns *columns, const char *what)
{
    return list_fail(columns->problem, STATUS_CORRUPT,
                     "a quote opened on line %" PRIu64 " %s; inside a quoted cell, write each "
                     "quote twice",
                     columns->row.line, what);
}

/* Strictly, or a stray quote would swallow the rows after it. But a quote in the middle of a bare
 * cell, as in 5" disk, can only mean itself. */
static bool parse(struct list_columns *columns, struct bytes text)
{
    struct csv_parser *const parser = &columns->parser;
    size_t done = 0;
    for (;;) {
        done += csv_parse(parser, text.data + done, text.size - done, on_cell, NULL, columns);
        if (done == text.size)
            return true;
        if (csv_error(parser) != CSV_EPARSE)
            return list_fail_nomem(columns->problem);
        if (parser->quoted)
            return fail_quotes(columns, "closes in the middle of a cell");
        csv_set_opts(parser, 0);
        done += csv_parse(parser, text.data + done, 1, on_cell, NULL, columns);
        csv_set_opts(parser, STRICT);
    }
}

static bool parse_line(struct list_columns *columns, const struct list_line *line)
{
    struct row *const row = &columns->row;
    if (row->size + line->text.size > LIST_MAX_LINE)
        return fail_quotes(columns, "is still open after 1 MiB, the limit for a row");
    const struct bytes whole = {line->text.data, line->text.size + line->ending_size};
    row->size += whole.size;
    if (!parse(columns, whole) || (line->ending_size == 0 && !parse(columns, bytes_of("\n"))))
        return false;
    return (!row->item.failed && !row->shown.failed) || list_fail_nomem(columns->problem);
}

enum list_row list_columns_feed(struct list_columns *columns, const struct list_line *line,
                                struct buffer *items)
{
    struct row *const row = &columns->row;
    if (!list_columns_in_quotes(columns)) {
        row->item.size = row->shown.size = 0;
        *row = (struct row){.line = line->number, .item = row->item, .shown = row->shown};
    }

    if (!parse_line(columns, line))
        return ROW_FAILED;
    return list_columns_in_quotes(columns) ? ROW_UNFINISHED : finish_row(columns, items);
}

bool list_columns_in_quotes(const struct list_columns *columns)
{
    return columns->parser.quoted;
}

void list_columns_end(struct list_columns *columns)
{
    if (list_columns_in_quotes(columns))
        fail_quotes(columns, "is never closed");
    else if (!columns->found && columns->n_rows > 0)
        fail_not_found(columns);
}
