/* Polls the Sentinels that fleet-url lists, each in a task of its own, so that a slow one delays
 * nobody. Any thread may call these. */
#ifndef SERVER_FLEET_SENTINELS_H
#define SERVER_FLEET_SENTINELS_H

#include <pthread.h>
#include <stdatomic.h>

#include "server/client/client.h"
#include "server/fleet/majority.h"
#include "server/util/scheduler.h"

struct sentinel {
    struct sentinels *all;
    struct task task;
    struct client *client;
    bool is_connected;
    struct error failure; /* Of the last poll, or empty. The mutex guards it. */
};

struct sentinels {
    const struct engine_address *address;
    void (*on_answer)(struct sentinels *sentinels); /* Called without the mutex. */
    _Atomic bool is_stopping;
    struct sentinel listed[MAX_SENTINELS];

    pthread_mutex_t mutex;
    struct opinion opinions[MAX_SENTINELS];
};

/* The address, which may list none, must outlast them. Fails for want of memory or descriptors. */
MUST_CHECK bool sentinels_start(struct sentinels *sentinels, const struct engine_address *address,
                                void (*on_answer)(struct sentinels *));
void sentinels_stop(struct sentinels *sentinels);

/* Brings the next poll of each forward. */
void sentinels_ask_now(struct sentinels *sentinels);

struct majority sentinels_majority(struct sentinels *sentinels);

enum purpose { PURPOSE_READ, PURPOSE_WRITE };

/* Reading needs a recent majority, and writing one that is not contested. With no Sentinels listed,
 * both are allowed. This and the next fail with STATUS_IO. */
MUST_CHECK bool sentinels_allow(struct sentinels *sentinels, enum purpose purpose,
                                struct error *error);

/* Whether a write to `master` may be acknowledged, given when a replica last left it, or 0. */
MUST_CHECK bool sentinels_allow_acknowledging(struct sentinels *sentinels,
                                              const struct endpoint *master, uint64_t left_ms,
                                              struct error *error);

#endif
