/* Every period in a fleet follows from fleet-max-lag, which may change at any time. */
#ifndef SERVER_FLEET_TIMING_H
#define SERVER_FLEET_TIMING_H

#include "lib/base.h"
#include "server/config/settings.h"

static inline uint64_t fleet_max_lag_ms(const struct settings *settings)
{
    return settings->fleet_max_lag_s * 1000;
}

/* How long a write waits for its fate, and a connection for a byte. */
static inline unsigned fleet_patience_ms(const struct settings *settings)
{
    return (unsigned)min_u64(fleet_max_lag_ms(settings), 30000);
}

/* How often a node confirms its place in the log, and renews what it holds. */
static inline unsigned fleet_beat_ms(const struct settings *settings)
{
    return (unsigned)min_u64(fleet_max_lag_ms(settings) / 5, 500);
}

/* How long the lease, or an open load, outlasts its owner's last word. */
static inline uint64_t fleet_grace_ms(const struct settings *settings)
{
    return 2 * (uint64_t)fleet_patience_ms(settings);
}

#endif
