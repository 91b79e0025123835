/* RedisBloom's Cuckoo filter: one-byte fingerprints, and layers whose sizes are powers of two and
 * never shrink. So items that collide in a newer layer collide in every older one, and taking the
 * newest match loses nothing. Growth and the overflow follow the native kind's rules. */
#include <math.h>

#include "lib/cuckoo/spec.h"
#include "lib/redisbloom/imported.h"

enum { N_FINGERPRINTS = 255, MAX_KICKS = 200 };

static uint8_t fingerprint_of(uint64_t hash)
{
    return (uint8_t)(hash % N_FINGERPRINTS + 1);
}

static uint64_t other_index(uint64_t index, uint8_t fingerprint)
{
    return index ^ fingerprint * (uint64_t)0x5bd1e995;
}

/* The offset of the bucket that any 64-bit index stands for. */
static uint64_t bucket_at(const struct imported *imported, const struct table *table,
                          uint64_t index)
{
    return (index & (table->shape.n_cells - 1)) * imported->options.bucket_size;
}

/* Counts the slots that hold `value` in the two buckets of an entry, and sets *slot to one. */
static uint32_t scan(const struct imported *imported, const struct table *table, uint64_t index,
                     uint8_t fingerprint, uint8_t value, uint64_t *slot)
{
    const uint64_t buckets[] = {bucket_at(imported, table, other_index(index, fingerprint)),
                                bucket_at(imported, table, index)};
    uint32_t count = 0;
    for (size_t i = buckets[0] == buckets[1]; i < COUNT_OF(buckets); i++) {
        for (uint64_t at = buckets[i]; at < buckets[i] + imported->options.bucket_size; at++) {
            if (table->bytes[at] == value) {
                *slot = at;
                count++;
            }
        }
    }
    return count;
}

static uint32_t copies_in(const struct imported *imported, const struct table *table, uint64_t hash,
                          uint64_t *slot)
{
    return scan(imported, table, hash, fingerprint_of(hash), fingerprint_of(hash), slot);
}

static uint64_t count_copies(const struct imported *imported, uint64_t hash)
{
    uint64_t count = overflow_count(&imported->overflow, hash), slot = 0;
    for (const struct table *table = imported->newest; table != NULL; table = table->older)
        count += copies_in(imported, table, hash, &slot);
    return count;
}

/* A change is brief, but its writer may lose the processor, so this waits on the lock. */
static uint64_t count(const struct filter *filter, const uint64_t *hash)
{
    const struct imported *const imported = const_imported_of(filter);
    const uint64_t before = version_read(&imported->version);
    uint64_t n_copies = count_copies(imported, *hash);
    if (!version_held(&imported->version, before)) {
        lock_acquire(imported->shared_lock);
        n_copies = count_copies(imported, *hash);
        lock_release(imported->shared_lock);
    }
    return n_copies;
}

static void check(const struct filter *filter, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers)
{
    for (size_t i = 0; i < n_items; i++)
        answers[i] = count(filter, &hashes[i]) > 0;
}

static void prefetch(const struct filter *filter, const uint64_t *hashes, size_t n_items)
{
    const struct imported *const imported = const_imported_of(filter);
    const struct table *const table = imported->newest;
    for (size_t i = 0; i < n_items; i++) {
        const uint64_t other = other_index(hashes[i], fingerprint_of(hashes[i]));
        prefetch_line(&table->bytes[bucket_at(imported, table, hashes[i])]);
        prefetch_line(&table->bytes[bucket_at(imported, table, other)]);
    }
}

static uint8_t swap_slot(struct imported *imported, struct table *table, uint64_t slot,
                         uint8_t value)
{
    freezes_save(imported->freezes, table->index, slot);
    return atomic_exchange(&table->bytes[slot], value);
}

/* A random walk of evictions, drawn from the hash, and walked back if it finds no free slot. */
static bool place(struct imported *imported, struct table *table, uint64_t hash)
{
    uint64_t path[MAX_KICKS], slot = 0, index = hash;
    uint8_t evicted = fingerprint_of(hash);
    size_t n_kicks = 0;
    bool found = scan(imported, table, index, evicted, 0, &slot) > 0;
    if (!found) {
        version_step(&imported->version);
        for (; n_kicks < MAX_KICKS && !found; n_kicks++) {
            path[n_kicks] = bucket_at(imported, table, index) +
                            hash_reduce(hash_mix(hash + n_kicks), imported->options.bucket_size);
            evicted = swap_slot(imported, table, path[n_kicks], evicted);
            index = other_index(index, evicted);
            found = scan(imported, table, index, evicted, 0, &slot) > 0;
        }
    }
    if (found) {
        swap_slot(imported, table, slot, evicted);
        table->n_used++;
    }
    for (size_t i = n_kicks; i > 0 && !found; i--)
        evicted = swap_slot(imported, table, path[i - 1], evicted);
    if (n_kicks > 0)
        version_step(&imported->version);
    return found;
}

static bool has_room(const struct imported *imported, const struct table *table)
{
    static const unsigned percent[] = {45, 80, 90};
    const uint64_t load = table->n_used + exact_map_count(&imported->overflow.counts);
    return load * 100 < table->shape.n_bytes *
                            percent[min_u64(imported->options.bucket_size, COUNT_OF(percent)) - 1];
}

static enum outcome add(struct imported *imported, uint64_t hash)
{
    struct overflow *const overflow = &imported->overflow;
    struct table *table = imported->newest;
    if (imported->options.expansion == 0) {
        if (table->n_used + overflow->n_items >= table->shape.n_bytes)
            return OUTCOME_FULL;
    } else {
        while (table != NULL && !has_room(imported, table))
            table = table->older;
    }
    bool repeats = overflow_count(overflow, hash) > 0;
    if (table == NULL && !repeats && count_copies(imported, hash) < MAX_COPIES) {
        struct table_shape shape = imported->newest->shape;
        shape.n_bytes *= imported_expansion(imported);
        shape.n_cells *= imported_expansion(imported);
        table = imported_grow(imported, &shape);
        if (table == NULL)
            return OUTCOME_NOMEM;
    }
    uint64_t slot = 0;
    repeats = repeats || table == NULL || copies_in(imported, table, hash, &slot) >= MAX_COPIES;
    if (!repeats && place(imported, table, hash))
        return OUTCOME_YES;
    return overflow_add(overflow, imported->filter.budget, hash);
}

static bool erase(struct imported *imported, uint64_t hash)
{
    if (overflow_take(&imported->overflow, &imported->version, hash))
        return true;
    for (struct table *table = imported->newest; table != NULL; table = table->older) {
        uint64_t slot = 0;
        if (copies_in(imported, table, hash, &slot) > 0) {
            version_step(&imported->version);
            swap_slot(imported, table, slot, 0);
            version_step(&imported->version);
            table->n_used--;
            return true;
        }
    }
    return false;
}

enum outcome redis_cuckoo_apply(struct imported *imported, enum filter_op op, const uint64_t *hash,
                                bool replaying)
{
    (void)replaying; /* A file is of one moment, so the same steps give the same outcome. */
    if (op == OP_ADD || (op == OP_ADD_NEW && count_copies(imported, *hash) == 0))
        return add(imported, *hash);
    if (op != OP_DELETE || !erase(imported, *hash))
        return OUTCOME_NO;
    imported->deletes++;
    return OUTCOME_YES;
}

/* Frees only the overflow's spare memory, which is not stored and so not logged. */
static enum status maintain(struct filter *filter, enum filter_op op, const uint64_t *words,
                            size_t n_words, uint64_t *result, struct effect_log *log)
{
    (void)op, (void)log;
    if (n_words != 1 || words[0] != 0)
        return STATUS_RANGE;
    struct imported *const imported = imported_of(filter);
    lock_acquire(&imported->lock);
    exact_map_trim(&imported->overflow.counts, filter->budget);
    lock_release(&imported->lock);
    *result = 0;
    return STATUS_OK;
}

static void describe(const struct filter *filter, struct filter_info *info)
{
    const struct imported *const imported = const_imported_of(filter);
    const struct imported_options *const options = &imported->options;
    info->spec = (struct filter_spec){
        .kind = KIND_CUCKOO,
        .capacity = imported->oldest->shape.n_bytes,
        .error_rate = fmin(2.0 * options->bucket_size / N_FINGERPRINTS, 0.5),
        .parameters[CUCKOO_BUCKET_SIZE] = options->bucket_size,
        .parameters[CUCKOO_MAX_ITERATIONS] = options->max_iterations,
    };
    imported_describe(imported, info);

    uint64_t n_entries = 0;
    double n_compared = 0;
    for (const struct table *table = imported->newest; table != NULL; table = table->older) {
        n_entries += table->n_used;
        n_compared += (double)table->n_used * fmin(1, 2 / (double)table->shape.n_cells);
        info->capacity += table->shape.n_bytes;
    }
    info->as.cuckoo.overflow_items = imported->overflow.n_items;
    info->items = n_entries + info->as.cuckoo.overflow_items;
    info->deletes = imported->deletes;
    info->as.cuckoo.failed_inserts = imported->refusals;
    info->as.cuckoo.buckets = imported->oldest->shape.n_cells;
    info->as.cuckoo.fingerprint_bits = 8;
    info->fill_ratio = (double)n_entries / (double)info->capacity;
    info->estimated_error_rate = -expm1(-n_compared / N_FINGERPRINTS);
}

const struct filter_ops redis_cuckoo_ops =
    FILTER_OPS(.kind = KIND_REDIS_CUCKOO, .family = FAMILY_CUCKOO, .name = "redisbloom-cuckoo",
               .hash = &hash_murmur,
               .supported = 1U << OP_ADD | 1U << OP_ADD_NEW | 1U << OP_DELETE | 1U << OP_COMPACT,
               .overlay = NULL, .stored = NULL, .spec_problem = NULL, .size_for = NULL,
               .create = NULL, .clear = filter_recreate, .destroy = imported_destroy,
               .prefetch = prefetch, .check = check, .count = count, .write = imported_write,
               .maintain = maintain, .replay = imported_replay, .next_turn_ms = NULL, .turn = NULL,
               .describe = describe, .growth = overflow_growth, .mark = NULL,
               .encode = imported_encode, .decode = imported_decode);
