#include <criterion/criterion.h>
#include <stdlib.h>

#include "tests/support/process.h"
#include "tests/support/redis.h"
#include "tests/support/scratch.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(bench);

enum { EXIT_DENIED = 1, EXIT_TROUBLE = 2 };

#define BENCH(url, ...)                                                                            \
    process_run(STRINGS(built("tamis-bench"), "--json", "--url", url, __VA_ARGS__), NULL, NO_INPUT)
#define SET_BENCH(url, ...) BENCH(url, "--type", "set", "--items", "5000", __VA_ARGS__)

static double figure(const struct process_result *result, const char *name)
{
    const char *const label = scratch_text("\"%s\":", name);
    const char *const found = strstr(result->out.data, label);
    cr_assert_not_null(found, "no %s in %s%s", name, result->out.data, result->err.data);
    return strtod(found + strlen(label), NULL);
}

static void passed(struct process_result result)
{
    cr_assert_eq(result.status, 0, "%s", result.err.data);
    cr_assert(figure(&result, "items") > 0 && figure(&result, "members_denied") == 0);
    cr_assert(figure(&result, "p50_us") > 0 && strstr(result.out.data, "item\":null") == NULL);
    process_result_fini(&result);
}

static void failed(struct process_result result, int status, const char *cause)
{
    cr_assert(result.status == status && strstr(result.err.data, cause) != NULL, "%d: %s",
              result.status, result.err.data);
    process_result_fini(&result);
}

static void redis_says(const struct redis *redis, const char *commands, const char *replies)
{
    struct process_result result =
        process_run(STRINGS("redis-cli", "-u", redis->url), NULL, bytes_of(commands));
    cr_assert_str_eq(result.out.data, replies);
    process_result_fini(&result);
}

Test(bench, half_of_the_checks_are_members_and_the_rest_are_not)
{
    struct redis redis = redis_start(NULL);
    struct process_result result =
        SET_BENCH(redis.url, "--seconds=0.05", "--batch=200", "--keys=7");
    cr_assert_float_eq(figure(&result, "members_checked") / figure(&result, "items"), 0.5, 0.05);
    cr_assert_eq(figure(&result, "false_positive_rate"), 0);
    passed(result);
    redis_says(&redis, "DBSIZE\n", "0\n");
    redis_stop(&redis);
}

Test(bench, adds_go_from_empty_to_full_and_a_lost_member_fails_a_later_run)
{
    struct redis redis = redis_start(NULL);
    struct process_result result = SET_BENCH(redis.url, "--writes=100", "--batch=10", "--keep");
    cr_assert(figure(&result, "items") == 5000 && figure(&result, "members_checked") == 5000);
    passed(result);
    redis_says(&redis, "SCARD tamis-bench\n", "5000\n");
    passed(SET_BENCH(redis.url, "--seconds=0.02", "--reuse", "--keep"));

    redis_says(&redis, "EVAL \"return #redis.call('SPOP', 'tamis-bench', 2500)\" 0\n", "2500\n");
    failed(SET_BENCH(redis.url, "--seconds=0.02", "--reuse"), EXIT_DENIED, "denied");
    redis_stop(&redis);
}

Test(bench, mixed_transactions_go_over_a_unix_socket_with_a_password)
{
    const char *const path = scratch_path("socket");
    struct redis redis = redis_start(STRINGS("--unixsocket", path, "--requirepass", "secret"));
    passed(SET_BENCH(redis.url, "--socket", path, "--password=secret", "--seconds=0.05", "--multi",
                     "--writes=30", "--keys=3", "--batch=300"));
    failed(SET_BENCH(redis.url, "--seconds=0.05"), EXIT_TROUBLE, "NOAUTH");
    redis_stop(&redis);
}

Test(bench, a_fixed_rate_is_never_exceeded_and_its_backlog_is_reported)
{
    struct redis redis = redis_start(NULL);
    struct process_result result =
        SET_BENCH(redis.url, "--seconds=0.1", "--pipeline=1", "--rate=1000");
    cr_assert_eq(figure(&result, "items") + figure(&result, "unsent"), 100);
    passed(result);

    result = SET_BENCH(redis.url, "--seconds=0.1", "--rate=1000000000");
    cr_assert_gt(figure(&result, "unsent"), figure(&result, "items"));
    cr_assert_geq(figure(&result, "max_us"), 90000, "the last pipeline was due at the start");
    passed(result);
    redis_stop(&redis);
}

Test(bench, trouble_is_named)
{
    struct redis redis = redis_start(NULL);
    failed(BENCH(redis.url, "--items=10"), EXIT_TROUBLE, "unknown command 'BF.RESERVE'");
    failed(BENCH(redis.url, "--reuse"), EXIT_TROUBLE, "unknown command 'BF.EXISTS'");
    redis_stop(&redis);
    failed(BENCH(redis.url, "--items=10"), EXIT_TROUBLE, "Connection refused");
    failed(BENCH(redis.url, "--pipline=2"), EXIT_TROUBLE, "--pipline");
    failed(BENCH(redis.url, "--batch=0"), EXIT_TROUBLE, "--batch takes a number from 1");
    failed(BENCH(redis.url, "--type=ribbon"), EXIT_TROUBLE, "ribbon");
    failed(BENCH(redis.url, "--keys=11", "--items=10"), EXIT_TROUBLE, "too few");
    failed(BENCH(redis.url, "--seconds"), EXIT_TROUBLE, "needs a value");
}

Test(bench, filters_are_filled_checked_and_added_to)
{
    static const char *const types[] = {"--type=bloom", "--type=cuckoo"};
    struct test_server server = server_start(NULL);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        passed(BENCH(server.url, types[i], "--items=5000", "--error=0.001", "--seconds=0.05",
                     "--writes=10", "--keys=3"));
        passed(
            BENCH(server.url, types[i], "--items=5000", "--batch=50", "--writes=100", "--multi"));
    }
    passed(BENCH(server.url, "--items=5000", "--script", "--keys=3", "--seconds=0.05"));
    passed(BENCH(server.url, "--items=5000", "--grow", "--batch=100", "--seconds=0.05"));
    EXPECT(server.client, "DBSIZE", "0");
    server_stop(&server);
}
