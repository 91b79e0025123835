/* Read leases: an acknowledged write is seen on every node, and a node that is gone costs one wait.
 */
#include <signal.h>

#include "server/fleet/batch.h"
#include "server/fleet/lease.h"
#include "server/keyspace/readiness.h"
#include "tests/support/clock.h"
#include "tests/support/fleet.h"
#include "tests/support/fleet_proxy.h"
#include "tests/support/suite.h"

SUITE(fleet_leases);

#define READERS "tamis:{tamis}:readers"

static long long count_readers(const struct redis *engine)
{
    redisContext *const client = engine_client(engine);
    const long long n = ask_integer(client, "ZCARD " READERS);
    redisFree(client);
    return n;
}

/* Adds through a near node, and checks at once on one that is 20 ms from the engine. */
static int count_denials(const char *wait_for)
{
    struct redis engine = redis_start(NULL);
    struct proxy link;
    proxy_start(&link, engine.port);
    link.delay_ms = 20;
    const char *const *const flags = STRINGS("--fleet-wait-for", wait_for, "--fleet-max-lag", "30");
    struct test_server nodes[] = {node_start(engine.url, flags), node_start(link.url, flags)};
    int n_denials = 0, n_answers = 0;
    for (int i = 0; n_answers < 20; i++) {
        cr_assert_geq(ask_integer(nodes[0].client, "BF.ADD seen %d", i), 0);
        const char *const answer = ask(nodes[1].client, "BF.EXISTS seen %d", i);
        n_denials += strcmp(answer, "0") == 0;
        n_answers += answer[0] != '-';
    }
    nodes_stop(nodes, 2);
    proxy_stop(&link);
    redis_stop(&engine);
    return n_denials;
}

Test(fleet_leases, a_distant_node_denies_no_acknowledged_add)
{
    cr_assert_eq(count_denials("nodes"), 0);
}

Test(fleet_leases, without_leases_it_does)
{
    cr_assert_gt(count_denials("engine"), 0);
}

Test(fleet_leases, a_frozen_node_is_evicted_and_wakes_without_its_lease)
{
    struct redis engine = redis_start(NULL);
    struct proxy link;
    proxy_start(&link, engine.port);
    const char *const *const flags = STRINGS("--fleet-max-lag", "30");
    struct test_server nodes[] = {node_start(engine.url, flags), node_start(link.url, flags)};
    nodes_settle(nodes, 2);
    kill(nodes[1].pid, SIGSTOP);
    link.is_black_hole = true;
    EXPECT(nodes[0].client, "BF.ADD seen pear", "1");
    cr_assert_leq(count_readers(&engine), 1, "later writes would wait for it too");

    kill(nodes[1].pid, SIGCONT);
    EXPECT(nodes[1].client, "BF.EXISTS seen pear", "-STALE ...");
    link.is_black_hole = false;
    EVENTUALLY(strcmp(ask(nodes[1].client, "PING"), "+PONG") == 0);
    EXPECT(nodes[1].client, "BF.EXISTS seen pear", "1");
    nodes_stop(nodes, 2);
    proxy_stop(&link);
    redis_stop(&engine);
}

Test(fleet_leases, a_node_that_stops_gives_its_lease_up_and_one_that_dies_loses_it_unasked)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[3];
    nodes_start(nodes, 3, engine.url, NULL);
    EVENTUALLY(count_readers(&engine) == 3);
    server_stop(&nodes[2]);
    cr_assert_leq(count_readers(&engine), 2);
    server_kill(&nodes[1]);
    EVENTUALLY(count_readers(&engine) == 1);
    EXPECT(nodes[0].client, "CONFIG SET fleet-wait-for engine", "+OK");
    EVENTUALLY(count_readers(&engine) == 0);
    EXPECT(nodes[0].client, "BF.EXISTS seen pear", "0");
    server_stop(&nodes[0]);
    redis_stop(&engine);
}

/* Were the slow node evicted instead, the writer would have outwaited its lease. */
Test(fleet_leases, a_node_gives_its_lease_up_to_fetch_a_large_filter)
{
    struct redis engine = redis_start(NULL);
    struct proxy link;
    proxy_start(&link, engine.port);
    const char *const *const flags = STRINGS("--fleet-max-lag", "30");
    struct test_server nodes[] = {node_start(engine.url, flags), node_start(link.url, flags)};
    EXPECT(nodes[0].client, "BF.RESERVE large 0.01 4000000", "+OK");
    EXPECT(nodes[0].client, "BF.ADD large pear", "1");
    link.bytes_per_s = 100000;
    EXPECT(nodes[0].client, "COPY large copied", "1");
    EXPECT(nodes[1].client, "BF.EXISTS copied pear", "-STALE ...");
    cr_assert(server_logged(&nodes[1], "giving up the lease to fetch"));
    link.bytes_per_s = 0;
    EVENTUALLY(strcmp(ask(nodes[1].client, "BF.EXISTS copied pear"), "1") == 0);
    nodes_stop(nodes, 2);
    proxy_stop(&link);
    redis_stop(&engine);
}

Test(fleet_leases, checks_go_on_while_the_engine_is_full)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, NULL);
    EXPECT(node.client, "BF.ADD seen pear", "1");
    cr_assert_str_eq(ask_engine(&engine, "CONFIG SET maxmemory 1"), "+OK");
    EXPECT(node.client, "BF.ADD seen plum", "-STALE ...");
    const char *const before =
        scratch_text("%s", ask_engine(&engine, "HVALS tamis:{tamis}:renewals"));
    EVENTUALLY(strcmp(ask_engine(&engine, "HVALS tamis:{tamis}:renewals"), before) != 0);
    EVENTUALLY(strcmp(ask(node.client, "BF.MEXISTS seen pear plum"), "[1, 0]") == 0);
    server_stop(&node);
    redis_stop(&engine);
}

Test(fleet_leases, a_node_that_cannot_read_the_log_stops_renewing)
{
    struct redis engine = redis_start(NULL);
    cr_assert_str_eq(ask_engine(&engine, "ACL SETUSER other on >word ~* +@all"), "+OK");
    const char *const url = scratch_text("redis://other:word@127.0.0.1:%u", engine.port);
    const char *const *const flags = STRINGS("--fleet-max-lag", "5");
    struct test_server nodes[] = {node_start(engine.url, flags), node_start(url, flags)};
    cr_assert_str_eq(ask_engine(&engine, "ACL SETUSER other -xread"), "+OK");
    EVENTUALLY(server_logged(&nodes[1], "cannot follow the fleet"));
    EXPECT(nodes[0].client, "BF.ADD seen pear", "1");
    EXPECT(nodes[1].client, "BF.EXISTS seen pear", "-STALE ...");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* The state names another server, as it does on a replica that has just been promoted. */
Test(fleet_leases, leases_are_outwaited_however_often_a_term_has_been_seen_closed)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, NULL);
    ask_engine(&engine, "HSET tamis:{tamis}:repair node 1 rank 1");
    EVENTUALLY(text_matches(ask(node.client, "BF.EXISTS seen pear"), "-STALE ..."));
    ask_engine(&engine, "DEL tamis:{tamis}:repair");
    EVENTUALLY(strcmp(ask(node.client, "BF.EXISTS seen pear"), "0") == 0);

    const uint64_t closed_ms = clock_steady_ms();
    ask_engine(&engine, "HSET " FLEET_STATE " server 1");
    EVENTUALLY(strcmp(ask_engine(&engine, "HGET " FLEET_STATE " server"), "\"1\"") != 0);
    cr_assert_geq(clock_steady_ms() - closed_ms, LEASE_MS);
    server_stop(&node);
    redis_stop(&engine);
}

/* A call on a connection that has timed out can still arrive, after those on the next. */
Test(fleet_leases, late_calls_neither_end_a_newer_lease_nor_grant_one_in_a_newer_term)
{
    struct redis server = redis_start(NULL);
    char url[64], name[] = "tamis";
    snprintf(url, sizeof url, "%s", server.url);
    const struct settings settings = {.fleet_url = url, .fleet_name = name, .fleet_max_lag_s = 30};
    struct engine engine;
    struct error error;
    cr_assert(engine_init(&engine, &settings, &error));
    struct engine_connection *const connection = engine_connection_create(&engine);
    struct log_state state;
    cr_assert(engine_connect(connection, &error) && engine_log_create(connection, 0, &error) &&
              engine_log_inspect(connection, (struct entry_id){0}, (struct term_position){0},
                                 &state, &error));
    const uint64_t term = timeline_last_term(&state.timeline);

    uint64_t head = 0;
    cr_assert(lease_renew(connection, (struct renewal){7, 1}, (struct term_position){term + 1, 1},
                          &head, &error));
    cr_assert_eq(head, 0);
    cr_assert(lease_renew(connection, (struct renewal){7, 2}, (struct term_position){term, 1},
                          &head, &error));
    cr_assert(lease_release(connection, (struct renewal){7, 1}, &error));
    cr_assert_eq(count_readers(&server), 1);
    cr_assert(lease_release(connection, (struct renewal){7, 2}, &error));
    cr_assert_eq(count_readers(&server), 0);
    engine_connection_destroy(connection);
    engine_fini(&engine);
    redis_stop(&server);
}

static struct test_server node_with_clock(const char *url, const struct test_clock *clock)
{
    struct test_server node = server_prepare();
    server_launch(&node, STRINGS("--fleet-url", url), clock->env);
    server_await(&node);
    return node;
}

/* The wall clock is left as it is: it tells nothing about a renewal that was sent before the
 * suspend and is answered after it. */
Test(fleet_leases, a_lease_runs_out_during_a_suspend)
{
    struct redis engine = redis_start(NULL);
    const struct test_clock clock = test_clock_create(clock_wall_ms());
    struct test_server node = node_with_clock(engine.url, &clock);
    EVENTUALLY(strcmp(ask(node.client, "BF.EXISTS seen pear"), "0") == 0);
    kill(engine.pid, SIGSTOP);
    *clock.suspended_s = 3600;
    EXPECT(node.client, "BF.EXISTS seen pear", "-STALE ...");
    kill(engine.pid, SIGCONT);
    nodes_settle(&node, 1);
    server_stop(&node);
    redis_stop(&engine);
}

/* A node whose clock is ahead is in the place of one that a PERSIST has not reached yet. */
Test(fleet_leases, a_key_is_checked_until_the_log_has_expired_it)
{
    struct redis engine = redis_start(NULL);
    const struct test_clock clock = test_clock_create(clock_wall_ms() + 7200000);
    struct test_server nodes[] = {node_start(engine.url, NULL),
                                  node_with_clock(engine.url, &clock)};
    EXPECT(nodes[0].client, "CF.ADD ids pear", "1");
    EXPECT(nodes[0].client, "EXPIRE ids 3600", "1");
    EXPECT(nodes[1].client, "CF.EXISTS ids pear", "1");
    EXPECT(nodes[1].client, "CF.COUNT ids pear", "1");
    EXPECT(nodes[0].client, "PERSIST ids", "1");
    EXPECT(nodes[1].client, "CF.EXISTS ids pear", "1");
    EXPECT(nodes[0].client, "EXPIRE ids -1", "1");
    EXPECT(nodes[1].client, "CF.EXISTS ids pear", "0");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* Where the steady clock misses a suspend, the wall clock still passes the deadline. */
Test(fleet_leases, a_lease_that_ended_during_a_suspend_stays_ended)
{
    struct trust trust = {0};
    const uint64_t end_ms = clock_steady_ms() + 60000;
    trust_until(&trust, end_ms);
    cr_assert_eq(trust_readiness(&trust, clock_wall_ms()), READINESS_READY);
    trust.until_wall_ms -= 3600000;
    trust_until(&trust, end_ms);
    cr_assert_eq(trust_readiness(&trust, clock_wall_ms()), READINESS_STALE);
}

/* Nodes of version 1 keep no terms, and go on appending while the fleet is closed. */
Test(fleet_leases, a_fleet_opens_although_older_nodes_never_stop_writing)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, NULL);
    EXPECT(node.client, "BF.ADD seen pear", "1");
    server_stop(&node);
    redisContext *const older = engine_client(&engine);
    EXPECT(older, "HDEL " FLEET_STATE " term server", "2");

    struct proxy link;
    proxy_start(&link, engine.port);
    link.delay_ms = 100;
    node = server_prepare();
    node_launch(&node, link.url, STRINGS("--fleet-max-lag", "30"));
    struct buffer batch = {0};
    batch_begin(&batch, 7);
    batch_end(&batch);
    EVENTUALLY((engine_append(older, buffer_bytes(&batch)),
                ask_integer(older, "HEXISTS " FLEET_STATE " term") == 1));
    link.delay_ms = 0;
    server_await(&node);
    EVENTUALLY(strcmp(ask(node.client, "BF.MEXISTS seen pear plum"), "[1, 0]") == 0);
    cr_assert_eq(info_number(node.client, "fleet_loads"), 1);
    buffer_fini(&batch);
    redisFree(older);
    server_stop(&node);
    proxy_stop(&link);
    redis_stop(&engine);
}
