#include "server/config/preloads.h"

#include <ctype.h>
#include <stdlib.h>

#include "proto/words.h"
#include "server/lists/text.h"
#include "server/util/log.h"
#include "server/util/numbers.h"

enum { FORMAT, COLUMN, HEADER, DELIMITER, COMMENT, ENCODING, RAW, ERROR, ALLOW_SHRINK, N_OPTIONS };

static const char *const option_names[N_OPTIONS] = {[FORMAT] = "format",
                                                    [COLUMN] = "column",
                                                    [HEADER] = "header",
                                                    [DELIMITER] = "delimiter",
                                                    [COMMENT] = "comment",
                                                    [ENCODING] = "encoding",
                                                    [RAW] = "raw",
                                                    [ERROR] = "error",
                                                    [ALLOW_SHRINK] = "allow-shrink"};

/* N_OPTIONS if the word names none. */
static size_t find_option(struct bytes word)
{
    size_t option = 0;
    while (option < N_OPTIONS && !bytes_is(word, option_names[option]))
        option++;
    return option;
}

/* Reading */

struct parser {
    struct bytes rest; /* Of the entry. */
    char *room;        /* For the next word and its NUL. */
    struct error *error;
};

/* The number of bytes before the first one of `stops`. */
static size_t span_until(struct bytes text, const char *stops)
{
    size_t size = 0;
    while (size < text.size && strchr(stops, text.data[size]) == NULL)
        size++;
    return size;
}

/* An entry ends at the first comma that is not inside a quoted word. */
static size_t entry_size(struct bytes text)
{
    char quote = '\0';
    size_t i = 0;
    for (; i < text.size && (quote != '\0' || text.data[i] != ','); i++) {
        const char c = text.data[i];
        if (quote == '\0' && (c == '"' || c == '\'') && (i == 0 || text.data[i - 1] == ' '))
            quote = c;
        else if (quote == '"' && c == '\\' && i + 1 < text.size)
            i++;
        else if (c == quote)
            quote = '\0';
    }
    return i;
}

static const char *keep(struct parser *parser, size_t size)
{
    char *const word = parser->room;
    word[size] = '\0';
    parser->room += size + 1;
    return word;
}

static const char *take_verbatim(struct parser *parser, size_t size)
{
    memcpy(parser->room, parser->rest.data, size);
    parser->rest = list_after(parser->rest, size);
    return keep(parser, size);
}

/* *word is NULL at the end of the entry. */
static bool take_word(struct parser *parser, const char **word)
{
    struct bytes found = {0};
    const enum word_status status = words_next(&parser->rest, parser->room, &found);
    *word = status == WORD_FOUND ? keep(parser, found.size) : NULL;
    if (status == WORD_BAD_QUOTES)
        return FAIL(parser->error, "unbalanced quotes");
    return *word == NULL || strlen(*word) == found.size ||
           FAIL(parser->error, "a word may not hold a NUL");
}

/* A key may hold spaces, and a path an equals sign, as "k /lists/day=1" does. */
static bool is_pair(struct bytes entry)
{
    const struct bytes key = {entry.data, span_until(entry, "=")};
    const struct bytes later_words = list_after(key, span_until(key, " "));
    return key.size < entry.size && entry.data[0] != '"' && entry.data[0] != '\'' &&
           span_until(later_words, "/.\"'") == later_words.size;
}

/* The path of a pair may hold spaces, so it runs up to the first word that names an option. */
static size_t path_size(struct bytes text)
{
    size_t size = span_until(text, " ");
    while (size < text.size) {
        const struct bytes next = list_after(text, size + 1);
        const struct bytes word = {next.data, span_until(next, " ")};
        if (find_option(word) < N_OPTIONS && word.size < next.size)
            break;
        size += 1 + word.size;
    }
    return size;
}

static bool take_key_and_path(struct parser *parser, struct preload_entry *entry)
{
    const char *key = NULL;
    if (is_pair(parser->rest)) {
        key = take_verbatim(parser, span_until(parser->rest, "="));
        parser->rest = list_after(parser->rest, strlen("="));
        entry->path = take_verbatim(parser, path_size(parser->rest));
    } else if (!take_word(parser, &key) || !take_word(parser, &entry->path)) {
        return false;
    }
    if (key == NULL || key[0] == '\0' || entry->path == NULL || entry->path[0] == '\0')
        return FAIL(parser->error, "each entry needs a key and a path");
    entry->key = bytes_of(key);
    return true;
}

static bool take_options(struct parser *parser, const char *values[N_OPTIONS])
{
    const char *name;
    while (take_word(parser, &name)) {
        if (name == NULL)
            return true;
        const size_t option = find_option(bytes_of(name));
        if (option == N_OPTIONS)
            return FAIL(parser->error,
                        "%s is not one of format, column, header, delimiter, comment, encoding, "
                        "raw, error and allow-shrink; quote a path that holds spaces",
                        printable(bytes_of(name)).text);
        if (values[option] != NULL)
            return FAIL(parser->error, "%s is given twice", option_names[option]);
        if (!take_word(parser, &values[option]))
            return false;
        if (values[option] == NULL)
            return FAIL(parser->error, "%s needs a value", option_names[option]);
    }
    return false;
}

static bool parse_switch(const char *const *values, size_t option, bool *on, struct error *error)
{
    const struct bytes value = bytes_of(values[option] != NULL ? values[option] : "no");
    *on = bytes_is(value, "yes");
    return *on || bytes_is(value, "no") || FAIL(error, "%s takes yes or no", option_names[option]);
}

static bool parse_rate(const char *value, double *rate, struct error *error)
{
    if (value == NULL)
        return true;
    if (!parse_double(bytes_of(value), rate) || !(*rate > 0 && *rate < 1))
        return FAIL(error, "error takes a rate between 0 and 1");
    const char *const wrong =
        filter_spec_problem(&(struct filter_spec){.kind = KIND_XOR, .error_rate = *rate});
    return wrong == NULL || FAIL(error, "%s", wrong);
}

static bool parse_entry(struct parser *parser, struct preload_entry *entry)
{
    struct error *const error = parser->error;
    const char *values[N_OPTIONS] = {0};
    if (!take_key_and_path(parser, entry) || !take_options(parser, values))
        return false;
    entry->list = (struct list_options){.syntax = LIST_SYNTAX_SETTING,
                                        .format = values[FORMAT],
                                        .column = values[COLUMN],
                                        .delimiter = values[DELIMITER],
                                        .comment = values[COMMENT],
                                        .encoding = values[ENCODING]};
    return parse_switch(values, HEADER, &entry->list.header, error) &&
           parse_switch(values, RAW, &entry->list.raw, error) &&
           parse_switch(values, ALLOW_SHRINK, &entry->allow_shrink, error) &&
           parse_rate(values[ERROR], &entry->error_rate, error) &&
           list_options_check(&entry->list, error);
}

bool preloads_parse(struct bytes value, struct preloads *preloads, struct error *error)
{
    *preloads = (struct preloads){0};
    if (value.size == 0)
        return true;
    size_t n_commas = 0;
    for (size_t i = 0; i < value.size; i++)
        n_commas += value.data[i] == ',';
    preloads->entries = calloc(n_commas + 1, sizeof *preloads->entries);
    preloads->words = malloc(2 * value.size + 2);
    if (preloads->entries == NULL || preloads->words == NULL)
        return FAIL(error, "not enough memory");

    struct parser parser = {.room = preloads->words, .error = error};
    for (size_t start = 0; start <= value.size;) {
        const struct bytes entry = {value.data + start, entry_size(list_after(value, start))};
        parser.rest = entry;
        if (!parse_entry(&parser, &preloads->entries[preloads->n_entries++]))
            return FAIL_WHILE(error, "%s", printable(entry).text);
        start += entry.size + strlen(",");
    }
    return true;
}

void preloads_fini(struct preloads *preloads)
{
    free(preloads->entries);
    free(preloads->words);
    *preloads = (struct preloads){0};
}

/* Writing */

static bool is_plain(struct bytes word)
{
    return word.size > 0 && span_until(word, " \t\n\v\f\r,\"'") == word.size;
}

static void append_word(struct buffer *value, struct bytes word)
{
    if (is_plain(word) && span_until(word, "=") == word.size) {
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

void preloads_append_words(struct buffer *value, const struct bytes *words, size_t n_words)
{
    size_t n_done = 1;
    if (n_words % 2 == 1) {
        /* Options come in twos, so the first word holds the path as well as the key. */
        buffer_append(value, words[0].data, words[0].size);
    } else if (is_plain(words[0]) && span_until(words[0], "=") == words[0].size &&
               is_plain(words[1]) && (n_words == 2 || find_option(words[2]) < N_OPTIONS)) {
        buffer_append(value, words[0].data, words[0].size);
        buffer_append(value, "=", 1);
        buffer_append(value, words[1].data, words[1].size);
        n_done = 2;
    } else {
        append_word(value, words[0]);
    }
    for (size_t i = n_done; i < n_words; i++) {
        buffer_append(value, " ", 1);
        append_word(value, words[i]);
    }
}
