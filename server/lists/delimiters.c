#include "server/lists/delimiters.h"

#include <wchar.h>
#include <wctype.h>

#include "server/lists/text.h"

/* Takes a character off the front, in lower case. A byte that begins none stands for itself. */
static wint_t take_folded(struct bytes *text)
{
    wchar_t letter;
    size_t size = mbrtowc(&letter, text->data, text->size, &(mbstate_t){0});
    if (size == 0 || size > text->size) {
        letter = (unsigned char)text->data[0];
        size = 1;
    }
    *text = list_after(*text, size);
    return towlower(towupper((wint_t)letter));
}

bool list_is_name(locale_t utf8, const char *name, struct bytes cell)
{
    struct bytes rest = list_trim(bytes_of(name));
    cell = list_trim(cell);
    locale_t before = uselocale(utf8);
    bool same = true;
    while (same && rest.size > 0 && cell.size > 0)
        same = take_folded(&rest) == take_folded(&cell);
    uselocale(before);
    return same && rest.size == 0 && cell.size == 0;
}

struct list_trial list_try_delimiter(locale_t utf8, const char *name, struct bytes line,
                                     char delimiter)
{
    struct list_trial trial = {.delimiter = delimiter};
    bool in_quotes = false;
    size_t start = 0;
    for (size_t end = 0; end <= line.size; end++) {
        if (end < line.size && (in_quotes || line.data[end] != delimiter)) {
            in_quotes ^= line.data[end] == '"' && list_span(list_after(line, start), " \"") > 0;
            continue;
        }
        struct bytes cell = list_trim((struct bytes){line.data + start, end - start});
        if (cell.size >= 2 && cell.data[0] == '"' && cell.data[cell.size - 1] == '"')
            cell = (struct bytes){cell.data + 1, cell.size - 2};
        trial.has_name |= list_is_name(utf8, name, cell);
        trial.n_cells++;
        start = end + 1;
    }
    return trial;
}

struct list_trial list_best_delimiter(locale_t utf8, const char *name, struct bytes line,
                                      char preferred)
{
    struct list_trial best = list_try_delimiter(utf8, name, line, preferred);
    for (const char *usual = LIST_USUAL_DELIMITERS; *usual != '\0'; usual++) {
        const struct list_trial trial = list_try_delimiter(utf8, name, line, *usual);
        if (trial.has_name != best.has_name ? trial.has_name : trial.n_cells > best.n_cells)
            best = trial;
    }
    return best;
}

const char *list_likely_delimiter(struct bytes cell)
{
    if (list_holds(cell, ";"))
        return "--delimiter ';'";
    if (list_holds(cell, "\t"))
        return "--delimiter tab";
    return list_holds(cell, "|") ? "--delimiter '|'" : NULL;
}

/* An IPv6 or MAC address, or a time. */
static bool is_made_of_colons(struct bytes cell)
{
    const size_t first = list_until(cell, ':').size;
    return list_span(cell, "0123456789abcdefABCDEF:.-+/ TZ") == cell.size && first < cell.size &&
           list_holds(list_after(cell, first + 1), ":");
}

const char *list_possible_delimiter(struct bytes cell)
{
    if (list_holds(list_until(cell, ','), "://") || list_holds(cell, ", ") ||
        list_holds(cell, ": "))
        return NULL;
    if (list_holds(cell, ","))
        return "--delimiter ','";
    return list_holds(cell, ":") && !is_made_of_colons(cell) ? "--delimiter ':'" : NULL;
}
