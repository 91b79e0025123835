#include "lib/bloom/layer.h"

#include <sched.h>

#include "lib/shards.h"

/* A table smaller than this is likely to be in cache, if its filter is in use at all. */
#define CACHED_BYTES (256 * KIB)

uint64_t layer_table_bytes(const struct shape *shape)
{
    const uint64_t n_lock_lines = shape->shard_bits > 0 ? shape_shards(shape) : 0;
    return shape_bytes(shape) + n_lock_lines * CACHE_LINE;
}

bool layer_init(struct layer *layer, const struct shape *shape, uint64_t capacity,
                struct layer *older, struct budget *budget)
{
    layer->shape = *shape;
    layer->capacity = capacity;
    layer->older = older;
    layer->items_before = older != NULL ? older->items_before + older->used : 0;
    layer->words = budget_alloc(budget, layer_table_bytes(shape));
    return layer->words != NULL;
}

void layer_fini(struct layer *layer, struct budget *budget)
{
    budget_free(budget, layer->words, layer_table_bytes(&layer->shape));
}

static struct lock *lock_of(struct layer *layer, uint32_t shard)
{
    if (layer->shape.shard_bits == 0)
        return &layer->only_lock;
    void *const line = &layer->words[(layer->shape.n_lines + shard) * LINE_WORDS];
    return line;
}

void layers_prefetch(const struct layer *layer, const uint64_t *hashes, size_t n_items)
{
    /* A tiny table is not aligned, so each of its lines lies across two of the cache's. */
    const size_t size = shape_bytes(&layer->shape);
    if (size < BUDGET_ALIGNED_SIZE) {
        const size_t n_words = size / sizeof *layer->words;
        for (size_t word = 0; word <= n_words; word += CACHE_LINE / sizeof *layer->words)
            prefetch_line(&layer->words[word]);
        return;
    }
    /* Among several layers, most items get no further than each one's first line. */
    const unsigned n_probes = layer->older == NULL ? layer->shape.n_probes : 1;
    do
        shape_prefetch(&layer->shape, layer->words, n_probes, hashes, n_items);
    while ((layer = layer->older) != NULL && shape_bytes(&layer->shape) > CACHED_BYTES);
}

void layers_check(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers)
{
    prober_best()->check(layer, hashes, n_items, answers);
}

/* Claims up to `wanted` places. Returns 0 only if the layer is full. */
static size_t claim(struct layer *layer, size_t wanted)
{
    for (;;) {
        const size_t granted = counter_claim(&layer->claimed, layer->capacity, wanted);
        if (granted > 0 || layer_is_full(layer))
            return granted;
        sched_yield(); /* Others hold the last places, for one batch, and may give some back. */
    }
}

static void settle(struct layer *layer, size_t n_claimed, size_t n_used)
{
    if (n_used > 0)
        layer->used += n_used;
    if (n_used < n_claimed)
        layer->claimed -= n_claimed - n_used;
}

/* Adds items for which places have been claimed, and returns how many were new. */
static size_t add_claimed(struct layer *layer, const uint64_t *hashes, size_t n_items,
                          uint8_t *answers, struct effect_log *log)
{
    const struct prober *const prober = prober_best();
    struct shard_order order;
    shard_order_init(&order, hashes, n_items, layer->shape.shard_bits);

    size_t n_new = 0;
    for (struct shard_group group = {0}; shard_order_next(&order, &group);) {
        uint64_t *const members = &order.hashes[group.begin];
        const size_t n_members = group.end - group.begin;
        uint8_t absent[FILTER_BATCH];
        size_t n_added = 0;

        struct lock *const lock = lock_of(layer, group.shard);
        lock_acquire(lock);
        prober->add(layer, members, n_members, absent);
        for (size_t i = 0; i < n_members; i++) {
            answers[order.origins[group.begin + i]] = absent[i];
            members[n_added] = members[i];
            n_added += absent[i];
        }
        if (log != NULL && n_added > 0)
            log->append(log, &(struct effect){.op = OP_ADD, .words = members, .n_words = n_added});
        lock_release(lock);
        n_new += n_added;
    }
    return n_new;
}

size_t layer_add(struct layer *layer, const uint64_t *hashes, size_t n_items, uint8_t *answers,
                 struct effect_log *log)
{
    size_t done = 0;
    while (done < n_items) {
        const size_t granted = claim(layer, n_items - done);
        if (granted == 0)
            break;
        settle(layer, granted, add_claimed(layer, hashes + done, granted, answers + done, log));
        done += granted;
    }
    return done;
}

void layer_force(struct layer *layer, const uint64_t *hashes, size_t n_items)
{
    uint8_t absent[FILTER_BATCH];
    shape_prefetch(&layer->shape, layer->words, layer->shape.n_probes, hashes, n_items);
    prober_best()->add(layer, hashes, n_items, absent);
    layer_set_count(layer, layer->used + n_items);
}
