/* A fleet while nothing goes wrong. */
#include <signal.h>
#include <stdlib.h>

#include "tests/support/fleet.h"
#include "tests/support/suite.h"

SUITE(fleet);

Test(fleet, every_kind_of_change_reaches_every_node)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[3];
    nodes_start(nodes, 3, engine.url, NULL);
    EXPECT(nodes[0].client, "BF.ADD seen pear", "1");
    EXPECT(nodes[1].client, "BF.MADD seen pear plum", "[0, 1]");
    EXPECT(nodes[2].client, "CF.ADD seen pear", "-WRONGTYPE ...");
    EXPECT(nodes[2].client, "BF.RESERVE seen 0.01 10", "-ERR item exists");
    EXPECT(nodes[0].client, "BF.RESERVE own 0.01 10 SEED 7", "+OK");
    EXPECT(nodes[1].client, "BF.ADD own fig", "1");
    cr_assert_eq(ask_range(nodes[1].client, "CF.INSERT ids ITEMS", "id:", 0, 5000), 5000);
    cr_assert_eq(ask_range(nodes[2].client, "CF.MDEL ids", "id:", 0, 4000), 4000);
    EXPECT(nodes[2].client, "CF.COMPACT ids", "+OK");
    EXPECT(nodes[2].client, "COPY ids copied", "1");
    EXPECT(nodes[2].client, "BF.MERGE merged seen", "+OK");
    EXPECT(nodes[0].client, "RENAME copied renamed", "+OK");
    EXPECT(nodes[0].client, "XF.LOAD banned BITS 32 ITEMS a b c", "3");
    EXPECT(nodes[1].client, "XF.ADD banned d", "1");
    EXPECT(nodes[2].client, "XF.DEL banned a", "1");
    nodes_settle(nodes, 3);
    EXPECT(nodes[1].client, "XF.REBUILD banned", "-ERR ...");
    EXPECT(nodes[0].client, "XF.REBUILD banned", "3");

    nodes_expect_identical(nodes, 3);
    EXPECT(nodes[2].client, "XF.MEXISTS banned a b d", "[0, 1, 1]");
    EXPECT(nodes[2].client, "BF.EXISTS own fig", "1");
    cr_assert_eq(ask_range(nodes[1].client, "CF.MEXISTS renamed", "id:", 4000, 5000), 1000);
    EXPECT(nodes[0].client, "INFO fleet", "...fleet_state:ready...fleet_lag_seconds:...");
    EXPECT(nodes[0].client, "BGSAVE", "-ERR ...SAVE writes a checkpoint...");
    EXPECT(nodes[0].client, "FLEET.SEED REPLACE", "-ERR this node is in its fleet...");
    nodes_stop(nodes, 3);
    redis_stop(&engine);
}

Test(fleet, of_racing_adds_exactly_one_is_first)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[3];
    nodes_start(nodes, 3, engine.url, NULL);
    EXPECT(nodes[0].client, "BF.RESERVE seen 0.000000001 1000", "+OK");
    for (int item = 0; item < 200; item++) {
        for (size_t i = 0; i < 3; i++) {
            redisAppendCommand(nodes[i].client, "BF.ADD seen %d", item);
            cr_assert_eq(redisBufferWrite(nodes[i].client, NULL), REDIS_OK);
        }
        long long n_first = 0;
        for (size_t i = 0; i < 3; i++) {
            void *reply = NULL;
            cr_assert_eq(redisGetReply(nodes[i].client, &reply), REDIS_OK);
            n_first += ((redisReply *)reply)->integer;
            freeReplyObject(reply);
        }
        cr_assert_eq(n_first, 1, "item %d was new to %lld nodes", item, n_first);
    }
    nodes_stop(nodes, 3);
    redis_stop(&engine);
}

Test(fleet, time_passes_through_the_log_and_one_entry_does_for_all)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[3];
    nodes_start(nodes, 3, engine.url, NULL);
    EXPECT(nodes[0].client, "BF.RESERVE recent 0.001 100 WINDOW 1", "+OK");
    EXPECT(nodes[0].client, "BF.ADD recent pear", "1");
    for (int i = 0; i < 50; i++)
        cr_assert_str_eq(ask(nodes[1].client, "BF.RESERVE brief:%d 0.01 10 EX 1", i), "+OK");
    const double position = info_number(nodes[1].client, "fleet_position");
    for (size_t i = 0; i < 3; i++) {
        EVENTUALLY(info_number(nodes[i].client, "expired_keys") == 50);
        EVENTUALLY(ask_integer(nodes[i].client, "BF.EXISTS recent pear") == 0);
    }
    cr_assert_lt(info_number(nodes[1].client, "fleet_position") - position, 40);
    nodes_stop(nodes, 3);
    redis_stop(&engine);
}

static const char *run_block(redisContext *client, const char *const commands[])
{
    EXPECT(client, "MULTI", "+OK");
    for (size_t i = 0; commands[i] != NULL; i++)
        EXPECT(client, commands[i], "+QUEUED");
    return scratch_text("%s", ask(client, "EXEC"));
}

Test(fleet, a_block_is_one_entry_and_is_answered_as_by_a_lone_server)
{
    const char *const *const blocks[] = {
        STRINGS("BF.EXISTS a x", "BF.ADD a x", "BF.ADD a x", "BF.EXISTS a x", "CF.ADD a x",
                "BF.RESERVE a nonsense 1", "EXPIRE a 1000", "PERSIST a", "DBSIZE"),
        STRINGS("BF.RESERVE b 0.01 10 SEED 5", "BF.MADD b x y", "RENAME b a", "BF.ADD a z",
                "BF.MEXISTS a x y z", "BF.ADD b x", "DEL a nothing", "BF.ADD a w"),
        STRINGS("CF.RESERVE c 100 SEED 6", "CF.ADD c x", "CF.ADD c x", "CF.COUNT c x", "CF.DEL c x",
                "CF.DEL nothing x", "PEXPIRE c -1", "CF.ADD c y", "CF.MEXISTS c x y"),
        STRINGS("BF.RESERVE d 0.01 10 SEED 8", "FLUSHALL", "BF.ADD d x", "KEYS *"),
    };
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, NULL);
    struct test_server lone = server_start(NULL);
    redisContext *const log = engine_client(&engine);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        const long long length = ask_integer(log, "XLEN " FLEET_LOG);
        const char *const expected = run_block(lone.client, blocks[i]);
        const char *const got = run_block(nodes[i % 2].client, blocks[i]);
        cr_assert_str_eq(got, expected, "%s, not %s", got, expected);
        cr_assert_eq(ask_integer(log, "XLEN " FLEET_LOG), length + 1);
        nodes_expect_identical(nodes, 2);
    }

    EXPECT(nodes[0].client, "MULTI", "+OK");
    EXPECT(nodes[0].client, "BF.MERGE e d",
           "-ERR in a fleet, BF.MERGE is not allowed inside MULTI");
    EXPECT(nodes[0].client, "EXEC", "-EXECABORT ...");
    redisFree(log);
    server_stop(&lone);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet, maxmemory_is_judged_where_a_write_arrives)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[] = {node_start(engine.url, STRINGS("--maxmemory", "0")),
                                  node_start(engine.url, STRINGS("--maxmemory", "1mb"))};
    EXPECT(nodes[1].client, "BF.RESERVE big 0.01 2000000", "-OOM ...");
    cr_assert(text_matches(
        run_block(nodes[1].client, STRINGS("BF.ADD small x", "BF.RESERVE big 0.01 2000000")),
        "-OOM ..."));
    EXPECT(nodes[0].client, "BF.RESERVE vast 0.001 4000000000000", "-OOM ...");
    EXPECT(nodes[0].client, "BF.RESERVE big 0.01 2000000", "+OK");
    EXPECT(nodes[1].client, "BF.ADD big x", "1");
    EXPECT(nodes[1].client, "KEYS *", "[\"big\"]");
    nodes_expect_identical(nodes, 2);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet, a_block_is_judged_by_all_the_growth_that_it_causes)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, STRINGS("--maxmemory", "256kb"));
    EXPECT(node.client, "BF.RESERVE old 0.0001 4 EXPANSION 32768", "+OK");
    const char *const *const blocks[] = {
        STRINGS("BF.MADD old a b c", "BF.MADD old d e f"),
        STRINGS("BF.RESERVE new 0.0001 4 EXPANSION 32768", "BF.MADD new a b c d e f"),
    };
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        cr_assert(text_matches(run_block(node.client, blocks[i]), "-OOM ..."), "block %zu", i);
    EXPECT(node.client, "BF.INSERT new CAPACITY 4 EXPANSION 32768 ITEMS a b c d e f", "...OOM ...");
    EXPECT(node.client, "BF.MADD old a b c d", "[1, 1, 1, 1]");
    server_stop(&node);
    redis_stop(&engine);
}

/* The node wakes to find the command and the adds waiting together. */
Test(fleet, a_copy_or_merge_on_a_node_that_is_behind_lacks_no_add)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, STRINGS("--fleet-wait-for", "engine"));
    EXPECT(nodes[0].client, "BF.RESERVE seen 0.000001 1000", "+OK");
    for (int i = 0; i < 20; i++) {
        kill(nodes[1].pid, SIGSTOP);
        for (int j = 0; j < 5; j++)
            cr_assert_eq(ask_integer(nodes[0].client, "BF.ADD seen %d.%d", i, j), 1);
        redisAppendCommand(nodes[1].client, i % 2 ? "COPY seen to:%d" : "BF.MERGE to:%d seen", i);
        cr_assert_eq(redisBufferWrite(nodes[1].client, NULL), REDIS_OK);
        kill(nodes[1].pid, SIGCONT);
        void *reply = NULL;
        cr_assert_eq(redisGetReply(nodes[1].client, &reply), REDIS_OK);
        freeReplyObject(reply);
        cr_assert_eq(ask_integer(nodes[1].client, "BF.EXISTS to:%d %d.4", i, i), 1);
    }
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet, many_nodes_come_up_from_one_checkpoint)
{
    struct test_server nodes[21];
    const size_t n_nodes = getenv("TEST_SOAK") != NULL ? COUNT_OF(nodes) : 4;
    struct redis engine = redis_start(NULL);
    nodes[0] = node_start(engine.url, NULL);
    EXPECT(nodes[0].client, "BF.RESERVE seen 0.001 1000000", "+OK");
    cr_assert_eq(ask_range(nodes[0].client, "BF.MADD seen", "id:", 0, 10000), 10000);
    EXPECT(nodes[0].client, "XF.LOAD banned ITEMS a b c", "3");
    EXPECT(nodes[0].client, "SAVE", "+OK");
    EXPECT(nodes[0].client, "SAVE", "+OK");
    cr_assert_str_eq(ask_engine(&engine, "XLEN " FLEET_LOG), "1");
    cr_assert(text_matches(ask_engine(&engine, "KEYS *:blob:*"), "[\"tamis:{tamis}:blob:...\"]"));
    cr_assert_null(strchr(ask_engine(&engine, "KEYS *:blob:*"), ','), "an old blob is left");

    nodes_start(nodes + 1, n_nodes - 1, engine.url, NULL);
    for (size_t i = 1; i < n_nodes; i++)
        cr_assert_eq(ask_range(nodes[i].client, "BF.MEXISTS seen", "id:", 0, 10000), 10000);
    nodes_expect_identical(nodes, n_nodes);
    nodes_stop(nodes, n_nodes);
    redis_stop(&engine);
}
