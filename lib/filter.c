#include "lib/filter.h"

#include <assert.h>
#include <math.h>

const struct filter_ops *filter_ops_of(unsigned kind)
{
#define KIND_ELEMENT(constant, number, ops) [constant] = &(ops),
    static const struct filter_ops *const kinds[] = {FILTER_KINDS(KIND_ELEMENT)};
    return kind < COUNT_OF(kinds) ? kinds[kind] : NULL;
}

void filter_init(struct filter *filter, const struct filter_ops *ops, uint64_t seed,
                 struct budget *budget)
{
    filter->ops = ops;
    filter->budget = budget;
    filter->seed = seed;
    filter->file_version = 1;
    atomic_init(&filter->references, 1);
}

void filter_spec_encode(const struct filter_spec *spec,
                        uint64_t numbers[static SPEC_STORED_NUMBERS])
{
    const struct filter_ops *const ops = filter_ops_of(spec->kind);
    assert(ops != NULL);
    memset(numbers, 0, SPEC_STORED_NUMBERS * sizeof *numbers);
    for (size_t i = 0; ops->stored != NULL && i < FILTER_PARAMETERS && (*ops->stored)[i].max > 0;
         i++)
        numbers[(*ops->stored)[i].position] = spec->parameters[i];
}

bool filter_spec_decode(struct filter_spec *spec,
                        const uint64_t numbers[static SPEC_STORED_NUMBERS])
{
    const struct filter_ops *const ops = filter_ops_of(spec->kind);
    memset(spec->parameters, 0, sizeof spec->parameters);
    for (size_t i = 0; ops != NULL && ops->stored != NULL && i < FILTER_PARAMETERS; i++) {
        const struct stored_parameter stored = (*ops->stored)[i];
        spec->parameters[i] = stored.max > 0 ? numbers[stored.position] : 0;
        if (spec->parameters[i] > stored.max)
            return false;
    }
    return ops != NULL;
}

const char *filter_spec_problem(const struct filter_spec *spec)
{
    const struct filter_ops *const ops = filter_ops_of(spec->kind);
    if (ops == NULL || ops->create == NULL)
        return "that kind of filter cannot be created";
    if (!(spec->error_rate > 0 && spec->error_rate < 1))
        return "the error rate must be between 0 and 1";
    if (spec->capacity > FILTER_MAX_CAPACITY || (spec->capacity == 0 && ops->overlay == NULL))
        return "the capacity must be from 1 to 2^42";
    if (spec->error_rate < 10 * hash_collision_rate(spec->capacity))
        return "the error rate is too low for that capacity: 64-bit hashes need at least "
               "10 * capacity / 2^64";
    if (spec->expansion > FILTER_MAX_EXPANSION)
        return "the expansion must be from 0 to 32768";
    if (spec->sizing > filter_best_sizing(spec))
        return "that kind of filter has no such sizing";
    return ops->spec_problem != NULL ? ops->spec_problem(spec) : NULL;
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
    struct filter *const filter = filter_ops_of(spec->kind)->create(spec, budget);
    if (filter == NULL)
        return STATUS_NOMEM;
    *out = filter;
    return STATUS_OK;
}

enum status filter_recreate(const struct filter *filter, struct budget *budget, struct filter **out)
{
    const struct filter_spec spec = filter_describe(filter).spec;
    return filter_create(&spec, budget, out);
}

void filter_hash_and_prefetch(const struct filter *filter, const struct bytes *items,
                              size_t n_items, uint64_t *hashes)
{
    for (size_t done = 0; done < n_items; done += PREFETCH_RUN) {
        const size_t n = min_u64(n_items - done, PREFETCH_RUN);
        uint64_t *const run = hashes + done * filter->ops->hash->n_words;
        filter_hash(filter, items + done, n, run);
        filter_prefetch(filter, run, n);
    }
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
    if (!filter_op_is_maintenance(op) || !filter_supports(filter, op))
        return STATUS_UNSUPPORTED;
    if (n_words == 0 || n_words > FILTER_MAX_OPERANDS)
        return STATUS_RANGE;
    *result = 0;
    return filter->ops->maintain(filter, op, words, n_words, result, log);
}

enum status filter_replay(struct filter *filter, const struct effect *effect)
{
    if (!filter_supports(filter, effect->op) || effect->n_words == 0)
        return STATUS_CORRUPT;
    const size_t width = filter->ops->hash->n_words;
    const bool well_formed =
        filter_op_is_maintenance(effect->op)
            ? effect->n_words <= FILTER_MAX_OPERANDS
            : effect->n_words % width == 0 && effect->n_words / width <= FILTER_BATCH;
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

double filter_layer_growth(const struct filter *filter, uint64_t n_adds)
{
    const struct filter_info about = filter_describe(filter);
    const uint32_t expansion = about.spec.expansion;
    double size = 0;
    double n_left =
        (double)n_adds - (double)(about.capacity - min_u64(about.items, about.capacity));
    /* In a geometric series the next term is about the sum so far times one less than the ratio. */
    double factor = about.layers > 1 && expansion > 1 ? expansion - 1 : expansion;
    while (n_left > 0 && factor > 0) {
        size += (double)about.bytes * factor;
        n_left -= (double)about.capacity * factor;
        factor *= fmax(expansion, 2); /* With an expansion of 1, later layers double too. */
    }
    return size;
}

uint64_t filter_mark(const struct filter *filter)
{
    return filter->ops->mark != NULL ? filter->ops->mark(filter) : 0;
}
