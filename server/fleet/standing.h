/* Whether this node may be believed, and what is amiss if not. It sets the keyspace's readiness.
 * Any thread may call any of this. */
#ifndef SERVER_FLEET_STANDING_H
#define SERVER_FLEET_STANDING_H

#include <pthread.h>

#include "server/fleet/ledger.h"
#include "server/keyspace/keyspace.h"
#include "server/util/report.h"

enum activity { ACTIVITY_READING, ACTIVITY_WRITING, N_ACTIVITIES };

struct standing {
    const struct settings *settings;
    struct keyspace *keyspace;
    uint64_t node_id;
    _Atomic uint64_t fleet_id; /* Of the fleet that it is in, or was last in; 0 for none. */
    _Atomic bool is_attached;  /* Its filters are as some entry of the engine's log left them. */
    _Atomic bool is_failing[N_ACTIVITIES];
    struct progress joined; /* Reaches 1 when the node first takes writes, or is interrupted. */

    pthread_mutex_t mutex; /* Guards all below, and changes to all above. */
    uint64_t confirmed_ms; /* On the steady clock. */
    struct error problems[N_ACTIVITIES];
};

void standing_init(struct standing *standing, const struct settings *settings,
                   struct keyspace *keyspace);

static inline struct membership standing_membership(const struct standing *standing)
{
    return (struct membership){standing->fleet_id, standing->node_id};
}

static inline bool standing_takes_writes(const struct standing *standing)
{
    return standing->keyspace->readiness == READINESS_READY &&
           !standing->is_failing[ACTIVITY_READING] && !standing->is_failing[ACTIVITY_WRITING];
}

/* An attached node becomes ready once it is confirmed; a detached one is stale at once. */
void standing_attach(struct standing *standing);
void standing_detach(struct standing *standing);

/* The node has applied all that the log held at that moment of the steady clock. */
void standing_confirm(struct standing *standing, uint64_t moment_ms);

/* Makes the node stale if its last confirmation is too old. Call it often. */
void standing_review(struct standing *standing);

/* Logs what is wrong, unless it has been said already. NULL says that all is well. */
void standing_set_problem(struct standing *standing, enum activity activity,
                          const struct error *error);

void standing_report(struct standing *standing, struct report *report);

#endif
