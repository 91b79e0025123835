/* A Bloom filter that forgets: three generations, each a scalable filter that takes the adds of
 * half a window. A generation is dropped one and a half windows after it began, so an item lasts
 * for at least a window after its last add, and at most half as long again.
 *
 * Each generation has a third of the error rate. A lean one starts with room for half the capacity,
 * which is what steady traffic brings, or for as many items as its predecessors took. A burst or
 * renewals make it grow. Any other generation starts with room for the whole capacity.
 *
 * The budget is charged for all three from the start, and a generation never starts larger than the
 * one that it replaces. So neither time nor steady traffic makes a window take more. */
#include <string.h>

#include "lib/bloom/bloom.h"
#include "lib/bloom/scalable.h"
#include "lib/bloom/schedule.h"

enum { GENERATIONS = 3 };

struct window {
    struct filter filter;
    struct filter_spec spec;
    /* The newest first. Older ones never change, and are NULL if they took no item. */
    struct filter *generations[GENERATIONS];
    _Atomic uint64_t reserved_bytes; /* Charged for the generations that are NULL. */
};

static const struct window *window_of(const struct filter *filter)
{
    return (const struct window *)filter;
}

static struct filter *newest_of(const struct filter *filter)
{
    return window_of(filter)->generations[0];
}

static const struct stored_parameter stored[FILTER_PARAMETERS] = {
    [WINDOW_LENGTH_MS] = {2, UINT64_MAX}, [WINDOW_START_MS] = {3, UINT64_MAX}};

static const char *spec_problem(const struct filter_spec *spec)
{
    const uint64_t length_ms = spec->parameters[WINDOW_LENGTH_MS];
    const bool is_valid = length_ms >= 2 && length_ms <= FILTER_MAX_WINDOW_MS;
    return is_valid ? NULL : "the window must be positive and at most 100 years";
}

/* Steady traffic is not quite even. */
static uint64_t with_margin(uint64_t n_items)
{
    return n_items + n_items / 16;
}

/* The least that a generation starts with. */
static struct filter_spec generation_spec(const struct filter_spec *spec)
{
    const bool is_lean = spec->sizing == SIZING_LEAN;
    const uint64_t steady_items = divide_up(spec->capacity, GENERATIONS - 1);
    return (struct filter_spec){
        .kind = KIND_BLOOM,
        .seed = spec->seed,
        .error_rate = spec->error_rate / GENERATIONS,
        .capacity = is_lean ? with_margin(steady_items) : spec->capacity,
        .expansion = spec->expansion,
        .sizing = is_lean ? SIZING_GENERATION : SIZING_ORIGINAL,
    };
}

/* The capacity for up to `n_items` of a generation that must fit in the memory of a `dropped` one.
 * It depends on no size of a struct, since every release must arrive at the same. */
static uint64_t capacity_in_place_of(struct filter_spec part, uint64_t n_items,
                                     const struct filter *dropped)
{
    const struct filter_info room = filter_describe(dropped);
    part.capacity = min_u64(min_u64(n_items, room.capacity), schedule_item_limit(&part));
    const struct shape shape = schedule_first_shape(&part);
    const uint64_t n_lines = shape.n_lines + shape_shards(&shape); /* Each shard has a lock. */
    return n_lines << CELLS_BITS <= room.as.bloom.bits ? part.capacity
                                                       : min_u64(part.capacity, room.spec.capacity);
}

/* Sizes the generation that a turn begins by the traffic of those that it keeps. */
static struct filter_spec next_generation_spec(const struct filter_spec *spec,
                                               struct filter *const older[GENERATIONS - 1],
                                               struct filter *const dropped[GENERATIONS])
{
    const struct filter_spec least = generation_spec(spec);
    uint64_t n_items = 0;
    for (size_t i = 0; i < GENERATIONS - 1; i++)
        n_items = max_u64(n_items, older[i] != NULL ? filter_mark(older[i]) : 0);
    struct filter_spec part = least;
    if (spec->sizing != SIZING_LEAN || n_items <= least.capacity)
        return part;
    for (size_t age = 0; age < GENERATIONS; age++) {
        if (dropped[age] != NULL)
            part.capacity = max_u64(
                part.capacity, capacity_in_place_of(least, with_margin(n_items), dropped[age]));
    }
    return part;
}

static uint64_t generation_ms(const struct filter_spec *spec)
{
    return spec->parameters[WINDOW_LENGTH_MS] / (GENERATIONS - 1);
}

/* The size of the least generation. */
static uint64_t generation_bytes(const struct filter_spec *spec)
{
    const struct filter_spec part = generation_spec(spec);
    return bloom_ops.size_for(&part);
}

static uint64_t bytes_missing(const struct filter_spec *spec,
                              struct filter *const older[GENERATIONS - 1])
{
    uint64_t n_missing = 0;
    for (size_t i = 0; i < GENERATIONS - 1; i++)
        n_missing += older[i] == NULL;
    return n_missing * generation_bytes(spec);
}

static bool reserve_missing(struct window *window)
{
    const uint64_t size = bytes_missing(&window->spec, &window->generations[1]);
    if (!budget_charge(window->filter.budget, size))
        return false;
    window->reserved_bytes = size;
    return true;
}

static struct window *allocate(const struct filter_spec *spec, struct budget *budget)
{
    struct window *const window = budget_alloc(budget, sizeof *window);
    if (window == NULL)
        return NULL;
    filter_init(&window->filter, &window_ops, spec->seed, budget);
    window->filter.file_version = filter_sizing_version(spec);
    window->spec = *spec;
    return window;
}

static void destroy(struct filter *filter)
{
    for (size_t age = 0; age < GENERATIONS; age++)
        filter_release(window_of(filter)->generations[age]);
    budget_refund(filter->budget, window_of(filter)->reserved_bytes);
    budget_free(filter->budget, filter, sizeof(struct window));
}

/* Makes a window whose newest generation is empty, and retains the older ones for it. */
static struct filter *assemble(const struct filter_spec *spec, const struct filter_spec *newest,
                               struct filter *const older[GENERATIONS - 1], struct budget *budget)
{
    struct window *const window = allocate(spec, budget);
    if (window == NULL)
        return NULL;
    for (size_t age = 1; age < GENERATIONS; age++)
        window->generations[age] = older[age - 1] != NULL ? filter_retain(older[age - 1]) : NULL;
    if (reserve_missing(window))
        window->generations[0] = bloom_ops.create(newest, budget);
    if (window->generations[0] != NULL)
        return &window->filter;
    destroy(&window->filter);
    return NULL;
}

static struct filter *create(const struct filter_spec *spec, struct budget *budget)
{
    const struct filter_spec newest = generation_spec(spec);
    return assemble(spec, &newest, (struct filter * [GENERATIONS - 1]){NULL}, budget);
}

static uint64_t size_for(const struct filter_spec *spec)
{
    return sizeof(struct window) + GENERATIONS * generation_bytes(spec);
}

static void prefetch(const struct filter *filter, const uint64_t *hashes, size_t n_items)
{
    for (size_t age = 0; age < GENERATIONS; age++) {
        const struct filter *const generation = window_of(filter)->generations[age];
        if (generation != NULL)
            filter_prefetch(generation, hashes, n_items);
    }
}

/* Changes each result that is `from` into `to` if an older generation has the item. */
static void consult_older(const struct filter *filter, const uint64_t *hashes, size_t n_items,
                          uint8_t *results, uint8_t from, uint8_t to)
{
    for (size_t age = 1; age < GENERATIONS; age++) {
        const struct filter *const generation = window_of(filter)->generations[age];
        if (generation == NULL)
            continue;
        uint8_t present[FILTER_BATCH];
        filter_check(generation, hashes, n_items, present);
        for (size_t i = 0; i < n_items; i++)
            results[i] ^= (uint8_t)((present[i] & (results[i] == from)) * (from ^ to));
    }
}

static void check(const struct filter *filter, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers)
{
    filter_check(newest_of(filter), hashes, n_items, answers);
    consult_older(filter, hashes, n_items, answers, OUTCOME_NO, OUTCOME_YES);
}

/* Every item goes into the newest generation, which renews it. The answer is yes only if no
 * generation had it. */
static void write_items(struct filter *filter, enum filter_op op, const uint64_t *hashes,
                        size_t n_items, uint8_t *outcomes, struct effect_log *log)
{
    filter_write(newest_of(filter), op, hashes, n_items, outcomes, log);
    consult_older(filter, hashes, n_items, outcomes, OUTCOME_YES, OUTCOME_NO);
}

static enum status replay(struct filter *filter, const struct effect *effect)
{
    return filter_replay(newest_of(filter), effect);
}

static uint64_t next_turn_ms(const struct filter *filter)
{
    const struct filter_spec *const spec = &window_of(filter)->spec;
    const uint64_t start_ms = spec->parameters[WINDOW_START_MS];
    return start_ms + min_u64(generation_ms(spec), UINT64_MAX - start_ms);
}

/* The charges that a turn passes from a window to its successor. */
struct handover {
    uint64_t bytes;
    struct filter *freed[GENERATIONS]; /* Those freed with the old window, or NULL. */
};

/* While a snapshot or a dump holds a dropped generation, it stays in memory and stays charged. */
static struct handover handover_of(const struct window *old,
                                   struct filter *const dropped[GENERATIONS])
{
    struct handover handover = {.bytes = sizeof *old + old->reserved_bytes};
    for (size_t age = 0; age < GENERATIONS; age++) {
        if (dropped[age] != NULL && old->filter.references == 1 && dropped[age]->references == 1) {
            handover.freed[age] = dropped[age];
            handover.bytes += filter_describe(dropped[age]).bytes;
        }
    }
    return handover;
}

static void hand_over(const struct handover *handover, struct window *old)
{
    budget_refund(old->filter.budget, handover->bytes);
    old->reserved_bytes = 0;
    old->filter.budget = NULL;
    for (size_t age = 0; age < GENERATIONS; age++) {
        if (handover->freed[age] != NULL)
            handover->freed[age]->budget = NULL;
    }
}

static enum status turn(struct filter *filter, uint64_t now_ms, struct filter **out)
{
    struct window *const old = CONTAINER_OF(filter, struct window, filter);
    struct filter_spec spec = old->spec;
    const uint64_t elapsed_ms = now_ms - spec.parameters[WINDOW_START_MS];
    const uint64_t n_turns = max_u64(1, elapsed_ms / generation_ms(&spec));
    spec.parameters[WINDOW_START_MS] += min_u64(n_turns * generation_ms(&spec), elapsed_ms);

    struct filter *older[GENERATIONS - 1] = {NULL};
    struct filter *dropped[GENERATIONS] = {NULL};
    for (size_t age = 0; age < GENERATIONS; age++) {
        struct filter *const generation = old->generations[age];
        if (generation != NULL && n_turns < GENERATIONS - age && filter_mark(generation) > 0)
            older[age + n_turns - 1] = generation;
        else
            dropped[age] = generation;
    }
    const struct filter_spec newest = next_generation_spec(&spec, older, dropped);
    const struct handover handover = handover_of(old, dropped);

    /* The limit applies only to what the successor needs beyond the handover. */
    struct budget *const budget = filter->budget;
    const uint64_t needed = sizeof *old + bloom_ops.size_for(&newest) + bytes_missing(&spec, older);
    const uint64_t shortfall = needed - min_u64(needed, handover.bytes);
    if (!budget_charge(budget, shortfall))
        return STATUS_NOMEM;
    const bool was_exempt = budget_exempt(true);
    struct filter *const successor = assemble(&spec, &newest, older, budget);
    budget_exempt(was_exempt);
    budget_refund(budget, shortfall);
    if (successor == NULL)
        return STATUS_NOMEM;
    hand_over(&handover, old);
    *out = successor;
    return STATUS_OK;
}

/* A generation that takes up to the window's capacity has not outgrown it, whatever its layers. */
static struct filter_info describe_generation(const struct filter *filter, size_t age)
{
    const struct window *const window = window_of(filter);
    struct filter_info info = filter_describe(window->generations[age]);
    const bool is_within_capacity = info.items <= window->spec.capacity;
    info.has_grown &= !is_within_capacity;
    if (is_within_capacity)
        info.capacity = max_u64(info.spec.capacity, window->spec.capacity);
    return info;
}

/* A renewed item counts once in each generation that holds it. */
static void describe(const struct filter *filter, struct filter_info *info)
{
    *info = describe_generation(filter, 0);
    info->spec = window_of(filter)->spec;
    info->is_fixed = false; /* The next turn makes room. */
    info->as.bloom.window_ms = info->spec.parameters[WINDOW_LENGTH_MS];
    info->bytes += sizeof(struct window) + window_of(filter)->reserved_bytes;
    double bits_set = info->fill_ratio * (double)info->as.bloom.bits;
    for (size_t age = 1; age < GENERATIONS; age++) {
        if (window_of(filter)->generations[age] == NULL)
            continue;
        const struct filter_info part = describe_generation(filter, age);
        info->has_grown |= part.has_grown;
        info->items += part.items;
        info->as.bloom.estimated_items += part.as.bloom.estimated_items;
        info->capacity += part.capacity;
        info->bytes += part.bytes;
        info->layers += part.layers;
        info->as.bloom.bits += part.as.bloom.bits;
        info->estimated_error_rate += (1 - info->estimated_error_rate) * part.estimated_error_rate;
        bits_set += part.fill_ratio * (double)part.as.bloom.bits;
    }
    info->fill_ratio = bits_set / (double)info->as.bloom.bits;
}

static double growth(const struct filter *filter, uint64_t n_adds)
{
    return filter_layer_growth(newest_of(filter), n_adds);
}

static uint64_t mark_newest(const struct filter *filter)
{
    return filter_mark(newest_of(filter));
}

static void encode(struct filter *filter, uint64_t mark, struct encoder *encoder)
{
    const struct window *const window = window_of(filter);
    encode_u64(encoder, window->spec.parameters[WINDOW_LENGTH_MS]);
    encode_u64(encoder, window->spec.parameters[WINDOW_START_MS]);
    bloom_encode_parameters(&window->spec, encoder);
    for (size_t age = 0; age < GENERATIONS; age++) {
        const struct filter *const generation = window->generations[age];
        encode_u8(encoder, generation != NULL);
        if (generation != NULL)
            bloom_encode_layers(generation, age == 0 ? mark : filter_mark(generation), encoder);
    }
}

/* A turn drops a generation that counts no item. But a file may have the bits of later adds, and a
 * repeat of one of those would then be acknowledged without being counted, and dropped too. */
static struct filter *decode_generation(struct decoder *decoder, const struct filter_spec *spec,
                                        struct budget *budget)
{
    struct filter *const generation = bloom_decode_layers(decoder, spec, budget);
    if (generation != NULL && filter_mark(generation) == 0) {
        const struct layer *const layer = &bloom_of(generation)->first;
        memset(layer->words, 0, shape_bytes(&layer->shape));
    }
    return generation;
}

static struct filter *decode(struct decoder *decoder, struct filter_spec spec,
                             struct budget *budget)
{
    spec.parameters[WINDOW_LENGTH_MS] = decode_u64(decoder);
    spec.parameters[WINDOW_START_MS] = decode_u64(decoder);
    if (!bloom_decode_parameters(decoder, &spec))
        return NULL;
    struct window *const window = allocate(&spec, budget);
    if (!decoder_allocated(decoder, window))
        return NULL;

    const struct filter_spec part = generation_spec(&spec);
    for (size_t age = 0; age < GENERATIONS; age++) {
        const uint8_t present = decode_u8(decoder);
        if (decoder_require(decoder, present == 1 || (present == 0 && age > 0)) && present)
            window->generations[age] = decode_generation(decoder, &part, budget);
    }
    if (decoder->status == STATUS_OK && !reserve_missing(window))
        decoder_fail(decoder, STATUS_NOMEM);
    return &window->filter;
}

const struct filter_ops window_ops =
    FILTER_OPS(.kind = KIND_WINDOW, .family = FAMILY_BLOOM, .name = "window", .hash = &hash_xxh3,
               .supported = 1U << OP_ADD, .overlay = NULL, .stored = &stored,
               .spec_problem = spec_problem, .size_for = size_for, .create = create,
               .clear = filter_recreate, .destroy = destroy, .prefetch = prefetch, .check = check,
               .count = NULL, .write = write_items, .maintain = NULL, .replay = replay,
               .next_turn_ms = next_turn_ms, .turn = turn, .describe = describe, .growth = growth,
               .mark = mark_newest, .encode = encode, .decode = decode);
