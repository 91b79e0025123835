/* A fleet whose engine is a Redis Cluster. */
#include "server/fleet/cluster.h"
#include "tests/support/fleet_traffic.h"
#include "tests/support/suite.h"

SUITE(fleet_cluster);

Test(fleet_cluster, redirections)
{
    struct endpoint node = {"asked", 1};
    cr_assert_eq(cluster_redirection("MOVED 7 :2", &node), REDIRECTION_MOVED);
    cr_assert(endpoint_equal(&node, &(struct endpoint){"asked", 2}));
    cr_assert_eq(cluster_redirection("MOVED 7 ::1:3", &node), REDIRECTION_MOVED);
    cr_assert_eq(cluster_redirection("ASK 7 other:4", &node), REDIRECTION_MIGRATING);
    const char *const *others =
        STRINGS("", "MOVED", "MOVED 7 ?:5", "MOVED 7 a:65536", "MOVED 7 a", "ASKING 7 a:6");
    for (; *others != NULL; others++)
        cr_assert_eq(cluster_redirection(*others, &node), REDIRECTION_NONE, "%s", *others);
    cr_assert(endpoint_equal(&node, &(struct endpoint){"::1", 3}));
}

/* Three masters, of which the first serves the fleet's slot, and a replica of that one. */
enum { OWNER, OTHER, THIRD, REPLICA, N_SERVERS };

struct test_cluster {
    struct redis servers[N_SERVERS];
    const char *ids[N_SERVERS];
    int slot;
};

static bool replies(const struct redis *server, const char *command, const char *pattern)
{
    return text_matches(ask_engine(server, command), pattern);
}

static void order(const struct redis *server, const char *command)
{
    const char *const reply = ask_engine(server, command);
    cr_assert_str_eq(reply, "+OK", "%s: %s", command, reply);
}

static void assign_slots(const struct test_cluster *cluster)
{
    order(&cluster->servers[OWNER], scratch_text("CLUSTER ADDSLOTS %d", cluster->slot));
    order(&cluster->servers[OTHER], scratch_text("CLUSTER ADDSLOTS %d", cluster->slot + 1));
    order(&cluster->servers[THIRD], scratch_text("CLUSTER ADDSLOTS %d", cluster->slot + 2));
    order(&cluster->servers[OWNER], scratch_text("CLUSTER ADDSLOTS %d", cluster->slot + 3));
}

static struct test_cluster start_cluster(void)
{
    struct test_cluster cluster;
    struct redis *const servers = cluster.servers;
    unsigned bus_ports[N_SERVERS];
    for (size_t i = 0; i < N_SERVERS; i++) {
        bus_ports[i] = free_port();
        servers[i] = redis_start(STRINGS("--cluster-enabled", "yes", "--cluster-port",
                                         scratch_text("%u", bus_ports[i]), "--cluster-node-timeout",
                                         "1500", "--cluster-require-full-coverage", "no",
                                         "--repl-diskless-sync", "no"));
        cluster.ids[i] = scratch_text("%.40s", ask_engine(&servers[i], "CLUSTER MYID") + 1);
        order(&servers[i], scratch_text("CLUSTER SET-CONFIG-EPOCH %zu", i + 1));
    }
    cluster.slot = (int)strtol(ask_engine(&servers[0], "CLUSTER KEYSLOT " FLEET_LOG), NULL, 10);
    assign_slots(&cluster);
    for (size_t i = 0; i < N_SERVERS; i++) {
        for (size_t j = 0; j < i; j++)
            order(&servers[i],
                  scratch_text("CLUSTER MEET 127.0.0.1 %u %u", servers[j].port, bus_ports[j]));
    }
    const char *const replicate = scratch_text("CLUSTER REPLICATE %s", cluster.ids[OWNER]);
    EVENTUALLY(replies(&servers[REPLICA], replicate, "+OK"));
    EVENTUALLY(replies(&servers[REPLICA], "INFO replication", "...master_link_status:up..."));
    for (size_t i = 0; i < N_SERVERS; i++) {
        EVENTUALLY(replies(&servers[i], "CLUSTER INFO", "...state:ok...slots_ok:4..."));
        EVENTUALLY(replies(&servers[i], "CLUSTER NODES", "...slave..."));
    }
    return cluster;
}

static void stop_cluster(struct test_cluster *cluster)
{
    for (size_t i = 0; i < N_SERVERS; i++) {
        if (cluster->servers[i].pid != 0)
            redis_kill(&cluster->servers[i]);
    }
}

/* Each names another kind of server: the slot's master, another master, and a replica. */
static void start_nodes(struct test_server nodes[3], const struct test_cluster *cluster)
{
    nodes[0] = node_start(cluster->servers[OWNER].url, NULL);
    nodes[1] = node_start(cluster->servers[OTHER].url, NULL);
    nodes[2] = node_start(cluster->servers[REPLICA].url, NULL);
}

static void finish(struct test_cluster *cluster, struct traffic *traffic, size_t master)
{
    struct test_server *const nodes = traffic->nodes;
    const char *const moved = scratch_text("fleet_engine:%s", cluster->servers[master].url);
    for (size_t i = 0; i < 3; i++)
        EVENTUALLY(strstr(ask(nodes[i].client, "INFO fleet"), moved) != NULL);
    traffic_await(traffic);
    traffic_verify(traffic);
    nodes_stop(nodes, 3);
    stop_cluster(cluster);
}

static void fail_over(bool master_dies)
{
    struct test_cluster cluster = start_cluster();
    struct test_server nodes[3];
    start_nodes(nodes, &cluster);
    struct traffic *const traffic = traffic_start(nodes, 3);
    if (master_dies)
        redis_kill(&cluster.servers[OWNER]);
    else
        order(&cluster.servers[REPLICA], "CLUSTER FAILOVER FORCE");
    finish(&cluster, traffic, REPLICA);
}

Test(fleet_cluster, nothing_acknowledged_is_lost_when_the_slots_master_dies)
{
    fail_over(true);
}

/* Unlike the usual manual failover, this one does not pause the old master's writes. */
Test(fleet_cluster, nothing_acknowledged_is_lost_in_a_forced_failover)
{
    fail_over(false);
}

static void migrate(const struct test_cluster *cluster, const char *key)
{
    const char *const reply =
        ask_engine(&cluster->servers[OWNER], scratch_text("MIGRATE 127.0.0.1 %u %s 0 10000",
                                                          cluster->servers[OTHER].port, key));
    cr_assert(reply[0] == '+', "%s", reply);
}

/* The move pauses with the log on one server and the state on the other. */
Test(fleet_cluster, a_move_of_the_slot_is_waited_out)
{
    struct test_cluster cluster = start_cluster();
    const struct redis *const servers = cluster.servers;
    const char *const set_slot = scratch_text("CLUSTER SETSLOT %d", cluster.slot);
    struct test_server nodes[3];
    start_nodes(nodes, &cluster);
    struct traffic *const traffic = traffic_start(nodes, 3);
    EXPECT(nodes[0].client, "SAVE", "+OK");

    order(&servers[OTHER], scratch_text("%s IMPORTING %s", set_slot, cluster.ids[OWNER]));
    order(&servers[OWNER], scratch_text("%s MIGRATING %s", set_slot, cluster.ids[OTHER]));
    migrate(&cluster, FLEET_LOG);
    for (size_t i = 0; i < 3; i++)
        EVENTUALLY(server_logged(&nodes[i], "the cluster is moving the fleet's slot"));
    redisContext *const owner = engine_client(&servers[OWNER]);
    redisReply *const keys = redisCommand(owner, "CLUSTER GETKEYSINSLOT %d 10000", cluster.slot);
    for (size_t i = 0; i < keys->elements; i++)
        migrate(&cluster, keys->element[i]->str);
    freeReplyObject(keys);
    EXPECT(owner, "DBSIZE", "0");
    redisFree(owner);
    order(&servers[OTHER], scratch_text("%s NODE %s", set_slot, cluster.ids[OTHER]));
    order(&servers[OWNER], scratch_text("%s NODE %s", set_slot, cluster.ids[OTHER]));

    nodes_settle(nodes, 3);
    for (size_t i = 0; i < 3; i++) {
        cr_assert_not(server_logged(&nodes[i], "has lost"));
        cr_assert_eq(info_number(nodes[i].client, "fleet_divergences"), 0);
    }
    finish(&cluster, traffic, OTHER);
}
