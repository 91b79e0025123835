#include "lib/shards.h"

#include <assert.h>
#include <string.h>

enum { MAX_SORTED_BITS = 8 };

_Static_assert(FILTER_BATCH - 1 <= UINT8_MAX, "an origin is one byte");

/* A counting sort. */
void shard_order_init(struct shard_order *order, const uint64_t *hashes, size_t n_items,
                      unsigned shard_bits)
{
    assert(n_items <= FILTER_BATCH);
    order->n_items = n_items;
    order->shard_bits = shard_bits;

    const unsigned bits = n_items > 1 ? (unsigned)min_u64(shard_bits, MAX_SORTED_BITS) : 0;
    const size_t n_bins = (size_t)1 << bits;
    uint16_t starts[(1 << MAX_SORTED_BITS) + 1];
    memset(starts, 0, (n_bins + 1) * sizeof starts[0]);
    for (size_t i = 0; i < n_items; i++)
        starts[shard_of(hashes[i], bits) + 1]++;
    for (size_t bin = 1; bin < n_bins; bin++)
        starts[bin] = (uint16_t)(starts[bin] + starts[bin - 1]);
    for (size_t i = 0; i < n_items; i++) {
        const size_t place = starts[shard_of(hashes[i], bits)]++;
        order->hashes[place] = hashes[i];
        order->origins[place] = (uint8_t)i;
    }
}
