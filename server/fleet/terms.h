/* The calls by which a node begins a term, and first brings back what the engine has lost. While a
 * node holds the claim to repair, the fleet is closed. They fail as those of engine_log.h do. */
#ifndef SERVER_FLEET_TERMS_H
#define SERVER_FLEET_TERMS_H

#include "server/fleet/engine_log.h"

enum claim_outcome { CLAIM_REFUSED = 0, CLAIM_TAKEN = 1, CLAIM_RENEWED = 2 };

/* Takes or renews the claim, unless another node of at least this rank has it. A claim lapses some
 * seconds after its last renewal, or after the last chunk that any node sent. */
MUST_CHECK bool terms_claim(struct engine_connection *connection, uint64_t node_id, uint64_t rank,
                            enum claim_outcome *outcome, struct error *error);
MUST_CHECK bool terms_release_claim(struct engine_connection *connection, uint64_t node_id,
                                    struct error *error);

/* Queues the return of a lost entry to the end of the log, exactly as it was. The caller reads the
 * reply with script_finish. It is declined unless the node has the claim and the entry fits. */
void terms_begin_put_back(struct engine_connection *connection, uint64_t node_id,
                          const struct log_entry *entry);

struct new_term {
    uint64_t claimant;   /* This node, if it has the claim; otherwise 0. */
    uint64_t head_token; /* As the node last saw it; 0 if the engine holds no fleet. */
    struct timeline timeline;
    struct entry_id entry; /* The term's first. */
    struct bytes batch;

    /* For a repair: a checkpoint that is exact at that entry, and the fleet that it is of. */
    struct blob checkpoint;
    uint64_t fleet_id;
    uint64_t default_seed;
};

/* Opens the fleet on this server, in the last term of the timeline, with no readers. *has_begun is
 * false if the log or the claim has changed, or the fleet has been opened by another node. */
MUST_CHECK bool terms_begin(struct engine_connection *connection, const struct new_term *term,
                            bool *has_begun, struct error *error);

#endif
