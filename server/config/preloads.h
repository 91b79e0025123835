/* The value of the `preload` setting: entries separated by commas, each in one of two forms.
 *
 *     KEY PATH [OPTION VALUE]...     Words, which may be quoted as in a configuration file.
 *     KEY=PATH [OPTION VALUE]...     The key and the path are taken as they stand.
 */
#ifndef SERVER_CONFIG_PRELOADS_H
#define SERVER_CONFIG_PRELOADS_H

#include "lib/buffer.h"
#include "server/lists/list.h"
#include "server/util/error.h"

struct preload_entry {
    struct bytes key;
    const char *path;
    struct list_options list;
    double error_rate; /* 0 keeps the filter's own. */
    bool allow_shrink;
};

struct preloads {
    struct preload_entry *entries;
    size_t n_entries;
    char *words; /* What the entries point into. */
};

/* Call preloads_fini whether or not this succeeds. */
MUST_CHECK bool preloads_parse(struct bytes value, struct preloads *preloads, struct error *error);
void preloads_fini(struct preloads *preloads);

/* Appends to `value` the entry that the words of one line of a file, or of one flag, stand for. */
void preloads_append_words(struct buffer *value, const struct bytes *words, size_t n_words);

#endif
