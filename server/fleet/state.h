/* The parts of a node, for the files that implement fleet.h. */
#ifndef SERVER_FLEET_STATE_H
#define SERVER_FLEET_STATE_H

#include "server/fleet/appender.h"
#include "server/fleet/follower.h"
#include "server/util/thread.h"

enum { FLEET_TICK_MS = 100 };

/* The chores of whichever node holds the lease. */
struct keeper {
    struct engine_connection *connection;
    uint64_t next_checkpoint_ms; /* These two are on the steady clock. */
    uint64_t next_orphans_ms;
    struct buffer suspects; /* As orphans_close_unrenewed left them. */
};

struct fleet {
    struct sequencer sequencer;
    const struct settings *settings;
    struct keyspace *keyspace;

    struct engine engine;
    struct standing standing;
    struct proposals proposals;
    struct mirror mirror;

    struct follower follower;
    struct appender appender;
    pthread_t threads[2];
    size_t n_threads;

    struct keeper keeper;
    struct engine_connection *to_sentinels;
    struct task review_task, keeper_task, sentinels_task;

    pthread_mutex_t checkpoint_mutex; /* Held while this node writes one. */
    _Atomic uint64_t n_checkpoints;
    _Atomic uint64_t n_failed_checkpoints;
};

/* Does what is due. Its argument is the fleet. */
uint64_t keeper_tick(void *argument);

#endif
