#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>

#include "lib/filter_file.h"
#include "lib/xor/xor_filter.h"
#include "tests/lib/xor_support.h"
#include "tests/support/filters.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(ribbon);

#define STRANGERS ((uint64_t)1 << 40) /* Numbers from here on are never members. */

static struct filter_spec ribbon_spec(double error_rate)
{
    struct filter_spec spec = xor_spec(8, LAYOUT_RIBBON);
    spec.error_rate = error_rate;
    return spec;
}

Test(ribbon, any_error_rate_is_a_bound_at_any_size)
{
    const uint64_t n_probes = 100000;
    uint64_t random = 1;
    for (int trial = 0; trial < 100; trial++) {
        const uint64_t n = 1 + random_below(&random, (uint64_t)1 << random_below(&random, 17));
        const double rate = exp2(-(double)(1 + random_below(&random, 12000)) / 1000);
        struct filter *const filter = build_range(ribbon_spec(rate), 0, n);
        const double estimate = filter_describe(filter).estimated_error_rate;
        const double expected = estimate * (double)n_probes;
        const double found = (double)check_range(filter, STRANGERS, STRANGERS + n_probes);
        cr_assert_eq(check_range(filter, 0, n), n, "%" PRIu64 " items at %g", n, rate);
        cr_assert_leq(estimate, rate + hash_collision_rate(n));
        cr_assert_leq(fabs(found - expected), 4.5 * sqrt(expected) + 1,
                      "%" PRIu64 " items at %g: %.0f errors", n, rate, found);
        filter_release(filter);
    }
}

Test(ribbon, vectors_answer_as_the_portable_check_does)
{
    for (int width = 1; width <= FILTER_MAX_FINGERPRINT_BITS; width++) {
        struct filter *const filter = build_range(ribbon_spec(ldexp(1.6, -width)), 0, 5000);
        const struct table *const table = xor_filter_of(filter)->table;
        uint64_t hashes[FILTER_BATCH], random = (uint64_t)width;
        struct ribbon_probe probes[FILTER_BATCH];
        uint8_t best[FILTER_BATCH], portable[FILTER_BATCH];
        for (size_t i = 0; i < FILTER_BATCH; i++)
            hashes[i] = test_hash(random_below(&random, 7000));
        table_locate_ribbon(table, hashes, FILTER_BATCH, probes);
        /* A stranger seldom differs in one column alone. */
        for (size_t i = 0; i < FILTER_BATCH; i += 2)
            probes[i].fingerprint ^= (uint32_t)1 << random_below(&random, probes[i].width);
        ribbon_check(probes, FILTER_BATCH, table->width, best);
        ribbon_check_portable(probes, FILTER_BATCH, portable);
        cr_assert_arr_eq(best, portable, sizeof best, "width %d", width);
        filter_release(filter);
    }
}

Test(ribbon, a_bucket_that_overflows_gets_a_new_salt)
{
    const struct filter_spec spec = ribbon_spec(0.01);
    struct hash_list *const hash_list = hash_list_of_range(0, 10000);
    hash_list_against(hash_list, geometry_salt(spec.seed, 0), 10000);
    uint32_t attempts = 0;
    struct filter *filter = NULL;
    require_ok(xor_build(&spec, hash_list, &(struct xor_build_options){.attempts = &attempts}, NULL,
                         &filter),
               "building");
    cr_assert_eq(attempts, 2);
    cr_assert_eq(check_range(filter, 0, 10000), 10000);
    filter_release(filter);
    hash_list_destroy(hash_list);
}

static uint32_t version_of(struct filter *filter)
{
    struct buffer file = must_encode(filter);
    struct filter *const copy = must_decode(buffer_bytes(&file));
    cr_assert(same_bytes(filter, copy));
    uint32_t version;
    memcpy(&version, file.data + FILTER_FILE_MAGIC_SIZE, sizeof version);
    filter_release(filter);
    filter_release(copy);
    buffer_fini(&file);
    return version;
}

Test(ribbon, only_a_file_that_names_the_layout_is_of_version_2)
{
    cr_assert_eq(version_of(build_range(xor_spec(8, LAYOUT_AUTO), 0, 5000)), 2);
    cr_assert_eq(version_of(build_range(xor_spec(8, LAYOUT_RIBBON), 0, 0)), 2);
    cr_assert_eq(version_of(build_range(xor_spec(8, LAYOUT_AUTO), 0, 5)), 1);
    cr_assert_eq(version_of(build_range(xor_spec(8, LAYOUT_FUSE), 0, 5000)), 1);
}

/* The example in docs/formats/xor.md. */
Test(ribbon, probing_is_as_documented)
{
    const uint64_t key = 0x224a4396ee274286;
    cr_assert_eq(ribbon_bucket_of((struct ribbon){.n_buckets = 500}, key), 66);
    const struct equation equation =
        bucket_equation((struct bucket){.n_chunks = 67, .seed = 3}, key);
    const struct equation due = {26, {0x2e3011c7, 0xdfb286a5, 0x5ff90cc8}};
    cr_assert_arr_eq(&equation, &due, sizeof due);
}
