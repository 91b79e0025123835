/* The names of a Redis's keys, as items. Every failure but an interrupt has been complained of. */
#ifndef SERVER_CLI_KEYSCAN_H
#define SERVER_CLI_KEYSCAN_H

#include "lib/filter.h"
#include "server/cli/redis_source.h"

/* Set `match` and `strip`, and zero the rest. */
struct keyscan {
    const char *match;
    const char *strip; /* A prefix that every matching key must have. */
    struct redis_source source;
    redisReply *keys; /* The source's latest page; NULL at its end. */
    size_t n_taken;
};

MUST_CHECK bool keyscan_open(struct keyscan *scan, const struct url *url);
void keyscan_close(struct keyscan *scan); /* Whatever happened. */

/* As list_next. A key that exists throughout the scan comes at least once. */
MUST_CHECK bool keyscan_next(struct keyscan *scan, struct bytes items[FILTER_BATCH],
                             size_t *n_items);

#endif
