/* Picks one column out of the rows of a CSV, TSV or COPY export. */
#include <inttypes.h>

#include "server/lists/cells.h"
#include "server/lists/delimiters.h"
#include "server/lists/parser.h"

enum {
    MAX_TITLE_ROWS = 100,
    SUSPECT_ROWS = 10, /* How many rows are examined for signs of another delimiter. */
    MAX_SHOWN = 360,   /* Bytes of cells in a message. */
};

/* Columns count from 1, so that 0 is none. */
struct row {
    uint64_t line;
    size_t n_cells;
    size_t width;       /* The last column that is not empty. */
    size_t named;       /* The first column that holds the name asked for. */
    size_t named_again; /* Another one. */
    bool has_quotes;
    bool item_is_null;

    /* Flags for other delimiters that the first cell holds, or the item. */
    const char *likely_in_first, *possible_in_first, *likely_in_item;

    struct buffer item;    /* The cell in the chosen column. */
    struct buffer literal; /* Its other reading. */
    struct buffer shown;   /* The cells as a message shows them; kept only before the first item. */
};

struct table {
    struct list_parser parser;
    struct list_cells cells;
    locale_t utf8;
    bool delimiter_is_open; /* The user named none, and the format has more than one. */

    const char *name; /* NULL if the column was given by number, or not at all. */
    size_t column;    /* Known from the start if it was given by number. */
    bool found;       /* A row has had the column. */
    bool has_items;
    uint64_t n_rows;
    uint64_t header_line;
    size_t header_cells; /* 0 without a header. */
    bool header_alone;   /* Only its first cell has text. */
    bool header_has_quotes;
    const char *possible_delimiter; /* One that every row so far has held, in its only cell. */
    struct row row;
    struct row widest; /* Of the rows passed over in search of the column. */
};

/* Cells */

static void show_cell(struct buffer *shown, size_t column, struct bytes cell)
{
    if (shown->size > MAX_SHOWN)
        return;
    const int size = list_shown_size(cell);
    buffer_printf(shown, "%s%zu \"%.*s%s\"", column > 1 ? ", " : "", column, size, cell.data,
                  (size_t)size < cell.size ? "..." : "");
    if (shown->size > MAX_SHOWN)
        buffer_printf(shown, ", ...");
}

static void look_for_delimiters(struct table *table, struct bytes text)
{
    struct row *const row = &table->row;
    if (row->n_cells == 1) {
        row->likely_in_first = list_likely_delimiter(text);
        row->possible_in_first = list_possible_delimiter(text);
    }
    if (row->n_cells == table->column)
        row->likely_in_item = list_likely_delimiter(text);
}

static void take_cell(struct list_cells *cells, const struct list_cell *cell)
{
    struct table *const table = CONTAINER_OF(cells, struct table, cells);
    struct row *const row = &table->row;
    const struct bytes text = table->parser.options->raw ? cell->text : list_trim(cell->text);

    row->n_cells++;
    row->has_quotes |= cell->is_quoted;
    if (text.size > 0)
        row->width = row->n_cells;
    if (row->n_cells == table->column) {
        buffer_append(&row->item, cell->text.data, cell->text.size);
        buffer_append(&row->literal, cell->literal.data, text.size > 0 ? cell->literal.size : 0);
        row->item_is_null = cell->is_null;
    }
    if (table->delimiter_is_open && table->name == NULL && !cell->is_quoted &&
        (table->n_rows < SUSPECT_ROWS || !table->found))
        look_for_delimiters(table, text);
    if (table->has_items)
        return;
    if (table->name != NULL && table->delimiter_is_open && row->n_cells == 1)
        row->possible_in_first = list_possible_delimiter(text);
    show_cell(&row->shown, row->n_cells, text);
    if (table->name != NULL && list_is_name(table->utf8, table->name, text))
        *(row->named == 0 ? &row->named : &row->named_again) = row->n_cells;
}

/* The header */

static bool fail_not_found(struct table *table)
{
    const struct row *const row = &table->widest;
    const char *const column = table->parser.options->column;
    const char *const advice = row->likely_in_first != NULL ? row->likely_in_first
                               : row->width == 1            ? row->possible_in_first
                                                            : NULL;
    return FAIL_AS(table->parser.error, STATUS_MISSING,
                   "%s%.80s%s; line %" PRIu64 " has %s; choose one with --column NAME or "
                   "--column N%s%s",
                   column != NULL ? "there is no column \"" : "no column was chosen",
                   column != NULL ? column : "", column != NULL ? "\"" : "", row->line,
                   row->shown.data, advice != NULL ? ", and try " : "",
                   advice != NULL ? advice : "");
}

static bool pass_over(struct table *table)
{
    struct row *const row = &table->row;
    struct row *const widest = &table->widest;
    /* A row that another delimiter would split is the likelier header, however narrow it seems. */
    if (widest->likely_in_first == NULL &&
        (row->width > widest->width || row->likely_in_first != NULL)) {
        const struct row spare = *widest;
        *widest = *row;
        *row = spare;
    }
    table->parser.items->counts.skipped++;
    return table->n_rows <= MAX_TITLE_ROWS || fail_not_found(table);
}

static bool take_header(struct table *table)
{
    const struct row *const row = &table->row;
    if (row->named_again != 0)
        return FAIL_AS(table->parser.error, STATUS_RANGE,
                       "line %" PRIu64 " names both column %zu and column %zu \"%.80s\"; "
                       "choose one with --column N --header",
                       row->line, row->named, row->named_again, table->name);
    if (table->name != NULL)
        table->column = row->named;
    table->found = true;
    table->header_line = row->line;
    table->header_alone = row->width == 1;
    table->header_has_quotes = row->has_quotes;
    /* With no name to go by, a lone cell padded with empty ones is as likely to be a title. */
    table->header_cells = table->header_alone && table->name == NULL ? 1 : row->n_cells;
    table->parser.items->counts.skipped++;
    return true;
}

static bool is_header(const struct table *table)
{
    const struct row *const row = &table->row;
    if (table->name == NULL)
        return table->parser.options->header && !table->found && table->column != 0 &&
               row->width >= table->column;
    /* A title may be the column's very name, but then a wider row that follows has it too. */
    return row->named != 0 && (!table->found || (table->header_alone && row->width > 1));
}

/* The delimiter is the one under which a line has the column's name. A title may have it too, so
 * that holds only until a line follows which another delimiter makes a better header of. */
static void settle_delimiter(struct table *table, struct bytes line)
{
    struct list_cells *const cells = &table->cells;
    char preferred = cells->delimiter;
    if (!table->found)
        preferred = table->parser.format == FORMAT_TSV ? '\t' : ',';
    const struct list_trial best = list_best_delimiter(table->utf8, table->name, line, preferred);
    if (table->found && best.has_name && best.n_cells > 1 &&
        list_try_delimiter(table->utf8, table->name, line, preferred).n_cells == 1)
        table->found = false;
    if (!table->found && cells->delimiter != best.delimiter) {
        cells->delimiter = best.delimiter;
        cells->open_quote = (struct open_quote){0};
    }
    cells->may_change_delimiter = !table->found;
}

/* Rows */

static bool fail_delimiter(struct table *table, uint64_t line, const char *advice)
{
    return FAIL_AS(table->parser.error, STATUS_RANGE,
                   "line %" PRIu64 " seems to have another delimiter; give %s or, if that is "
                   "part of a cell, the --delimiter that the file does use",
                   line, advice);
}

static bool check_possible_delimiter(struct table *table)
{
    return table->possible_delimiter == NULL || table->column != 1 || table->name != NULL ||
           fail_delimiter(table, table->header_line, table->possible_delimiter);
}

/* A column that is given by number has no name to show that the rows were split rightly. */
static bool check_delimiter(struct table *table)
{
    const struct row *const row = &table->row;
    const char *const possible = row->n_cells == 1 ? row->possible_in_first : NULL;
    if (table->n_rows == 1)
        table->header_line = row->line;
    if (table->n_rows == 1 || possible != table->possible_delimiter)
        table->possible_delimiter = table->n_rows == 1 ? possible : NULL;
    if (table->n_rows == SUSPECT_ROWS && !check_possible_delimiter(table))
        return false;
    if (table->cells.delimiter == '\t' && row->n_cells > 1)
        return true; /* Tabs are not there by chance. */

    /* Decimal commas can lend a file of semicolons the numbered column. */
    if (!table->found && table->column > 1 && row->n_cells >= table->column &&
        row->likely_in_first != NULL)
        return fail_delimiter(table, row->line, row->likely_in_first);
    return row->likely_in_item == NULL || is_header(table) ||
           fail_delimiter(table, row->line, row->likely_in_item);
}

/* A row of another shape has its cells in other columns, or was split at the wrong delimiter. */
static bool check_shape(struct table *table)
{
    const struct row *const row = &table->row;
    const bool is_short = row->n_cells < table->column;
    if (!is_short && (table->header_cells == 0 || row->width <= table->header_cells))
        return true;
    if (table->cells.open_quote.line != 0)
        return list_tsv_fail_ambiguous(&table->cells);
    if (is_short)
        return FAIL_AS(table->parser.error, STATUS_CORRUPT,
                       "line %" PRIu64 " ends after column %zu, and the items are in column %zu; "
                       "mend the line, or skip it with --comment",
                       row->line, row->n_cells, table->column);
    return FAIL_AS(table->parser.error, STATUS_CORRUPT,
                   "line %" PRIu64 " has %zu columns, but the header on line %" PRIu64
                   " has %zu; quote the cells that hold the delimiter or, if that header is "
                   "a title, give --column NAME",
                   row->line, row->width, table->header_line, table->header_cells);
}

static void add_item(struct table *table)
{
    const struct row *const row = &table->row;
    struct list_items *const items = table->parser.items;
    if (row->item_is_null || (row->item.size == 0 && !items->keeps_blanks)) {
        items->counts.skipped++;
        return;
    }
    const uint64_t n_before = items->counts.items;
    list_items_add(items, buffer_bytes(&row->item));
    table->has_items |= items->counts.items > n_before;
    /* A program that quotes its header quotes its cells, and so the quotes are not text. */
    if (row->literal.size > 0 && !table->header_has_quotes)
        list_items_add_spelling(items, buffer_bytes(&row->literal));
}

static bool finish_row(struct table *table)
{
    const struct row *const row = &table->row;
    if (table->parser.format == FORMAT_COPY && table->parser.options->column == NULL &&
        row->n_cells > 1) {
        table->n_rows++;
        return pass_over(table) && fail_not_found(table);
    }
    if (row->width == 0) {
        const bool is_row = table->parser.format != FORMAT_COPY || row->n_cells > 0;
        if (is_row && table->column != 0 && table->column <= max_u64(row->n_cells, 1))
            add_item(table);
        else
            table->parser.items->counts.skipped++;
        return true;
    }
    table->n_rows++;
    if (table->name == NULL && !check_delimiter(table))
        return false;
    if (is_header(table))
        return take_header(table);
    if (!table->parser.options->header && table->name == NULL && table->column != 0 &&
        row->n_cells >= table->column)
        table->found = true;
    if (!table->found)
        return pass_over(table);
    if (!check_shape(table))
        return false;
    add_item(table);
    return true;
}

/* The parser */

static bool init(struct list_parser *parser)
{
    struct table *const table = CONTAINER_OF(parser, struct table, parser);
    const struct list_options *const options = parser->options;
    table->column = list_column_number(options);
    table->name = table->column == 0 ? options->column : NULL;
    if (options->column == NULL && parser->format == FORMAT_COPY)
        table->column = 1; /* It has no header unless the user says so, so one column is plain. */
    table->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

    table->cells =
        (struct list_cells){options, parser->error, take_cell, list_delimiter_given(options)};
    table->delimiter_is_open = options->delimiter == NULL && parser->format != FORMAT_COPY;
    if (options->delimiter == NULL)
        table->cells.delimiter =
            parser->format == FORMAT_TSV || parser->format == FORMAT_COPY ? '\t' : ',';
    list_csv_init(&table->cells);
    return true;
}

static bool split(struct table *table, const struct list_line *line)
{
    struct list_cells *const cells = &table->cells;
    const enum list_format format = table->parser.format;
    if (format == FORMAT_COPY)
        return list_copy_split(cells, line);
    const bool is_tsv = format != FORMAT_CSV && !list_csv_in_quotes(cells) &&
                        (cells->delimiter == '\t' || table->parser.options->format != NULL);
    return is_tsv ? list_tsv_split(cells, line) : list_csv_split(cells, line);
}

static bool feed(struct list_parser *parser, const struct list_line *line)
{
    struct table *const table = CONTAINER_OF(parser, struct table, parser);
    struct row *const row = &table->row;
    if (!parser->in_quotes) {
        row->item.size = row->literal.size = row->shown.size = 0;
        *row = (struct row){
            .line = line->number, .item = row->item, .literal = row->literal, .shown = row->shown};
        if (table->delimiter_is_open && table->name != NULL && !table->has_items)
            settle_delimiter(table, line->text);
    }
    if (!split(table, line))
        return false;
    if (row->item.failed || row->literal.failed || row->shown.failed || table->cells.decoded.failed)
        return succeeded(STATUS_NOMEM, parser->error);
    parser->in_quotes = list_csv_in_quotes(&table->cells);
    return parser->in_quotes || finish_row(table);
}

static bool end(struct list_parser *parser)
{
    struct table *const table = CONTAINER_OF(parser, struct table, parser);
    return list_csv_end(&table->cells) &&
           (table->found || table->n_rows == 0 || fail_not_found(table)) &&
           check_possible_delimiter(table);
}

static void row_fini(struct row *row)
{
    buffer_fini(&row->item);
    buffer_fini(&row->literal);
    buffer_fini(&row->shown);
}

static void fini(struct list_parser *parser)
{
    struct table *const table = CONTAINER_OF(parser, struct table, parser);
    csv_free(&table->cells.csv);
    buffer_fini(&table->cells.decoded);
    if (table->utf8 != NULL)
        freelocale(table->utf8);
    row_fini(&table->row);
    row_fini(&table->widest);
}

const struct list_parser_ops list_table_ops = {sizeof(struct table), init, feed, end, fini};
