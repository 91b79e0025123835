#include "lib/filter.h"

#include <assert.h>

void filter_init(struct filter *filter, const struct filter_ops *ops, uint64_t seed,
                 struct budget *budget)
{
    filter->ops = ops;
    filter->budget = budget;
    filter->seed = seed;
    atomic_init(&filter->references, 1);
}

const char *filter_family_name(enum filter_family family)
{
    static const char *const names[] = {
        [FAMILY_BLOOM] = "bloom", [FAMILY_CUCKOO] = "cuckoo", [FAMILY_XOR] = "xor"};
    return names[family];
}

static const char *cuckoo_problem(const struct filter_spec *spec)
{
    if (spec->bucket_size < 1 || spec->bucket_size > FILTER_MAX_BUCKET_SIZE)
        return "the bucket size must be from 1 to 255";
    if (spec->max_iterations < 1 || spec->max_iterations > FILTER_MAX_ITERATIONS)
        return "the number of iterations must be from 1 to 65535";
    return NULL;
}

static const char *xor_problem(const struct filter_spec *spec)
{
    if (spec->error_rate < 0x1p-32)
        return "an Xor filter's error rate cannot be below 2^-32";
    return spec->layout > LAYOUT_FUSE ? "unknown layout" : NULL;
}

const char *filter_spec_problem(const struct filter_spec *spec)
{
    const struct filter_ops *const ops = filter_ops_of(spec->kind);
    if (ops == NULL || ops->create == NULL)
        return "that kind of filter cannot be created";
    if (!(spec->error_rate > 0 && spec->error_rate < 1))
        return "the error rate must be between 0 and 1";
    if (spec->capacity > FILTER_MAX_CAPACITY || (spec->capacity == 0 && spec->kind != KIND_XOR))
        return "the capacity must be from 1 to 2^42";
    if (spec->error_rate < 10 * hash_collision_rate(spec->capacity))
        return "the error rate is too low for that capacity: 64-bit hashes need at least "
               "10 * capacity / 2^64";
    if (spec->expansion > FILTER_MAX_EXPANSION)
        return "the expansion must be from 0 to 32768";
    if (spec->kind == KIND_WINDOW &&
        (spec->window_ms < 2 || spec->window_ms > FILTER_MAX_WINDOW_MS))
        return "the window must be positive and at most 100 years";
    if (spec->kind == KIND_CUCKOO)
        return cuckoo_problem(spec);
    return spec->kind == KIND_XOR ? xor_problem(spec) : NULL;
}

uint64_t filter_size_for(const struct filter_spec *spec)
{
    assert(filter_spec_problem(spec) == NULL);
    return filter_ops_of(spec->kind)->size_for(spec);
}

enum status filter_create(const struct filter_spec *spec, struct budget *budget,
                          struct filter **out)
{
    if (filter_spec_problem(spec) != NULL)
        return STATUS_RANGE;
    return filter_ops_of(spec->kind)->create(spec, budget, out);
}

enum status filter_recreate(const struct filter *filter, struct budget *budget, struct filter **out)
{
    const struct filter_spec spec = filter_describe(filter).spec;
    return filter_create(&spec, budget, out);
}

struct filter *filter_retain(struct filter *filter)
{
    filter->references++;
    return filter;
}

void filter_release(struct filter *filter)
{
    if (filter != NULL && --filter->references == 0)
        filter->ops->destroy(filter);
}

enum status filter_maintain(struct filter *filter, enum filter_op op, const uint64_t *words,
                            size_t n_words, uint64_t *result, struct effect_log *log)
{
    if (op < OP_COMPACT || op > OP_RECOUNT || !filter_supports(filter, op))
        return STATUS_UNSUPPORTED;
    if (n_words == 0 || n_words > FILTER_MAX_OPERANDS)
        return STATUS_RANGE;
    *result = 0;
    return filter->ops->maintain(filter, op, words, n_words, result, log);
}

enum status filter_replay(struct filter *filter, const struct effect *effect)
{
    if (effect->op > OP_RECOUNT || !filter_supports(filter, effect->op) || effect->n_words == 0)
        return STATUS_CORRUPT;
    const size_t width = filter->ops->hash->n_words;
    const bool well_formed = effect->op >= OP_COMPACT ? effect->n_words <= FILTER_MAX_OPERANDS
                                                      : effect->n_words % width == 0 &&
                                                            effect->n_words / width <= FILTER_BATCH;
    return well_formed ? filter->ops->replay(filter, effect) : STATUS_CORRUPT;
}

uint64_t filter_next_turn_ms(const struct filter *filter)
{
    return filter->ops->next_turn_ms != NULL ? filter->ops->next_turn_ms(filter) : 0;
}

enum status filter_turn(struct filter *filter, uint64_t now_ms, struct filter **out)
{
    assert(filter->ops->turn != NULL && now_ms >= filter_next_turn_ms(filter));
    return filter->ops->turn(filter, now_ms, out);
}

struct filter_info filter_describe(const struct filter *filter)
{
    struct filter_info info = {0};
    filter->ops->describe(filter, &info);
    info.spec.seed = filter->seed;
    return info;
}

uint64_t filter_mark(const struct filter *filter)
{
    return filter->ops->mark != NULL ? filter->ops->mark(filter) : 0;
}
