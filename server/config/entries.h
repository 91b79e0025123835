/* The syntax that `filter` and `preload` share. The value of such a setting is entries separated by
 * commas, and an entry is words, which may be quoted as in a configuration file. */
#ifndef SERVER_CONFIG_ENTRIES_H
#define SERVER_CONFIG_ENTRIES_H

#include "lib/buffer.h"
#include "server/util/error.h"

/* The number of bytes before the first one of `stops`. */
size_t span_until(struct bytes text, const char *stops);

/* The size of the first entry, which ends at the first comma that is not inside a quoted word. */
size_t entries_first_size(struct bytes value);
size_t entries_count(struct bytes value);

struct entry_parser {
    struct bytes rest; /* Of the entry. */
    char *room;        /* For the next word and its NUL. A value needs twice its size, and 2. */
    struct error *error;
};

const char *entries_take_verbatim(struct entry_parser *parser, size_t size);

/* *word is NULL at the end of the entry. */
MUST_CHECK bool entries_take_word(struct entry_parser *parser, const char **word);

/* The index of the word among the names, in any letter case, or `n_names`. */
size_t entries_find_name(struct bytes word, const char *const *names, size_t n_names);

/* Reads the rest of the entry as pairs of a name and a value. At a word that is no name it stops,
 * and sets *unknown to that word. */
MUST_CHECK bool entries_take_options(struct entry_parser *parser, const char *const *names,
                                     size_t n_names, const char **values, const char **unknown);

/* Reads the value of an Xor filter's `error` option. If that is NULL, *rate stays as it is. */
MUST_CHECK bool entries_parse_rate(const char *value, double *rate, struct error *error);

/* Whether the word can be written without quotes. */
bool entries_is_plain(struct bytes word);
void entries_append_word(struct buffer *value, struct bytes word);

#endif
