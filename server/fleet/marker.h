/* What a node of a fleet keeps in `dir`: which fleet it was in, so that after a restart it can tell
 * an engine that has lost the log from one that never had it. All of this does nothing without a
 * `dir`. A failure is logged, since the node can work on regardless. */
#ifndef SERVER_FLEET_MARKER_H
#define SERVER_FLEET_MARKER_H

#include "server/config/settings.h"

/* The id last written under this fleet-name, or 0. */
uint64_t marker_read(const struct settings *settings);
void marker_write(const struct settings *settings, uint64_t fleet_id);

#endif
