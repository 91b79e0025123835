#include "lib/cuckoo/shard.h"

#include <string.h>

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
    cuckoo_layer_init(layer, &plan, bucket_size_of(&cuckoo->spec),
                      (void *)((char *)layer + CACHE_LINE), older);
    cuckoo->n_later_layers++;
    shard->newest = layer;
    return layer;
}

void shard_shrink(struct cuckoo *cuckoo, struct shard *shard)
{
    struct layer *const layer = shard->newest;
    shard->newest = layer->older;
    cuckoo->n_later_layers--;
    freezes_forget(shard->freezes, layer->index);
    budget_free(cuckoo->filter.budget, layer,
                layer_block_size(cuckoo_layer_n_words(layer, &cuckoo->geometry)));
}

struct edit shard_edit(const struct cuckoo *cuckoo, struct shard *shard)
{
    return (struct edit){.geometry = &cuckoo->geometry,
                         .version = &shard->version,
                         .freezes = shard->freezes,
                         .max_iterations =
                             (uint32_t)cuckoo->spec.parameters[CUCKOO_MAX_ITERATIONS]};
}

/* How many more entries the layer takes. Overflow entries count against every layer, so the shard
 * still grows if inserts fail before a layer reaches its limit. */
static uint64_t shard_room_in(const struct shard *shard, const struct layer *layer)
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

/* It takes any layer with room, so slots that deletes freed are used before the shard grows. */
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

/* Does as add_slowly would for as long as items go straight into the newest layer, and returns how
 * many did. Works on a copy of the layer's header, which stays in registers. */
static size_t add_quickly(struct shard *shard, const struct write_batch *batch, size_t begin,
                          size_t end)
{
    struct layer *const newest = shard->newest;
    if (shard->freezes != NULL || !layer_is_narrow(newest))
        return 0;
    struct layer layer = {.words = newest->words,
                          .low_bits = newest->low_bits,
                          .bucket_bits = newest->bucket_bits,
                          .width = newest->width,
                          .address_shift = newest->address_shift};
    const bool has_overflow = !exact_map_is_unused(&shard->overflow.counts);
    end = min_u64(end, begin + shard_room_in(shard, newest));
    size_t i = begin;
    while (i < end && !(has_overflow && overflow_count(&shard->overflow, batch->hashes[i]) > 0) &&
           narrow_layer_place(&layer, batch->probes[i]))
        i++;
    counter_add(&newest->count, (int64_t)(i - begin));
    return i - begin;
}

/* Takes the newest match; geometry.h says why any other could lose an item. */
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

static enum outcome write_item(struct cuckoo *cuckoo, struct shard *shard,
                               const struct write_batch *batch, size_t index)
{
    const struct probe probe = batch->probes[index];
    const uint64_t hash = batch->hashes[index];
    const bool fixed = cuckoo->spec.expansion == 0;
    if (batch->op == OP_DELETE)
        return erase(cuckoo, shard, &probe, hash);
    if (batch->op == OP_ADD_NEW && shard_holds(shard, &probe, hash))
        return OUTCOME_NO;
    const uint64_t limit = batch->replaying ? UINT64_MAX : cuckoo->spec.capacity;
    if (fixed && counter_claim(&cuckoo->fixed_items, limit, 1) == 0)
        return OUTCOME_FULL;
    if (add_quickly(shard, batch, index, index + 1) > 0)
        return OUTCOME_YES;
    const enum outcome outcome = add_slowly(cuckoo, shard, &probe, hash);
    if (fixed && outcome != OUTCOME_YES)
        cuckoo->fixed_items--;
    return outcome;
}

void shard_write(struct cuckoo *cuckoo, struct shard *shard, struct write_batch *batch,
                 size_t begin, size_t end)
{
    const bool unconditional = batch->op == OP_ADD && cuckoo->spec.expansion > 0;
    for (size_t i = begin; i < end; i++) {
        const size_t n_quick = unconditional ? add_quickly(shard, batch, i, end) : 0;
        memset(&batch->outcomes[i], OUTCOME_YES, n_quick);
        shard->sequence += n_quick;
        i += n_quick;
        if (i == end)
            break;

        const enum outcome outcome = write_item(cuckoo, shard, batch, i);
        batch->outcomes[i] = (uint8_t)outcome;
        shard->sequence += outcome == OUTCOME_YES;
        if (outcome > OUTCOME_YES)
            cuckoo->refusals++;
    }
}
