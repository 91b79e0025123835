#include "lib/cuckoo/overflow.h"

#include <stdlib.h>

#include "lib/shards.h"

/* In all shards of a file. Leaves every sum of counts far from wrapping. */
#define MAX_ITEMS ((uint64_t)1 << 62)

enum outcome overflow_add(struct overflow *overflow, struct budget *budget, uint64_t hash)
{
    const uint64_t count = overflow_count(overflow, hash);
    if (count == 0 && !exact_map_reserve(&overflow->counts, budget, 1))
        return OUTCOME_NOMEM;
    exact_map_put(&overflow->counts, hash, count + 1);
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
        exact_map_put(&overflow->counts, hash, count - 1);
    else
        exact_map_remove(&overflow->counts, hash);
    version_step(version);
    overflow->n_items--;
    return true;
}

void overflow_encode(struct exact_entry *entries, size_t n_entries, struct encoder *encoder)
{
    if (entries == NULL) {
        encoder_fail(encoder, STATUS_NOMEM);
        return;
    }
    exact_entries_sort(entries, n_entries);
    encode_bytes(encoder, entries, n_entries * sizeof *entries);
    free(entries);
}

void overflow_decode(struct overflow *overflow, struct budget *budget, uint64_t n_entries,
                     uint32_t shard, unsigned shard_bits, struct decoder *decoder)
{
    if (!decoder_expect(decoder, n_entries, sizeof(struct exact_entry)))
        return;
    if (!exact_map_reserve(&overflow->counts, budget, n_entries)) {
        decoder_fail(decoder, STATUS_NOMEM);
        return;
    }
    struct exact_entry entry = {0};
    for (uint64_t i = 0; i < n_entries; i++) {
        const uint64_t previous = entry.hash;
        decode_bytes(decoder, &entry, sizeof entry);
        const uint64_t room = (MAX_ITEMS >> shard_bits) - overflow->n_items;
        if (!decoder_require(decoder, (i == 0 || entry.hash > previous) &&
                                          shard_of(entry.hash, shard_bits) == shard &&
                                          entry.value > 0 && entry.value <= room))
            return;
        exact_map_put(&overflow->counts, entry.hash, entry.value);
        overflow->n_items += entry.value;
    }
}
