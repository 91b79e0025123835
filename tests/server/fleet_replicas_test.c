/* Engines whose replicas are distant, slow or busy, and one that is too old. */
#include <signal.h>

#include "tests/support/fleet.h"
#include "tests/support/fleet_proxy.h"
#include "tests/support/suite.h"

SUITE(fleet_replicas);

static bool reports(const struct redis *server, const char *pattern)
{
    return text_matches(ask_engine(server, "INFO"), pattern);
}

static long long count_entries(const struct redis *server)
{
    return strtoll(ask_engine(server, "XLEN " FLEET_LOG), NULL, 10);
}

struct linked {
    struct redis master, replica;
    struct proxy link;
    struct test_server node;
};

static void start_linked(struct linked *fleet)
{
    fleet->master = redis_start(STRINGS("--repl-diskless-sync", "no"));
    proxy_start(&fleet->link, fleet->master.port);
    fleet->replica =
        redis_start(STRINGS("--replicaof", "127.0.0.1", scratch_text("%u", fleet->link.port)));
    EVENTUALLY(reports(&fleet->replica, "...master_link_status:up..."));
    fleet->node = node_start(fleet->master.url, STRINGS("--fleet-max-lag", "10"));
    EVENTUALLY(!reports(&fleet->master, "...,offset=0,..."));
    EVENTUALLY(strcmp(ask(fleet->node.client, "BF.ADD seen apple"), "0") == 0);
}

static void stop_linked(struct linked *fleet)
{
    server_stop(&fleet->node);
    redis_kill(&fleet->replica);
    proxy_stop(&fleet->link);
    redis_kill(&fleet->master);
}

Test(fleet_replicas, a_distant_replica_of_a_busy_master_has_each_acknowledged_write)
{
    struct linked fleet;
    start_linked(&fleet);
    const char *const port = scratch_text("%u", fleet.master.port);
    const pid_t other_client =
        process_start(STRINGS("redis-cli", "-p", port, "-r", "3000", "-i", "0.01", "INCR", "other"),
                      NULL, "/dev/null");
    fleet.link.delay_ms = 600;
    const long long n_entries = count_entries(&fleet.master);
    EXPECT(fleet.node.client, "BF.ADD seen pear", "1");
    cr_assert_gt(count_entries(&fleet.replica), n_entries);
    process_stop(other_client, SIGKILL);
    stop_linked(&fleet);
}

Test(fleet_replicas, a_checkpoint_does_not_overflow_a_replicas_buffer)
{
    struct linked fleet;
    start_linked(&fleet);
    cr_assert_str_eq(
        ask_engine(&fleet.master, "CONFIG SET client-output-buffer-limit \"replica 20mb 0 0\""),
        "+OK");
    EXPECT(fleet.node.client, "BF.RESERVE large 0.01 40000000", "+OK");
    fleet.link.bytes_per_s = 20 * 1000 * 1000;
    EXPECT(fleet.node.client, "SAVE", "+OK");
    EXPECT(fleet.node.client, "BF.ADD seen pear", "1");
    cr_assert(reports(&fleet.master, "...sync_full:1...sync_partial_ok:0...state=online..."));
    stop_linked(&fleet);
}

/* The replica needs 100 seconds to load these keys. */
Test(fleet_replicas, a_replica_that_is_loading_delays_no_write)
{
    struct redis master = redis_start(STRINGS("--repl-diskless-sync", "no"));
    ask_engine(&master, "EVAL \"for i = 1, 10000 do redis.call('SET', 'key' .. i, i) end\" 0");
    struct redis replica = redis_start(
        STRINGS("--replicaof", "127.0.0.1", scratch_text("%u", master.port), "--key-load-delay",
                "10000", "--loading-process-events-interval-bytes", "1024"));
    EVENTUALLY(reports(&master, "...state=online..."));
    struct test_server node = node_start(master.url, NULL);
    EXPECT(node.client, "BF.ADD seen pear", "1");
    EVENTUALLY(reports(&replica, "...\nloading:1..."));
    server_stop(&node);
    redis_kill(&replica);
    redis_kill(&master);
}

Test(fleet_replicas, redis_6_0_is_refused_by_name)
{
    struct redis engine = redis_start(NULL);
    const char *const version = strstr(ask_engine(&engine, "INFO server"), "redis_version:");
    struct proxy proxy;
    proxy_start(&proxy, engine.port);
    proxy_replace(&proxy, scratch_text("%.17s", version), "redis_version:6.0");
    struct test_server node = server_prepare();
    node_restart_aside(&node, proxy.url, "the engine is Redis 6.0.");
    cr_assert(server_logged(&node, "a fleet needs Redis 6.2 or later"));
    cr_assert_str_eq(ask_engine(&engine, "DBSIZE"), "0");
    server_stop(&node);
    proxy_stop(&proxy);
    redis_stop(&engine);
}
