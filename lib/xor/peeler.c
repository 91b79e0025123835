#include "lib/xor/peeler.h"

#include <assert.h>
#include <string.h>

#include "lib/xor/table.h"

/* Keys or slots between checks of the cancel flag. Also how far the sweep advances at once. */
enum { STEP = 8192 };
enum { SORT_BITS = 7 };

/* The order has a spare entry, which appending without a branch writes to. */
static size_t scratch_size(uint64_t n_slots)
{
    return n_slots * (2 * sizeof(uint64_t) + sizeof(uint8_t)) + (n_slots + 1) * sizeof(uint32_t);
}

void peeler_fini(struct peeler *peeler)
{
    budget_free(peeler->budget, peeler->keys, scratch_size(peeler->capacity));
    *peeler = (struct peeler){.budget = peeler->budget, .cancel = peeler->cancel};
}

bool peeler_reserve(struct peeler *peeler, uint64_t n_slots)
{
    if (n_slots <= peeler->capacity)
        return true;
    peeler_fini(peeler);
    peeler->keys = budget_alloc(peeler->budget, scratch_size(n_slots));
    if (peeler->keys == NULL)
        return false;
    peeler->capacity = n_slots;
    peeler->sums = peeler->keys + n_slots;
    peeler->order = (uint32_t *)(peeler->sums + n_slots);
    peeler->degrees = (uint8_t *)(peeler->order + n_slots + 1);
    return true;
}

static bool should_continue(const struct peeler *peeler, size_t n_done)
{
    return n_done % STEP != 0 || !cancel_is_set(peeler->cancel);
}

/* Orders the keys by their top bits, and so by their first slots. Adding the edges then moves
 * through the bands once, where it would otherwise miss the cache six times a key. */
static void sort_keys(const struct peeler *peeler, struct geometry geometry, const uint64_t *hashes,
                      size_t n_hashes)
{
    uint32_t starts[(1 << SORT_BITS) + 1] = {0};
    for (size_t i = 0; i < n_hashes && should_continue(peeler, i); i++)
        starts[(salted_key(geometry.salt, hashes[i]) >> (64 - SORT_BITS)) + 1]++;
    for (size_t bin = 1; bin < COUNT_OF(starts); bin++)
        starts[bin] += starts[bin - 1];
    for (size_t i = 0; i < n_hashes && should_continue(peeler, i); i++) {
        const uint64_t key = salted_key(geometry.salt, hashes[i]);
        uint64_t *const place = &peeler->keys[starts[key >> (64 - SORT_BITS)]++];
        *place = key;
        __builtin_prefetch(place + CACHE_LINE / sizeof key);
    }
}

/* Returns false if a degree overflowed, which takes hashes chosen against this salt. */
static bool add_edges(const struct peeler *peeler, struct geometry geometry, size_t begin,
                      size_t end)
{
    uint64_t *const sums = peeler->sums;
    uint8_t *const degrees = peeler->degrees;
    const uint64_t *const keys = peeler->keys;
    bool overflowed = false;
    for (size_t i = begin; i < end; i++) {
        const uint64_t key = keys[i];
        const struct triple triple = geometry_triple(geometry, key);
#pragma GCC unroll 3
        for (unsigned j = 0; j < XOR_ARITY; j++) {
            sums[triple.slots[j]] ^= key;
            overflowed |= ++degrees[triple.slots[j]] == 0;
        }
    }
    return !overflowed;
}

/* A peel in progress. order[0, n_peeled) is done, and order[head, tail) is the queue. A slot joins
 * it at most once: when the sweep finds it with one key, or when it drops to one behind the sweep.
 * Leaving the slots ahead for later keeps the work within a few bands, and so in cache. */
struct sweep {
    size_t n_swept;
    size_t n_peeled, head, tail;
};

static void advance_sweep(const struct peeler *peeler, struct geometry geometry,
                          struct sweep *sweep, size_t end)
{
    /* The keys of these slots reach up to three bands on. */
    const uint64_t reach = (uint64_t)XOR_ARITY * geometry.band_length;
    const uint64_t reach_end = min_u64(end + reach, geometry_n_slots(geometry));
    for (size_t slot = sweep->n_swept + reach; slot < reach_end; slot += CACHE_LINE / sizeof slot)
        __builtin_prefetch(&peeler->sums[slot], 0, 1);

    size_t tail = sweep->tail;
    for (size_t slot = sweep->n_swept; slot < end; slot++) {
        peeler->order[tail] = (uint32_t)slot;
        tail += peeler->degrees[slot] == 1;
    }
    sweep->tail = tail;
    sweep->n_swept = end;
}

/* Works through part of the queue. Whether a slot joins is unpredictable, so it has no branch. */
static void peel_queued(const struct peeler *peeler, struct geometry geometry, struct sweep *sweep)
{
    uint64_t *const sums = peeler->sums;
    uint32_t *const order = peeler->order;
    uint8_t *const degrees = peeler->degrees;
    struct sweep at = *sweep;
    for (const size_t stop = at.head + STEP; at.head < at.tail && at.head < stop; at.head++) {
        const uint32_t slot = order[at.head];
        if (degrees[slot] == 0)
            continue; /* Its key was peeled through another slot. */
        const uint64_t key = sums[slot];
        const struct triple triple = geometry_triple(geometry, key);
#pragma GCC unroll 3
        for (unsigned j = 0; j < XOR_ARITY; j++) {
            const uint64_t touched = triple.slots[j];
            sums[touched] ^= key;
            order[at.tail] = (uint32_t)touched;
            at.tail += (size_t)(--degrees[touched] == 1) & (size_t)(touched < at.n_swept);
        }
        sums[slot] = key;
        order[at.n_peeled++] = slot;
    }
    *sweep = at;
}

static size_t peel(const struct peeler *peeler, struct geometry geometry)
{
    const uint64_t n_slots = geometry_n_slots(geometry);
    struct sweep sweep = {0};
    while (!cancel_is_set(peeler->cancel)) {
        if (sweep.head < sweep.tail)
            peel_queued(peeler, geometry, &sweep);
        else if (sweep.n_swept < n_slots)
            advance_sweep(peeler, geometry, &sweep, min_u64(sweep.n_swept + STEP, n_slots));
        else
            break;
    }
    return sweep.n_peeled;
}

/* Sets the slots order[begin, end), last first. None is used by a key that was peeled after it. */
static ALWAYS_INLINE void assign(const struct peeler *peeler, struct geometry geometry,
                                 unsigned width, size_t begin, size_t end, uint8_t *restrict data)
{
    for (size_t i = end; i-- > begin;) {
        const uint32_t slot = peeler->order[i];
        slot_xor(data, slot, width, key_residue(data, geometry, width, peeler->sums[slot]));
    }
}

enum status peeler_solve(struct peeler *peeler, const uint64_t *hashes, size_t n_hashes,
                         struct geometry geometry, unsigned width, uint8_t *data)
{
    const uint64_t n_slots = geometry_n_slots(geometry);
    assert(n_hashes < n_slots && n_slots <= peeler->capacity && n_slots <= TABLE_MAX_SHARD_SLOTS);
    for (size_t slot = 0; slot < n_slots && !cancel_is_set(peeler->cancel); slot += STEP) {
        const size_t n = min_u64(n_slots - slot, STEP);
        memset(&peeler->sums[slot], 0, n * sizeof *peeler->sums);
        memset(&peeler->degrees[slot], 0, n);
    }

    sort_keys(peeler, geometry, hashes, n_hashes);
    bool solved = true;
    for (size_t i = 0; i < n_hashes && solved && !cancel_is_set(peeler->cancel); i += STEP)
        solved = add_edges(peeler, geometry, i, min_u64(i + STEP, n_hashes));
    solved = solved && peel(peeler, geometry) == n_hashes;

    for (size_t end = n_hashes; end > 0 && solved && !cancel_is_set(peeler->cancel);) {
        const size_t begin = end - min_u64(end, STEP);
        if (width == 8)
            assign(peeler, geometry, 8, begin, end, data);
        else
            assign(peeler, geometry, width, begin, end, data);
        end = begin;
    }
    if (cancel_is_set(peeler->cancel))
        return STATUS_CANCELLED;
    return solved ? STATUS_OK : STATUS_UNSOLVABLE;
}
