#include "lib/xor/eliminator.h"

#include <assert.h>
#include <string.h>

#include "lib/xor/geometry.h"

enum { EQUATION_SLOTS = EQUATION_CHUNKS * CHUNK_SLOTS };

/* A bucket gets this large only from hashes that were chosen against the salt. */
enum { MAX_CHUNKS = 128, MAX_SLOTS = MAX_CHUNKS * CHUNK_SLOTS };

/* An equation's slots, from the chunk that is being eliminated on; and then their sum. */
typedef uint32_t row __attribute__((vector_size(16)));
enum { ROW_SUM = EQUATION_CHUNKS };

struct eliminator_scratch {
    row pivots[MAX_SLOTS];           /* For each slot, the equation that sets it, or zero. */
    row rows[MAX_SLOTS];             /* A bucket's equations, by their first chunks. */
    uint32_t starts[MAX_CHUNKS + 2]; /* For each chunk, the first row that starts there. */
    uint64_t keys[]; /* A shard's, by bucket. The end of each bucket follows them. */
};

static size_t scratch_size(uint64_t n_items)
{
    return sizeof(struct eliminator_scratch) +
           (n_items + ribbon_for(n_items, 0.5).n_buckets + 1) * sizeof(uint64_t);
}

void eliminator_fini(struct eliminator *eliminator)
{
    budget_free(eliminator->budget, eliminator->scratch, scratch_size(eliminator->capacity));
    *eliminator = (struct eliminator){.budget = eliminator->budget, .cancel = eliminator->cancel};
}

bool eliminator_reserve(struct eliminator *eliminator, uint64_t n_items)
{
    if (eliminator->scratch != NULL && n_items <= eliminator->capacity)
        return true;
    eliminator_fini(eliminator);
    eliminator->scratch = budget_alloc(eliminator->budget, scratch_size(n_items));
    eliminator->capacity = n_items;
    return eliminator->scratch != NULL;
}

/* Returns the end of each bucket's keys. */
static const uint64_t *sort_keys(uint64_t *keys, const uint64_t *hashes, size_t n_hashes,
                                 struct ribbon ribbon)
{
    uint64_t *const places = memset(keys + n_hashes, 0, (ribbon.n_buckets + 1) * sizeof *keys);
    for (size_t i = 0; i < n_hashes; i++)
        places[ribbon_bucket_of(ribbon, salted_key(ribbon.salt, hashes[i])) + 1]++;
    for (uint32_t bucket = 0; bucket < ribbon.n_buckets; bucket++)
        places[bucket + 1] += places[bucket];
    for (size_t i = 0; i < n_hashes; i++) {
        const uint64_t key = salted_key(ribbon.salt, hashes[i]);
        uint64_t *const place = &keys[places[ribbon_bucket_of(ribbon, key)]++];
        *place = key;
        __builtin_prefetch(place + CACHE_LINE / sizeof key);
    }
    return places;
}

/* Returns false if some stretch of slots has more equations than it can satisfy. That is how most
 * seeds fail, and it is much quicker to see than to eliminate. */
static bool sort_rows(struct eliminator_scratch *scratch, const uint64_t *keys, size_t n_keys,
                      struct bucket bucket)
{
    uint32_t *const starts = memset(scratch->starts, 0, sizeof scratch->starts);
    for (size_t i = 0; i < n_keys; i++)
        starts[bucket_equation(bucket, keys[i]).first_chunk + 2]++;
    uint32_t n_open = 0;
    for (uint32_t chunk = 0; chunk < bucket.n_chunks; chunk++) {
        n_open += starts[chunk + 2];
        if (n_open > EQUATION_SLOTS - 2)
            return false;
        n_open -= (uint32_t)min_u64(n_open, CHUNK_SLOTS);
        starts[chunk + 2] += starts[chunk + 1];
    }
    for (size_t i = 0; i < n_keys; i++) {
        const struct equation equation = bucket_equation(bucket, keys[i]);
        scratch->rows[starts[equation.first_chunk + 1]++] =
            (row){equation.slots[0], equation.slots[1], equation.slots[2],
                  key_fingerprint(keys[i], bucket.width)};
    }
    return true;
}

/* Takes a row that has the slot out of the open ones, and adds it to all others that have it. Those
 * before `*open` are closed. Returns zero if no row has the slot. */
static inline row eliminate_slot(row **open, const row *end, unsigned slot)
{
    row *other = *open;
    while (other < end && ((*other)[0] >> slot & 1) == 0)
        other++;
    if (other == end)
        return (row){0};
    const row pivot = *other;
    *other++ = *(*open)++;
#pragma GCC unroll 4
    for (; other < end; other++) {
        const row first = __builtin_shufflevector(*other, *other, 0, 0, 0, 0);
        const row bit = (row){1, 1, 1, 1} << slot;
        *other ^= pivot & (row)((first & bit) == bit);
    }
    return pivot;
}

/* Returns false if a row is left over, which is the sum of some others. */
static bool eliminate(struct eliminator_scratch *scratch, uint32_t n_chunks)
{
    row *open = scratch->rows;
    const row *end = open;
    for (uint32_t chunk = 0; chunk < n_chunks; chunk++) {
        end = &scratch->rows[scratch->starts[chunk + 1]];
        for (unsigned slot = 0; slot < CHUNK_SLOTS; slot++)
            scratch->pivots[chunk * CHUNK_SLOTS + slot] = eliminate_slot(&open, end, slot);
        for (row *other = open; other < end; other++)
            *other = (row){(*other)[1], (*other)[2], 0, (*other)[ROW_SUM]};
    }
    return open == end;
}

/* A slot without a pivot stays zero. Which slots have one does not depend on the rows' order, so
 * neither does the solution. */
static void substitute(const row *pivots, struct bucket bucket, uint32_t *chunks)
{
    uint64_t later[CHUNK_SLOTS] = {0}; /* For each column, its next two chunks. */
    for (size_t chunk = bucket.n_chunks; chunk-- > 0;) {
        uint32_t *const columns = &chunks[chunk * bucket.width];
        for (unsigned slot = CHUNK_SLOTS; slot-- > 0;) {
            const row pivot = pivots[chunk * CHUNK_SLOTS + slot];
            const uint64_t later_slots = pivot[1] | (uint64_t)pivot[2] << 32;
            for (unsigned column = 0; column < bucket.width; column++) {
                const uint64_t sum = (columns[column] & pivot[0]) ^ (later[column] & later_slots) ^
                                     (pivot[ROW_SUM] >> column & 1);
                columns[column] |= (uint32_t)__builtin_parityll(sum) << slot;
            }
        }
        for (unsigned column = 0; column < bucket.width; column++)
            later[column] = later[column] << 32 | columns[column];
    }
}

/* Sets the bucket's seed to the first that works. */
static bool solve_bucket(struct eliminator_scratch *scratch, const uint64_t *keys, size_t n_keys,
                         struct bucket *bucket, uint32_t *words)
{
    for (unsigned seed = 0; seed <= UINT8_MAX; seed++) {
        bucket->seed = (uint8_t)seed;
        if (sort_rows(scratch, keys, n_keys, *bucket) && eliminate(scratch, bucket->n_chunks)) {
            substitute(scratch->pivots, *bucket, words + bucket->offset);
            return true;
        }
    }
    return false;
}

enum status eliminator_solve(struct eliminator *eliminator, const uint64_t *hashes, size_t n_hashes,
                             struct ribbon ribbon, double error_rate, uint8_t *data)
{
    assert(n_hashes <= eliminator->capacity);
    struct eliminator_scratch *const scratch = eliminator->scratch;
    const uint64_t *const ends = sort_keys(scratch->keys, hashes, n_hashes, ribbon);
    const uint32_t n_narrow = ribbon_narrow_buckets(ribbon.n_buckets, error_rate);
    struct bucket *const buckets = (void *)data;
    uint32_t *const words = (void *)(buckets + ribbon.n_buckets);

    uint64_t begin = 0, offset = 0;
    for (uint32_t i = 0; i < ribbon.n_buckets; begin = ends[i++]) {
        if (cancel_is_set(eliminator->cancel))
            return STATUS_CANCELLED;
        const uint64_t n_chunks = max_u64(
            ribbon_chunks_for(ends[i], i + 1) - ribbon_chunks_for(begin, i), EQUATION_CHUNKS);
        const unsigned width = fingerprint_width_for(error_rate) - (i < n_narrow);
        buckets[i] = (struct bucket){(uint32_t)offset, (uint16_t)n_chunks, .width = (uint8_t)width};
        offset += n_chunks * width;
        if (n_chunks >= MAX_CHUNKS || offset > ribbon.n_words ||
            !solve_bucket(scratch, scratch->keys + begin, ends[i] - begin, &buckets[i], words)) {
            memset(data, 0, ribbon_size(ribbon));
            return STATUS_UNSOLVABLE;
        }
    }
    return STATUS_OK;
}
