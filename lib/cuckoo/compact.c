/* Gives back a Cuckoo filter's memory after deletes, a bounded step at a time.
 *
 * Each shard in turn has its newest layer emptied into older ones and freed, for as long as they
 * have the room, and then its overflow moved into what room is left. An entry can only go to an
 * older layer, whose fingerprint and buckets are prefixes of those it has.
 *
 * A cursor is, from the top: the shard, one bit for "in the overflow", and a position, which is a
 * slot of the newest layer or the leading bits of an overflow rank. Writes may come between steps.
 * What a step does depends only on the cursor and the stored state, so replaying it is exact. */
#include "lib/cuckoo/shard.h"

#define IN_OVERFLOW ((uint64_t)1 << MAX_SLOT_BITS)
#define NEXT_SHARD (IN_OVERFLOW << 1)
#define UNDER_WAY ((uint64_t)1 << 63) /* Set so that going back to the very start is not 0. */

_Static_assert(MAX_SHARD_BITS + 1 + MAX_SLOT_BITS < 64, "a cursor fits a word");

/* Effort is counted in slots and buckets looked at. */
enum { STEP_EFFORT = 8192, MOVE_EFFORT = 8, RANK_SHIFT = 64 - MAX_SLOT_BITS };

struct compaction {
    struct cuckoo *cuckoo;
    struct shard *shard;
    struct edit edit;
    uint64_t effort;
    bool changed;
};

static bool is_at_effort_limit(const struct compaction *compaction)
{
    return compaction->effort + compaction->edit.n_buckets_seen >= STEP_EFFORT;
}

/* Stores the entry in `newest` or a layer under it: the oldest that takes it, since the others
 * may be emptied next. */
static bool move_to_layer(struct compaction *compaction, struct layer *newest,
                          const struct probe *probe, uint32_t max_copies)
{
    struct layer *candidates[FILTER_MAX_LAYERS];
    size_t n_candidates = 0;
    for (struct layer *layer = newest; layer != NULL; layer = layer->older) {
        if (layer->count < layer->limit)
            candidates[n_candidates++] = layer;
    }
    while (n_candidates > 0) {
        struct layer *const layer = candidates[--n_candidates];
        compaction->effort += MOVE_EFFORT;
        if (cuckoo_layer_copies(layer, probe) < max_copies &&
            cuckoo_layer_place(layer, probe, &compaction->edit)) {
            compaction->changed = true;
            return true;
        }
    }
    return false;
}

/* Moving only part of a layer would free nothing, and shorten fingerprints to no purpose. */
static bool can_empty(const struct layer *layer)
{
    uint64_t room = 0;
    for (const struct layer *older = layer->older; older != NULL; older = older->older)
        room += older->limit - older->count;
    return layer->older != NULL && layer->count <= room;
}

/* These two return the part of the next cursor below the shard; NEXT_SHARD carries into it. */

static uint64_t drain_layer(struct compaction *compaction, uint64_t slot)
{
    const struct geometry *const geometry = &compaction->cuckoo->geometry;
    struct layer *const layer = compaction->shard->newest;
    if (!can_empty(layer))
        return IN_OVERFLOW;

    const uint64_t n_slots = cuckoo_layer_n_slots(layer, geometry);
    for (; slot < n_slots && layer->count > 0; slot++, compaction->effort++) {
        if (is_at_effort_limit(compaction))
            return slot;
        struct probe probe;
        if (cuckoo_layer_entry(layer, geometry, slot, &probe) &&
            move_to_layer(compaction, layer->older, &probe, UINT32_MAX))
            cuckoo_layer_remove(layer, &probe, &compaction->edit);
    }
    if (layer->count > 0)
        return IN_OVERFLOW;
    shard_shrink(compaction->cuckoo, compaction->shard);
    compaction->changed = true;
    return 0;
}

static uint64_t drain_overflow(struct compaction *compaction, uint64_t position)
{
    struct shard *const shard = compaction->shard;
    struct exact_entry entry;
    while (position < IN_OVERFLOW &&
           exact_map_seek(&shard->overflow.counts, position << RANK_SHIFT, &entry)) {
        if (is_at_effort_limit(compaction))
            return IN_OVERFLOW | position;
        /* A repeat that is too many for a layer would keep its place here anyway. */
        const struct probe probe = probe_of(&compaction->cuckoo->geometry, entry.hash);
        while (entry.value > 0 && entry.value <= MAX_COPIES &&
               move_to_layer(compaction, shard->newest, &probe, MAX_COPIES)) {
            overflow_take(&shard->overflow, &shard->version, entry.hash);
            entry.value--;
        }
        compaction->effort += MOVE_EFFORT;
        position = (hash_mix(entry.hash) >> RANK_SHIFT) + 1;
    }
    exact_map_trim(&shard->overflow.counts, compaction->cuckoo->filter.budget);
    return NEXT_SHARD;
}

struct shard *compact_shard_at(const struct cuckoo *cuckoo, uint64_t cursor)
{
    const uint64_t index = cursor % UNDER_WAY / NEXT_SHARD;
    return index < cuckoo_n_shards(cuckoo) ? &cuckoo->shards[index] : NULL;
}

uint64_t compact_step(struct cuckoo *cuckoo, uint64_t cursor)
{
    cursor %= UNDER_WAY;
    struct shard *const shard = &cuckoo->shards[cursor / NEXT_SHARD];
    struct compaction compaction = {
        .cuckoo = cuckoo, .shard = shard, .edit = shard_edit(cuckoo, shard)};
    const uint64_t start = cursor - cursor % NEXT_SHARD;
    const uint64_t position = cursor % IN_OVERFLOW;
    const uint64_t next = start + (cursor & IN_OVERFLOW ? drain_overflow(&compaction, position)
                                                        : drain_layer(&compaction, position));
    shard->sequence += compaction.changed;
    return next / NEXT_SHARD < cuckoo_n_shards(cuckoo) ? next | UNDER_WAY : 0;
}
