#include "lib/cuckoo/shard.h"

#include "lib/cuckoo/probes.h"

/* A later layer's words follow it, on their own cache line. */
_Static_assert(sizeof(struct layer) <= CACHE_LINE, "a layer's header is one line");

static size_t layer_block_size(uint64_t n_words)
{
    return CACHE_LINE + n_words * sizeof(uint64_t);
}

bool shard_holds(const struct shard *shard, const struct probe *probe, uint64_t hash)
{
    for (const struct layer *layer = shard->newest; layer != NULL; layer = layer->older) {
        if (layer_holds(layer, probe))
            return true;
    }
    return overflow_count(&shard->overflow, hash) > 0;
}

uint64_t shard_items(const struct shard *shard)
{
    uint64_t n_items = shard->overflow.n_items;
    for (const struct layer *layer = shard->newest; layer != NULL; layer = layer->older)
        n_items += layer->count;
    return n_items;
}

uint64_t shard_bytes(const struct cuckoo *cuckoo, const struct shard *shard)
{
    uint64_t bytes = exact_map_bytes(&shard->overflow.counts);
    for (const struct layer *layer = shard->newest; layer->older != NULL; layer = layer->older)
        bytes += layer_block_size(cuckoo_layer_n_words(layer, &cuckoo->geometry));
    return bytes;
}

uint64_t shard_count(const struct shard *shard, const struct probe *probe, uint64_t hash)
{
    uint64_t count = overflow_count(&shard->overflow, hash);
    for (const struct layer *layer = shard->newest; layer != NULL; layer = layer->older)
        count += cuckoo_layer_copies(layer, probe);
    return count;
}

struct layer *shard_grow(struct cuckoo *cuckoo, struct shard *shard)
{
    struct layer *const older = shard->newest;
    struct layer_plan plan;
    if (!cuckoo_plan_layer(&cuckoo->spec, &cuckoo->geometry, older->index + 1U, &plan))
        return NULL;
    struct layer *const layer = budget_alloc(cuckoo->filter.budget, layer_block_size(plan.n_words));
    if (layer == NULL)
        return NULL;
    cuckoo_layer_init(layer, &plan, cuckoo->spec.bucket_size, (void *)((char *)layer + CACHE_LINE),
                      older);
    shard->newest = layer;
    return layer;
}

void shard_shrink(struct cuckoo *cuckoo, struct shard *shard)
{
    struct layer *const layer = shard->newest;
    shard->newest = layer->older;
    freezes_forget(shard->freezes, layer->index);
    budget_free(cuckoo->filter.budget, layer,
                layer_block_size(cuckoo_layer_n_words(layer, &cuckoo->geometry)));
}

struct edit shard_edit(const struct cuckoo *cuckoo, struct shard *shard)
{
    return (struct edit){.geometry = &cuckoo->geometry,
                         .version = &shard->version,
                         .freezes = shard->freezes,
                         .max_iterations = cuckoo->spec.max_iterations};
}

uint64_t shard_room_in(const struct shard *shard, const struct layer *layer)
{
    return layer->limit -
           min_u64(layer->limit, layer->count + exact_map_count(&shard->overflow.counts));
}

static enum outcome add_to_layer(struct cuckoo *cuckoo, struct shard *shard, struct layer *layer,
                                 const struct probe *probe, uint64_t hash)
{
    if (cuckoo_layer_copies(layer, probe) >= MAX_COPIES)
        return overflow_add(&shard->overflow, cuckoo->filter.budget, hash);
    struct edit edit = shard_edit(cuckoo, shard);
    if (cuckoo_layer_place(layer, probe, &edit)) {
        counter_add(&shard->relocations, (int64_t)edit.n_relocations);
        return OUTCOME_YES;
    }
    const enum outcome outcome = overflow_add(&shard->overflow, cuckoo->filter.budget, hash);
    counter_add(&shard->failed_searches, outcome == OUTCOME_YES);
    return outcome;
}

/* Any layer with room will do, so slots that deletes freed are used before the shard grows. */
static enum outcome add_slowly(struct cuckoo *cuckoo, struct shard *shard,
                               const struct probe *probe, uint64_t hash)
{
    if (overflow_count(&shard->overflow, hash) > 0)
        return overflow_add(&shard->overflow, cuckoo->filter.budget, hash);
    for (struct layer *layer = shard->newest; layer != NULL; layer = layer->older) {
        if (shard_room_in(shard, layer) > 0)
            return add_to_layer(cuckoo, shard, layer, probe, hash);
    }
    if (cuckoo->spec.expansion == 0 || shard_count(shard, probe, hash) >= MAX_COPIES)
        return overflow_add(&shard->overflow, cuckoo->filter.budget, hash);
    struct layer *const layer = shard_grow(cuckoo, shard);
    return layer != NULL ? add_to_layer(cuckoo, shard, layer, probe, hash) : OUTCOME_NOMEM;
}

static ALWAYS_INLINE enum outcome add(struct cuckoo *cuckoo, struct shard *shard,
                                      const struct probe *probe, uint64_t hash)
{
    struct layer *const layer = shard->newest;
    const bool usual =
        exact_map_is_unused(&shard->overflow.counts)
            ? layer->count < layer->limit
            : shard_room_in(shard, layer) > 0 && overflow_count(&shard->overflow, hash) == 0;
    if (usual && shard->freezes == NULL && layer_place_quickly(layer, probe))
        return OUTCOME_YES;
    return add_slowly(cuckoo, shard, probe, hash);
}

static enum outcome add_to_fixed(struct cuckoo *cuckoo, struct shard *shard,
                                 const struct probe *probe, uint64_t hash, bool replaying)
{
    uint64_t n_items = cuckoo->fixed_items;
    do {
        if (n_items >= cuckoo->spec.capacity && !replaying)
            return OUTCOME_FULL;
    } while (!atomic_compare_exchange_weak(&cuckoo->fixed_items, &n_items, n_items + 1));

    const enum outcome outcome = add(cuckoo, shard, probe, hash);
    if (outcome != OUTCOME_YES)
        cuckoo->fixed_items--;
    return outcome;
}

/* Takes the newest match; geometry.h says why no other will do. */
static enum outcome erase(struct cuckoo *cuckoo, struct shard *shard, const struct probe *probe,
                          uint64_t hash)
{
    const struct edit edit = shard_edit(cuckoo, shard);
    bool found = overflow_take(&shard->overflow, &shard->version, hash);
    for (struct layer *layer = shard->newest; layer != NULL && !found; layer = layer->older)
        found = cuckoo_layer_remove(layer, probe, &edit);
    if (!found)
        return OUTCOME_NO;
    counter_add(&shard->deletes, 1);
    if (cuckoo->spec.expansion == 0)
        cuckoo->fixed_items--;
    return OUTCOME_YES;
}

void shard_write(struct cuckoo *cuckoo, struct shard *shard, enum filter_op op,
                 const uint64_t *hashes, size_t n_items, uint8_t *outcomes, bool replaying)
{
    struct probes probes;
    probes_init(&probes, &cuckoo->geometry, hashes, n_items);
    for (size_t i = 0; i < n_items; i++) {
        const struct probe probe = probes_get(&probes, i);
        enum outcome outcome;
        if (op == OP_DELETE)
            outcome = erase(cuckoo, shard, &probe, hashes[i]);
        else if (op == OP_ADD_NEW && shard_holds(shard, &probe, hashes[i]))
            outcome = OUTCOME_NO;
        else if (cuckoo->spec.expansion == 0)
            outcome = add_to_fixed(cuckoo, shard, &probe, hashes[i], replaying);
        else
            outcome = add(cuckoo, shard, &probe, hashes[i]);

        outcomes[i] = (uint8_t)outcome;
        shard->sequence += outcome == OUTCOME_YES;
        if (outcome > OUTCOME_YES)
            cuckoo->refusals++;
    }
}
