/* The task that tells this node's proposals when every reader has passed their entry, and that
 * evicts the readers whose leases have lapsed. lease.h gives the rules. */
#ifndef SERVER_FLEET_VISIBILITY_H
#define SERVER_FLEET_VISIBILITY_H

#include "server/fleet/proposals.h"
#include "server/util/scheduler.h"

/* Set the first three, and zero the rest. */
struct visibility {
    struct engine_connection *connection;
    struct proposals *proposals;
    const _Atomic bool *is_leader; /* The leader also looks for lapsed leases while none writes. */

    struct task task;      /* Wake it when a proposal begins to wait. */
    struct buffer watched; /* The renewals last listed, and when each was first seen. */
    uint64_t next_sweep_ms;
};

void visibility_start(struct visibility *visibility);
void visibility_stop(struct visibility *visibility); /* Once the engine is interrupted. */

#endif
