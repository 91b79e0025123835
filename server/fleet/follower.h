/* The thread that keeps this node's filters in step with the log: it finds the fleet, restores its
 * checkpoint when it must, applies each entry, and checks that it has missed none. */
#ifndef SERVER_FLEET_FOLLOWER_H
#define SERVER_FLEET_FOLLOWER_H

#include "server/fleet/applier.h"
#include "server/fleet/health.h"

struct follower {
    struct engine_connection *connection;
    struct applier *applier;
    struct health *health;

    pthread_mutex_t mutex; /* Held for each step. Guards the connection and the plain fields. */
    bool holds_own_data;   /* Filters from `dir`, which joining would throw away. */
    bool is_whole;         /* The keyspace is not a checkpoint that was restored in part. */
    uint64_t next_inspection_ms;
    uint64_t next_restore_ms;
    uint64_t goal;    /* The log's head at some moment, which reaching it will confirm; or 0. */
    uint64_t goal_ms; /* That moment. */

    _Atomic uint64_t position;
    _Atomic uint64_t head; /* As last seen. */
    _Atomic uint64_t n_restores;
    _Atomic uint64_t n_divergences;
};

/* Runs a `struct follower` until the engine is interrupted. */
void *follower_run(void *argument);

#endif
