/* Error rates and sizes of the Bloom family. TEST_SOAK makes them larger, and prints them. */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/bloom/schedule.h"
#include "tests/support/filters.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

#define STRANGERS ((uint64_t)1 << 60) /* The first item number that is never added. */

SUITE(bloom_rate);

static bool soaking(void)
{
    return getenv("TEST_SOAK") != NULL;
}

/* Whether a count is no more than chance allows, by four standard deviations. */
static bool within_chance(double observed, double expected)
{
    return observed <= expected + 4 * sqrt(expected) + 2;
}

/* Small filters are many, since each has its own luck. */
static void measure(struct filter_spec spec, uint64_t n_items)
{
    const uint64_t n_filters = max_u64(1, min_u64(50, 20000 / n_items));
    const double n_checks = fmin(2000 / spec.error_rate, soaking() ? 5e7 : 4e5);
    const uint64_t checks_each = (uint64_t)n_checks / n_filters;
    uint64_t n_missing = 0;
    double n_false = 0;
    double estimate = 0;
    for (uint64_t i = 0; i < n_filters; i++) {
        struct filter *const filter = must_create(spec);
        write_range(filter, OP_ADD, i * n_items, (i + 1) * n_items, NULL);
        n_missing += n_items - check_range(filter, i * n_items, (i + 1) * n_items);
        const uint64_t first = STRANGERS + i * checks_each;
        n_false += (double)check_range(filter, first, first + checks_each);
        estimate += filter_describe(filter).estimated_error_rate / (double)n_filters;
        filter_release(filter);
    }

    char label[160];
    snprintf(label, sizeof label,
             "kind %d, rate %g, capacity %" PRIu64 ", expansion %u, %" PRIu64
             " items: measured %.3g, estimated %.3g",
             spec.kind, spec.error_rate, spec.capacity, spec.expansion, n_items, n_false / n_checks,
             estimate);
    if (soaking())
        puts(label);
    cr_assert_eq(n_missing, 0, "%s", label);
    cr_assert(within_chance(n_false, spec.error_rate * n_checks), "%s", label);
    cr_assert_leq(estimate, spec.error_rate, "%s", label);
    if (spec.capacity >= 1000) {
        cr_assert(within_chance(n_false, 1.1 * estimate * n_checks), "%s", label);
        cr_assert(within_chance(0.9 * estimate * n_checks - 10, n_false), "%s", label);
    }
}

static const double rates[] = {0.1, 0.01, 1e-3, 1e-4, 1e-6};

static void measure_when_full(enum filter_kind kind, uint32_t expansion)
{
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        for (uint64_t capacity = 10; capacity <= (soaking() ? 10000000 : 100000); capacity *= 100) {
            const struct filter_spec spec = {
                .kind = kind, .error_rate = rates[i], .capacity = capacity, .expansion = expansion};
            measure(spec, capacity);
        }
    }
}

Test(bloom_rate, holds_in_a_full_fixed_filter)
{
    measure_when_full(KIND_BLOOM, 0);
}

Test(bloom_rate, holds_in_a_full_first_layer)
{
    measure_when_full(KIND_BLOOM, 2);
}

Test(bloom_rate, holds_in_a_full_counting_filter)
{
    measure_when_full(KIND_COUNTING, 0);
}

Test(bloom_rate, holds_after_thousandfold_growth)
{
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        for (uint32_t expansion = 1; expansion <= 2; expansion++) {
            const uint64_t capacity = expansion == 1 ? 10 : soaking() ? 10000 : 100;
            struct filter_spec spec = {.kind = KIND_BLOOM,
                                       .error_rate = rates[i],
                                       .capacity = capacity,
                                       .expansion = expansion};
            measure(spec, 1000 * capacity);
            spec.sizing = SIZING_LEAN;
            measure(spec, 1000 * capacity);
        }
    }
}

/* Plans every layer that the filter can have, without their tables, and returns how many. */
static size_t plan_layers(const struct filter_spec *spec, struct layer layers[FILTER_MAX_LAYERS])
{
    struct layer_plan plan = {spec->capacity, schedule_first_shape(spec)};
    size_t n = 0;
    for (; plan.capacity > 0; plan = schedule_next_layer(spec, &layers[n++])) {
        layers[n].capacity = plan.capacity;
        layers[n].shape = plan.shape;
        layers[n].older = n > 0 ? &layers[n - 1] : NULL;
    }
    return n;
}

static double rate_when_full(const struct layer *layers, size_t n_layers)
{
    double rate = 0;
    for (size_t i = 0; i < n_layers; i++) {
        const double n_items = (double)layers[i].capacity;
        const double n_uncounted = n_items * shape_error_rate(&layers[i].shape, n_items);
        rate += shape_error_rate(&layers[i].shape, n_items + n_uncounted) +
                hash_collision_rate(layers[i].capacity);
    }
    return rate;
}

Test(bloom_rate, holds_at_the_end_of_every_schedule_and_no_lean_layer_is_worse)
{
    static const uint32_t expansions[] = {1, 2, 2, 3, 10, FILTER_MAX_EXPANSION};
    uint64_t seed = 17, n_wrong = 0;
    for (size_t round = 0; round < 300; round++) {
        struct filter_spec spec = {
            .kind = KIND_BLOOM,
            .error_rate = 0.9 * pow(0.8, (double)random_below(&seed, 100)),
            .capacity = 1 + random_below(&seed, (uint64_t)1 << random_below(&seed, 27)),
            .expansion = expansions[round % COUNT_OF(expansions)]};
        struct layer layers[SIZING_GENERATION + 1][FILTER_MAX_LAYERS];
        size_t n_layers[SIZING_GENERATION + 1];
        for (spec.sizing = 0; spec.sizing <= SIZING_GENERATION; spec.sizing++) {
            n_layers[spec.sizing] = plan_layers(&spec, layers[spec.sizing]);
            n_wrong += rate_when_full(layers[spec.sizing], n_layers[spec.sizing]) > spec.error_rate;
        }
        const struct layer *const lean = layers[SIZING_LEAN], *const old = layers[SIZING_ORIGINAL];
        n_wrong += !shape_equal(&lean->shape, &old->shape);
        cr_assert_eq(n_layers[SIZING_LEAN], n_layers[SIZING_ORIGINAL]);
        /* A layer that needs a line fewer for each item may be a twentieth larger for it. */
        for (size_t i = 0; i < n_layers[SIZING_LEAN]; i++)
            n_wrong += lean[i].capacity != old[i].capacity ||
                       (lean[i].shape.n_lines > old[i].shape.n_lines &&
                        lean[i].shape.n_probes >= old[i].shape.n_probes);
        cr_assert_eq(n_wrong, 0, "rate %g, capacity %" PRIu64 ", expansion %u", spec.error_rate,
                     spec.capacity, spec.expansion);
    }
}

Test(bloom_rate, a_million_items_fit_their_bits)
{
    static const struct {
        double error_rate;
        uint64_t capacity;
        uint32_t expansion;
        double max_bits;
    } cases[] = {{0.01, 1000000, 2, 11.0},
                 {0.01, 1000000, 0, 10.2},
                 {0.001, 1000000, 2, 15.8},
                 {0.01, 100, 2, 28}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter *const filter = must_create((struct filter_spec){
            .kind = KIND_BLOOM,
            .error_rate = cases[i].error_rate,
            .capacity = cases[i].capacity,
            .expansion = cases[i].expansion,
            .sizing = cases[i].expansion > 0 ? SIZING_LEAN : SIZING_ORIGINAL,
        });
        write_range(filter, OP_ADD, 0, 1000000, NULL);
        const struct filter_info info = filter_describe(filter);
        cr_assert_leq((double)info.bytes * 8 / (double)info.items, cases[i].max_bits, "case %zu",
                      i);
        cr_assert_float_eq((double)info.as.bloom.estimated_items, 1e6, 2000, "case %zu", i);
        filter_release(filter);
    }
}

Test(bloom_rate, a_default_filter_is_small)
{
    const struct filter_spec spec = {
        .kind = KIND_BLOOM, .error_rate = 0.01, .capacity = 100, .expansion = 2};
    cr_assert_leq(filter_size_for(&spec), 340); /* In two blocks. */
}

Test(bloom_rate, every_shape_is_near_the_textbook_size)
{
    const uint64_t capacity = 1000000000;
    for (int step = 0; step < 300; step++) {
        const double rate = 0.25 * pow(0.87, step);
        const struct shape shape = shape_for(CELLS_BITS, capacity, rate);
        const double textbook = (double)capacity / (1 - rate) * -log(rate) / (M_LN2 * M_LN2);
        cr_assert_leq((double)shape_cells(&shape), 1.051 * textbook, "rate %g", rate);
        cr_assert_leq(shape_error_rate(&shape, (double)capacity), rate, "rate %g", rate);
    }
}
