/* MULTI blocks. A block's writes are first rehearsed: their changes are collected and not applied.
 * Those go into the log as one, and every node applies them in one pause. On the origin the block
 * is performed in that pause, each commit applying the change that was collected for it, so that
 * its replies, those of reads included, are what a single server would give. */
#ifndef SERVER_FLEET_BLOCK_H
#define SERVER_FLEET_BLOCK_H

#include "server/fleet/playback.h"
#include "server/fleet/proposals.h"

/* Embed it in a struct that knows the commands. Both run them with the given actor, perhaps on
 * another thread than the one that waits. `perform` runs at most once. */
struct block {
    void (*rehearse)(struct block *block, struct actor *actor);
    void (*perform)(struct block *block, struct actor *actor);
};

/* Fails as proposals_submit does, or with STATUS_NOMEM or STATUS_REHASH. After STATUS_UNCERTAIN it
 * may have been performed. The actor is inside before and after. */
MUST_CHECK enum status block_commit(struct block *block, struct actor *actor,
                                    struct proposals *proposals, uint64_t patience_ms);

/* Applies the block that `playback` has been started on, or with STATUS_REHASH none of it.
 * `proposal` is NULL except on the origin. */
enum status block_apply(struct playback *playback, struct actor *actor, struct proposal *proposal);

#endif
