/* Loads and rebuilds in a merge. Their tables are built by nodes that lack the entries which are
 * being brought back, and so must not take the place of those entries' adds. Only the follower
 * calls these. */
#ifndef SERVER_FLEET_MERGED_LOADS_H
#define SERVER_FLEET_MERGED_LOADS_H

#include "server/keyspace/change.h"

/* If the change has opened a load that keeps the recent adds, this makes those adds again, so that
 * they survive it whatever its table holds. The actor is inside the gate. */
MUST_CHECK enum status merged_loads_keep_adds(struct actor *actor, const struct change *change,
                                              uint64_t now_ms);

/* If the change would publish a rebuild, this closes the rebuild instead, and returns true. */
MUST_CHECK bool merged_loads_drop_rebuild(struct actor *actor, const struct change *change);

#endif
