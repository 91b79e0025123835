/* CSV. libcsv reads the quoted cells, strictly, or a stray quote would swallow the rows after it.
 * A bare cell is taken as it stands, with its blanks and any quote in it, as in 5" disk. */
#include <inttypes.h>

#include "server/lists/cells.h"
#include "server/lists/delimiters.h"

/* Spaces around a cell's quotes are dropped. A tab there is more likely the delimiter. */
static int is_space(unsigned char c)
{
    return c == ' ';
}

void list_csv_init(struct list_cells *cells)
{
    csv_init(&cells->csv, CSV_STRICT);
    csv_set_blk_size(&cells->csv, LIST_CHUNK);
    csv_set_space_func(&cells->csv, is_space);
}

static void on_quoted_cell(void *data, size_t size, void *context)
{
    struct list_cells *const cells = context;
    cells->take(cells,
                &(struct list_cell){.text = {size > 0 ? data : "", size}, .is_quoted = true});
}

static bool begins_with_quote(const struct list_cells *cells, struct bytes text)
{
    size_t i = 0;
    while (i < text.size && text.data[i] == ' ' && !cells->options->raw)
        i++;
    return i < text.size && text.data[i] == '"';
}

static bool fail_quotes(struct list_cells *cells, const char *what)
{
    return FAIL_AS(cells->error, STATUS_CORRUPT,
                   "a quote opened on line %" PRIu64 " %s; inside a quoted cell, write each "
                   "quote twice",
                   cells->row_line, what);
}

/* libcsv stopped at `next`, which follows a closing quote and is not the delimiter. */
static bool change_delimiter(struct list_cells *cells, char next)
{
    if (csv_error(&cells->csv) != CSV_EPARSE)
        return succeeded(STATUS_NOMEM, cells->error);
    if (next == '\0' || strchr(LIST_USUAL_DELIMITERS, next) == NULL)
        return fail_quotes(cells, "closes in the middle of a cell");
    if (!cells->may_change_delimiter)
        return FAIL_AS(cells->error, STATUS_CORRUPT,
                       "line %" PRIu64 " seems to have another delimiter after a quoted cell; "
                       "give %s",
                       cells->row_line,
                       next == ',' ? "--delimiter ','"
                                   : list_likely_delimiter((struct bytes){&next, 1}));
    cells->delimiter = next;
    cells->may_change_delimiter = false;
    return true;
}

/* Returns how many of the bytes were accepted. */
static size_t parse_quoted(struct list_cells *cells, struct bytes text)
{
    csv_set_delim(&cells->csv, (unsigned char)cells->delimiter);
    return csv_parse(&cells->csv, text.data, text.size, on_quoted_cell, NULL, cells);
}

static bool split(struct list_cells *cells, const struct list_line *line)
{
    for (struct bytes rest = line->text;;) {
        const struct bytes part = list_until(rest, cells->delimiter);
        const bool is_last = part.size == rest.size;
        if (!list_csv_in_quotes(cells) && !begins_with_quote(cells, part)) {
            cells->take(cells, &(struct list_cell){.text = is_last ? list_without_cr(part) : part});
        } else {
            const size_t size = part.size + (is_last ? line->ending_size : 1);
            const size_t n_parsed = parse_quoted(cells, (struct bytes){part.data, size});
            if (n_parsed < size) {
                if (!change_delimiter(cells, rest.data[n_parsed]))
                    return false;
                rest = list_after(rest, n_parsed);
                continue;
            }
            if (is_last && line->ending_size == 0)
                parse_quoted(cells, bytes_of("\n"));
        }
        if (is_last)
            return true;
        rest = list_after(rest, part.size + 1);
    }
}

bool list_csv_split(struct list_cells *cells, const struct list_line *line)
{
    if (!list_csv_in_quotes(cells)) {
        cells->row_line = line->number;
        cells->row_size = 0;
    }
    if (cells->row_size + line->text.size > LIST_MAX_LINE)
        return fail_quotes(cells, "is still open after 1 MiB, the limit for a row");
    cells->row_size += line->text.size + line->ending_size;
    return split(cells, line);
}

bool list_csv_end(struct list_cells *cells)
{
    return !list_csv_in_quotes(cells) || fail_quotes(cells, "is never closed");
}
