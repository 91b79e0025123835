/* All the keys of the Redis that --from names, a page at a time. For a cluster those are the keys
 * of every primary. Where some could be missing, the scan fails: a filter of part of the keys would
 * deny all the others. Every failure but an interrupt has been complained of. */
#ifndef SERVER_CLI_REDIS_SOURCE_H
#define SERVER_CLI_REDIS_SOURCE_H

#include "server/cli/cluster.h"

struct redis_source_options {
    const char *pattern;
    unsigned reply_timeout_ms;
    bool reads_ahead;   /* For a caller that sends no commands of its own. */
    bool all_databases; /* The URL must then be of database 0. */
};

/* The caller may read the first three fields, which change as the scan goes on. */
struct redis_source {
    struct client *client; /* Connected to the node and the database of the latest page. */
    struct url url;        /* Of that node and database. */
    redisReply *info;      /* That node's INFO, or NULL if the user may not ask for it. */

    struct redis_source_options options;
    struct cluster *cluster; /* NULL for a lone server. */
    size_t primary;
    bool has_one_database; /* According to HELLO. */
    redisReply *page;
    uint64_t cursor;
    bool is_requested; /* The SCAN from `cursor` has been sent. */
};

/* Needs redis_source_close whatever happens. That also accepts a zeroed source. */
MUST_CHECK bool redis_source_open(struct redis_source *source, const struct url *url,
                                  struct redis_source_options options);
void redis_source_close(struct redis_source *source);

/* Sets *keys to an array of strings, which lasts until the next call and which the caller may
 * reorder; or to NULL at the end, after which it is not called again. A key that exists throughout
 * the scan comes at least once. */
MUST_CHECK bool redis_source_next(struct redis_source *source, redisReply **keys);

#endif
