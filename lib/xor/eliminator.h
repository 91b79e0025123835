/* Solves one shard of an Xor table in the ribbon layout, by Gaussian elimination.
 *
 * Only the equations that start within three chunks of a slot can involve it. So the elimination
 * moves through a bucket with a short list of open equations, and closes one at each slot. Setting
 * the slots in the reverse order then satisfies them all. */
#ifndef LIB_XOR_ELIMINATOR_H
#define LIB_XOR_ELIMINATOR_H

#include <stdatomic.h>
#include <stdint.h>

#include "lib/budget.h"
#include "lib/status.h"
#include "lib/xor/ribbon.h"

/* Scratch memory that serves one shard after another. Set `budget` and `cancel`; zero the rest. */
struct eliminator {
    struct budget *budget;
    const _Atomic bool *cancel;
    uint64_t capacity; /* In items. */
    struct eliminator_scratch *scratch;
};

void eliminator_fini(struct eliminator *eliminator);
MUST_CHECK bool eliminator_reserve(struct eliminator *eliminator, uint64_t n_items);

/* Fills the zeroed shard at `data` so that each of the distinct `hashes` is a member. Their order
 * has no bearing on the result. Fails with STATUS_UNSOLVABLE, leaving the shard zero, or with
 * STATUS_CANCELLED. */
MUST_CHECK enum status eliminator_solve(struct eliminator *eliminator, const uint64_t *hashes,
                                        size_t n_hashes, struct ribbon ribbon, double error_rate,
                                        uint8_t *data);

#endif
