#include "lib/redisbloom/imported.h"

#include <math.h>

enum { FIRST_DOUBLING_TABLE = 8 };

static bool is_power_of_two(uint64_t value)
{
    return value != 0 && (value & (value - 1)) == 0;
}

const char *imported_options_problem(enum filter_family family,
                                     const struct imported_options *options)
{
    if (options->expansion > FILTER_MAX_EXPANSION)
        return "the expansion is above 32768";
    if (family == FAMILY_BLOOM)
        return NULL;
    if (options->expansion != 0 && !is_power_of_two(options->expansion))
        return "the expansion is not a power of two";
    if (options->bucket_size < 1 || options->bucket_size > FILTER_MAX_BUCKET_SIZE)
        return "the bucket size is not from 1 to 255";
    return options->max_iterations == 0 ? "the number of iterations is 0" : NULL;
}

static const char *bloom_shape_problem(const struct table_shape *shape)
{
    if (divide_up(shape->n_cells, 64) != divide_up(shape->n_bytes, 8) ||
        shape->n_cells > shape->n_bytes * 8)
        return "a layer's bits do not match its bytes";
    if (shape->n_hashes < 1 || shape->n_hashes > IMPORTED_MAX_HASHES)
        return "a layer's number of hashes is out of range";
    if (!(shape->error_rate > 0 && shape->error_rate < 1))
        return "a layer's error rate is not between 0 and 1";
    if (shape->capacity < 1 || shape->capacity > FILTER_MAX_CAPACITY ||
        !(shape->bits_per_item > 0) ||
        (double)shape->capacity * shape->bits_per_item > (double)(shape->n_cells + 64))
        return "a layer's capacity does not match its size";
    return NULL;
}

const char *imported_shape_problem(enum filter_family family,
                                   const struct imported_options *options,
                                   const struct table_shape *older, const struct table_shape *shape)
{
    if (shape->n_bytes < 1 || shape->n_bytes > IMPORTED_MAX_BYTES)
        return "a layer's size is out of range";
    if (older != NULL && options->expansion == 0)
        return "a fixed filter has more than one layer";
    if (family == FAMILY_BLOOM)
        return bloom_shape_problem(shape);
    /* Such sizes nest, which deletes rely on. */
    if (!is_power_of_two(shape->n_cells) || (older != NULL && shape->n_cells < older->n_cells))
        return "the number of buckets is not a power of two";
    if (shape->n_cells > IMPORTED_MAX_BYTES ||
        shape->n_cells * options->bucket_size != shape->n_bytes)
        return "a layer's buckets do not match its bytes";
    return NULL;
}

struct imported *imported_create(const struct filter_ops *ops, struct imported_options options,
                                 uint64_t seed, struct budget *budget, struct decoder *decoder)
{
    struct imported *const imported = budget_alloc(budget, sizeof *imported);
    if (!decoder_allocated(decoder, imported))
        return NULL;
    filter_init(&imported->filter, ops, seed, budget);
    imported->options = options;
    imported->shared_lock = &imported->lock;
    return imported;
}

void imported_destroy(struct filter *filter)
{
    struct imported *const imported = imported_of(filter);
    for (struct table *table = imported->newest; table != NULL;) {
        struct table *const older = table->older;
        budget_free(filter->budget, table, sizeof *table + table->shape.n_bytes);
        table = older;
    }
    exact_map_fini(&imported->overflow.counts, filter->budget);
    budget_free(filter->budget, imported, sizeof *imported);
}

/* Whatever is added here passes the checks that a file's tables must. */
struct table *imported_grow(struct imported *imported, const struct table_shape *shape)
{
    struct table *const older = imported->newest;
    if (older != NULL && (older->index + 1 == IMPORTED_MAX_TABLES ||
                          imported_shape_problem(imported->filter.ops->family, &imported->options,
                                                 &older->shape, shape) != NULL))
        return NULL;
    struct table *const table =
        budget_alloc(imported->filter.budget, sizeof *table + shape->n_bytes);
    if (table == NULL)
        return NULL;
    table->shape = *shape;
    if (older != NULL) {
        table->older = older;
        table->index = older->index + 1;
        older->newer = table;
    } else {
        imported->oldest = table;
    }
    imported->newest = table;
    return table;
}

static uint64_t count_used(enum filter_family family, const void *data, size_t size)
{
    uint64_t count = 0;
    for (const uint8_t *byte = data, *const end = byte + size; byte < end; byte++)
        count += family == FAMILY_BLOOM ? (unsigned)__builtin_popcount(*byte) : *byte != 0;
    return count;
}

struct table *imported_read_table(struct imported *imported, const struct table_shape *shape,
                                  uint64_t n_items, struct decoder *decoder)
{
    const enum filter_family family = imported->filter.ops->family;
    const struct table *const older = imported->newest;
    const char *const problem = imported_shape_problem(family, &imported->options,
                                                       older != NULL ? &older->shape : NULL, shape);
    if (!decoder_require(decoder, problem == NULL && n_items <= FILTER_MAX_CAPACITY) ||
        !decoder_expect(decoder, shape->n_bytes, 1))
        return NULL;
    struct table *const table = imported_grow(imported, shape);
    if (!decoder_allocated(decoder, table))
        return NULL;
    decode_bytes(decoder, table->bytes, shape->n_bytes);
    table->n_items = n_items;
    table->n_used = count_used(family, table->bytes, shape->n_bytes);
    return decoder->status == STATUS_OK ? table : NULL;
}

uint32_t imported_expansion(const struct imported *imported)
{
    const bool doubles = imported->newest->index + 1 >= FIRST_DOUBLING_TABLE;
    return (uint32_t)max_u64(imported->options.expansion, doubles ? 2 : 1);
}

static imported_apply *apply_of(const struct filter *filter)
{
    return filter->ops->family == FAMILY_BLOOM ? redis_bloom_apply : redis_cuckoo_apply;
}

void imported_write(struct filter *filter, enum filter_op op, const uint64_t *hashes,
                    size_t n_items, uint8_t *outcomes, struct effect_log *log)
{
    struct imported *const imported = imported_of(filter);
    const size_t width = filter->ops->hash->n_words;
    uint64_t changed[FILTER_BATCH * HASH_MAX_WORDS];
    lock_acquire(&imported->lock);
    struct effect effect = {.op = op, .sequence = imported->sequence, .words = changed};
    for (size_t i = 0; i < n_items; i++) {
        outcomes[i] = (uint8_t)apply_of(filter)(imported, op, &hashes[i * width], false);
        if (outcomes[i] == OUTCOME_YES) {
            memcpy(&changed[effect.n_words], &hashes[i * width], width * sizeof *hashes);
            effect.n_words += width;
            imported->sequence++;
        } else if (outcomes[i] != OUTCOME_NO) {
            imported->refusals++;
        }
    }
    if (log != NULL && effect.n_words > 0)
        log->append(log, &effect);
    lock_release(&imported->lock);
}

enum status imported_replay(struct filter *filter, const struct effect *effect)
{
    struct imported *const imported = imported_of(filter);
    const size_t width = filter->ops->hash->n_words;
    lock_acquire(&imported->lock);
    enum outcome outcome = effect->sequence <= imported->sequence ? OUTCOME_YES : OUTCOME_NO;
    for (uint64_t i = imported->sequence - effect->sequence;
         i < effect->n_words / width && outcome == OUTCOME_YES; i++) {
        outcome = apply_of(filter)(imported, effect->op, &effect->words[i * width], true);
        imported->sequence += outcome == OUTCOME_YES;
    }
    lock_release(&imported->lock);
    if (outcome == OUTCOME_NOMEM)
        return STATUS_NOMEM;
    return outcome == OUTCOME_YES ? STATUS_OK : STATUS_CORRUPT;
}

void imported_describe(const struct imported *imported, struct filter_info *info)
{
    info->spec.expansion = imported->options.expansion;
    info->spec.error_rate =
        fmax(info->spec.error_rate, 10 * hash_collision_rate(info->spec.capacity));
    info->shards = 1;
    info->has_grown = imported->newest != imported->oldest;
    info->is_fixed = imported->options.expansion == 0;
    info->bytes = sizeof *imported + exact_map_bytes(&imported->overflow.counts);
    for (const struct table *table = imported->newest; table != NULL; table = table->older) {
        info->bytes += sizeof *table + table->shape.n_bytes;
        info->layers++;
    }
}
