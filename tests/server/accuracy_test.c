/* Error rates and sizes as a client sees them. tests/lib covers each kind far more widely; with
 * TEST_SOAK set, this covers the whole range of rates and capacities too. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(accuracy);

#define FIXED_SEED STRINGS("--hash-seed", "1", "--dir", "")

static bool soaking(void)
{
    return getenv("TEST_SOAK") != NULL;
}

static void expect_rate(redisContext *client, const char *family, double rate, uint64_t capacity,
                        uint64_t n_items)
{
    ask(client, "DEL f");
    ask(client, "%s.INSERT f ERROR %g CAPACITY %" PRIu64 " ITEMS member:0", family, rate, capacity);
    ask_range(client, scratch_text("%s.INSERT f NOCREATE ITEMS", family), "member:", 1, n_items);
    const char *const check = scratch_text("%s.MEXISTS f", family);
    cr_assert_eq(ask_range(client, check, "member:", 0, n_items), n_items);

    /* A filter that errs at exactly the rate stays below this but for one time in 30,000. */
    const uint64_t n_probes = soaking() ? min_u64((uint64_t)(1000 / rate), 10000000) : 20000;
    const double expected = rate * (double)n_probes;
    const uint64_t n_wrong = ask_range(client, check, "stranger:", 0, n_probes);
    if (soaking())
        fprintf(stderr, "%s p=%g capacity=%" PRIu64 " items=%" PRIu64 ": %.3f p\n", family, rate,
                capacity, n_items, (double)n_wrong / expected);
    cr_expect_leq((double)n_wrong, expected + 4 * sqrt(expected), "%s at %g", family, rate);
    cr_expect_leq(filter_number(client, "f", "estimated_error_rate"), rate);
}

static void expect_rates(const char *family)
{
    static const double rates[] = {0.1, 0.01, 1e-3, 1e-4, 1e-6};
    struct test_server server = server_start(FIXED_SEED);
    for (size_t i = 0; i < (soaking() ? COUNT_OF(rates) : 2); i++) {
        for (uint64_t n = 10; n <= (soaking() ? 10000000 : 10000); n *= soaking() ? 100 : 1000)
            expect_rate(server.client, family, rates[i], n, n);
        expect_rate(server.client, family, rates[i], 20, 20000);
    }
    server_stop(&server);
}

Test(accuracy, bloom_errs_within_the_request)
{
    expect_rates("BF");
}

Test(accuracy, cuckoo_errs_within_the_request)
{
    expect_rates("CF");
}

Test(accuracy, one_item_added_100000_times_grows_nothing_and_blocks_nothing)
{
    struct test_server server = server_start(FIXED_SEED);
    struct buffer repeats = {0};
    buffer_printf(&repeats, "CF.INSERT c ITEMS");
    for (int i = 0; i < 1000; i++)
        buffer_printf(&repeats, " same");
    for (int i = 0; i < 100; i++)
        ask(server.client, "%s", repeats.data);
    buffer_fini(&repeats);
    EXPECT(server.client, "CF.COUNT c same", "100000");
    cr_assert_eq(ask_range(server.client, "CF.INSERT c ITEMS", "other:", 0, 1000), 1000);
    cr_assert_eq(filter_number(server.client, "c", "layers"), 1);
    server_stop(&server);
}
