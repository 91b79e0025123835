/* The thread that takes this node's proposals to the engine, a batch at a time, and between batches
 * tells the engine that the node is alive. */
#ifndef SERVER_FLEET_APPENDER_H
#define SERVER_FLEET_APPENDER_H

#include "server/fleet/engine_log.h"
#include "server/fleet/health.h"
#include "server/fleet/proposals.h"
#include "server/util/scheduler.h"

struct appender {
    struct engine_connection *connection;
    struct proposals *proposals;
    struct health *health;
    struct task *visibility; /* Is woken when an entry waits for the readers. */
    struct loads *loads;     /* Each heartbeat renews their tokens. */
    unsigned n_failures;     /* In a row. */

    /* What the engine last said. Other threads read these. */
    _Atomic bool is_leader;
    _Atomic bool checkpoint_is_due;
};

/* Runs a `struct appender` until the engine is interrupted and the proposals closed. */
void *appender_run(void *argument);

#endif
