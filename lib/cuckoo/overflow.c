#include "lib/cuckoo/overflow.h"

#include <stdlib.h>

#include "lib/shards.h"

/* In all shards of a file. Leaves every sum of counts far from wrapping. */
#define MAX_ITEMS ((uint64_t)1 << 62)

enum outcome overflow_add(struct overflow *overflow, struct budget *budget, uint64_t hash)
{
    if (!exact_map_put(&overflow->counts, budget, hash, overflow_count(overflow, hash) + 1))
        return OUTCOME_NOMEM;
    overflow->n_items++;
    return OUTCOME_YES;
}

bool overflow_take(struct overflow *overflow, struct version *version, uint64_t hash)
{
    const uint64_t count = overflow_count(overflow, hash);
    if (count == 0)
        return false;
    version_step(version);
    if (count > 1)
        exact_map_update(&overflow->counts, hash, count - 1);
    else
        exact_map_remove(&overflow->counts, hash);
    version_step(version);
    overflow->n_items--;
    return true;
}

double overflow_growth(const struct filter *filter, uint64_t n_adds)
{
    const bool is_in_use = filter_describe(filter).as.cuckoo.overflow_items > 0;
    return filter_layer_growth(filter, n_adds) +
           (is_in_use ? (double)n_adds * EXACT_ENTRY_SIZE : 0);
}

void overflow_encode(struct exact_copy *copy, struct lock *lock, struct encoder *encoder)
{
    struct exact_entry *const entries = exact_copy_finish(copy, lock);
    if (entries == NULL) {
        encoder_fail(encoder, STATUS_NOMEM);
        return;
    }
    encode_bytes(encoder, entries, copy->n_entries * sizeof *entries);
    free(entries);
}

void overflow_decode(struct overflow *overflow, struct budget *budget, uint64_t n_entries,
                     uint32_t shard, unsigned shard_bits, struct decoder *decoder)
{
    if (!decoder_expect(decoder, n_entries, sizeof(struct exact_entry)))
        return;
    struct exact_entry entry = {0};
    for (uint64_t i = 0; i < n_entries; i++) {
        const uint64_t previous = entry.hash;
        decode_bytes(decoder, &entry, sizeof entry);
        const uint64_t room = (MAX_ITEMS >> shard_bits) - overflow->n_items;
        if (!decoder_require(decoder, (i == 0 || entry.hash > previous) &&
                                          shard_of(entry.hash, shard_bits) == shard &&
                                          entry.value > 0 && entry.value <= room))
            return;
        if (!exact_map_put(&overflow->counts, budget, entry.hash, entry.value)) {
            decoder_fail(decoder, STATUS_NOMEM);
            return;
        }
        overflow->n_items += entry.value;
    }
    exact_map_trim(&overflow->counts, budget);
}
