/* Sorting a batch by shard, so that a writer takes each lock once. A filter has 2^shard_bits
 * shards, and an item's shard is the top bits of its hash. */
#ifndef LIB_SHARDS_H
#define LIB_SHARDS_H

#include <stddef.h>
#include <stdint.h>

#include "lib/filter.h"

static inline uint32_t shard_of(uint64_t hash, unsigned shard_bits)
{
    return (uint32_t)(hash >> 32 >> (32 - shard_bits));
}

/* A batch in which items of one shard are adjacent and keep their order. */
struct shard_order {
    uint64_t hashes[FILTER_BATCH];
    uint8_t origins[FILTER_BATCH]; /* Each one's index in the caller's batch. */
    size_t n_items;
    unsigned shard_bits;
};

/* A run of order->hashes that belongs to one shard. */
struct shard_group {
    uint32_t shard;
    size_t begin, end;
};

void shard_order_init(struct shard_order *order, const uint64_t *hashes, size_t n_items,
                      unsigned shard_bits);

/* Steps a zeroed group through the batch. With more than 256 shards, one may come up twice. */
static inline bool shard_order_next(const struct shard_order *order, struct shard_group *group)
{
    group->begin = group->end;
    if (group->begin == order->n_items)
        return false;
    group->shard = shard_of(order->hashes[group->begin], order->shard_bits);
    do
        group->end++;
    while (group->end < order->n_items &&
           shard_of(order->hashes[group->end], order->shard_bits) == group->shard);
    return true;
}

#endif
