/* Whether this node is up to date with its fleet, and why not. It sets the keyspace's readiness.
 * Any thread may call any of this. */
#ifndef SERVER_FLEET_HEALTH_H
#define SERVER_FLEET_HEALTH_H

#include <pthread.h>

#include "server/fleet/engine_log.h"
#include "server/fleet/marker.h"
#include "server/keyspace/keyspace.h"
#include "server/util/report.h"

enum activity { ACTIVITY_READING, ACTIVITY_WRITING, N_ACTIVITIES };

enum joining {
    JOINING_TRIED = 1, /* The node has joined, or has failed to follow the log or to write to it. */
    JOINING_DONE = 2,  /* It has taken writes, or has been interrupted. */
};

struct health {
    const struct settings *settings;
    struct keyspace *keyspace;
    uint64_t node_id;
    _Atomic uint64_t fleet_id; /* Of the fleet that it is in, or was last in; 0 for none. */
    _Atomic uint64_t upgraded_fleet_id; /* Of the last fleet that it knew to be upgraded. */
    _Atomic bool is_attached;    /* Its filters are as some entry of the engine's log left them. */
    _Atomic bool is_ready;       /* It has been confirmed, and has not lapsed since. */
    _Atomic bool is_reader;      /* It may be registered in the engine as one. See lease.h. */
    _Atomic uint64_t n_renewals; /* Of its lease. */
    _Atomic bool is_failing[N_ACTIVITIES];
    struct progress joining; /* An enum joining. */

    pthread_mutex_t mutex; /* Guards all below, and changes to all above. */
    uint64_t confirmed_ms; /* On the steady clock. */
    uint64_t lease_end_ms;
    struct term_position acknowledged;
    struct marker marker;
    struct error problems[N_ACTIVITIES];
};

void health_init(struct health *health, const struct settings *settings, struct keyspace *keyspace);
void health_fini(struct health *health);

/* Reads from `dir` which fleet the node was in; and notes that it is now in this one. */
void health_recall(struct health *health);
void health_set_fleet(struct health *health, uint64_t fleet_id);

/* The latest entry that this node knows to have been acknowledged, here or elsewhere. */
struct term_position health_acknowledged(struct health *health);
void health_note_acknowledged(struct health *health, struct term_position entry);

static inline struct membership health_membership(const struct health *health)
{
    return (struct membership){health->fleet_id, health->node_id};
}

static inline bool health_takes_writes(const struct health *health)
{
    return health->is_ready && !health->is_failing[ACTIVITY_READING] &&
           !health->is_failing[ACTIVITY_WRITING];
}

/* An attached node becomes ready once it is confirmed; a detached one is stale at once. */
void health_attach(struct health *health);
void health_detach(struct health *health);

/* The node has applied all that the log held at that moment of the steady clock. If it `renewed`
 * its lease at that moment, the lease runs from then. */
void health_confirm(struct health *health, uint64_t moment_ms, bool renewed);

/* Stops answering checks under the lease, and then tells the engine, if the node is a reader. */
MUST_CHECK bool health_give_up_lease(struct health *health, struct engine_connection *connection,
                                     struct error *error);

/* Makes the node stale if its last confirmation is too old. Call it often. */
void health_review(struct health *health);

/* Logs what is wrong, unless it has been said already. NULL says that all is well. */
void health_set_problem(struct health *health, enum activity activity, const struct error *error);

void health_report(struct health *health, struct report *report);

#endif
