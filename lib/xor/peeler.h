/* Solves one shard of an Xor table.
 *
 * Slots are the vertices of a hypergraph, and each key is an edge through three. A slot that only
 * one key uses can be set to whatever that key needs, so the key is peeled off, which may free
 * others. If all are peeled, setting the slots in the reverse order satisfies every key. */
#ifndef LIB_XOR_PEELER_H
#define LIB_XOR_PEELER_H

#include <stdatomic.h>
#include <stdint.h>

#include "lib/budget.h"
#include "lib/status.h"
#include "lib/xor/geometry.h"

/* Scratch memory that serves one shard after another. Set `budget` and `cancel`; zero the rest. */
struct peeler {
    struct budget *budget;
    const _Atomic bool *cancel;
    uint64_t capacity; /* In slots. */
    uint64_t *keys;    /* Roughly sorted. There are fewer keys than slots. */
    uint64_t *sums;    /* Per slot, the XOR of its keys: the key itself, once one is left. */
    uint32_t *order;   /* The slots that keys were peeled through, and then the slots to try. */
    uint8_t *degrees;  /* Per slot, how many keys use it. */
};

void peeler_fini(struct peeler *peeler);

/* Makes room for a geometry of that many slots. */
MUST_CHECK bool peeler_reserve(struct peeler *peeler, uint64_t n_slots);

/* Fills the zeroed slots at `data` so that each of the distinct `hashes` is a member. Their order
 * has no bearing on the result. Fails with STATUS_UNSOLVABLE, leaving the slots zero, or with
 * STATUS_CANCELLED. */
MUST_CHECK enum status peeler_solve(struct peeler *peeler, const uint64_t *hashes, size_t n_hashes,
                                    struct geometry geometry, unsigned width, uint8_t *data);

#endif
