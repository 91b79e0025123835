/* The inner loops over a layer's bits, compiled once for any processor and once for AVX2. */
#ifndef LIB_BLOOM_PROBE_H
#define LIB_BLOOM_PROBE_H

#include "lib/bloom/layer.h"

struct prober {
    /* Answers for `layer` and all older ones. */
    void (*check)(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers);
    /* Sets each item's bits in turn, and answers whether any was clear. Needs their shard. */
    void (*add)(struct layer *layer, const uint64_t *hashes, size_t n_items, uint8_t *answers);
};

extern const struct prober prober_portable;

/* The fastest for this processor. All give the same answers and set the same bits. */
const struct prober *prober_best(void);

#endif
