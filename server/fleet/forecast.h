/* Which filter each key will hold part of the way through a block, without applying the block.
 *
 * Items are hashed for one filter. A block may put another under the key before it adds them, or
 * some other node may do so before the block is applied, and a block cannot stop half-way to have
 * them hashed again. */
#ifndef SERVER_FLEET_FORECAST_H
#define SERVER_FLEET_FORECAST_H

#include "server/keyspace/keyspace.h"

/* A zeroed one is at the start of a block. */
struct forecast {
    void *bindings; /* A tsearch tree of the keys that the block has changed. */
    bool has_flushed;
    double memory_needed; /* By all the changes so far, as admission_estimate would have it. */
};

/* Takes the block's next change. Fails, and ignores the change, with STATUS_NOMEM, or with
 * STATUS_REHASH as change_apply would; `result` may be NULL. The actor is inside. */
MUST_CHECK enum status forecast_add(struct forecast *forecast, const struct actor *actor,
                                    const struct change *change, struct change_result *result);

void forecast_fini(struct forecast *forecast);

#endif
