/* `tamis load --from` and `tamis migrate` against real clusters and replicas: they read every key,
 * or they fail. */
#include <signal.h>

#include "tests/support/dumps.h"
#include "tests/support/redis.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(redis_source);

enum { N_PRIMARIES = 3, N_NODES = N_PRIMARIES + 1, N_KEYS = 300 };

/* A Redis with a connection, and two users besides the default one. */
struct node {
    struct redis redis;
    redisContext *client;
    uint16_t bus_port;
};

static struct node node_start(const char *const arguments[])
{
    struct node node = {redis_start(arguments)};
    node.client = redisConnect("127.0.0.1", node.redis.port);
    EXPECT(node.client, "ACL SETUSER reader on >pw ~* +@read", "+OK");
    EXPECT(node.client, "ACL SETUSER narrow on >pw ~user:* +@read", "+OK");
    EXPECT(node.client, "CONFIG SET repl-diskless-sync-delay 0", "+OK");
    return node;
}

static void node_kill(struct node *node)
{
    redisFree(node->client);
    redis_kill(&node->redis);
}

static const char *url_of(const struct node *node, const char *user)
{
    return scratch_text("redis://%s127.0.0.1:%u", user, node->redis.port);
}

static bool says(const struct node *node, const char *command, const char *text)
{
    return strstr(ask(node->client, "%s", command), text) != NULL;
}

static const char *id_of(const struct node *node)
{
    return scratch_text("%.40s", ask(node->client, "CLUSTER MYID") + 1);
}

/* The last node is a replica of the first. */
static void cluster_start(struct node nodes[N_NODES])
{
    static const char *const slots[N_PRIMARIES] = {"0 99 5000 9999", "100 4999", "10000 16383"};
    for (size_t i = 0; i < N_NODES; i++) {
        const uint16_t bus_port = free_port();
        nodes[i] = node_start(STRINGS("--cluster-enabled", "yes", "--cluster-node-timeout",
                                      "600000", "--cluster-port", scratch_text("%u", bus_port)));
        nodes[i].bus_port = bus_port;
        EXPECT(nodes[i].client, scratch_text("CLUSTER SET-CONFIG-EPOCH %zu", i + 1), "+OK");
        if (i < N_PRIMARIES)
            EXPECT(nodes[i].client, scratch_text("CLUSTER ADDSLOTSRANGE %s", slots[i]), "+OK");
        for (size_t j = 0; j < i; j++)
            EXPECT(nodes[i].client,
                   scratch_text("CLUSTER MEET 127.0.0.1 %u %u", nodes[j].redis.port,
                                nodes[j].bus_port),
                   "+OK");
    }
    for (size_t i = 0; i < N_NODES; i++)
        EVENTUALLY(says(&nodes[i], "CLUSTER INFO", "cluster_state:ok"));
    EXPECT(nodes[N_PRIMARIES].client, scratch_text("CLUSTER REPLICATE %s", id_of(&nodes[0])),
           "+OK");
    for (unsigned key = 0; key < N_KEYS; key++) {
        for (size_t i = 0; i < N_PRIMARIES; i++)
            ask(nodes[i].client, "SET user:%u x", key); /* All but one redirect it. */
    }
}

static void expect_run(const char *const argv[], int status, const char *err)
{
    struct process_result result = process_run(argv, NULL, NO_INPUT);
    EXPECT_TEXT(result.err.data, err);
    cr_assert_eq(result.status, status, "%s", result.err.data);
    process_result_fini(&result);
}

#define LOAD(server, from)                                                                         \
    STRINGS(built("tamis"), "load", "users", "--url", (server)->url, "--from", (from), "--match",  \
            "user:*", "--error", "1e-9")

static void expect_all_read(const struct test_server *server, const char *from)
{
    ask(server->client, "DEL users");
    expect_run(LOAD(server, from), 0, "Read 300 keys, stored 300 items...");
    cr_assert_eq(ask_range(server->client, "XF.MEXISTS users", "user:", 0, N_KEYS), N_KEYS);
    expect_run(STRINGS(built("tamis"), "migrate", "--url", server->url, "--from", from, "--match",
                       "user:*"),
               0, "...300 keys of other types skipped.\n");
}

/* The set that an earlier load left must still be whole. */
static void expect_refused(const struct test_server *server, const char *from, const char *cause)
{
    expect_run(LOAD(server, from), 1,
               scratch_text("%sNothing was published to \"users\".\n", cause));
    cr_assert_eq(ask_range(server->client, "XF.MEXISTS users", "user:", 0, N_KEYS), N_KEYS);
    expect_run(STRINGS(built("tamis"), "migrate", "--url", server->url, "--from", from), 1, cause);
}

/* Holds the loader up at the last primary, when it has made its map and read the others. */
static void expect_late_move_noticed(const struct test_server *server,
                                     const struct node nodes[N_NODES])
{
    const struct node *const last = &nodes[N_PRIMARIES - 1];
    const char *const output = scratch_write("output", bytes_of(""));
    const char *const move = scratch_text("CLUSTER SETSLOT 16383 MIGRATING %s", id_of(&nodes[0]));
    EXPECT(nodes[1].client, "CONFIG RESETSTAT", "+OK");
    kill(last->redis.pid, SIGSTOP);
    const pid_t loader = process_start(LOAD(server, nodes[0].redis.url), NULL, output);
    EVENTUALLY(says(&nodes[1], "INFO commandstats", "cmdstat_scan"));
    kill(loader, SIGSTOP);
    kill(last->redis.pid, SIGCONT);
    EXPECT(last->client, move, "+OK");
    cr_assert_eq(process_stop(loader, SIGCONT), 1);
    struct buffer said = file_contents(output);
    EXPECT_TEXT(said.data, "...slots are moving...ASK 16383...Nothing was published...");
    buffer_fini(&said);
    EXPECT(last->client, "CLUSTER SETSLOT 16383 STABLE", "+OK");
}

Test(redis_source, every_primary_of_a_cluster_is_read_or_the_run_fails)
{
    struct node nodes[N_NODES];
    cluster_start(nodes);
    struct test_server server = server_start(NULL);
    expect_all_read(&server, url_of(&nodes[0], ""));
    expect_all_read(&server, url_of(&nodes[1], "reader:pw@"));
    expect_all_read(&server, url_of(&nodes[N_PRIMARIES], "narrow:pw@"));

    EXPECT(nodes[0].client, "CONFIG SET cluster-preferred-endpoint-type unknown-endpoint", "+OK");
    expect_all_read(&server, url_of(&nodes[0], "reader:pw@"));

    const char *const from = url_of(&nodes[0], "reader:pw@");
    EXPECT(nodes[1].client, scratch_text("CLUSTER SETSLOT 100 MIGRATING %s", id_of(&nodes[2])),
           "+OK");
    expect_refused(&server, from, "...slots are moving...ASK 100 ...");
    EXPECT(nodes[1].client, "CLUSTER SETSLOT 100 STABLE", "+OK");
    expect_late_move_noticed(&server, nodes);

    EXPECT(nodes[0].client, "ACL SETUSER scanner on >pw ~* +scan", "+OK");
    expect_refused(&server, url_of(&nodes[0], "scanner:pw@"), "...every primary...NOPERM...");

    node_kill(&nodes[2]);
    expect_refused(&server, from, scratch_text("...:%u: cannot connect...", nodes[2].redis.port));
    for (size_t i = 0; i < N_NODES; i++) {
        if (i != 2)
            node_kill(&nodes[i]);
    }
    server_stop(&server);
}

Test(redis_source, a_replica_is_read_only_while_its_link_is_known_to_be_up)
{
    struct node primary = node_start(NULL);
    struct node replica = node_start(NULL);
    struct test_server server = server_start(NULL);
    for (unsigned key = 0; key < N_KEYS; key++)
        EXPECT(primary.client, scratch_text("SET user:%u x", key), "+OK");
    EXPECT(replica.client, scratch_text("REPLICAOF 127.0.0.1 %u", primary.redis.port), "+OK");
    EVENTUALLY(says(&replica, "INFO replication", "master_link_status:up"));

    expect_all_read(&server, scratch_text("%s/0", url_of(&primary, "reader:pw@")));
    expect_all_read(&server, url_of(&replica, ""));
    expect_refused(&server, url_of(&replica, "reader:pw@"), "...is a replica...+info\n...");

    node_kill(&primary);
    EVENTUALLY(says(&replica, "INFO replication", "master_link_status:down"));
    expect_refused(&server, url_of(&replica, ""), "...link to its primary is down...");
    node_kill(&replica);
    server_stop(&server);
}

Test(redis_source, a_server_that_will_not_say_what_it_is_is_refused)
{
    struct redis redis =
        redis_start(STRINGS("--rename-command", "INFO", "", "--rename-command", "HELLO", ""));
    struct test_server server = server_start(NULL);
    expect_run(LOAD(&server, redis.url), 1, "...refuses both INFO and HELLO...");
    server_stop(&server);
    redis_stop(&redis);
}
