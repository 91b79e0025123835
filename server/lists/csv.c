/* CSV, by libcsv. It is fed from one delimiter to the next, with rules to suit the cell. A quoted
 * cell is read strictly, or a stray quote would swallow the rows after it, and spaces around its
 * quotes are dropped. A bare one is taken as it stands, with its blanks and quotes, as in 5" disk.
 */
#include <inttypes.h>

#include "server/lists/cells.h"
#include "server/lists/delimiters.h"

void list_csv_init(struct list_cells *cells)
{
    csv_init(&cells->csv, 0);
    csv_set_blk_size(&cells->csv, LIST_CHUNK);
}

static void on_cell(void *data, size_t size, void *context)
{
    struct list_cells *const cells = context;
    cells->take(cells, &(struct list_cell){.text = {size > 0 ? data : "", size},
                                           .is_quoted = cells->cell_is_quoted});
}

static int is_never_space(unsigned char c)
{
    (void)c;
    return false;
}

static int is_space(unsigned char c)
{
    return c == ' ';
}

static void begin_cell(struct list_cells *cells, struct bytes text)
{
    const bool is_raw = cells->problem->options->raw;
    cells->cell_is_quoted =
        list_starts_with(list_after(text, is_raw ? 0 : list_span(text, " ")), bytes_of("\""));
    csv_set_opts(&cells->csv, cells->cell_is_quoted ? CSV_STRICT : 0);
    csv_set_space_func(&cells->csv, cells->cell_is_quoted && !is_raw ? is_space : is_never_space);
}

static bool fail_quotes(struct list_cells *cells, const char *what)
{
    return list_fail(cells->problem, STATUS_CORRUPT,
                     "a quote opened on line %" PRIu64 " %s; inside a quoted cell, write each "
                     "quote twice",
                     cells->row_line, what);
}

/* A closing quote was followed by `next`, which is not the delimiter. */
static bool change_delimiter(struct list_cells *cells, char next)
{
    if (next == '\0' || strchr(LIST_USUAL_DELIMITERS, next) == NULL)
        return fail_quotes(cells, "closes in the middle of a cell");
    if (!cells->may_change_delimiter)
        return list_fail(cells->problem, STATUS_CORRUPT,
                         "line %" PRIu64 " seems to have another delimiter after a quoted cell; "
                         "give %s",
                         cells->row_line,
                         next == ',' ? "--delimiter ','"
                                     : list_likely_delimiter((struct bytes){&next, 1}));
    cells->delimiter = next;
    cells->may_change_delimiter = false;
    return true;
}

static bool parse(struct list_cells *cells, struct bytes text)
{
    while (text.size > 0) {
        const struct bytes cell = list_until(text, cells->delimiter);
        if (!list_csv_in_quotes(cells))
            begin_cell(cells, cell);
        csv_set_delim(&cells->csv, (unsigned char)cells->delimiter);
        const size_t size = min_u64(cell.size + 1, text.size);
        const size_t n_parsed = csv_parse(&cells->csv, text.data, size, on_cell, NULL, cells);
        if (n_parsed < size && csv_error(&cells->csv) != CSV_EPARSE)
            return list_fail_nomem(cells->problem);
        if (n_parsed < size && !change_delimiter(cells, text.data[n_parsed]))
            return false;
        text = list_after(text, n_parsed);
    }
    return true;
}

bool list_csv_split(struct list_cells *cells, const struct list_line *line)
{
    if (!list_csv_in_quotes(cells)) {
        cells->row_line = line->number;
        cells->row_size = 0;
    }
    if (cells->row_size + line->text.size > LIST_MAX_LINE)
        return fail_quotes(cells, "is still open after 1 MiB, the limit for a row");
    const struct bytes whole = {line->text.data, line->text.size + line->ending_size};
    cells->row_size += whole.size;
    if (!parse(cells, whole))
        return false;
    if (line->ending_size == 0)
        csv_parse(&cells->csv, "\n", 1, on_cell, NULL, cells);
    return true;
}

bool list_csv_end(struct list_cells *cells)
{
    return !list_csv_in_quotes(cells) || fail_quotes(cells, "is never closed");
}
