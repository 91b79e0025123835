/* BF.RESERVE ... WINDOW, under a clock that the tests set. */
#include <inttypes.h>

#include "tests/server/store_support.h"
#include "tests/support/clock.h"
#include "tests/support/dumps.h"
#include "tests/support/fleet.h"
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

Test(window_clock, windows_stay_within_maxmemory_however_they_arrive)
{
    const struct test_clock clock = test_clock_create(START_MS);
    struct test_server server = server_prepare();
    server_launch(&server, STRINGS("--maxmemory", "20mb", "--appendonly", "no"), clock.env);
    server_await(&server);
    EXPECT(server.client, "BF.RESERVE w0 0.01 1000000 WINDOW 60", "+OK");
    unsigned n_windows = 1;
    while (ask(server.client,
               n_windows % 2 == 0 ? "BF.RESERVE w%u 0.01 1000000 WINDOW 60" : "COPY w0 w%u",
               n_windows)[0] != '-')
        n_windows++;
    cr_assert_eq(n_windows, 7);
    const double used = info_number(server.client, "used_memory");
    EXPECT(server.client, scratch_text("CONFIG SET maxmemory %.0f", used), "+OK");

    for (unsigned step = 0; step < 6; step++) {
        for (unsigned i = 0; i < n_windows; i++) {
            cr_assert_eq(ask_integer(server.client, "BF.ADD w%u item:%u", i, step), 1);
            cr_assert_eq(info_number(server.client, "used_memory"), used);
        }
        *clock.now_ms += WINDOW_MS / 2;
    }
    /* These turns come so fast that the window before is often still waiting to be freed. */
    for (unsigned step = 0; step < 1000; step++) {
        cr_assert_eq(ask_integer(server.client, "BF.ADD w0 fast:%u", step), 1);
        *clock.now_ms += WINDOW_MS / 2;
    }
    cr_assert_eq(info_number(server.client, "used_memory"), used);
    server_stop(&server);
}

Test(window_clock, at_maxmemory_steady_traffic_goes_on_and_a_burst_is_refused_without_a_loss)
{
    enum { CAPACITY = 2000, STEADY = CAPACITY / 2, N_STEPS = 5 };
    const struct test_clock clock = test_clock_create(START_MS);
    struct test_server server = server_prepare();
    server_restart_with_clock(&server, &clock);
    EXPECT(server.client, "BF.RESERVE w 0.000000001 2000 WINDOW 60", "+OK");
    const double used = info_number(server.client, "used_memory");
    EXPECT(server.client, scratch_text("CONFIG SET maxmemory %.0f", used), "+OK");
    uint64_t next = 0;
    for (int step = 0; step < N_STEPS; step++, next += STEADY) {
        *clock.now_ms += WINDOW_MS / 2;
        cr_assert_eq(ask_range(server.client, "BF.MADD w", "id:", next, next + STEADY), STEADY);
    }
    while (ask(server.client, "BF.ADD w id:%" PRIu64, next)[0] != '-')
        next++;
    EXPECT(server.client, "BF.ADD w one-too-many", "-OOM ...");
    cr_assert_eq(ask_range(server.client, "BF.MEXISTS w", "id:", next - CAPACITY, next), CAPACITY);
    *clock.now_ms += WINDOW_MS / 2;
    EXPECT(server.client, "BF.ADD w one-too-many", "1");
    cr_assert_leq(info_number(server.client, "used_memory"), used);
    server_stop(&server);
}

Test(window_clock, an_empty_window_is_left_alone_until_it_is_written_to)
{
    const struct test_clock clock = test_clock_create(START_MS);
    struct test_server server = start_with_window(&clock);
    EXPECT(server.client, "BF.RESERVE used 0.01 100 WINDOW 60", "+OK");
    EXPECT(server.client, "BF.ADD used item", "1");
    *clock.now_ms += 2 * WINDOW_MS;
    EVENTUALLY(filter_number(server.client, "used", "items") == 0);
    EXPECT(server.client, "BF.RESERVE other 0.01 100", "+OK"); /* Writes the journal out. */

    const double journal_bytes = info_number(server.client, "journal_bytes");
    for (int i = 0; i < 10; i++) {
        *clock.now_ms += WINDOW_MS;
        EXPECT(server.client, "BF.EXISTS used item", "0");
        cr_assert_eq(n_remembered(server.client, 0), 0);
    }
    cr_assert_eq(info_number(server.client, "journal_bytes"), journal_bytes);

    add_batch(server.client, 0);
    server_kill(&server);
    server_restart_with_clock(&server, &clock);
    *clock.now_ms += WINDOW_MS;
    cr_assert_eq(n_remembered(server.client, 0), BATCH);
    *clock.now_ms += WINDOW_MS / 2;
    EVENTUALLY(filter_number(server.client, "w", "items") == 0);
    server_stop(&server);
}

Test(window_clock, an_empty_window_adds_nothing_to_the_log_of_a_fleet)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, NULL);
    redisContext *const client = nodes[0].client;
    EXPECT(client, "BF.RESERVE w 0.01 100 WINDOW 1", "+OK");
    EXPECT(client, "BF.RESERVE timer 0.01 100", "+OK");
    EXPECT(client, "PEXPIRE timer 1200", "1");
    const double position = info_number(client, "fleet_position");
    const struct bytes before = dump_of(client, "w");
    EVENTUALLY(info_number(client, "expired_keys") == 1);
    cr_assert(bytes_equal(dump_of(client, "w"), before));
    cr_assert_lt(info_number(client, "fleet_position") - position, 3);

    EXPECT(client, "BF.ADD w item", "1");
    EVENTUALLY(ask_integer(nodes[1].client, "BF.EXISTS w item") == 1);
    EVENTUALLY(ask_integer(nodes[1].client, "BF.EXISTS w item") == 0);
    nodes_expect_identical(nodes, 2);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* Long names make long records, so a few turns would use up any reserve. */
Test(window_clock, turns_leave_deletes_their_room_on_a_full_disk)
{
    enum { N_WINDOWS = 40 };
    struct test_server server = server_prepare();
    const char *const variable = scratch_text("DISK_LOW=%s", scratch_path("low"));
    launch_on_faulty_disk(&server, NULL, variable, NULL);
    server_await(&server);
    EXPECT(server.client, "BF.RESERVE too-large-to-save 0.01 1000000", "+OK");
    EXPECT(server.client, "BF.RESERVE idle 0.01 100 WINDOW 1", "+OK");
    for (int i = 0; i < N_WINDOWS; i++) {
        cr_assert_str_eq(ask(server.client, "BF.RESERVE %04000d 0.01 100 WINDOW 1", i), "+OK");
        cr_assert_eq(ask_integer(server.client, "BF.ADD %04000d item", i), 1);
    }
    scratch_write("low", bytes_of(""));
    for (int i = 0; ask(server.client, "BF.ADD %04000d item", N_WINDOWS + i)[0] != '-';)
        i++;
    const double n_refusals = info_number(server.client, "journal_refusals");
    EVENTUALLY(info_number(server.client, "journal_refusals") > n_refusals);

    cr_assert_str_eq(ask(server.client, "DEL idle %04000d", 0), "2");
    server_kill(&server);
    launch_on_faulty_disk(&server, NULL, variable, NULL);
    server_await(&server);
    EVENTUALLY(info_number(server.client, "journal_refusals") > 0);
    cr_assert_str_eq(ask(server.client, "DEL %04000d %04000d", 0, N_WINDOWS - 1), "1");
    server_stop(&server);
}
