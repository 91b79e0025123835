/* Filters that the configuration declares. tests/postgres/ has those that reach a database. */
#include "tests/support/clock.h"
#include "tests/support/site.h"
#include "tests/support/suite.h"
#include "tests/support/xors.h"

SUITE(declared);

#define LOADED STRINGS("--filter", "users loaded error 0.000001")

enum { N_ROWS = 2000 };

static void expect_incomplete(const struct site *site)
{
    redisContext *const reader = site->reader->client;
    cr_assert_eq(ask_range(reader, "BF.MEXISTS users", "", 1, N_ROWS + 1), N_ROWS);
    EXPECT(reader, "XF.MEXISTS users 1 nobody", "[1, 1]");
    EXPECT(reader, "FILTER.INFO users", "[\"type\", \"xor\"...\"loaded\", \"complete\", 0,...");
}

/* An incomplete filter takes the add of a row that the export does not have. */
static void add_and_load(const struct site *site)
{
    expect_incomplete(site);
    EXPECT(site->writer->client, "XF.ADD users new", "1");
    EXPECT(site->reader->client, "BF.MADD users newer newest", "[1, 1]");
    expect_incomplete(site);
    cr_assert_eq(run_load(site->writer, STRINGS("users", "--exec", "seq 2000")), 0);
    redisContext *const reader = site->reader->client;
    cr_assert_eq(ask_range(reader, "BF.MEXISTS users", "", 1, N_ROWS + 1), N_ROWS);
    EXPECT(reader, "BF.MEXISTS users new newer newest nobody", "[1, 1, 1, 0]");
    EXPECT(reader, "FILTER.INFO users", "...\"error_rate\", \"1e-06\"...\"complete\", 1,...");
    cr_assert_gt(filter_number(reader, "users", "last_load_time"), 0);
}

SITE_TEST(declared, a_loaded_filter_is_never_missing, LOADED)
{
    add_and_load(site);
    EXPECT(site->writer->client, "DEL users", "1");
    add_and_load(site);
    EXPECT(site->writer->client, "FLUSHALL", "+OK");
    add_and_load(site);
    site_lose_data(site);
    add_and_load(site);
}

SITE_TEST(declared, adds_outlast_failed_loads_and_restarts, LOADED)
{
    EXPECT(site->writer->client, "BF.ADD users logged", "1");
    cr_assert_eq(run_load(site->writer, STRINGS("users", "--exec", "seq 5; exit 3")), 1);
    site_crash(site);
    EXPECT(site->writer->client, "BF.INSERT users NOCREATE ITEMS saved", "[1]");
    EXPECT(site->writer->client, "SAVE", "+OK");
    site_crash(site);
    expect_incomplete(site);
    EXPECT(site->writer->client, "XF.LOAD users ITEMS row", "3");
    EXPECT(site->reader->client, "XF.MEXISTS users logged saved row 5", "[1, 1, 1, 0]");

    const double loaded_s = filter_number(site->reader->client, "users", "last_load_time");
    site_crash(site);
    EXPECT(site->reader->client, "XF.MEXISTS users logged saved row 5", "[1, 1, 1, 0]");
    cr_assert_eq(filter_number(site->reader->client, "users", "last_load_time"), loaded_s);
}

SITE_TEST(declared, no_command_leaves_an_empty_filter_under_the_key, LOADED)
{
    redisContext *const writer = site->writer->client;
    EXPECT(writer, "BF.RESERVE users 0.01 100", "-ERR item exists");
    EXPECT(writer, "CF.RESERVE users 100", "-ERR item exists");
    EXPECT(writer, "CF.ADD users a", "-WRONGTYPE ...");
    EXPECT(writer, "CF.INSERT users ITEMS a", "-WRONGTYPE ...");
    EXPECT(writer, "BF.ADD other a", "1");
    EXPECT(writer, "BF.MERGE users other", "-WRONGTYPE ...");
    EXPECT(writer, "XF.BEGIN users u", "+OK");
    expect_incomplete(site);
    EXPECT(writer, "XF.ABORT users u", "1");
    expect_incomplete(site);
}

SITE_TEST(declared, a_failed_export_is_a_failure_and_denies_no_row, LOADED)
{
    redisContext *const writer = site->writer->client;
    cr_assert_eq(run_load(site->writer, STRINGS("users", "--exec", "seq 2000")), 0);
    cr_assert_eq(run_load(site->writer, STRINGS("users", "--exec", "seq 1500; exit 3")), 1);
    EXPECT(writer, "FILTER.INFO users",
           "...\"last_error\", \"...exit status 3...\"complete\", 1...");
    cr_assert_gt(filter_number(writer, "users", "last_failure_time"), 0);
    cr_assert_eq(info_number(writer, "builds_failed"), 1);
    cr_assert_eq(info_number(writer, "builds_cancelled"), 0);

    /* Row-level security hides most rows from an export that succeeds. */
    cr_assert_eq(run_load(site->writer, STRINGS("users", "--exec", "seq 100")), 1);
    EXPECT(writer, "FILTER.INFO users", "...\"last_error\", \"the load would shrink...");
    cr_assert_eq(ask_range(site->reader->client, "XF.MEXISTS users", "", 1, N_ROWS + 1), N_ROWS);
    cr_assert_eq(run_load(site->writer, STRINGS("users", "--exec", "seq 2000")), 0);
    EXPECT(writer, "FILTER.INFO users", "...\"last_error\", \"\"...");
}

/* Nothing listens on the port, so the filter is never complete. */
SITE_TEST(declared, a_followed_filter_takes_adds_and_nothing_that_could_deny_a_row,
          STRINGS("--filter", scratch_text("users follow postgres://me:hunter2@127.0.0.1:%u/shop "
                                           "table users column id max-lag 1",
                                           free_port())))
{
    redisContext *const writer = site->writer->client;
    EXPECT(writer, "BF.ADD users new", "1");
    EXPECT(writer, "XF.LOAD other ITEMS a b", "2");
    static const char *const refused[] = {
        "XF.DEL users new",   "XF.MDEL users a b",  "XF.LOAD users EMPTY",
        "XF.BEGIN users u",   "FILTER.CLEAR users", "EXPIRE users 100",
        "RENAME other users", "RESTORE users 0 x",  "COPY other users REPLACE"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        EXPECT(writer, refused[i], "-ERR ... cannot change a filter that follows a table");
    EXPECT(writer, "XF.DEL other a", "1");
    EXPECT(site->reader->client, "BF.MEXISTS users new nobody", "[1, 1]");
    const char *const info = ask(site->reader->client, "FILTER.INFO users");
    cr_assert(text_matches(info, "...\"source\", \"follow\", \"url\", \"postgres://me@127.0.0.1:..."
                                 "\"lag_ms\", -1, \"complete\", 0..."),
              "%s", info);
    cr_assert_null(strstr(info, "hunter2"));
    EXPECT(writer, "DEL users", "1");
    EXPECT(site->reader->client, "XF.EXISTS users nobody", "1");
}

SITE_TEST(declared, a_preloaded_key_comes_back_when_it_is_deleted,
          STRINGS("--preload", "list", write_list("list", "a", 100), "error", "0.000001"))
{
    redisContext *const reader = site->reader->client;
    EXPECT(reader, "FILTER.INFO list", "...\"source\", \"preload\"...\"complete\", 1...");
    EXPECT(site->writer->client, "FLUSHALL", "+OK");
    cr_assert_eq(ask_range(reader, "BF.MEXISTS list", "a", 0, 100), 100);
    EVENTUALLY(ask_integer(reader, "XF.EXISTS list b") == 0);
    cr_assert_eq(ask_range(reader, "XF.MEXISTS list", "a", 0, 100), 100);
}

SITE_TEST(declared, bloom_commands_check_and_add_on_any_xor_filter, NULL)
{
    redisContext *const writer = site->writer->client;
    redisContext *const reader = site->reader->client;
    EXPECT(writer, "XF.LOAD x BITS 32 ITEMS a", "1");
    EXPECT(writer, "BF.ADD x b", "1");
    EXPECT(writer, "BF.MADD x b c", "[0, 1]");
    EXPECT(writer, "BF.DEL x b", "-WRONGTYPE ...");
    EXPECT(writer, "CF.ADD x d", "-WRONGTYPE ...");
    EXPECT(reader, "BF.EXISTS x a", "1");
    EXPECT(reader, "BF.MEXISTS x b c d", "[1, 1, 0]");
    EXPECT(reader, "CF.EXISTS x a", "-WRONGTYPE ...");

    EXPECT(writer, "XF.BEGIN first u", "+OK");
    EXPECT(writer, "BF.ADD first a", "1");
    EXPECT(reader, "BF.EXISTS first a", "1");
}

#define PATTERNS                                                                                   \
    STRINGS("--auto-create", "no", "--filter", "seen:big type bloom error 0.0001 capacity 5000",   \
            "--filter", "seen:* type bloom window 1", "--filter",                                  \
            "cart:* type cuckoo capacity 3000 expire 1000")

SITE_TEST(declared, the_first_matching_pattern_says_what_an_add_creates, PATTERNS)
{
    redisContext *const writer = site->writer->client;
    redisContext *const reader = site->reader->client;
    EXPECT(writer, "BF.ADD other a", "-NOFILTER ...auto-create is off");
    EXPECT(writer, "BF.INSERT seen:big NOCREATE ITEMS a", "-ERR not found");
    EXPECT(writer, "BF.MADD seen:big a b", "[1, 1]");
    cr_assert_eq(filter_number(reader, "seen:big", "error_rate"), 0.0001);
    cr_assert_geq(filter_number(reader, "seen:big", "capacity"), 5000);
    EXPECT(reader, "TTL seen:big", "-1");

    EXPECT(writer, "BF.ADD cart:1 a", "-WRONGTYPE the configuration declares ...");
    EXPECT(writer, "CF.ADD cart:1 a", "1");
    cr_assert_geq(filter_number(reader, "cart:1", "capacity"), 3000);
    EXPECT(writer, "CF.INSERT cart:2 CAPACITY 90000 ITEMS a", "[1]");
    cr_assert_geq(filter_number(reader, "cart:2", "capacity"), 90000);
    const long long ttl_s = ask_integer(reader, "TTL cart:2");
    cr_assert(ttl_s > 900 && ttl_s <= 1000, "%lld", ttl_s);
}

SITE_TEST(declared, a_window_that_a_pattern_made_goes_once_it_is_empty, PATTERNS)
{
    redisContext *const writer = site->writer->client;
    EXPECT(writer, "BF.RESERVE seen:own 0.01 100 WINDOW 1", "+OK");
    EXPECT(writer, "BF.ADD seen:own a", "1");
    for (int tenant = 0; tenant < 20; tenant++)
        cr_assert_eq(ask_integer(writer, "BF.ADD seen:%d a", tenant), 1);
    EVENTUALLY(ask_integer(site->reader->client, "DBSIZE") == 1);
    EXPECT(site->reader->client, "KEYS *", "[\"seen:own\"]");
    EXPECT(writer, "BF.ADD seen:1 a", "1");
}

static void launch_windows(struct test_server *server, const struct test_clock *clock)
{
    server_launch(server, STRINGS("--filter", "seen:* type bloom window 1000"), clock->env);
    server_await(server);
}

Test(declared, a_window_keeps_its_items_and_still_goes_after_a_restart)
{
    const struct test_clock clock = test_clock_create(1000000000000);
    struct test_server server = server_prepare();
    launch_windows(&server, &clock);
    EXPECT(server.client, "BF.ADD seen:saved a", "1");
    EXPECT(server.client, "SAVE", "+OK");
    EXPECT(server.client, "BF.ADD seen:logged a", "1");
    EXPECT(server.client, "BF.ADD seen:busy a", "1");
    *clock.now_ms += 999000;
    EXPECT(server.client, "BF.EXISTS seen:saved a", "1");
    EXPECT(server.client, "BF.ADD seen:busy b", "1");
    server_kill(&server);

    launch_windows(&server, &clock);
    *clock.now_ms += 900000;
    EVENTUALLY(ask_integer(server.client, "DBSIZE") == 1);
    EXPECT(server.client, "BF.EXISTS seen:busy b", "1");
    *clock.now_ms += 5000000;
    EXPECT(server.client, "BF.ADD seen:busy c", "1");
    server_kill(&server);

    launch_windows(&server, &clock);
    EXPECT(server.client, "BF.MEXISTS seen:busy b c", "[0, 1]");
    EXPECT(server.client, "DBSIZE", "1");
    server_stop(&server);
}
