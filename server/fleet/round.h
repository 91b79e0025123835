/* A round is as much of a proposal as goes into one entry of the log. Most proposals need one. A
 * large one needs more, and so does one whose items met another filter than they were hashed for.
 *
 * One thread at a time may call these for a proposal. */
#ifndef SERVER_FLEET_ROUND_H
#define SERVER_FLEET_ROUND_H

#include "server/fleet/admission.h"
#include "server/fleet/batch.h"
#include "server/fleet/proposal.h"

/* Takes the proposal's next writes, settles those that maxmemory refuses, hashes the items of the
 * rest, and adds them to the batch. If it fails it adds nothing, and the proposal must be given up.
 * Call it outside the gate. */
MUST_CHECK enum status round_pack(struct proposal *proposal, struct admission *admission,
                                  struct buffer *batch);

/* The follower calls these two around each change of the round that it applies. */
void round_before_change(struct proposal *proposal, struct actor *actor);
void round_after_change(struct proposal *proposal, enum status status,
                        const struct change_result *result);

/* The follower calls this at the end of a block, or with a failure in the place of one. */
void round_after_block(struct proposal *proposal, enum status status, struct actor *actor);

/* Whether the follower has been through the whole round. */
bool round_is_applied(const struct proposal *proposal);

/* Settles the round's writes, except those that must be hashed again. If the proposal has a
 * failure, it settles all of them with that. Returns whether it settled any. */
bool round_end(struct proposal *proposal, struct admission *admission);

#endif
