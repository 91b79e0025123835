/* BF.RESERVE ... WINDOW, under a clock that the tests set. */
#include <inttypes.h>

#include "tests/support/clock.h"
#include "tests/support/dumps.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(window_clock);

#define START_MS ((uint64_t)1900000000 * 1000)
#define WINDOW_MS ((uint64_t)60 * 1000)
#define BATCH ((uint64_t)20)

/* The rate is so low that "maybe" means "remembered". */
static struct test_server start_with_window(const struct test_clock *clock)
{
    struct test_server server = server_prepare();
    server_restart_with_clock(&server, clock);
    EXPECT(server.client, "BF.RESERVE w 0.000000001 200 WINDOW 60", "+OK");
    return server;
}

static void add_batch(redisContext *client, uint64_t number)
{
    ask_range(client, "BF.MADD w", "id:", number * BATCH, (number + 1) * BATCH);
}

static uint64_t n_remembered(redisContext *client, uint64_t number)
{
    return ask_range(client, "BF.MEXISTS w", "id:", number * BATCH, (number + 1) * BATCH);
}

Test(window_clock, never_forgets_early_and_has_forgotten_by_one_and_a_half_windows)
{
    enum { N_BATCHES = 8, N_STEPS = 150 };
    const struct test_clock clock = test_clock_create(START_MS);
    struct test_server server = start_with_window(&clock);
    uint64_t added_ms[N_BATCHES] = {0};
    uint64_t random = 6, n_kept = 0, n_forgotten = 0;
    for (int step = 0; step < N_STEPS; step++) {
        /* Land on the edges of both promises as often as anywhere else. */
        const uint64_t watched = added_ms[random_below(&random, N_BATCHES)];
        const uint64_t stops[] = {watched + WINDOW_MS, watched + WINDOW_MS * 3 / 2,
                                  *clock.now_ms + random_below(&random, WINDOW_MS / 4)};
        *clock.now_ms = max_u64(*clock.now_ms, stops[random_below(&random, COUNT_OF(stops))]);
        for (uint64_t i = 0; i < N_BATCHES; i++) {
            const uint64_t age_ms = *clock.now_ms - added_ms[i];
            const uint64_t n = n_remembered(server.client, i);
            if (age_ms <= WINDOW_MS ? n != BATCH : age_ms >= WINDOW_MS * 3 / 2 && n != 0)
                cr_assert_fail("%" PRIu64 " items at the age of %" PRIu64 " ms", n, age_ms);
            n_kept += n == BATCH;
            n_forgotten += n == 0 && added_ms[i] != 0;
        }
        const uint64_t renewed = random_below(&random, N_BATCHES);
        add_batch(server.client, renewed);
        added_ms[renewed] = *clock.now_ms;
    }
    cr_assert(n_kept > N_STEPS && n_forgotten > N_STEPS);
    server_stop(&server);
}

Test(window_clock, memory_stays_flat_over_a_thousand_windows)
{
    enum { STEPS_PER_WINDOW = 2 };
    const struct test_clock clock = test_clock_create(START_MS);
    struct test_server server = start_with_window(&clock);
    double settled = 0;
    for (uint64_t step = 0; step < (uint64_t)1000 * STEPS_PER_WINDOW; step++) {
        *clock.now_ms += WINDOW_MS / STEPS_PER_WINDOW;
        add_batch(server.client, step);
        if (step == 10)
            settled = info_number(server.client, "used_memory");
        else if (step % 100 == 99)
            EVENTUALLY(info_number(server.client, "used_memory") == settled);
    }
    server_stop(&server);
}

Test(window_clock, time_counts_while_the_server_is_down_and_while_a_dump_waits)
{
    const struct test_clock clock = test_clock_create(START_MS);
    struct test_server server = start_with_window(&clock);
    add_batch(server.client, 0);
    *clock.now_ms += WINDOW_MS * 3 / 4;
    add_batch(server.client, 1);
    const struct bytes payload = dump_of(server.client, "w");
    server_kill(&server);

    *clock.now_ms += WINDOW_MS;
    server_restart_with_clock(&server, &clock);
    for (int restored = 0; restored <= 1; restored++) {
        cr_assert_eq(n_remembered(server.client, 0), 0);
        cr_assert_eq(n_remembered(server.client, 1), BATCH);
        EXPECT_TEXT(restore_from(server.client, "w", "0", payload, "REPLACE"), "+OK");
    }
    server_stop(&server);

    *clock.now_ms += 1000 * WINDOW_MS;
    server_restart_with_clock(&server, &clock);
    cr_assert_eq(n_remembered(server.client, 1), 0);
    add_batch(server.client, 2);
    *clock.now_ms += WINDOW_MS;
    cr_assert_eq(n_remembered(server.client, 2), BATCH);
    server_stop(&server);
}

Test(window_clock, a_clock_that_steps_back_expires_nothing_early)
{
    const struct test_clock clock = test_clock_create(START_MS);
    struct test_server server = start_with_window(&clock);
    *clock.now_ms += WINDOW_MS * 5 / 4;
    const uint64_t latest_ms = *clock.now_ms;
    add_batch(server.client, 0);
    *clock.now_ms -= 10 * WINDOW_MS;
    add_batch(server.client, 1);
    server_kill(&server);

    server_restart_with_clock(&server, &clock);
    for (; *clock.now_ms <= latest_ms + WINDOW_MS; *clock.now_ms += WINDOW_MS / 4)
        cr_assert_eq(n_remembered(server.client, 0) + n_remembered(server.client, 1), 2 * BATCH);
    *clock.now_ms = latest_ms + WINDOW_MS * 3 / 2;
    cr_assert_eq(n_remembered(server.client, 0) + n_remembered(server.client, 1), 0);
    server_stop(&server);
}

Test(window_clock, the_error_bound_holds_with_the_whole_capacity_in_every_generation)
{
    enum { CAPACITY = 2000, N_PROBES = 30000 };
    const struct test_clock clock = test_clock_create(START_MS);
    struct test_server server = start_with_window(&clock);
    EXPECT(server.client, "BF.RESERVE burst 0.02 2000 WINDOW 60 SEED 1", "+OK");
    for (uint64_t i = 0; i < 3; i++) {
        *clock.now_ms = START_MS + i * WINDOW_MS / 2;
        ask_range(server.client, "BF.MADD burst", "id:", i * CAPACITY, (i + 1) * CAPACITY);
    }
    cr_assert_leq(ask_range(server.client, "BF.MEXISTS burst", "probe:", 0, N_PROBES),
                  N_PROBES / 50);
    server_stop(&server);
}
