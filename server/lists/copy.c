/* The text format of PostgreSQL's COPY: a row is one line, \N is NULL, and a backslash escapes. */
#include <inttypes.h>
#include <stdlib.h>

#include "server/lists/cells.h"

/* Takes up to `max` of the digits off the front, of which there is at least one. */
static char take_number(struct bytes *text, const char *digits, size_t max, int base)
{
    char number[4] = {0};
    const size_t size = list_span((struct bytes){text->data, min_u64(text->size, max)}, digits);
    memcpy(number, text->data, size);
    *text = list_after(*text, size);
    return (char)strtoul(number, NULL, base);
}

/* Takes what follows a backslash off the front. */
static char take_escape(struct bytes *text)
{
    static const char octal[] = "01234567", hexadecimal[] = "0123456789abcdefABCDEF";
    static const char letters[] = "bfnrtv", controls[] = "\b\f\n\r\t\v";
    const char c = text->data[0];
    if (c >= '0' && c <= '7')
        return take_number(text, octal, 3, 8);
    *text = list_after(*text, 1);
    if (c == 'x' && list_span(*text, hexadecimal) > 0)
        return take_number(text, hexadecimal, 2, 16);
    const char *const letter = c != '\0' ? strchr(letters, c) : NULL;
    if (letter != NULL)
        return controls[letter - letters];
    return c;
}

/* Decodes up to the delimiter, and leaves that at the front. False at a last, lone backslash. */
static bool take_cell(struct list_cells *cells, struct bytes *text)
{
    const char *const start = text->data;
    cells->decoded.size = 0;
    while (text->size > 0 && text->data[0] != cells->delimiter) {
        char c = text->data[0];
        *text = list_after(*text, 1);
        if (c == '\\' && text->size == 0)
            return false;
        if (c == '\\')
            c = take_escape(text);
        buffer_append(&cells->decoded, &c, 1);
    }
    struct list_cell cell = {
        .text = bytes_of(""),
        .is_null =
            bytes_equal((struct bytes){start, (size_t)(text->data - start)}, bytes_of("\\N"))};
    if (!cell.is_null && cells->decoded.size > 0)
        cell.text = buffer_bytes(&cells->decoded);
    cells->take(cells, &cell);
    return true;
}

bool list_copy_split(struct list_cells *cells, const struct list_line *line)
{
    if (bytes_equal(line->text, bytes_of("\\."))) /* The mark of the end of the data. */
        return true;
    for (struct bytes rest = line->text; take_cell(cells, &rest); rest = list_after(rest, 1)) {
        if (rest.size == 0)
            return true;
    }
    return FAIL_AS(cells->error, STATUS_CORRUPT,
                   "line %" PRIu64 " ends in a lone backslash, which COPY never writes; if "
                   "backslashes are plain text, give --format tsv or --format lines",
                   line->number);
}
