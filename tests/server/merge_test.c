#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(merge);

/* Fills "part<number>" with its own range of ids. */
static void make_part(redisContext *client, const char *shape, uint64_t number, uint64_t n_items)
{
    const char *const key = scratch_text("part%u", (unsigned)number);
    EXPECT(client, scratch_text("BF.RESERVE %s %s SEED 7", key, shape), "+OK");
    ask_range(client, scratch_text("BF.MADD %s", key), "id:", number * n_items,
              (number + 1) * n_items);
}

Test(merge, the_union_holds_every_member_also_after_a_kill)
{
    struct test_server server = server_start(NULL);
    for (uint64_t i = 0; i < 3; i++)
        make_part(server.client, "0.01 200000", i, 2000);
    EXPECT(server.client, "BF.MERGE all part0 part1 part2 part1", "+OK");
    EXPECT(server.client, "EXPIREAT part0 9000000000", "1");
    EXPECT(server.client, "BF.MERGE part0 part0 part1 part2", "+OK");
    server_kill(&server);

    server_restart(&server, NULL);
    EXPECT(server.client, "EXPIRETIME part0", "9000000000");
    for (const char *const *key = STRINGS("all", "part0"); *key != NULL; key++) {
        cr_assert_eq(ask_range(server.client, scratch_text("BF.MEXISTS %s", *key), "id:", 0, 6000),
                     6000);
        cr_assert_float_eq(ask_integer(server.client, "BF.CARD %s", *key), 6000, 120);
    }
    cr_assert_lt(ask_range(server.client, "BF.MEXISTS part1", "id:", 0, 2000), 20);
    server_stop(&server);
}

Test(merge, an_overfull_union_reports_its_error_and_grows_on_the_next_add)
{
    enum { N_PROBES = 10000 };
    struct test_server server = server_start(NULL);
    for (uint64_t i = 0; i < 3; i++)
        make_part(server.client, "0.01 3000", i, 2900);
    EXPECT(server.client, "BF.MERGE all part0 part1 part2", "+OK");
    const double seen =
        (double)ask_range(server.client, "BF.MEXISTS all", "probe:", 0, N_PROBES) / N_PROBES;
    cr_assert_gt(seen, 0.1);
    cr_assert_float_eq(filter_number(server.client, "all", "estimated_error_rate"), seen, seen / 5);
    ask_range(server.client, "BF.MADD all", "more:", 0, 100);
    cr_assert_eq(filter_number(server.client, "all", "layers"), 2);
    server_stop(&server);
}

Test(merge, a_difference_is_named_and_nothing_is_created)
{
    static const char *const cases[][2] = {
        {"BF.RESERVE odd 0.01 100 SEED 8", "-ERR cannot merge 'odd': the seeds differ"},
        {"BF.RESERVE odd 0.01 101 SEED 7", "-ERR ...the capacities differ"},
        {"BF.RESERVE odd 0.02 100 SEED 7", "-ERR ...the error rates differ"},
        {"BF.RESERVE odd 0.01 100 SEED 7 NONSCALING", "-ERR ...non-scaling..."},
        {"BF.RESERVE odd 0.01 100 SEED 7 COUNTING", "-ERR ...counting..."},
        {"BF.RESERVE odd 0.01 100 SEED 7 WINDOW 5", "-ERR ...window..."},
        {"COPY part1 odd", "-ERR ...has grown..."},
        {"CF.RESERVE odd 100", "-WRONGTYPE ..."},
        {"PING", "-NOFILTER ..."},
    };
    struct test_server server = server_start(NULL);
    make_part(server.client, "0.01 100", 0, 10);
    make_part(server.client, "0.01 100", 1, 300);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ask(server.client, "%s", cases[i][0]);
        EXPECT(server.client, "BF.MERGE all part0 odd", cases[i][1]);
        EXPECT(server.client, "EXISTS all", "0");
        ask(server.client, "DEL odd");
    }
    EXPECT(server.client, "BF.MERGE part1 part0", "-ERR ...the destination has grown...");
    server_stop(&server);
}

Test(merge, adds_to_the_destination_during_a_merge_are_kept)
{
    struct test_server server = server_start(NULL);
    make_part(server.client, "0.01 1000000", 0, 2000);
    redisContext *const merger = server_connect(&server);
    enum { N_MERGES = 4 };
    for (int i = 0; i < N_MERGES; i++)
        redisAppendCommand(merger, "BF.MERGE all part0");
    for (int done = 0; !done;)
        cr_assert_eq(redisBufferWrite(merger, &done), REDIS_OK);
    EVENTUALLY(ask_integer(server.client, "EXISTS all") == 1);
    cr_assert_eq(ask_range(server.client, "BF.MEXISTS all", "id:", 0, 2000), 2000);
    ask_range(server.client, "BF.MADD all", "id:", 2000, 20000);

    for (int i = 0; i < N_MERGES; i++) {
        void *reply = NULL;
        cr_assert_eq(redisGetReply(merger, &reply), REDIS_OK);
        cr_assert_str_eq(((redisReply *)reply)->str, "OK");
        freeReplyObject(reply);
    }
    cr_assert_eq(ask_range(server.client, "BF.MEXISTS all", "id:", 0, 20000), 20000);
    redisFree(merger);
    server_stop(&server);
}
