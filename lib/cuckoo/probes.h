/* probe_of for a whole batch. Taking it out of the loops that read the tables leaves those short
 * enough for the processor to overlap several items, and lets it use vectors. */
#ifndef LIB_CUCKOO_PROBES_H
#define LIB_CUCKOO_PROBES_H

#include <stddef.h>
#include <stdint.h>

#include "lib/cuckoo/geometry.h"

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

#endif
