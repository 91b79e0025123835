/* The filters that the configuration declares. The `filter` setting holds entries as entries.h
 * describes, each in one of three forms, and every entry of `preload` is a declaration too.
 *
 *     KEY follow URL table T column C [publication P] [max-lag SECONDS] [error RATE]
 *     KEY loaded [error RATE]
 *     PATTERN type bloom|cuckoo [error RATE] [capacity N] [window SECONDS] [expire SECONDS]
 *
 * An error never quotes an entry of `filter`, since any word of a faulty one may be a password. */
#ifndef SERVER_CONFIG_DECLARATIONS_H
#define SERVER_CONFIG_DECLARATIONS_H

#include "lib/family.h"
#include "server/config/preloads.h"

enum source_kind { SOURCE_DATABASE, SOURCE_CLIENT, SOURCE_FILE };

struct follow_options {
    const char *url; /* It may hold a password, so show only postgres_url_redact of it. */
    const char *table, *column, *publication;
    uint64_t max_lag_ms;
};

/* A key whose filter is filled whole: followed, loaded or preloaded. */
struct declaration {
    struct bytes key;
    enum source_kind kind;
    double error_rate;                /* 0 keeps the filter's own. */
    struct follow_options follow;     /* For SOURCE_DATABASE. */
    const struct preload_entry *file; /* For SOURCE_FILE. */
};

/* What an add creates under a matching key. A number that was not given is 0. */
struct key_pattern {
    struct bytes glob;
    enum filter_family family;
    double error_rate;
    uint64_t capacity, window_s, expire_s;
};

struct declarations {
    struct declaration *keys;
    size_t n_keys;
    struct key_pattern *patterns;
    size_t n_patterns;
    struct preloads preloads;
    char *words; /* What the rest points into. */
};

/* The first reads a value of `filter`. The second reads both settings, and also checks their
 * entries against each other. Call declarations_fini whether or not they succeed. */
MUST_CHECK bool declarations_parse(struct bytes value, struct declarations *declarations,
                                   struct error *error);
MUST_CHECK bool declarations_read(const char *filter, const char *preload, bool is_in_fleet,
                                  struct declarations *declarations, struct error *error);
void declarations_fini(struct declarations *declarations);

/* The first pattern that matches the key, or NULL. */
const struct key_pattern *declarations_match(const struct declarations *declarations,
                                             struct bytes key);

/* Appends to `value` the entry that the words of one line of a file, or of one flag, stand for. */
void declarations_append_words(struct buffer *value, const struct bytes *words, size_t n_words);

/* Writes a valid value of `filter` with its URLs redacted. */
void declarations_show(struct bytes value, struct buffer *out);

#endif
