#include "lib/bloom/scalable.h"

#include <math.h>

#include "lib/bloom/schedule.h"

struct filter_spec bloom_spec(const struct bloom *bloom)
{
    return (struct filter_spec){
        .kind = KIND_BLOOM,
        .seed = bloom->filter.seed,
        .error_rate = bloom->error_rate,
        .capacity = bloom->first.capacity,
        .expansion = bloom->expansion,
        .sizing = bloom->sizing,
    };
}

struct bloom *bloom_allocate(const struct filter_spec *spec, const struct shape *shape,
                             struct budget *budget)
{
    struct bloom *const bloom = budget_alloc(budget, sizeof *bloom);
    if (bloom == NULL || !layer_init(&bloom->first, shape, spec->capacity, NULL, budget)) {
        budget_free(budget, bloom, sizeof *bloom);
        return NULL;
    }
    filter_init(&bloom->filter, &bloom_ops, spec->seed, budget);
    atomic_init(&bloom->newest, &bloom->first);
    bloom->error_rate = spec->error_rate;
    bloom->expansion = (uint16_t)spec->expansion;
    bloom->sizing = spec->sizing;
    bloom->filter.file_version = filter_sizing_version(spec);
    return bloom;
}

bool bloom_push_layer(struct bloom *bloom, const struct shape *shape, uint64_t capacity)
{
    struct budget *const budget = bloom->filter.budget;
    struct layer *const layer = budget_alloc(budget, sizeof *layer);
    if (layer == NULL || !layer_init(layer, shape, capacity, bloom->newest, budget)) {
        budget_free(budget, layer, sizeof *layer);
        return false;
    }
    bloom->newest = layer;
    return true;
}

static struct filter *create(const struct filter_spec *spec, struct budget *budget)
{
    const struct shape shape = schedule_first_shape(spec);
    return (struct filter *)bloom_allocate(spec, &shape, budget);
}

static uint64_t size_for(const struct filter_spec *spec)
{
    const struct shape shape = schedule_first_shape(spec);
    return sizeof(struct bloom) + layer_table_bytes(&shape);
}

static void destroy(struct filter *filter)
{
    struct bloom *const bloom = bloom_of(filter);
    for (struct layer *layer = bloom->newest; layer != &bloom->first;) {
        struct layer *const older = layer->older;
        layer_fini(layer, filter->budget);
        budget_free(filter->budget, layer, sizeof *layer);
        layer = older;
    }
    layer_fini(&bloom->first, filter->budget);
    budget_free(filter->budget, bloom, sizeof *bloom);
}

/* Ensures that a layer follows the `full` one. Returns OUTCOME_YES, or the reason why not. */
static enum outcome grow(struct bloom *bloom, const struct layer *full)
{
    const struct filter_spec spec = bloom_spec(bloom);
    const struct layer_plan plan = schedule_next_layer(&spec, full);
    if (plan.capacity == 0)
        return OUTCOME_FULL;

    lock_acquire(&bloom->growth_lock);
    const bool grown = bloom->newest != full || bloom_push_layer(bloom, &plan.shape, plan.capacity);
    lock_release(&bloom->growth_lock);
    return grown ? OUTCOME_YES : OUTCOME_NOMEM;
}

static void prefetch(const struct filter *filter, const uint64_t *hashes, size_t n_items)
{
    layers_prefetch(const_bloom_of(filter)->newest, hashes, n_items);
}

static void check(const struct filter *filter, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers)
{
    layers_check(const_bloom_of(filter)->newest, hashes, n_items, answers);
}

/* The items of a batch that have no outcome yet, in order. */
struct pending {
    uint64_t hashes[FILTER_BATCH];
    uint8_t origins[FILTER_BATCH];
    size_t begin, end;
};

/* Sets the outcome of the items that are in the `full` layer or an older one. */
static void drop_present(struct pending *pending, const struct layer *full, uint8_t *outcomes)
{
    uint8_t present[FILTER_BATCH];
    const size_t begin = pending->begin;
    const size_t n_items = pending->end - begin;
    layers_check(full, &pending->hashes[begin], n_items, present);

    size_t n_kept = 0;
    for (size_t i = 0; i < n_items; i++) {
        outcomes[pending->origins[begin + i]] = OUTCOME_NO;
        pending->hashes[n_kept] = pending->hashes[begin + i];
        pending->origins[n_kept] = pending->origins[begin + i];
        n_kept += !present[i];
    }
    pending->begin = 0;
    pending->end = n_kept;
}

/* Adds the items for which `layer` has room. */
static void add_pending(struct pending *pending, struct layer *layer, uint8_t *outcomes,
                        struct effect_log *log)
{
    uint8_t answers[FILTER_BATCH];
    const size_t n_done = layer_add(layer, &pending->hashes[pending->begin],
                                    pending->end - pending->begin, answers, log);
    for (size_t i = 0; i < n_done; i++)
        outcomes[pending->origins[pending->begin++]] = answers[i];
}

/* An item is added to a layer only if it is absent from all older ones, which no longer change.
 * So racing adds of one item meet under one lock, or the later finds the earlier's bits. */
static void write_from(struct bloom *bloom, const uint64_t *hashes, size_t begin, size_t end,
                       uint8_t *outcomes, struct effect_log *log)
{
    struct pending pending;
    pending.begin = begin;
    pending.end = end;
    for (size_t i = begin; i < end; i++) {
        pending.hashes[i] = hashes[i];
        pending.origins[i] = (uint8_t)i;
    }

    enum outcome growth = OUTCOME_YES;
    while (growth == OUTCOME_YES && pending.begin < pending.end) {
        struct layer *const layer = bloom->newest;
        if (layer->older != NULL)
            drop_present(&pending, layer->older, outcomes);
        add_pending(&pending, layer, outcomes, log);
        if (pending.begin < pending.end)
            drop_present(&pending, layer, outcomes);
        if (pending.begin < pending.end)
            growth = grow(bloom, layer);
    }
    for (size_t i = pending.begin; i < pending.end; i++)
        outcomes[pending.origins[i]] = (uint8_t)growth;
}

static void write_items(struct filter *filter, enum filter_op op, const uint64_t *hashes,
                        size_t n_items, uint8_t *outcomes, struct effect_log *log)
{
    (void)op;
    struct bloom *const bloom = bloom_of(filter);
    const size_t n_done = layer_add(&bloom->first, hashes, n_items, outcomes, log);
    if (n_done < n_items)
        write_from(bloom, hashes, n_done, n_items, outcomes, log);
}

/* The bits may be there already, from an encoding taken during the write, so they prove nothing:
 * every logged item counts, and so the filter grows where the original did. */
static enum status replay(struct filter *filter, const struct effect *effect)
{
    if (effect->op != OP_ADD) {
        uint64_t result = 0;
        const enum status status =
            bloom_maintain(filter, effect->op, effect->words, effect->n_words, &result, NULL);
        return status == STATUS_OK ? STATUS_OK : STATUS_CORRUPT;
    }

    struct bloom *const bloom = bloom_of(filter);
    for (size_t done = 0; done < effect->n_words;) {
        const enum outcome growth =
            layer_is_full(bloom->newest) ? grow(bloom, bloom->newest) : OUTCOME_YES;
        if (growth != OUTCOME_YES)
            return growth == OUTCOME_NOMEM ? STATUS_NOMEM : STATUS_CORRUPT;
        struct layer *const layer = bloom->newest;
        const size_t n_items = min_u64(effect->n_words - done, layer->capacity - layer->used);
        layer_force(layer, effect->words + done, n_items);
        done += n_items;
    }
    return STATUS_OK;
}

/* The distinct items behind a count, which leaves out the adds that were false positives. Their
 * rate rose about as the k-th power of the load, so on average it was 1/(k + 1) of its present
 * value. */
static double distinct_items(const struct shape *shape, uint64_t count)
{
    const double rate = shape_error_rate(shape, (double)count);
    return (double)count * (1 + rate / (shape->n_probes * shape->n_picks + 1));
}

static void describe(const struct filter *filter, struct filter_info *info)
{
    const struct bloom *const bloom = const_bloom_of(filter);
    const struct layer *const newest = bloom->newest;
    info->spec = bloom_spec(bloom);
    info->has_grown = newest->older != NULL;
    info->is_fixed = bloom->expansion == 0;
    info->shards = shape_shards(&newest->shape);
    info->as.bloom.hashes = (uint32_t)newest->shape.n_probes * newest->shape.n_picks;
    info->bytes = sizeof *bloom - sizeof bloom->first;

    double bits_set = 0;
    double rate = 0;
    double n_distinct = 0;
    for (const struct layer *layer = newest; layer != NULL; layer = layer->older) {
        const struct shape *const shape = &layer->shape;
        const uint64_t count = max_u64(layer->used, layer->older == NULL ? bloom->late_count : 0);
        const double n_items = distinct_items(shape, count);
        const double layer_rate = shape_error_rate(shape, n_items);
        info->layers++;
        info->items += count;
        /* No newer layer counted the adds that were false positives in this one. */
        n_distinct += n_distinct * layer_rate + n_items;
        info->capacity += layer->capacity;
        info->bytes += sizeof *layer + layer_table_bytes(shape);
        info->as.bloom.bits += shape_cells(shape);
        bits_set += shape_fill_ratio(shape, n_items) * (double)shape_cells(shape);
        rate += (1 - rate) * layer_rate;
    }
    info->as.bloom.estimated_items = (uint64_t)fmin(n_distinct + 0.5, 0x1p60);
    info->fill_ratio = bits_set / (double)info->as.bloom.bits;
    info->estimated_error_rate = rate + (1 - rate) * hash_collision_rate(info->items);
}

/* The item count. A layer's first item counts from its claim: a repeat of it can be answered before
 * it is settled, and a file must not then leave the layer out. */
static uint64_t mark(const struct filter *filter)
{
    const struct layer *const newest = const_bloom_of(filter)->newest;
    return newest->items_before + max_u64(newest->used, newest->claimed > 0);
}

const struct filter_ops bloom_ops =
    FILTER_OPS(.kind = KIND_BLOOM, .family = FAMILY_BLOOM, .name = "bloom", .hash = &hash_xxh3,
               .supported = 1U << OP_ADD | 1U << OP_MERGE | 1U << OP_RECOUNT, .overlay = NULL,
               .stored = NULL, .spec_problem = NULL, .size_for = size_for, .create = create,
               .clear = filter_recreate, .destroy = destroy, .prefetch = prefetch, .check = check,
               .count = NULL, .write = write_items, .maintain = bloom_maintain, .replay = replay,
               .next_turn_ms = NULL, .turn = NULL, .describe = describe,
               .growth = filter_layer_growth, .mark = mark, .encode = bloom_encode,
               .decode = bloom_decode);
