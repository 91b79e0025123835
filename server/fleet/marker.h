/* What a node of a fleet keeps in `dir`, so that after a restart it can tell that the engine has
 * lost something: which fleet it was in, and the last entry that it knew to be acknowledged. All of
 * this does nothing without a `dir`. A failure is logged, since the node can work on regardless. */
#ifndef SERVER_FLEET_MARKER_H
#define SERVER_FLEET_MARKER_H

#include "server/config/settings.h"
#include "server/fleet/timeline.h"

struct marker {
    const struct settings *settings;
    int acknowledged_fd; /* Or -1. */
};

void marker_init(struct marker *marker, const struct settings *settings);
void marker_fini(struct marker *marker);

/* Returns the id last written under this fleet-name, or 0. Call it once, before the others. */
uint64_t marker_read(struct marker *marker, struct term_position *acknowledged);

void marker_write_fleet(const struct marker *marker, uint64_t fleet_id);

/* It is not synced: it is written for every batch, and outlasts the process but not a power cut. */
void marker_write_acknowledged(struct marker *marker, struct term_position entry);

#endif
