/* The thread that keeps this node's filters in step with the log: it finds the fleet, restores its
 * checkpoint when it must, applies each entry, checks that it has missed none, and holds the node's
 * lease. */
#ifndef SERVER_FLEET_FOLLOWER_H
#define SERVER_FLEET_FOLLOWER_H

#include "server/fleet/repair.h"

/* The log's head at some moment. Applying the log that far confirms the node as of that moment. */
struct goal {
    uint64_t position; /* 0 for no goal. */
    uint64_t moment_ms;
    bool is_renewal; /* The head came with a renewal of the lease. */
};

/* Times are on the steady clock. */
struct follower {
    struct engine_connection *connection;
    struct applier *applier;
    struct health *health;
    struct repair repair;

    pthread_mutex_t mutex; /* Held for each step. Guards the connection and the plain fields. */
    bool holds_own_data;   /* Filters from `dir`, which joining would throw away. */
    struct timeline engine_timeline; /* As last inspected. */
    uint64_t next_inspection_ms;     /* 0 unless the node may read on from its last entry. */
    uint64_t next_restore_ms;
    uint64_t absent_ms; /* Since when it has found the engine empty, or 0. */
    struct goal goal;
    bool keeps_up;     /* It reached its last goal soon enough to be worth waiting for. */
    uint64_t reported; /* The position that the engine has for this reader. */

    _Atomic uint64_t position;
    _Atomic uint64_t head; /* As last seen. */
    _Atomic uint64_t n_restores;
};

/* Runs a `struct follower` until the engine is interrupted. */
void *follower_run(void *argument);

#endif
