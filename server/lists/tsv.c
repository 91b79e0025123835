/* TSV has two dialects. Databases and scripts write quotes as text, so that a row is always one
 * line. Spreadsheets quote as in CSV. A line is split as the first would have it, and then:
 *
 * - A cell that is quoted from end to end is given both with its quotes and without them.
 * - A line that is too wide, and just wide enough if its quotes hold tabs, is a spreadsheet's.
 * - Any other quote that closes in a later cell is text if every line on the way is a full row,
 * since a spreadsheet's cell would hardly hold just the right tabs. Otherwise the list is refused,
 * unless the user said that it is TSV.
 */
#include <inttypes.h>

#include "server/lists/cells.h"

enum quote { QUOTE_STAYS_OPEN, QUOTE_CLOSES, QUOTE_IS_TEXT };

/* What becomes of an open quote in the rest of a cell. */
static enum quote follow_quote(struct bytes text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '"')
            continue;
        if (++i == text.size)
            return QUOTE_CLOSES;
        if (text.data[i] != '"')
            return QUOTE_IS_TEXT;
    }
    return QUOTE_STAYS_OPEN;
}

bool list_tsv_fail_ambiguous(struct list_cells *cells)
{
    return FAIL_AS(cells->error, STATUS_RANGE,
                   "a quote on line %" PRIu64 " may open a cell that holds line ends or tabs; if "
                   "it does, as from a spreadsheet, give --format csv --delimiter tab; if quotes "
                   "are plain text, give --format tsv",
                   cells->open_quote.line);
}

static bool follow_open_quote(struct list_cells *cells, struct bytes text, bool follows_tab)
{
    struct open_quote *const open = &cells->open_quote;
    const enum quote quote = follow_quote(text);
    open->holds_tab |= follows_tab;
    open->size += text.size + 1;
    if (quote == QUOTE_CLOSES && (open->is_ragged || !open->holds_tab || open->width == 0))
        return list_tsv_fail_ambiguous(cells);
    if (quote != QUOTE_STAYS_OPEN || open->size > LIST_MAX_LINE)
        *open = (struct open_quote){0};
    return true;
}

static struct list_cell unquote(struct list_cells *cells, struct bytes text, bool is_declared)
{
    struct buffer *const decoded = &cells->decoded;
    decoded->size = 0;
    for (size_t i = 1; i + 1 < text.size; i += text.data[i] == '"' ? 2 : 1)
        buffer_append(decoded, text.data + i, 1);
    /* Only a program that quotes its cells writes the quotes inside them twice. */
    const bool may_be_text = is_declared || decoded->size + 2 == text.size;
    return (struct list_cell){.text = decoded->size > 0 ? buffer_bytes(decoded) : bytes_of(""),
                              .literal = may_be_text ? text : (struct bytes){0},
                              .is_quoted = true};
}

static size_t count_cells(struct bytes text, char delimiter)
{
    size_t n_cells = 1;
    for (size_t i = 0; i < text.size; i++)
        n_cells += text.data[i] == delimiter;
    return n_cells;
}

/* How many cells a spreadsheet would have meant, or 0 if it cannot have written the line. */
static size_t count_quoted_cells(struct bytes text, char delimiter)
{
    size_t n_cells = 0;
    enum quote quote = QUOTE_CLOSES;
    for (size_t start = 0; start <= text.size && quote != QUOTE_IS_TEXT;) {
        const struct bytes part = list_until(list_after(text, start), delimiter);
        if (quote == QUOTE_STAYS_OPEN)
            quote = follow_quote(part);
        else if (list_starts_with(part, bytes_of("\"")))
            quote = follow_quote(list_after(part, 1));
        n_cells += quote == QUOTE_CLOSES;
        start += part.size + 1;
    }
    return quote == QUOTE_CLOSES ? n_cells : 0;
}

bool list_tsv_split(struct list_cells *cells, const struct list_line *line)
{
    const bool is_declared = cells->options->format != NULL;
    struct open_quote *const open = &cells->open_quote;
    struct bytes rest = list_without_cr(line->text);
    const size_t width = count_cells(rest, cells->delimiter);
    if (!is_declared && open->line == 0 && cells->last_width != 0 && width > cells->last_width &&
        count_quoted_cells(rest, cells->delimiter) == cells->last_width)
        return list_csv_split(cells, line);
    if (open->line != 0 && open->width == 0)
        open->width = cells->last_width; /* It opened on the first line. */
    open->is_ragged |= width != open->width;

    for (size_t i = 0; i < width; i++) {
        struct list_cell cell = {.text = list_until(rest, cells->delimiter)};
        rest = list_after(rest, min_u64(cell.text.size + 1, rest.size));
        if (open->line != 0 && !follow_open_quote(cells, cell.text, i > 0))
            return false;
        const enum quote quote = list_starts_with(cell.text, bytes_of("\""))
                                     ? follow_quote(list_after(cell.text, 1))
                                     : QUOTE_IS_TEXT;
        if (quote == QUOTE_CLOSES)
            cell = unquote(cells, cell.text, is_declared);
        else if (quote == QUOTE_STAYS_OPEN && open->line == 0 && !is_declared)
            *open = (struct open_quote){.line = line->number,
                                        .width = cells->last_width,
                                        .is_ragged =
                                            cells->last_width != 0 && width != cells->last_width};
        cells->take(cells, &cell);
    }
    if (line->text.size > 0)
        cells->last_width = width;
    return true;
}
