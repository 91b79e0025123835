/* Sizes, error rates, growth, repeats and refusals. cuckoo_model_test.c has the random histories.
 */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/cuckoo/spec.h"
#include "tests/support/cuckoos.h"
#include "tests/support/filters.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(cuckoo);

#define STRANGERS ((uint64_t)1 << 50)

static bool soaking(void)
{
    return getenv("TEST_SOAK") != NULL;
}

/* Returns the measured rate, which must also be near the filter's own estimate. */
static double assert_error_within(const struct filter *filter, double bound)
{
    const double n_checks = fmin(fmax(200 / bound, 2e4), soaking() ? 1e8 : 1e5);
    const double n_hits = (double)check_range(filter, STRANGERS, STRANGERS + (uint64_t)n_checks);
    const struct filter_info info = filter_describe(filter);
    const double expected = info.estimated_error_rate * n_checks;
    cr_assert_leq(info.estimated_error_rate, bound);
    cr_assert_leq(n_hits, expected * 1.03 + 5 * sqrt(expected) + 3,
                  "%g hits, %g expected, at capacity %" PRIu64, n_hits, expected,
                  info.spec.capacity);
    cr_assert_geq(n_hits, expected * 0.8 - 5 * sqrt(expected));
    if (soaking())
        cr_log_info("p %g, capacity %" PRIu64 ", %" PRIu64
                    " items, %u layers: %.3g of p, %.2f bits",
                    bound, info.spec.capacity, info.items, info.layers, n_hits / n_checks / bound,
                    8.0 * (double)info.bytes / (double)info.items);
    return n_hits / n_checks;
}

static struct filter *filled(struct filter_spec spec, uint64_t n_items)
{
    struct filter *const filter = must_create(spec);
    cr_assert_eq(write_range(filter, OP_ADD, 0, n_items, NULL), n_items);
    cr_assert_eq(check_range(filter, 0, n_items), n_items);
    cr_assert_eq(filter_describe(filter).items, n_items);
    return filter;
}

static const double error_rates[] = {0.1, 0.01, 1e-3, 1e-4, 1e-6};

Test(cuckoo, capacity_fits_without_growth_and_within_the_error_rate)
{
    for (size_t i = 0; i < COUNT_OF(error_rates); i++) {
        for (uint64_t n = 10; n <= (soaking() ? 10000000 : 100000); n *= 10) {
            const struct filter_spec spec = cuckoo_spec(n, error_rates[i]);
            struct filter *const filter = filled(spec, n);
            cr_assert_eq(filter_describe(filter).layers, 1);
            cr_assert_geq(filter_describe(filter).bytes, filter_size_for(&spec));
            cr_assert_leq(filter_describe(filter).as.cuckoo.overflow_items, 2 + n / 20000);
            assert_error_within(filter, error_rates[i]);
            filter_release(filter);
        }
    }
}

Test(cuckoo, error_rate_holds_after_thousandfold_growth)
{
    static const uint32_t expansions[] = {2, 1, 3, 2, 16};
    for (size_t i = 0; i < COUNT_OF(error_rates); i++) {
        struct filter_spec spec = cuckoo_spec(soaking() ? 10000 : 100, error_rates[i]);
        spec.expansion = expansions[i];
        struct filter *const filter = filled(spec, spec.capacity * 1000);
        cr_assert_leq(filter_describe(filter).layers, 17);
        assert_error_within(filter, error_rates[i]);
        filter_release(filter);
    }
}

Test(cuckoo, a_million_items_at_one_percent_take_under_twelve_bits_each)
{
    struct filter *const filter = filled(cuckoo_spec(1000000, 0.01), 1000000);
    const struct filter_info info = filter_describe(filter);
    cr_assert_leq(info.bytes * 8, 12 * info.items);
    cr_assert_gt(info.fill_ratio, 0.83);
    cr_assert_eq(info.shards, 8);
    cr_assert_gt(info.as.cuckoo.relocations, 0);
    cr_assert_leq(assert_error_within(filter, 0.01), 0.01);
    filter_release(filter);
}

Test(cuckoo, a_default_filter_takes_a_million_items_and_loses_none_to_deletes)
{
    enum { N = 1000000 };
    struct filter *const filter = filled(cuckoo_spec(1024, 0.01), N);
    const struct filter_info full = filter_describe(filter);
    cr_assert_geq(full.layers, 10);
    cr_assert_leq(full.as.cuckoo.fingerprint_bits, 16);
    cr_assert_leq(assert_error_within(filter, 0.01), 0.01);

    for (uint64_t first = 0; first < N; first += 200)
        write_range(filter, OP_DELETE, first, first + 100, NULL);
    cr_assert_eq(filter_describe(filter).deletes, N / 2);
    compact_fully(filter, NULL);
    uint64_t n_kept = 0;
    for (uint64_t first = 100; first < N; first += 200)
        n_kept += check_range(filter, first, first + 100);
    cr_assert_eq(n_kept, N / 2);
    cr_assert_lt(filter_describe(filter).layers, full.layers);
    cr_assert_lt(filter_describe(filter).bytes, full.bytes * 2 / 3);
    assert_error_within(filter, 0.01);
    filter_release(filter);
}

Test(cuckoo, every_bucket_size_holds_its_capacity_even_with_one_iteration)
{
    static const uint32_t sizes[] = {1, 2, 3, 4, 5, 8, 33, 255};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        struct filter_spec spec = cuckoo_spec(30000, 0.01);
        spec.parameters[CUCKOO_BUCKET_SIZE] = sizes[i / 2];
        spec.parameters[CUCKOO_MAX_ITERATIONS] = i % 2 ? 1 : FILTER_MAX_ITERATIONS;
        struct filter *const filter = filled(spec, spec.capacity);
        const struct filter_info info = filter_describe(filter);
        cr_assert_eq(info.layers, 1);
        cr_assert_eq(info.as.cuckoo.relocation_limit_hits, info.as.cuckoo.overflow_items);
        cr_assert_leq(info.as.cuckoo.overflow_items, i % 2 ? 3000 : 10, "bucket size %" PRIu64,
                      spec.parameters[CUCKOO_BUCKET_SIZE]);
        assert_error_within(filter, 0.01);
        filter_release(filter);
    }
}

Test(cuckoo, repeats_neither_grow_it_nor_block_other_items)
{
    enum { N_REPEATS = 100000 };
    static const uint64_t capacities[] = {2, 1000, 5000};
    const uint64_t hash = test_hash(STRANGERS);
    for (size_t i = 0; i < COUNT_OF(capacities); i++) {
        struct filter *const filter = must_create(cuckoo_spec(capacities[i], 1e-6));
        const uint64_t empty_bytes = filter_describe(filter).bytes;
        for (unsigned n = 0; n < N_REPEATS; n++)
            write_one(filter, OP_ADD, hash);
        cr_assert_eq(filter_count(filter, &hash), N_REPEATS);
        cr_assert_lt(filter_describe(filter).bytes, empty_bytes + 200);

        const uint64_t n_others = capacities[i] - min_u64(capacities[i], 4);
        cr_assert_eq(write_range(filter, OP_ADD, 0, n_others, NULL), n_others);
        cr_assert_eq(filter_describe(filter).layers, 1);
        uint64_t n_deleted = 0;
        while (write_one(filter, OP_DELETE, hash) == OUTCOME_YES)
            n_deleted++;
        cr_assert_eq(n_deleted, N_REPEATS);
        cr_assert_eq(check_range(filter, 0, n_others), n_others);
        filter_release(filter);
    }
}

Test(cuckoo, tables_jammed_by_pairs_are_outgrown)
{
    enum { N = 30000 };
    struct filter *const filter = must_create(cuckoo_spec(1024, 0.01));
    for (uint64_t first = 0; first < N; first += 10) {
        write_range(filter, OP_ADD, first, first + 10, NULL);
        write_range(filter, OP_ADD, first, first + 10, NULL);
    }
    cr_assert_eq(filter_describe(filter).items, (uint64_t)2 * N);
    cr_assert_lt(filter_describe(filter).as.cuckoo.overflow_items, N / 10);
    filter_release(filter);
}

Test(cuckoo, steady_churn_does_not_grow_it)
{
    enum { N_LIVE = 6000, STRIDE = 200 };
    struct filter *const filter = filled(cuckoo_spec(500, 0.01), N_LIVE);
    const uint32_t n_layers = filter_describe(filter).layers;
    uint64_t first = 0;
    for (; first < (uint64_t)30 * N_LIVE; first += STRIDE) {
        write_range(filter, OP_DELETE, first, first + STRIDE, NULL);
        write_range(filter, OP_ADD, first + N_LIVE, first + N_LIVE + STRIDE, NULL);
    }
    cr_assert_eq(check_range(filter, first, first + N_LIVE), N_LIVE);
    cr_assert_eq(filter_describe(filter).layers, n_layers);
    filter_release(filter);
}

Test(cuckoo, a_fixed_filter_takes_exactly_its_capacity_in_order)
{
    static const uint64_t capacities[] = {1, 4, 1000, 1024, 20001};
    for (size_t i = 0; i < COUNT_OF(capacities); i++) {
        const uint64_t n = capacities[i];
        struct filter_spec spec = cuckoo_spec(n, 1e-9);
        spec.expansion = 0;
        struct filter *const filter = must_create(spec);
        cr_assert_eq(write_range(filter, OP_ADD, 0, n + 300, NULL), n);
        cr_assert_eq(check_range(filter, 0, n), n);
        cr_assert_eq(check_range(filter, n, n + 300), 0);
        cr_assert_eq(filter_describe(filter).as.cuckoo.failed_inserts, 300);
        cr_assert_eq(write_one(filter, OP_ADD_NEW, test_hash(0)), OUTCOME_NO);
        cr_assert_eq(write_one(filter, OP_DELETE, test_hash(0)), OUTCOME_YES);
        cr_assert_eq(write_one(filter, OP_ADD_NEW, test_hash(n)), OUTCOME_YES);
        cr_assert_eq(write_one(filter, OP_ADD, test_hash(0)), OUTCOME_FULL);
        filter_release(filter);
    }
}

/* Consecutive numbers all share a shard and a bucket; the first is the hash 0. */
Test(cuckoo, colliding_hashes_do_no_harm)
{
    enum { N = 3000 };
    for (uint32_t expansion = 0; expansion <= 2; expansion += 2) {
        struct filter_spec spec = cuckoo_spec(N, 0.1);
        spec.expansion = expansion;
        struct filter *const filter = must_create(spec);
        uint64_t n_right = 0;
        for (uint64_t hash = 0; hash < N; hash++)
            n_right += write_one(filter, OP_ADD, hash) == OUTCOME_YES;
        for (uint64_t hash = 0; hash < N; hash++)
            n_right += holds(filter, hash) && write_one(filter, OP_DELETE, hash) == OUTCOME_YES;
        cr_assert_eq(n_right, (uint64_t)2 * N);
        cr_assert_eq(filter_describe(filter).items, 0);
        compact_fully(filter, NULL);
        cr_assert_eq(filter_describe(filter).bytes, filter_size_for(&spec));
        filter_release(filter);
    }
}

Test(cuckoo, each_refused_allocation_changes_nothing_and_leaks_nothing)
{
    struct filter_spec spec = cuckoo_spec(20, 0.01);
    spec.parameters[CUCKOO_MAX_ITERATIONS] = 1;
    struct budget budget = {0};
    struct filter *filter = NULL;
    for (; filter_create(&spec, &budget, &filter) == STATUS_NOMEM; budget.limit += 64)
        cr_assert_eq(budget.used, 0);

    struct filter *const twin = must_create(spec);
    struct effect_tape tape = effect_tape_empty();
    uint64_t n_refused = 0;
    for (uint64_t i = 0; i < 3000; i++) {
        const uint64_t hash = test_hash(i % 3 == 0 ? i % 100 : i);
        const size_t logged = tape.effects.size;
        uint8_t outcome = 0;
        budget.limit = budget.used;
        filter_write(filter, OP_ADD, &hash, 1, &outcome, &tape.log);
        if (outcome == OUTCOME_NOMEM) {
            n_refused++;
            cr_assert(same_bytes(filter, twin) && tape.effects.size == logged);
            budget.limit = BUDGET_UNLIMITED;
            write_one(filter, OP_ADD, hash);
        }
        write_one(twin, OP_ADD, hash);
    }
    cr_assert_gt(n_refused, 10);
    cr_assert_eq(filter_describe(filter).as.cuckoo.failed_inserts, n_refused);
    cr_assert_eq(filter_describe(filter).bytes, budget.used);
    cr_assert(same_bytes(filter, twin));
    effect_tape_fini(&tape);
    filter_release(twin);
    filter_release(filter);
    cr_assert_eq(budget.used, 0);
}

Test(cuckoo, extreme_parameters_are_sized_or_refused_without_wrapping)
{
    struct filter_spec spec = cuckoo_spec(FILTER_MAX_CAPACITY, 1e-5);
    spec.parameters[CUCKOO_BUCKET_SIZE] = 1;
    cr_assert_gt(filter_size_for(&spec), 4 * FILTER_MAX_CAPACITY);
    struct budget budget = {.limit = MIB};
    struct filter *filter = NULL;
    cr_assert_eq(filter_create(&spec, &budget, &filter), STATUS_NOMEM);

    spec = cuckoo_spec(1000, 0.01);
    spec.expansion = FILTER_MAX_EXPANSION;
    cr_assert_eq(filter_create(&spec, &budget, &filter), STATUS_OK);
    const uint64_t n_added = write_range(filter, OP_ADD, 0, 2000, NULL);
    cr_assert(n_added >= 1000 && n_added < 1100);
    filter_release(filter);
}

Test(cuckoo, a_batch_of_checks_equals_single_ones_at_every_bucket_width)
{
    uint64_t n_wrong = 0;
    for (unsigned i = 0; i < 8 * 24; i++) {
        struct filter_spec spec = cuckoo_spec(i % 3 == 0 ? 300 : 1500, ldexp(0.5, -(int)i / 8));
        spec.parameters[CUCKOO_BUCKET_SIZE] = 1 + i % 8;
        struct filter *const filter = must_create(spec);
        write_range(filter, OP_ADD, 0, spec.capacity - 10, NULL);
        for (uint64_t hash = 0; hash < 10; hash++)
            write_one(filter, OP_ADD, hash); /* These collide, so most overflow. */
        for (uint64_t first = 0; first < 2 * spec.capacity; first += 250) {
            uint64_t hashes[250];
            uint8_t answers[COUNT_OF(hashes)];
            for (size_t j = 0; j < COUNT_OF(hashes); j++)
                hashes[j] = j < 10 ? j : test_hash(first + j);
            filter_prefetch(filter, hashes, COUNT_OF(hashes));
            filter_check(filter, hashes, COUNT_OF(hashes), answers);
            for (size_t j = 0; j < COUNT_OF(hashes); j++)
                n_wrong += answers[j] != holds(filter, hashes[j]);
        }
        filter_release(filter);
    }
    cr_assert_eq(n_wrong, 0);
}
