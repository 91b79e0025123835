/* What a node does when it finds that the engine lacks entries, and how a closed fleet is opened.
 *
 * A server that takes the log over keeps the fleet closed until the leases of the one before have
 * lapsed. That is also the time for the nodes to compare their timelines with the engine's. Of
 * those that have more, the one furthest ahead gets the claim, and brings the entries back:
 *
 * - If it still has copies of them and nothing has been appended in their place, it puts them back.
 * - Otherwise it applies whatever was appended meanwhile, on top of its own filters, and makes the
 *   result the fleet's checkpoint, which the others restore.
 *
 * Either way each entry is applied once. A node that only knows of an acknowledged entry, and
 * cannot bring it back, writes it off unless another node does better: every filter is then
 * suspect.
 *
 * Only the follower calls these, each time with a fresh state from repair_inspect. */
#ifndef SERVER_FLEET_REPAIR_H
#define SERVER_FLEET_REPAIR_H

#include "server/fleet/applier.h"
#include "server/fleet/health.h"

/* Set the first three, and zero the rest. Times are on the steady clock. */
struct repair {
    struct engine_connection *connection;
    struct applier *applier;
    struct health *health;

    /* The latest acknowledged entry that the node knew of when it asked for the state. It may know
     * of a later one by now, which that state could not show. */
    struct term_position acknowledged;
    uint64_t claimed_ms; /* Since when this node has had the claim; 0 if it does not have it. */
    uint64_t closed_ms;  /* When it first saw the fleet closed, on this server and in this term. */
    uint64_t closed_server_id, closed_term;
    bool has_counted; /* The present loss is in n_divergences. */

    _Atomic uint64_t n_divergences;
    _Atomic uint64_t n_repairs;
};

MUST_CHECK bool repair_inspect(struct repair *repair, struct log_state *state, struct error *error);

enum remedy { REMEDY_NONE, REMEDY_BRING_BACK, REMEDY_WRITE_OFF };

enum remedy repair_choose(const struct repair *repair, const struct log_state *state);

/* Does what can be done now. Call it again until no remedy is left. */
MUST_CHECK bool repair_step(struct repair *repair, enum remedy remedy,
                            const struct log_state *state, struct error *error);

/* For a node with no remedy to offer. It opens a closed fleet once that is safe. */
MUST_CHECK bool repair_finish(struct repair *repair, const struct log_state *state,
                              struct error *error);

#endif
