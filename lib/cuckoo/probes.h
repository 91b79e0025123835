/* probe_of for a whole batch. Taking it out of the loops that read the tables leaves those short
 * enough for the processor to overlap several items, and lets it use vectors. */
#ifndef LIB_CUCKOO_PROBES_H
#define LIB_CUCKOO_PROBES_H

#include <stddef.h>
#include <stdint.h>

#include "lib/cuckoo/layer.h"

struct probes {
    uint64_t fingerprints[FILTER_BATCH];
    uint64_t addresses[2][FILTER_BATCH];
};

void probes_init(struct probes *probes, const struct geometry *geometry, const uint64_t *hashes,
                 size_t n_items);

static inline struct probe probes_get(const struct probes *probes, size_t i)
{
    return (struct probe){probes->fingerprints[i],
                          {probes->addresses[0][i], probes->addresses[1][i]}};
}

enum { N_LANES = 8 };

/* The first layers of all shards are alike and lie end to end, so vectors can treat them as one
 * table. `first` is that of shard 0, a spare word follows the last, and the number of items is a
 * multiple of N_LANES. */
struct flat_prober {
    void (*prefetch)(const struct layer *first, const struct geometry *geometry,
                     const uint64_t *hashes, size_t n_items);
    /* As layer_holds, and like it valid only if the shard's version held. */
    void (*check)(const struct layer *first, const struct geometry *geometry,
                  const uint64_t *hashes, size_t n_items, uint8_t *answers);
};

/* NULL if this processor has none for such a layer. */
const struct flat_prober *flat_prober_for(const struct layer *first);

#endif
