/* A fleet whose nodes, connections and engine fail. */
#include <signal.h>
#include <stdlib.h>

#include "tests/support/fleet_proxy.h"
#include "tests/support/fleet_traffic.h"
#include "tests/support/suite.h"

SUITE(fleet_faults);

static void save(const struct test_server *node)
{
    EVENTUALLY(strcmp(ask(node->client, "SAVE"), "+OK") == 0);
}

Test(fleet_faults, nodes_agree_through_a_kill_and_an_engine_restart)
{
    const char *const *const durable = STRINGS("--appendonly", "yes", "--appendfsync", "no");
    struct redis engine = redis_start(durable);
    struct test_server nodes[3];
    nodes_start(nodes, 3, engine.url, NULL);
    struct traffic *const traffic = traffic_start(nodes, 3);

    server_kill(&nodes[1]);
    save(&nodes[0]);
    node_restart(&nodes[1], engine.url, NULL);
    traffic_await(traffic);

    redis_kill(&engine);
    EVENTUALLY(info_number(nodes[0].client, "fleet_writable") == 0);
    redis_start_again(&engine, durable);
    traffic_await(traffic);
    traffic_verify(traffic);
    nodes_stop(nodes, 3);
    redis_stop(&engine);
}

Test(fleet_faults, a_cut_between_append_and_reply_applies_nothing_twice)
{
    struct redis engine = redis_start(NULL);
    struct proxy proxy;
    proxy_start(&proxy, engine.port);
    struct test_server nodes[] = {node_start(proxy.url, NULL), node_start(engine.url, NULL)};
    proxy.n_cuts_wanted = 3;
    EXPECT(nodes[0].client, "CF.ADD once x", "1");
    cr_assert_eq(proxy.n_cuts_wanted, 0);
    EXPECT(nodes[0].client, "CF.COUNT once x", "1");

    proxy.n_cuts_wanted = 1000000;
    EXPECT(nodes[0].client, "CF.ADD once y", "-UNCERTAIN ...");
    proxy.n_cuts_wanted = 0;
    nodes_settle(nodes, 2);
    EXPECT(nodes[1].client, "CF.COUNT once y", "1");

    struct traffic *const traffic = traffic_start(nodes, 2);
    for (int i = 0; i < 10; i++) {
        proxy.n_cuts_wanted = 1;
        EVENTUALLY(proxy.n_cuts_wanted == 0);
    }
    traffic_verify(traffic);
    nodes_stop(nodes, 2);
    proxy_stop(&proxy);
    redis_stop(&engine);
}

Test(fleet_faults, a_paused_node_that_is_trimmed_past_reloads_and_never_says_no)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[3];
    nodes_start(nodes, 3, engine.url, NULL);
    struct traffic *const traffic = traffic_start(nodes, 3);
    kill(nodes[2].pid, SIGSTOP);
    EVENTUALLY(strcmp(ask(nodes[0].client, "BF.ADD late x"), "1") == 0);
    EXPECT(nodes[0].client, "BF.RESERVE timer 0.01 10 EX 2", "+OK");
    save(&nodes[0]);
    EVENTUALLY(ask_integer(nodes[0].client, "EXISTS timer") == 0);
    save(&nodes[0]);

    redisAppendCommand(nodes[2].client, "BF.EXISTS late x");
    cr_assert_eq(redisBufferWrite(nodes[2].client, NULL), REDIS_OK);
    kill(nodes[2].pid, SIGCONT);
    void *object = NULL;
    cr_assert_eq(redisGetReply(nodes[2].client, &object), REDIS_OK);
    const redisReply *const reply = object;
    cr_assert(reply->type == REDIS_REPLY_ERROR || reply->integer == 1);
    freeReplyObject(object);

    traffic_await(traffic);
    traffic_verify(traffic);
    cr_assert_geq(info_number(nodes[2].client, "fleet_loads"), 2);
    nodes_stop(nodes, 3);
    redis_stop(&engine);
}

/* The filter is large so that many changes, loads among them, fall within each checkpoint. */
Test(fleet_faults, checkpoints_written_under_writes_are_exact)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[8];
    nodes_start(nodes, 3, engine.url, NULL);
    EXPECT(nodes[0].client, "BF.RESERVE ballast 0.01 5000000", "+OK");
    struct traffic *const traffic = traffic_start(nodes, 3);
    const size_t n_nodes = getenv("TEST_SOAK") != NULL ? COUNT_OF(nodes) : 5;
    for (size_t i = 3; i < n_nodes; i++) {
        save(&nodes[i % 3]);
        nodes[i] = node_start(engine.url, NULL);
    }
    traffic_verify(traffic);
    nodes_expect_identical(nodes, n_nodes);
    for (size_t i = 0; i < n_nodes; i++)
        cr_assert_eq(info_number(nodes[i].client, "fleet_loads"), 1);
    nodes_stop(nodes, n_nodes);
    redis_stop(&engine);
}

Test(fleet_faults, engine_memory_stays_bounded_under_endless_writes)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, STRINGS("--fleet-checkpoint-after", "64kb"));
    redisContext *const client = engine_client(&engine);
    const int n_rounds = getenv("TEST_SOAK") != NULL ? 100 : 6;
    double used_early = 0;
    for (int round = 0; round < n_rounds; round++) {
        const double n_checkpoints = info_number(node.client, "fleet_checkpoints");
        ask_range(node.client, "BF.MADD seen", "id:", 0, 10000);
        EXPECT(node.client, "COPY seen copied REPLACE", "1");
        EVENTUALLY(info_number(node.client, "fleet_checkpoints") > n_checkpoints);
        if (round == 1)
            used_early = info_number(client, "used_memory_dataset");
    }
    cr_assert_leq(ask_integer(client, "XLEN " FLEET_LOG), 24);
    cr_assert_leq(ask_integer(client, "DBSIZE"), 8 + 3); /* The leases have three. */
    cr_assert_lt(info_number(client, "used_memory_dataset"), used_early + 500000);
    redisFree(client);
    server_stop(&node);
    redis_stop(&engine);
}

Test(fleet_faults, with_the_engine_down_writes_are_refused_and_checks_go_stale)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, NULL);
    EXPECT(node.client, "BF.ADD seen pear", "1");
    redis_kill(&engine);
    EVENTUALLY(info_number(node.client, "fleet_writable") == 0);
    EXPECT(node.client, "BF.ADD seen plum", "-STALE ...");
    EVENTUALLY(text_matches(ask(node.client, "BF.EXISTS seen plum"), "-STALE ..."));
    EXPECT(node.client, "PING", "-STALE ...");
    EXPECT(node.client, "DUMP seen", "\"...");
    EXPECT(node.client, "BF.SCANDUMP seen 0", "[...");
    EXPECT(node.client, "INFO fleet", "...fleet_problem:redis://...cannot connect...");
    EXPECT(node.client, "CONFIG SET missing-filter present", "+OK");
    EXPECT(node.client, "BF.EXISTS seen plum", "1");
    server_stop(&node);
}

/* Were it to wait for the engine, it would wait for 30 seconds. */
Test(fleet_faults, a_node_stops_while_the_engine_hangs)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, STRINGS("--fleet-max-lag", "1000"));
    kill(engine.pid, SIGSTOP);
    redisContext *const writer = server_connect(&node);
    redisAppendCommand(writer, "BF.ADD seen pear");
    cr_assert_eq(redisBufferWrite(writer, NULL), REDIS_OK);
    EVENTUALLY(info_number(node.client, "blocked_clients") == 1);
    const time_t before_s = time(NULL);
    server_stop(&node);
    cr_assert_lt(time(NULL) - before_s, 20);
    redisFree(writer);
    redis_kill(&engine);
}

Test(fleet_faults, a_load_lapses_with_its_node_and_not_before)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, STRINGS("--fleet-max-lag", "1"));
    EXPECT(nodes[0].client, "XF.BEGIN living upload", "+OK");
    EXPECT(nodes[1].client, "XF.BEGIN orphan upload", "+OK");
    server_kill(&nodes[1]);
    EXPECT(nodes[0].client, "CF.ADD orphan x", "-WRONGTYPE ...");
    EVENTUALLY(strcmp(ask(nodes[0].client, "CF.ADD orphan x"), "1") == 0);
    EXPECT(nodes[0].client, "XF.APPEND living upload a", "1");
    EXPECT(nodes[0].client, "XF.LOAD living UPLOAD upload 1", "1");
    server_stop(&nodes[0]);
    redis_stop(&engine);
}

Test(fleet_faults, a_node_that_cannot_apply_an_entry_stops_serving)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, NULL);
    redisContext *const log = engine_client(&engine);
    engine_append(log, bytes_of("not a batch at all"));
    redisFree(log);
    EVENTUALLY(server_logged(&node, "applying entry 2: the data is damaged"));
    EXPECT(node.client, "BF.EXISTS seen pear", "-STALE ...");
    server_stop(&node);
    redis_stop(&engine);
}
