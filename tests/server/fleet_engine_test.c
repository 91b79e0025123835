/* Finding the engine, its failovers, and what a fleet does when the engine is not to be trusted. */
#include <signal.h>

#include "server/fleet/address.h"
#include "tests/support/certificates.h"
#include "tests/support/fleet_traffic.h"
#include "tests/support/suite.h"

SUITE(fleet_engine);

Test(fleet_engine, sentinel_urls)
{
    static struct engine_address address;
    struct error error;
    cr_assert(engine_address_parse(
        "rediss+sentinel://me:p%2Fw@a,[::1]:5/main/3?cacert=ca.pem&sentinel-password=s", &address,
        &error));
    cr_assert_eq(address.n_sentinels, 2);
    cr_assert_str_eq(address.master_name, "main");
    cr_assert_str_eq(address.server.password, "p/w");
    cr_assert_eq(address.server.db, 3);
    cr_assert_str_eq(url_label(&address.sentinels[0]).text, "rediss://a:26379");
    cr_assert_str_eq(url_label(&address.sentinels[1]).text, "rediss://[::1]:5");
    cr_assert_str_eq(address.sentinels[1].password, "s");
    cr_assert_str_eq(address.sentinels[1].cacert, "ca.pem");

    const char *const *bad = STRINGS("redis+sentinel://a", "redis+sentinel://a,/m",
                                     "redis+sentinel://a/m?colour=red", "redis+sentinel://a/m/x",
                                     "redis+sentinel://a,b,c,d,e,f,g,h,i,j/m", "sentinel://a/m");
    for (; *bad != NULL; bad++)
        cr_assert_not(engine_address_parse(*bad, &address, &error), "%s", *bad);
}

Test(fleet_engine, bad_settings_are_named_and_passwords_are_not)
{
    struct test_server node = server_prepare();
    node_launch(&node, "redis://:hunter2@127.0.0.1:0", NULL);
    cr_assert_eq(process_wait(node.pid), 1);
    cr_assert(server_logged(&node, "fleet-url is not valid"));
    cr_assert_not(server_logged(&node, "hunter2"));

    struct redis engine = redis_start(STRINGS("--requirepass", "secret"));
    node_launch(&node, engine.url, STRINGS("--fleet-name", "a{b}"));
    cr_assert_eq(process_wait(node.pid), 1);
    cr_assert(server_logged(&node, "fleet-name must be"));

    node_restart_aside(&node, scratch_text("redis://:hunter2@127.0.0.1:%u", engine.port),
                       "WRONGPASS");
    cr_assert_null(strstr(ask(node.client, "INFO"), "hunter2"));
    server_stop(&node);
    cr_assert_not(server_logged(&node, "hunter2"));
    redis_stop(&engine);
}

static const char *configuration(const char *name, const char *text)
{
    return scratch_write(name, bytes_of(text));
}

Test(fleet_engine, sentinels_with_tls_and_passwords)
{
    const struct certificate authority = certificate_authority("authority");
    const struct certificate own = certificate_issue(authority, "engine", LOOPBACK_NAMES);
    const char *const tls = scratch_text("tls-cert-file %s\ntls-key-file %s\ntls-ca-cert-file %s\n"
                                         "tls-auth-clients no\ntls-replication yes\n",
                                         own.cert, own.key, authority.cert);
    const unsigned ports[] = {free_port(), free_port(), free_port()};
    struct redis engine = redis_start(STRINGS(configuration(
        "engine.conf", scratch_text("%stls-port %u\nrequirepass one\n", tls, ports[2]))));
    struct redis sentinels[2]; /* A majority: the third that is listed is down. */
    for (size_t i = 0; i < COUNT_OF(sentinels); i++) {
        const char *const text = scratch_text("%stls-port %u\nrequirepass two\n"
                                              "sentinel monitor main 127.0.0.1 %u 2\n"
                                              "sentinel auth-pass main one\n",
                                              tls, ports[i], ports[2]);
        sentinels[i] = redis_start(
            STRINGS(configuration(scratch_text("sentinel-%zu.conf", i), text), "--sentinel"));
    }
    struct test_server node =
        node_start(scratch_text("rediss+sentinel://:one@127.0.0.1:%u,127.0.0.1:%u,127.0.0.1:%u/main"
                                "?cacert=%s&sentinel-password=two",
                                free_port(), ports[0], ports[1], authority.cert),
                   NULL);
    EXPECT(node.client, "BF.ADD seen pear", "1");
    server_stop(&node);
    for (size_t i = 0; i < COUNT_OF(sentinels); i++)
        redis_stop(&sentinels[i]);
    redis_stop(&engine);
}

struct replicated {
    struct redis master, replica, sentinel;
    const char *url;
};

static struct replicated start_replicated(void)
{
    struct replicated engine = {redis_start(STRINGS("--repl-diskless-sync", "no"))};
    engine.replica =
        redis_start(STRINGS("--replicaof", "127.0.0.1", scratch_text("%u", engine.master.port)));
    EVENTUALLY(strstr(ask_engine(&engine.master, "INFO replication"), "state=online") != NULL);
    const char *const text = scratch_text("sentinel monitor main 127.0.0.1 %u 1\n"
                                          "sentinel down-after-milliseconds main 1000\n"
                                          "sentinel failover-timeout main 3000\n",
                                          engine.master.port);
    engine.sentinel = redis_start(STRINGS(configuration("sentinel.conf", text), "--sentinel"));
    engine.url = scratch_text("redis+sentinel://127.0.0.1:%u/main", engine.sentinel.port);
    EVENTUALLY(text_matches(ask_engine(&engine.sentinel, "SENTINEL REPLICAS main"),
                            "...\"master-link-status\", \"ok\"..."));
    return engine;
}

static void outlast_failover(bool is_planned)
{
    struct replicated engine = start_replicated();
    struct test_server nodes[3];
    nodes_start(nodes, 3, engine.url, NULL);
    struct traffic *const traffic = traffic_start(nodes, 3);
    if (is_planned)
        EVENTUALLY(strcmp(ask_engine(&engine.sentinel, "SENTINEL FAILOVER main"), "+OK") == 0);
    else
        redis_kill(&engine.master);
    const char *const moved = scratch_text("fleet_engine:%s", engine.replica.url);
    for (size_t i = 0; i < 3; i++)
        EVENTUALLY(strstr(ask(nodes[i].client, "INFO fleet"), moved) != NULL);
    traffic_await(traffic);
    traffic_verify(traffic);
    nodes_stop(nodes, 3);
    redis_stop(&engine.sentinel);
    redis_stop(&engine.replica);
    if (is_planned)
        redis_stop(&engine.master);
}

Test(fleet_engine, nothing_acknowledged_is_lost_when_the_master_dies)
{
    outlast_failover(false);
}

/* The old master goes on taking writes for a while, and those are lost. */
Test(fleet_engine, nothing_acknowledged_is_lost_in_a_planned_failover)
{
    outlast_failover(true);
}

/* While one node is paused, the engine goes back in time and then past where it had been. */
Test(fleet_engine, lost_entries_are_detected_and_brought_back)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, STRINGS("--fleet-max-lag", "5"));
    EXPECT(nodes[0].client, "CF.ADD ids kept", "1");
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    EXPECT(nodes[1].client, "CF.ADD ids lost", "1");
    nodes_settle(nodes, 2);
    kill(nodes[1].pid, SIGSTOP);
    redis_kill(&engine);
    redis_start_again(&engine, NULL);
    EVENTUALLY(info_number(nodes[0].client, "fleet_divergences") == 1);
    EVENTUALLY(info_number(nodes[0].client, "fleet_repairs") == 1);
    nodes_settle(nodes, 1);
    for (int i = 0; i < 10; i++)
        EXPECT(nodes[0].client, "CF.ADD ids later", "1");
    kill(nodes[1].pid, SIGCONT);

    nodes_expect_identical(nodes, 2);
    cr_assert(server_logged(&nodes[0], "the engine has lost entry"));
    EXPECT(nodes[1].client, "CF.MEXISTS ids kept lost later", "[1, 1, 1]");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet_engine, an_engine_that_could_evict_is_refused)
{
    struct redis engine = redis_start(STRINGS("--maxmemory-policy", "allkeys-lru"));
    struct test_server node = server_prepare();
    node_restart_aside(&node, engine.url, "maxmemory-policy is allkeys-lru");
    EXPECT(node.client, "BF.EXISTS seen pear", "-STALE ...");
    cr_assert_str_eq(ask_engine(&engine, "DBSIZE"), "0");
    ask_engine(&engine, "CONFIG SET maxmemory-policy noeviction");
    nodes_settle(&node, 1);

    ask_engine(&engine, "CONFIG SET maxmemory-policy volatile-ttl");
    EVENTUALLY(info_number(node.client, "fleet_writable") == 0);
    EXPECT(node.client, "BF.EXISTS seen pear", "0");
    server_stop(&node);
    redis_stop(&engine);
}

Test(fleet_engine, a_lost_log_is_reported_and_seeded_again_from_a_node)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[3];
    nodes_start(nodes, 2, engine.url, NULL);
    EXPECT(nodes[0].client, "BF.ADD seen pear", "1");
    ask_engine(&engine, "DEL " FLEET_LOG);
    EVENTUALLY(server_logged(&nodes[0], "the engine has lost the fleet's log"));
    EXPECT(nodes[0].client, "BF.EXISTS seen plum", "-STALE ...");
    EXPECT(nodes[0].client, "BF.ADD seen plum", "-STALE ...");

    nodes[2] = server_prepare();
    node_restart_aside(&nodes[2], engine.url, "the engine has lost the fleet's log");
    EXPECT(nodes[2].client, "FLEET.SEED", "-ERR this node has no filters...");
    EXPECT(nodes[0].client, "FLEET.SEED EMPTY", "-ERR this node has filters...");
    EXPECT(nodes[0].client, "FLEET.SEED", "+OK");
    nodes_expect_identical(nodes, 3);
    EXPECT(nodes[2].client, "BF.EXISTS seen pear", "1");
    nodes_stop(nodes, 3);
    redis_stop(&engine);
}

Test(fleet_engine, a_restarted_node_keeps_newcomers_out_of_an_emptied_engine)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {node_start(engine.url, NULL), server_prepare()};
    server_stop(&nodes[0]);
    ask_engine(&engine, "FLUSHALL");
    node_restart_aside(&nodes[0], engine.url, "the engine has lost the fleet's log");
    EVENTUALLY(strcmp(ask_engine(&engine, "EXISTS " FLEET_STATE), "1") == 0);
    node_restart_aside(&nodes[1], engine.url, "waiting to be seeded");
    EXPECT(nodes[0].client, "FLEET.SEED EMPTY", "+OK");
    nodes_settle(nodes, 2);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet_engine, a_restarted_node_knows_that_the_log_was_lost)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, NULL);
    server_stop(&node);
    ask_engine(&engine, "FLUSHALL");
    struct test_server newcomer = node_start(engine.url, NULL);
    node_restart_aside(&node, engine.url, "a newcomer has begun an empty one");
    EXPECT(node.client, "BF.EXISTS seen pear", "-STALE ...");
    EXPECT(node.client, "FLEET.SEED EMPTY", "-ERR ...REPLACE deletes it");
    EXPECT(node.client, "FLEET.SEED EMPTY REPLACE", "+OK");
    nodes_settle(&node, 1);
    server_stop(&newcomer);
    server_stop(&node);
    redis_stop(&engine);
}

Test(fleet_engine, a_lone_servers_filters_seed_a_fleet)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {server_start(NULL)};
    EXPECT(nodes[0].client, "FLEET.SEED", "-ERR this server has no fleet-url");
    EXPECT(nodes[0].client, "BF.ADD seen pear", "1");
    EXPECT(nodes[0].client, "XF.LOAD banned ITEMS a b", "2");
    server_stop(&nodes[0]);

    node_restart_aside(&nodes[0], engine.url, "dir holds filters of its own");
    EXPECT(nodes[0].client, "FLEET.SEED", "+OK");
    nodes[1] = node_start(engine.url, NULL);
    EXPECT(nodes[1].client, "XF.ADD banned c", "1");
    nodes_settle(nodes, 2);
    EXPECT(nodes[0].client, "XF.REBUILD banned", "3");
    server_stop(&nodes[0]);
    node_restart(&nodes[0], engine.url, NULL);
    nodes_expect_identical(nodes, 2);
    EXPECT(nodes[1].client, "BF.EXISTS seen pear", "1");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}
