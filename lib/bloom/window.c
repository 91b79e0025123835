/* A Bloom filter that forgets: three generations, each a scalable filter that takes the adds of
 * half a window. A generation is dropped one and a half windows after it began, so an item lasts
 * for at least a window after its last add, and at most half as long again.
 *
 * Each generation has the whole capacity, since a burst or steady renewal can put a window's items
 * into one, and a third of the error rate. */
#include <string.h>

#include "lib/bloom/bloom.h"
#include "lib/bloom/scalable.h"

enum { GENERATIONS = 3 };

struct window {
    struct filter filter;
    struct filter_spec spec;
    /* The newest first. Older ones never change, and are NULL if they took no item. */
    struct filter *generations[GENERATIONS];
};

static const struct window *window_of(const struct filter *filter)
{
    return (const struct window *)filter;
}

static struct filter *newest_of(const struct filter *filter)
{
    return window_of(filter)->generations[0];
}

static struct filter_spec generation_spec(const struct filter_spec *spec)
{
    return (struct filter_spec){
        .kind = KIND_BLOOM,
        .seed = spec->seed,
        .error_rate = spec->error_rate / GENERATIONS,
        .capacity = spec->capacity,
        .expansion = spec->expansion,
    };
}

static uint64_t generation_ms(const struct filter_spec *spec)
{
    return spec->window_ms / (GENERATIONS - 1);
}

static struct window *allocate(const struct filter_spec *spec, struct budget *budget)
{
    struct window *const window = budget_alloc(budget, sizeof *window);
    if (window == NULL)
        return NULL;
    filter_init(&window->filter, &window_ops, spec->seed, budget);
    window->spec = *spec;
    return window;
}

static void destroy(struct filter *filter)
{
    for (size_t age = 0; age < GENERATIONS; age++)
        filter_release(window_of(filter)->generations[age]);
    budget_free(filter->budget, filter, sizeof(struct window));
}

static enum status create(const struct filter_spec *spec, struct budget *budget,
                          struct filter **out)
{
    struct window *const window = allocate(spec, budget);
    if (window == NULL)
        return STATUS_NOMEM;
    const struct filter_spec part = generation_spec(spec);
    const enum status status = bloom_ops.create(&part, budget, &window->generations[0]);
    if (status == STATUS_OK)
        *out = &window->filter;
    else
        destroy(&window->filter);
    return status;
}

static uint64_t size_for(const struct filter_spec *spec)
{
    const struct filter_spec part = generation_spec(spec);
    return sizeof(struct window) + GENERATIONS * bloom_ops.size_for(&part);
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

/* Every item goes into the newest generation, which renews it, but only a stranger is news. */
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
    return spec->start_ms + min_u64(generation_ms(spec), UINT64_MAX - spec->start_ms);
}

static enum status turn(const struct filter *filter, uint64_t now_ms, struct filter **out)
{
    const struct window *const old = window_of(filter);
    struct filter_spec spec = old->spec;
    const uint64_t n_turns = max_u64(1, (now_ms - spec.start_ms) / generation_ms(&spec));
    spec.start_ms += min_u64(n_turns * generation_ms(&spec), now_ms - spec.start_ms);
    const enum status status = create(&spec, filter->budget, out);
    if (status != STATUS_OK)
        return status;

    struct window *const window = CONTAINER_OF(*out, struct window, filter);
    for (uint64_t age = n_turns; age < GENERATIONS; age++) {
        struct filter *const survivor = old->generations[age - n_turns];
        if (survivor != NULL && filter_mark(survivor) > 0)
            window->generations[age] = filter_retain(survivor);
    }
    return STATUS_OK;
}

/* A renewed item counts once in each generation that holds it. */
static void describe(const struct filter *filter, struct filter_info *info)
{
    *info = filter_describe(newest_of(filter));
    info->spec = window_of(filter)->spec;
    info->bytes += sizeof(struct window);
    double bits_set = info->fill_ratio * (double)info->bits;
    for (size_t age = 1; age < GENERATIONS; age++) {
        const struct filter *const generation = window_of(filter)->generations[age];
        if (generation == NULL)
            continue;
        const struct filter_info part = filter_describe(generation);
        info->items += part.items;
        info->estimated_items += part.estimated_items;
        info->capacity += part.capacity;
        info->bytes += part.bytes;
        info->layers += part.layers;
        info->bits += part.bits;
        info->estimated_error_rate += (1 - info->estimated_error_rate) * part.estimated_error_rate;
        bits_set += part.fill_ratio * (double)part.bits;
    }
    info->fill_ratio = bits_set / (double)info->bits;
}

static uint64_t mark_newest(const struct filter *filter)
{
    return filter_mark(newest_of(filter));
}

static void encode(struct filter *filter, uint64_t mark, struct encoder *encoder)
{
    const struct window *const window = window_of(filter);
    encode_u64(encoder, window->spec.window_ms);
    encode_u64(encoder, window->spec.start_ms);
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

static struct filter *decode(struct decoder *decoder, uint64_t seed, struct budget *budget)
{
    struct filter_spec spec = {.kind = KIND_WINDOW, .seed = seed};
    spec.window_ms = decode_u64(decoder);
    spec.start_ms = decode_u64(decoder);
    if (!bloom_decode_parameters(decoder, &spec))
        return NULL;
    struct window *const window = allocate(&spec, budget);
    if (window == NULL) {
        decoder_fail(decoder, STATUS_NOMEM);
        return NULL;
    }

    const struct filter_spec part = generation_spec(&spec);
    for (size_t age = 0; age < GENERATIONS; age++) {
        const uint8_t present = decode_u8(decoder);
        if (decoder_require(decoder, present == 1 || (present == 0 && age > 0)) && present)
            window->generations[age] = decode_generation(decoder, &part, budget);
    }
    if (decoder->status == STATUS_OK)
        return &window->filter;
    destroy(&window->filter);
    return NULL;
}

const struct filter_ops window_ops = {
    .kind = KIND_WINDOW,
    .family = FAMILY_BLOOM,
    .name = "window",
    .hash = &hash_xxh3,
    .supported = 1U << OP_ADD,
    .create = create,
    .size_for = size_for,
    .destroy = destroy,
    .prefetch = prefetch,
    .check = check,
    .write = write_items,
    .replay = replay,
    .next_turn_ms = next_turn_ms,
    .turn = turn,
    .describe = describe,
    .mark = mark_newest,
    .encode = encode,
    .decode = decode,
};
