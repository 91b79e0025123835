/* The parts of a node, for the files that implement fleet.h. */
#ifndef SERVER_FLEET_STATE_H
#define SERVER_FLEET_STATE_H

#include "server/fleet/appender.h"
#include "server/fleet/follower.h"
#include "server/fleet/visibility.h"
#include "server/util/scheduler.h"
#include "server/util/thread.h"

enum { FLEET_TICK_MS = 100 };

/* One node at a time is the leader. It writes the checkpoints, closes the loads of nodes that have
 * died, and appends an entry when a key is due to expire. */
struct leader {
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
    struct health health;
    struct proposals proposals;
    struct applier applier;

    struct follower follower;
    struct appender appender;
    pthread_t threads[2];
    size_t n_threads;

    struct leader leader;
    struct visibility visibility;
    struct task review_task, leader_task;

    pthread_mutex_t checkpoint_mutex; /* Held while this node writes one. */
    _Atomic uint64_t n_checkpoints;
    _Atomic uint64_t n_failed_checkpoints;
};

/* The fleet's `sequencer`. Besides failing as the change does, it fails with STATUS_STALE if the
 * change was not made, and with STATUS_UNCERTAIN if that is not known. */
MUST_CHECK enum status fleet_commit(struct sequencer *sequencer, struct actor *actor,
                                    const struct change *change, struct change_result *result);

/* The leader's task. Its argument is the fleet. */
uint64_t leader_tick(void *argument);

#endif
