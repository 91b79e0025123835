/* Seeing an open load through: its turn, its table, and the change that publishes it.
 *
 * Each call takes the load over, and a failure leaves it abandoned. The actor is inside the gate
 * before and after. */
#ifndef SERVER_LOADS_BUILD_H
#define SERVER_LOADS_BUILD_H

#include "server/loads/load.h"

struct build_result {
    uint64_t n_items;
    uint64_t cost_ms; /* The processor's time for the table, and the wait for it to be stored. */
    struct problem problem;
};

/* Waits, outside the gate, until the table is published. The actor may block and is not pinned. */
MUST_CHECK enum status build_now(struct load *load, struct actor *actor,
                                 struct build_result *result);

/* Does the same on another thread. */
MUST_CHECK enum status build_later(struct load *load, struct actor *actor, struct problem *problem);

/* Why a filter without kept hashes cannot be rebuilt. Returns STATUS_UNSUPPORTED. */
enum status build_explain_unkept(const struct filter *filter, struct problem *problem);

#endif
