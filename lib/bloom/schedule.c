/* Every layer that a filter may come to have is promised an even part of what the first leaves.
 * Halving the part for each layer, as is usual, costs every layer 1.44 more bits an item. Some of
 * the error rate is then spare: most filters cannot reach FILTER_MAX_LAYERS, and a table of whole
 * lines errs less than it may. Large layers take that as well, since they hold the items.
 *
 * As in shape.c, only operations that IEEE 754 defines exactly may be used here. */
#include "lib/bloom/schedule.h"

#include <math.h>

enum {
    LAYERS_BEFORE_DOUBLING = 8,
    MIDDLING_CAPACITY = 32768, /* A layer of this capacity takes half of its `spare_share`. */
};

static const struct schedule {
    /* Growth stops before collisions of whole hashes could use more of the error rate than one part
     * in this many. */
    double collision_divisor;
    double first_share;
    /* If it is not 0, the second layer has this share and the first one's capacity. */
    double second_share;
    double spare_share; /* The most that one layer takes of what is spare. */
} schedules[] = {
    /* Most filters never grow, so the first layer gets most. These two agree on it, so that their
     * filters can be merged. */
    [SIZING_ORIGINAL] = {.collision_divisor = 10, .first_share = 0.75},
    [SIZING_LEAN] = {.collision_divisor = 10, .first_share = 0.75, .spare_share = 0.125},
    /* A generation has a third of its window's error rate, and may take all of its items. Those
     * fill its first two layers. */
    [SIZING_GENERATION] = {.collision_divisor = 3,
                           .first_share = 0.55,
                           .second_share = 0.3,
                           .spare_share = 0.125},
};

static uint64_t collision_limit(const struct filter_spec *spec)
{
    const double divisor = schedules[spec->sizing].collision_divisor;
    const double n_items = spec->error_rate / divisor / hash_collision_rate(1);
    return (uint64_t)fmin(n_items, (double)FILTER_MAX_CAPACITY);
}

uint64_t schedule_item_limit(const struct filter_spec *spec)
{
    return spec->expansion == 0 ? spec->capacity : max_u64(spec->capacity, collision_limit(spec));
}

bool schedule_has_budget(const struct filter_spec *spec)
{
    return spec->capacity <= collision_limit(spec);
}

/* The error rate that the layers share. */
static double error_budget(const struct filter_spec *spec)
{
    return spec->error_rate - hash_collision_rate(schedule_item_limit(spec));
}

struct shape schedule_first_shape(const struct filter_spec *spec)
{
    const double share = spec->expansion == 0 ? 1 : schedules[spec->sizing].first_share;
    return shape_for(CELLS_BITS, spec->capacity, error_budget(spec) * share);
}

/* The layers that a filter has, or will have. */
struct stack {
    unsigned n_layers;
    uint64_t newest_capacity;
    uint64_t total_capacity;
};

static struct stack stack_of(const struct layer *newest)
{
    struct stack stack = {.newest_capacity = newest->capacity};
    for (const struct layer *layer = newest; layer != NULL; layer = layer->older) {
        stack.n_layers++;
        stack.total_capacity += layer->capacity;
    }
    return stack;
}

static bool awaits_second_half(const struct filter_spec *spec, const struct stack *stack)
{
    return stack->n_layers == 1 && schedules[spec->sizing].second_share > 0;
}

/* Counts in the next layer, or returns false if there can be none. */
static bool extend(const struct filter_spec *spec, struct stack *stack)
{
    const uint64_t limit = schedule_item_limit(spec);
    if (stack->n_layers == FILTER_MAX_LAYERS || stack->total_capacity >= limit)
        return false;
    const uint64_t least_factor = stack->n_layers < LAYERS_BEFORE_DOUBLING ? 1 : 2;
    const uint64_t factor =
        awaits_second_half(spec, stack) ? 1 : max_u64(spec->expansion, least_factor);
    stack->n_layers++;
    stack->newest_capacity =
        min_u64(stack->newest_capacity * factor, limit - stack->total_capacity);
    stack->total_capacity += stack->newest_capacity;
    return true;
}

/* The error rate of a full layer, with the allowances that shape_for makes: for bad luck in each
 * shard, and for adds that were false positives. */
static double rate_spent(const struct layer *layer)
{
    const double capacity = (double)layer->capacity;
    const double n_counted = capacity + 2 * sqrt(capacity * shape_shards(&layer->shape));
    const double uncounted = fmin(shape_error_rate(&layer->shape, n_counted), 0.5);
    return shape_error_rate(&layer->shape, n_counted / (1 - uncounted));
}

/* What no layer has spent and none to come is promised. */
static double spare_rate(const struct filter_spec *spec, const struct layer *newest,
                         double promised)
{
    double spare = error_budget(spec);
    for (const struct layer *layer = newest; layer != NULL; layer = layer->older)
        spare -= rate_spent(layer);
    for (struct stack stack = stack_of(newest); extend(spec, &stack);)
        spare -= promised;
    return fmax(spare, 0);
}

static double next_rate(const struct filter_spec *spec, const struct layer *newest,
                        uint64_t capacity)
{
    const struct schedule *const schedule = &schedules[spec->sizing];
    const struct stack stack = stack_of(newest);
    if (awaits_second_half(spec, &stack))
        return error_budget(spec) * schedule->second_share;
    const double later_share = 1 - schedule->first_share - schedule->second_share;
    const double promised = error_budget(spec) * (later_share / (FILTER_MAX_LAYERS - 1));
    const double weight = (double)capacity / (double)(capacity + MIDDLING_CAPACITY);
    return promised + spare_rate(spec, newest, promised) * schedule->spare_share * weight;
}

struct layer_plan schedule_next_layer(const struct filter_spec *spec, const struct layer *newest)
{
    struct stack stack = stack_of(newest);
    if (!extend(spec, &stack))
        return (struct layer_plan){0};
    const uint64_t capacity = stack.newest_capacity;
    return (struct layer_plan){capacity,
                               shape_for(CELLS_BITS, capacity, next_rate(spec, newest, capacity))};
}
