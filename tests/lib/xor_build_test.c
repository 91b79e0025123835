#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "lib/xor/geometry.h"
#include "tests/lib/xor_support.h"
#include "tests/support/filters.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(xor_build);

#define STRANGERS ((uint64_t)1 << 40) /* Numbers from here on are never members. */

static const enum xor_layout layouts[] = {LAYOUT_XOR, LAYOUT_FUSE, LAYOUT_RIBBON};

static bool builds_whole(uint64_t n_items, enum xor_layout layout)
{
    struct filter *const filter = build_range(xor_spec(8, layout), n_items, 2 * n_items);
    const struct filter_info info = filter_describe(filter);
    const bool whole = check_range(filter, n_items, 2 * n_items) == n_items &&
                       info.items == n_items &&
                       strcmp(info.as.xor_table.layout, xor_layout_names[layout]) == 0;
    filter_release(filter);
    return whole;
}

Test(xor_build, succeeds_at_every_small_size_and_near_11500)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        for (uint64_t n = 0; n <= 11600; n = n == 300 ? 11400 : n + 1) {
            if (!builds_whole(n, layouts[i]))
                cr_assert_fail("%" PRIu64 " items in layout %d", n, layouts[i]);
        }
    }
}

Test(xor_build, empty_set_says_no)
{
    struct filter *const filter = build_range(xor_spec(1, LAYOUT_AUTO), 0, 0);
    cr_assert_eq(check_range(filter, 0, 1000), 0);
    cr_assert_not(holds(filter, 0));
    cr_assert_eq(xor_overlay_ops.generation(filter), 1);
    cr_assert_eq(xor_table_bytes(filter), 0);
    filter_release(filter);
}

/* At the narrow widths, a large share of the fingerprints are zero. */
Test(xor_build, every_width_keeps_its_members_and_its_error_rate)
{
    const uint64_t n_probes = getenv("TEST_SOAK") != NULL ? 50000000 : 200000;
    struct hash_list *const hash_list = hash_list_of_range(0, 5000);
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        for (int width = 1; width <= FILTER_MAX_FINGERPRINT_BITS; width++) {
            struct filter *const filter = must_build(xor_spec(width, layouts[i]), hash_list);
            cr_assert_eq(filter_describe(filter).as.xor_table.fingerprint_bits, (uint32_t)width);
            cr_assert_eq(check_range(filter, 0, 5000), 5000, "width %d", width);
            const double expected = ldexp((double)n_probes, -width);
            const double found = (double)check_range(filter, STRANGERS, STRANGERS + n_probes);
            cr_assert_leq(fabs(found - expected), 4.5 * sqrt(expected) + 1,
                          "width %d: %.0f errors where %.1f are due", width, found, expected);
            filter_release(filter);
        }
    }
    hash_list_destroy(hash_list);
}

Test(xor_build, a_million_items_are_small_and_within_the_error_rate)
{
    static const struct {
        double error_rate, max_bits;
        uint32_t width;
    } cases[] = {{0x1p-8, 8.3, 8}, {0.01, 7.05, 7}, {0.003, 8.9, 9}, {0.001, 10.5, 10}};
    const uint64_t n = 1000000;
    struct hash_list *const hash_list = hash_list_of_range(0, n);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct filter_spec spec = {
            .kind = KIND_XOR, .error_rate = cases[i].error_rate, .capacity = n};
        struct filter *const filter = must_build(spec, hash_list);
        const struct filter_info info = filter_describe(filter);
        cr_assert_eq(info.as.xor_table.fingerprint_bits, cases[i].width);
        cr_assert_leq((double)info.bytes * 8 / (double)n, cases[i].max_bits);
        cr_assert_eq(info.bytes, filter_size_for(&spec));
        cr_assert_eq(check_range(filter, 0, n), n);
        const double rate = (double)check_range(filter, STRANGERS, STRANGERS + n) / (double)n;
        cr_assert_float_eq(rate, info.estimated_error_rate, 4 * sqrt(rate / (double)n));
        filter_release(filter);
    }
    hash_list_destroy(hash_list);
}

Test(xor_build, auto_takes_the_smallest_layout)
{
    for (uint64_t n = 10; n <= 100000; n *= 10) {
        uint64_t least = UINT64_MAX;
        for (size_t i = 0; i < COUNT_OF(layouts); i++) {
            struct filter *const filter = build_range(xor_spec(8, layouts[i]), 0, n);
            least = min_u64(least, xor_table_bytes(filter));
            filter_release(filter);
        }
        struct filter *const chosen = build_range(xor_spec(8, LAYOUT_AUTO), 0, n);
        cr_assert_eq(xor_table_bytes(chosen), least);
        cr_assert_str_eq(filter_describe(chosen).as.xor_table.layout, n < 100 ? "xor" : "ribbon");
        cr_assert_eq(filter_describe(chosen).spec.parameters[XOR_LAYOUT], LAYOUT_AUTO);
        filter_release(chosen);
    }
}

Test(xor_build, order_and_repeats_change_no_byte_and_are_not_kept)
{
    for (uint64_t n = 50; n <= 50000; n *= 10) {
        struct hash_list *const hash_list = hash_list_of_range(n / 2, n);
        hash_list_range(hash_list, 0, n / 2);
        for (int repeat = 1; repeat < 10; repeat++)
            hash_list_range(hash_list, 0, n);

        struct buffer kept = {0};
        struct buffer_sink sink = buffer_sink_of(&kept);
        const struct filter_spec spec = xor_spec(8, LAYOUT_AUTO);
        struct filter *filter = NULL;
        cr_assert_eq(xor_build(&spec, hash_list, &(struct xor_build_options){.kept = &sink.sink},
                               NULL, &filter),
                     STATUS_OK);
        cr_assert_eq(hash_list_count(hash_list), 10 * n);
        cr_assert_eq(kept.size, n * sizeof(uint64_t));
        struct hash_list *const again = hash_list_of_range(0, 0);
        cr_assert_eq(hash_list_add(again, (const void *)kept.data, n), STATUS_OK);

        struct filter *const plain = build_range(spec, 0, n);
        struct filter *const rebuilt = must_build(spec, again);
        cr_assert(same_bytes(filter, plain));
        cr_assert(same_bytes(rebuilt, plain));
        filter_release(filter);
        filter_release(plain);
        filter_release(rebuilt);
        hash_list_destroy(hash_list);
        hash_list_destroy(again);
        buffer_fini(&kept);
    }
}

/* Hashes that agree in all but 16 bits, each twice. Zero is among them, and all share one bin. */
Test(xor_build, hashes_that_nearly_or_wholly_collide_do_no_harm)
{
    enum { N = 40000 };
    for (unsigned shift = 0; shift <= 32; shift += 16) {
        struct hash_list *const hash_list = hash_list_of_range(0, 0);
        for (uint64_t i = 0; i < N; i++)
            require_ok(hash_list_add(hash_list, (uint64_t[]){i << shift, i << shift}, 2),
                       "listing hashes");
        for (size_t l = 0; l < COUNT_OF(layouts); l++) {
            struct filter *const filter = must_build(xor_spec(8, layouts[l]), hash_list);
            uint64_t n_held = 0;
            for (uint64_t i = 0; i < N; i++)
                n_held += holds(filter, i << shift);
            cr_assert_eq(n_held, N);
            cr_assert_eq(filter_describe(filter).items, N);
            filter_release(filter);
        }
        hash_list_destroy(hash_list);
    }
}

Test(xor_build, a_failing_shard_gets_new_salts_then_more_room_then_an_error)
{
    const uint64_t n = 2000000;
    const struct filter_spec spec = xor_spec(11, LAYOUT_FUSE);
    struct hash_list *const hash_list = hash_list_of_range(0, n);
    for (uint32_t attempt = 0; attempt < 3; attempt++)
        hash_list_against(hash_list, geometry_salt(spec.seed, attempt), 2000);

    struct budget budget = {.limit = BUDGET_UNLIMITED};
    uint32_t attempts = 0;
    struct xor_build_options options = {.max_attempts = 3, .attempts = &attempts};
    struct filter *filter = NULL;
    cr_assert_eq(xor_build(&spec, hash_list, &options, &budget, &filter), STATUS_UNSOLVABLE);
    cr_assert_eq(attempts, 3);
    cr_assert_null(filter);
    cr_assert_eq(budget.used, 0);

    options.max_attempts = 0;
    cr_assert_eq(xor_build(&spec, hash_list, &options, &budget, &filter), STATUS_OK);
    cr_assert_eq(attempts, 4);
    cr_assert_eq(filter_describe(filter).shards, 2);
    cr_assert_eq(filter_describe(filter).bytes, budget.used);
    cr_assert_lt(filter_describe(filter).fill_ratio, 0.875);
    struct buffer file = must_encode(filter);
    struct filter *const copy = must_decode(buffer_bytes(&file));
    cr_assert_eq(check_range(copy, 0, n), n);
    filter_release(filter);
    filter_release(copy);
    buffer_fini(&file);
    hash_list_destroy(hash_list);
}

/* Interrupts a build from within, once it is under way. */
struct meddler {
    struct sink sink;
    _Atomic bool cancel;
    enum status reply;
};

static enum status meddle(struct sink *sink, const void *data, size_t size)
{
    (void)data;
    (void)size;
    struct meddler *const meddler = CONTAINER_OF(sink, struct meddler, sink);
    meddler->cancel = meddler->reply == STATUS_OK;
    return meddler->reply;
}

Test(xor_build, stops_when_cancelled_or_when_its_sink_fails)
{
    const struct filter_spec spec = xor_spec(8, LAYOUT_AUTO);
    struct hash_list *const hash_list = hash_list_of_range(0, 50000);
    struct budget budget = {.limit = BUDGET_UNLIMITED};
    struct meddler meddler = {.sink = {meddle}, .reply = STATUS_IO};
    uint32_t attempts = 0;
    const struct xor_build_options options = {&meddler.cancel, &meddler.sink, 0, &attempts};
    struct filter *filter = NULL;
    cr_assert_eq(xor_build(&spec, hash_list, &options, &budget, &filter), STATUS_IO);
    meddler.reply = STATUS_OK;
    cr_assert_eq(xor_build(&spec, hash_list, &options, &budget, &filter), STATUS_CANCELLED);
    cr_assert_eq(attempts, 1);
    cr_assert_eq(xor_build(&spec, hash_list, &options, &budget, &filter), STATUS_CANCELLED);
    cr_assert_eq(attempts, 0);
    cr_assert_null(filter);
    cr_assert_eq(budget.used, 0);
    hash_list_destroy(hash_list);
}

static bool is_refused(struct filter_spec spec)
{
    struct hash_list *const hash_list = hash_list_of_range(0, 10);
    struct filter *filter = NULL;
    const enum status status = xor_build(&spec, hash_list, NULL, NULL, &filter);
    hash_list_destroy(hash_list);
    return status == STATUS_RANGE;
}

Test(xor_build, refuses_a_bad_spec)
{
    cr_assert(is_refused(xor_spec(0, LAYOUT_AUTO)));
    cr_assert(is_refused(xor_spec(33, LAYOUT_AUTO)));
    cr_assert(is_refused(xor_spec(8, LAYOUT_END)));
    cr_assert(is_refused((struct filter_spec){KIND_BLOOM, .error_rate = 0.01, .capacity = 100}));
}

Test(xor_build, every_refused_allocation_is_reported_and_leaks_nothing)
{
    struct filter_spec spec = xor_spec(8, LAYOUT_AUTO);
    struct hash_list *const hash_list = hash_list_of_range(0, 40);
    hash_list_range(hash_list, 0, 5);
    struct budget budget = {0};
    struct filter *filter = NULL;
    for (enum status status;
         (status = xor_build(&spec, hash_list, NULL, &budget, &filter)) != STATUS_OK;
         budget.limit++) {
        if (status != STATUS_NOMEM || budget.used != 0)
            cr_assert_fail("at a limit of %" PRIu64, (uint64_t)budget.limit);
    }
    cr_assert_eq(check_range(filter, 0, 40), 40);
    filter_release(filter);
    cr_assert_eq(budget.used, 0);
    hash_list_destroy(hash_list);
}

Test(xor_build, a_hash_list_takes_all_of_a_batch_or_none)
{
    struct budget budget = {0};
    struct hash_list *hash_list = NULL;
    while ((hash_list = hash_list_create(&budget)) == NULL)
        budget.limit++;
    cr_assert_lt(budget.used, 100);

    uint64_t n_added = 0;
    uint64_t n_refusals = 0;
    while (n_added < 4 * (uint64_t)HASH_LIST_SMALL) {
        uint64_t hashes[700];
        for (size_t i = 0; i < COUNT_OF(hashes); i++)
            hashes[i] = test_hash(n_added + i);
        const uint64_t used = budget.used;
        if (hash_list_add(hash_list, hashes, COUNT_OF(hashes)) == STATUS_OK) {
            n_added += COUNT_OF(hashes);
            continue;
        }
        if (budget.used != used || hash_list_count(hash_list) != n_added)
            cr_assert_fail("a refusal changed a hash list of %" PRIu64, n_added);
        n_refusals++;
        budget.limit += 2000;
    }
    cr_assert_gt(n_refusals, 100);

    uint64_t n_binned = 0;
    for (uint32_t bin = 0; bin >> hash_list_bin_bits(hash_list) == 0; bin++)
        n_binned += hash_list_bin_count(hash_list, bin);
    cr_assert_eq(n_binned, n_added);
    struct filter *const filter = must_build(xor_spec(16, LAYOUT_AUTO), hash_list);
    struct filter *const plain = build_range(xor_spec(16, LAYOUT_AUTO), 0, n_added);
    cr_assert(same_bytes(filter, plain));
    filter_release(filter);
    filter_release(plain);
    hash_list_destroy(hash_list);
    cr_assert_eq(budget.used, 0);
}

/* A sink is called while all of a build's memory is allocated. */
struct gauge {
    struct sink sink;
    struct budget budget;
    uint64_t peak;
};

static enum status read_gauge(struct sink *sink, const void *data, size_t size)
{
    (void)data;
    (void)size;
    struct gauge *const gauge = CONTAINER_OF(sink, struct gauge, sink);
    gauge->peak = max_u64(gauge->peak, gauge->budget.used);
    return STATUS_OK;
}

static void build_within_budget(uint64_t n)
{
    struct gauge gauge = {.sink = {read_gauge}, .budget = {.limit = 10 * n + 80 * MIB}};
    struct hash_list *const hash_list = hash_list_create(&gauge.budget);
    cr_assert_not_null(hash_list);
    hash_list_range(hash_list, 0, n);
    cr_assert_leq(gauge.budget.used, 8 * n + n / 16 + 10 * MIB);

    const struct filter_spec spec = xor_spec(8, LAYOUT_AUTO);
    struct filter *filter = NULL;
    const clock_t start = clock();
    cr_assert_eq(xor_build(&spec, hash_list, &(struct xor_build_options){.kept = &gauge.sink},
                           &gauge.budget, &filter),
                 STATUS_OK);
    if (getenv("TEST_SOAK") != NULL)
        printf("%" PRIu64 " items: a peak of %.2f bytes and %.1f ns of CPU each\n", n,
               (double)gauge.peak / (double)n,
               (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC / (double)n);
    hash_list_destroy(hash_list);
    cr_assert_eq(check_range(filter, 0, n), n);
    const uint64_t share = n / filter_describe(filter).shards;
    cr_assert(share >= 1000000 && share < 2000000);
    filter_release(filter);
}

Test(xor_build, a_large_set_takes_ten_bytes_an_item_and_fixed_scratch)
{
    const bool soak = getenv("TEST_SOAK") != NULL;
    build_within_budget(soak ? 10000000 : 4100000);
    if (soak)
        build_within_budget(100000000);
}
