#include "server/config/entries.h"

#include <ctype.h>

#include "lib/filter.h"
#include "proto/words.h"
#include "server/lists/text.h"
#include "server/util/numbers.h"

size_t span_until(struct bytes text, const char *stops)
{
    size_t size = 0;
    while (size < text.size && strchr(stops, text.data[size]) == NULL)
        size++;
    return size;
}

size_t entries_first_size(struct bytes value)
{
    char quote = '\0';
    size_t i = 0;
    for (; i < value.size && (quote != '\0' || value.data[i] != ','); i++) {
        const char c = value.data[i];
        if (quote == '\0' && (c == '"' || c == '\'') && (i == 0 || value.data[i - 1] == ' '))
            quote = c;
        else if (quote == '"' && c == '\\' && i + 1 < value.size)
            i++;
        else if (c == quote)
            quote = '\0';
    }
    return i;
}

size_t entries_count(struct bytes value)
{
    size_t n_entries = 0;
    for (size_t start = 0; value.size > 0 && start <= value.size; n_entries++)
        start += entries_first_size(list_after(value, start)) + strlen(",");
    return n_entries;
}

static const char *keep(struct entry_parser *parser, size_t size)
{
    char *const word = parser->room;
    word[size] = '\0';
    parser->room += size + 1;
    return word;
}

const char *entries_take_verbatim(struct entry_parser *parser, size_t size)
{
    memcpy(parser->room, parser->rest.data, size);
    parser->rest = list_after(parser->rest, size);
    return keep(parser, size);
}

bool entries_take_word(struct entry_parser *parser, const char **word)
{
    struct bytes found = {0};
    const enum word_status status = words_next(&parser->rest, parser->room, &found);
    *word = status == WORD_FOUND ? keep(parser, found.size) : NULL;
    if (status == WORD_BAD_QUOTES)
        return FAIL(parser->error, "unbalanced quotes");
    return *word == NULL || strlen(*word) == found.size ||
           FAIL(parser->error, "a word may not hold a NUL");
}

size_t entries_find_name(struct bytes word, const char *const *names, size_t n_names)
{
    size_t index = 0;
    while (index < n_names && !bytes_is(word, names[index]))
        index++;
    return index;
}

bool entries_take_options(struct entry_parser *parser, const char *const *names, size_t n_names,
                          const char **values, const char **unknown)
{
    while (entries_take_word(parser, unknown)) {
        const size_t option =
            *unknown != NULL ? entries_find_name(bytes_of(*unknown), names, n_names) : n_names;
        if (option == n_names)
            return true;
        if (values[option] != NULL)
            return FAIL(parser->error, "%s is given twice", names[option]);
        if (!entries_take_word(parser, &values[option]))
            return false;
        if (values[option] == NULL)
            return FAIL(parser->error, "%s needs a value", names[option]);
    }
    return false;
}

bool entries_parse_rate(const char *value, double *rate, struct error *error)
{
    if (value == NULL)
        return true;
    if (!parse_double(bytes_of(value), rate) || !(*rate > 0 && *rate < 1))
        return FAIL(error, "error takes a rate between 0 and 1");
    const char *const wrong =
        filter_spec_problem(&(struct filter_spec){.kind = KIND_XOR, .error_rate = *rate});
    return wrong == NULL || FAIL(error, "%s", wrong);
}

bool entries_is_plain(struct bytes word)
{
    return word.size > 0 && span_until(word, " \t\n\v\f\r,\"'") == word.size;
}

void entries_append_word(struct buffer *value, struct bytes word)
{
    if (entries_is_plain(word) && span_until(word, "=") == word.size) {
        buffer_append(value, word.data, word.size);
        return;
    }
    buffer_printf(value, "\"");
    for (size_t i = 0; i < word.size; i++) {
        const unsigned char c = (unsigned char)word.data[i];
        if (iscntrl(c) || c == '"' || c == '\\')
            buffer_printf(value, "\\x%02x", c);
        else
            buffer_append(value, &c, 1);
    }
    buffer_printf(value, "\"");
}
