/* RedisBloom's scalable Bloom filter: plain double hashing, and half the error rate each layer. */
#include <float.h>
#include <math.h>

#include "lib/redisbloom/imported.h"

enum { HASH_WORDS = 2 };

static uint64_t bit_of(const struct table *table, const uint64_t *hash, uint64_t i)
{
    return (hash[0] + i * hash[1]) % table->shape.n_cells;
}

static bool holds(const struct imported *imported, const uint64_t *hash)
{
    for (const struct table *table = imported->newest; table != NULL; table = table->older) {
        uint64_t n_set = 0;
        for (; n_set < table->shape.n_hashes; n_set++) {
            const uint64_t bit = bit_of(table, hash, n_set);
            if ((table->bytes[bit / 8] >> bit % 8 & 1) == 0)
                break;
        }
        if (n_set == table->shape.n_hashes)
            return true;
    }
    return false;
}

/* Two bits of the largest layer decide most checks of non-members. */
static void prefetch(const struct filter *filter, const uint64_t *hashes, size_t n_items)
{
    const struct table *const table = const_imported_of(filter)->newest;
    for (size_t i = 0; i < n_items; i++) {
        prefetch_line(&table->bytes[bit_of(table, &hashes[i * HASH_WORDS], 0) / 8]);
        prefetch_line(&table->bytes[bit_of(table, &hashes[i * HASH_WORDS], 1) / 8]);
    }
}

static void check(const struct filter *filter, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers)
{
    for (size_t i = 0; i < n_items; i++)
        answers[i] = holds(const_imported_of(filter), &hashes[i * HASH_WORDS]);
}

/* Halving the error rate takes one more hash, and 1 / ln 2 more bits an item. */
static struct table *grow(struct imported *imported)
{
    struct table_shape shape = imported->newest->shape;
    shape.capacity *= imported_expansion(imported);
    shape.error_rate = fmax(shape.error_rate / 2, DBL_MIN);
    shape.bits_per_item += M_LOG2E;
    shape.n_hashes = min_u64(shape.n_hashes + 1, IMPORTED_MAX_HASHES);
    const double n_bits = fmin((double)shape.capacity * shape.bits_per_item, 0x1p60);
    shape.n_bytes = divide_up((uint64_t)n_bits, 64) * 8;
    shape.n_cells = shape.n_bytes * 8;
    return imported_grow(imported, &shape);
}

/* A replay does not look first: a file may hold the bits of adds that it does not count. */
enum outcome redis_bloom_apply(struct imported *imported, enum filter_op op, const uint64_t *hash,
                               bool replaying)
{
    (void)op;
    if (!replaying && holds(imported, hash))
        return OUTCOME_NO;
    struct table *table = imported->newest;
    if (table->n_items >= table->shape.capacity) {
        if (imported->options.expansion == 0)
            return OUTCOME_FULL;
        table = grow(imported);
        if (table == NULL)
            return OUTCOME_NOMEM;
    }
    uint64_t n_new = 0;
    for (uint64_t i = 0; i < table->shape.n_hashes; i++) {
        const uint64_t bit = bit_of(table, hash, i);
        const unsigned old = table->bytes[bit / 8];
        /* Release: pairs with the loads of a check. */
        atomic_store_explicit(&table->bytes[bit / 8], (uint8_t)(old | 1U << bit % 8),
                              memory_order_release);
        n_new += ~old >> bit % 8 & 1;
    }
    table->n_used += n_new;
    table->n_items++;
    return OUTCOME_YES;
}

static void describe(const struct filter *filter, struct filter_info *info)
{
    const struct imported *const imported = const_imported_of(filter);
    const struct table_shape *const first = &imported->oldest->shape;
    /* RedisBloom gives the first layer of a growing filter half of the rate that was asked for. */
    const double asked = first->error_rate * (imported->options.expansion > 0 ? 2 : 1);
    info->spec = (struct filter_spec){.kind = KIND_BLOOM,
                                      .capacity = first->capacity,
                                      .error_rate = asked < 1 ? asked : first->error_rate};
    imported_describe(imported, info);

    uint64_t n_set = 0;
    double log_miss = 0;
    info->as.bloom.hashes = (uint32_t)imported->newest->shape.n_hashes;
    for (const struct table *table = imported->newest; table != NULL; table = table->older) {
        const double n_bits = (double)table->shape.n_cells, k = (double)table->shape.n_hashes;
        const double fill = fmin((double)table->n_used, n_bits - 0.5) / n_bits;
        /* The second term is for a step so poor that all of an item's bits are the same one. */
        log_miss += log1p(-fmin(1, pow(fill, k) + fill / n_bits));
        info->as.bloom.estimated_items += (uint64_t)(-n_bits / k * log1p(-fill));
        info->items += table->n_items;
        info->capacity += table->shape.capacity;
        info->as.bloom.bits += table->shape.n_cells;
        n_set += table->n_used;
    }
    info->estimated_error_rate = -expm1(log_miss);
    info->fill_ratio = (double)n_set / (double)info->as.bloom.bits;
}

const struct filter_ops redis_bloom_ops =
    FILTER_OPS(.kind = KIND_REDIS_BLOOM, .family = FAMILY_BLOOM, .name = "redisbloom-bloom",
               .hash = &hash_murmur_pair, .supported = 1U << OP_ADD, .overlay = NULL,
               .stored = NULL, .spec_problem = NULL, .size_for = NULL, .create = NULL,
               .clear = filter_recreate, .destroy = imported_destroy, .prefetch = prefetch,
               .check = check, .count = NULL, .write = imported_write, .maintain = NULL,
               .replay = imported_replay, .next_turn_ms = NULL, .turn = NULL, .describe = describe,
               .growth = filter_layer_growth, .mark = NULL, .encode = imported_encode,
               .decode = imported_decode);
