/* The periods that follow from fleet-max-lag, which may change at any time. lease.h has the rest.
 */
#ifndef SERVER_FLEET_TIMING_H
#define SERVER_FLEET_TIMING_H

#include "lib/base.h"
#include "server/config/settings.h"

static inline uint64_t fleet_max_lag_ms(const struct settings *settings)
{
    return settings->fleet_max_lag_s * 1000;
}

static inline bool fleet_uses_leases(const struct settings *settings)
{
    return settings->fleet_wait_for == WAIT_FOR_NODES;
}

/* How long a write waits to be acknowledged, and a connection for a byte. */
static inline unsigned fleet_timeout_ms(const struct settings *settings)
{
    return (unsigned)min_u64(fleet_max_lag_ms(settings), 30000);
}

/* How often a node confirms its position in the log, and renews what it holds. */
static inline unsigned fleet_heartbeat_ms(const struct settings *settings)
{
    return (unsigned)min_u64(fleet_max_lag_ms(settings) / 5, 500);
}

/* How long a node stays the leader, and its loads stay open, after its last heartbeat. */
static inline uint64_t fleet_ownership_ms(const struct settings *settings)
{
    return 2 * (uint64_t)fleet_timeout_ms(settings);
}

#endif
