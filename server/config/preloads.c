#include "server/config/preloads.h"

#include <stdlib.h>

#include "server/config/entries.h"
#include "server/lists/text.h"
#include "server/util/log.h"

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

static bool is_option(struct bytes word)
{
    return entries_find_name(word, option_names, N_OPTIONS) < N_OPTIONS;
}

/* Reading */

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
        if (is_option(word) && word.size < next.size)
            break;
        size += 1 + word.size;
    }
    return size;
}

static bool take_key_and_path(struct entry_parser *parser, struct preload_entry *entry)
{
    const char *key = NULL;
    if (is_pair(parser->rest)) {
        key = entries_take_verbatim(parser, span_until(parser->rest, "="));
        parser->rest = list_after(parser->rest, strlen("="));
        entry->path = entries_take_verbatim(parser, path_size(parser->rest));
    } else if (!entries_take_word(parser, &key) || !entries_take_word(parser, &entry->path)) {
        return false;
    }
    if (key == NULL || key[0] == '\0' || entry->path == NULL || entry->path[0] == '\0')
        return FAIL(parser->error, "each entry needs a key and a path");
    entry->key = bytes_of(key);
    return true;
}

static bool parse_switch(const char *const *values, size_t option, bool *on, struct error *error)
{
    const struct bytes value = bytes_of(values[option] != NULL ? values[option] : "no");
    *on = bytes_is(value, "yes");
    return *on || bytes_is(value, "no") || FAIL(error, "%s takes yes or no", option_names[option]);
}

static bool parse_entry(struct entry_parser *parser, struct preload_entry *entry)
{
    struct error *const error = parser->error;
    const char *values[N_OPTIONS] = {0};
    const char *unknown = NULL;
    if (!take_key_and_path(parser, entry) ||
        !entries_take_options(parser, option_names, N_OPTIONS, values, &unknown))
        return false;
    if (unknown != NULL)
        return FAIL(error,
                    "%s is not one of format, column, header, delimiter, comment, encoding, "
                    "raw, error and allow-shrink; quote a path that holds spaces",
                    printable(bytes_of(unknown)).text);
    entry->list = (struct list_options){.syntax = LIST_SYNTAX_SETTING,
                                        .format = values[FORMAT],
                                        .column = values[COLUMN],
                                        .delimiter = values[DELIMITER],
                                        .comment = values[COMMENT],
                                        .encoding = values[ENCODING]};
    return parse_switch(values, HEADER, &entry->list.header, error) &&
           parse_switch(values, RAW, &entry->list.raw, error) &&
           parse_switch(values, ALLOW_SHRINK, &entry->allow_shrink, error) &&
           entries_parse_rate(values[ERROR], &entry->error_rate, error) &&
           list_options_check(&entry->list, error);
}

bool preloads_parse(struct bytes value, struct preloads *preloads, struct error *error)
{
    *preloads = (struct preloads){0};
    if (value.size == 0)
        return true;
    preloads->entries = calloc(entries_count(value), sizeof *preloads->entries);
    preloads->words = malloc(2 * value.size + 2);
    if (preloads->entries == NULL || preloads->words == NULL)
        return FAIL(error, "not enough memory");

    struct entry_parser parser = {.room = preloads->words, .error = error};
    for (size_t start = 0; start <= value.size;) {
        const struct bytes entry = {value.data + start,
                                    entries_first_size(list_after(value, start))};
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

void preloads_append_words(struct buffer *value, const struct bytes *words, size_t n_words)
{
    size_t n_done = 1;
    if (n_words % 2 == 1) {
        /* Options come in twos, so the first word holds the path as well as the key. */
        buffer_append(value, words[0].data, words[0].size);
    } else if (entries_is_plain(words[0]) && span_until(words[0], "=") == words[0].size &&
               entries_is_plain(words[1]) && (n_words == 2 || is_option(words[2]))) {
        buffer_append(value, words[0].data, words[0].size);
        buffer_append(value, "=", 1);
        buffer_append(value, words[1].data, words[1].size);
        n_done = 2;
    } else {
        entries_append_word(value, words[0]);
    }
    for (size_t i = n_done; i < n_words; i++) {
        buffer_append(value, " ", 1);
        entries_append_word(value, words[i]);
    }
}
