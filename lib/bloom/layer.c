#include "lib/bloom/layer.h"

#include <sched.h>
#include <string.h>

#include "lib/shards.h"

/* A table smaller than this is likely to be in cache, if its filter is in use at all. */
#define CACHED_BYTES (256 * KIB)

/* A full layer has half its bits set, so this many turn away seven strangers in eight. */
enum { SCREENING_PICKS = 3 };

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

/* The low bit of the result is the line's bit that pick number `index` names. */
static ALWAYS_INLINE uint64_t picked_bit(const _Atomic uint64_t *line, uint64_t picks,
                                         unsigned index)
{
    const uint64_t cell = picks >> (index * CELLS_BITS);
    return atomic_load_explicit(&line[cell / 64 % LINE_WORDS], memory_order_relaxed) >> (cell % 64);
}

/* An unrolled loop with no branch on the data. */
static ALWAYS_INLINE bool line_holds(const _Atomic uint64_t *line, uint64_t picks, unsigned n_picks)
{
    uint64_t all = picked_bit(line, picks, 0);
    switch (n_picks) {
    case 7:
        all &= picked_bit(line, picks, 6);
        __attribute__((fallthrough));
    case 6:
        all &= picked_bit(line, picks, 5);
        __attribute__((fallthrough));
    case 5:
        all &= picked_bit(line, picks, 4);
        __attribute__((fallthrough));
    case 4:
        all &= picked_bit(line, picks, 3);
        __attribute__((fallthrough));
    case 3:
        all &= picked_bit(line, picks, 2);
        __attribute__((fallthrough));
    case 2:
        all &= picked_bit(line, picks, 1);
        __attribute__((fallthrough));
    default:
        return all & 1;
    }
}

static ALWAYS_INLINE bool table_holds(const struct shape *shape, const _Atomic uint64_t *words,
                                      uint64_t hash)
{
    uint64_t key = hash;
    bool all = line_holds(&words[probe_line(shape, hash, key)], probe_picks(key), shape->n_picks);
    for (unsigned probe = 1; probe < shape->n_probes; probe++) {
        key = probe_next(key);
        all &= line_holds(&words[probe_line(shape, hash, key)], probe_picks(key), shape->n_picks);
    }
    return all;
}

static ALWAYS_INLINE void table_set(const struct shape *shape, _Atomic uint64_t *words,
                                    uint64_t hash)
{
    uint64_t key = hash;
    for (unsigned probe = 0; probe < shape->n_probes; probe++, key = probe_next(key)) {
        _Atomic uint64_t *const line = &words[probe_line(shape, hash, key)];
        uint64_t picks = probe_picks(key);
        for (unsigned pick = 0; pick < shape->n_picks; pick++, picks >>= CELLS_BITS) {
            _Atomic uint64_t *const word = &line[picks / 64 % LINE_WORDS];
            const uint64_t bits = atomic_load_explicit(word, memory_order_relaxed);
            atomic_store_explicit(word, bits | (uint64_t)1 << (picks % 64), memory_order_relaxed);
        }
    }
}

void layers_prefetch(const struct layer *layer, const uint64_t *hashes, size_t n_items)
{
    shape_prefetch(&layer->shape, layer->words, layer->shape.n_probes, hashes, n_items);
    /* In an older layer most items get no further than their first line. */
    for (layer = layer->older; layer != NULL && shape_bytes(&layer->shape) > CACHED_BYTES;
         layer = layer->older)
        shape_prefetch(&layer->shape, layer->words, 1, hashes, n_items);
}

/* Here and below, the shape is copied so that the compiler need not reload it after each store. */
static void check_one_layer(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                            uint8_t *answers)
{
    const struct shape shape = layer->shape;
    const _Atomic uint64_t *const words = layer->words;
    for (size_t i = 0; i < n_items; i++)
        answers[i] = table_holds(&shape, words, hashes[i]);
}

/* Lists the items whose first few bits are set in the layer. */
static ALWAYS_INLINE size_t screen(const struct layer *layer, const uint64_t *hashes,
                                   const uint64_t *picks, unsigned n_picks, size_t n_items,
                                   uint8_t *survivors)
{
    const struct shape shape = layer->shape;
    const _Atomic uint64_t *const words = layer->words;
    size_t n_survivors = 0;
    for (size_t i = 0; i < n_items; i++) {
        survivors[n_survivors] = (uint8_t)i;
        n_survivors +=
            line_holds(&words[probe_line(&shape, hashes[i], hashes[i])], picks[i], n_picks);
    }
    return n_survivors;
}

/* An item is in one layer at most, so nearly every test fails, and most fail early. Screening the
 * whole batch first profits from that without a branch to mispredict. */
static void check_many_layers(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                              uint8_t *answers)
{
    uint64_t picks[FILTER_BATCH];
    for (size_t i = 0; i < n_items; i++)
        picks[i] = probe_picks(hashes[i]);
    memset(answers, 0, n_items);

    for (; layer != NULL; layer = layer->older) {
        const struct shape shape = layer->shape;
        const _Atomic uint64_t *const words = layer->words;
        uint8_t survivors[FILTER_BATCH];
        const size_t n_survivors =
            shape.n_picks >= SCREENING_PICKS
                ? screen(layer, hashes, picks, SCREENING_PICKS, n_items, survivors)
                : screen(layer, hashes, picks, 1, n_items, survivors);
        for (size_t i = 0; i < n_survivors; i++)
            answers[survivors[i]] |= table_holds(&shape, words, hashes[survivors[i]]);
    }
}

void layers_check(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers)
{
    if (layer->older == NULL)
        check_one_layer(layer, hashes, n_items, answers);
    else
        check_many_layers(layer, hashes, n_items, answers);
}

/* Claims up to `wanted` places. Returns 0 only if the layer is full. */
static size_t claim(struct layer *layer, size_t wanted)
{
    uint64_t claimed = layer->claimed;
    for (;;) {
        if (claimed < layer->capacity) {
            const size_t granted = min_u64(wanted, layer->capacity - claimed);
            if (atomic_compare_exchange_weak(&layer->claimed, &claimed, claimed + granted))
                return granted;
        } else if (layer_is_full(layer)) {
            return 0;
        } else {
            sched_yield(); /* Others hold the last places, for one batch, and may give some back. */
            claimed = layer->claimed;
        }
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
    const struct shape shape = layer->shape;
    _Atomic uint64_t *const words = layer->words;
    struct shard_order order;
    shard_order_init(&order, hashes, n_items, shape.shard_bits);

    size_t n_new = 0;
    for (struct shard_group group = {0}; shard_order_next(&order, &group);) {
        uint64_t added[FILTER_BATCH];
        size_t n_added = 0;
        struct lock *const lock = lock_of(layer, group.shard);
        lock_acquire(lock);
        for (size_t i = group.begin; i < group.end; i++) {
            const uint64_t hash = order.hashes[i];
            const bool absent = !table_holds(&shape, words, hash);
            answers[order.origins[i]] = absent;
            if (absent) {
                table_set(&shape, words, hash);
                added[n_added++] = hash;
            }
        }
        if (log != NULL && n_added > 0)
            log->append(log, &(struct effect){.op = OP_ADD, .words = added, .n_words = n_added});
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
    const struct shape shape = layer->shape;
    shape_prefetch(&shape, layer->words, shape.n_probes, hashes, n_items);
    for (size_t i = 0; i < n_items; i++)
        table_set(&shape, layer->words, hashes[i]);
    layer_set_count(layer, layer->used + n_items);
}
