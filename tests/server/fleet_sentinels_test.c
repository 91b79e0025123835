/* Which master a node believes in, and when it may acknowledge a write, with three Sentinels. */
#include <unistd.h>

#include "server/fleet/majority.h"
#include "server/util/clock.h"
#include "tests/server/fleet_sites.h"
#include "tests/support/suite.h"

SUITE(fleet_sentinels);

enum { NOW_MS = 100000, OLD = 1, NEW = 2 };

/* That the master is the one on `port`, in the epoch of that number. */
static struct opinion opinion(uint16_t port, uint64_t age_ms)
{
    return (struct opinion){NOW_MS - age_ms, NOW_MS - age_ms, {"host", port}, port, false, 2, 3};
}

static struct majority of_three(struct opinion a, struct opinion b, struct opinion c)
{
    return majority_of((struct opinion[]){a, b, c}, 3, NOW_MS);
}

Test(fleet_sentinels, a_majority_is_of_the_listed_sentinels)
{
    const struct opinion silent = {0};
    cr_assert_eq(of_three(opinion(OLD, 0), silent, silent).agreed_ms, 0);
    cr_assert_eq(of_three(opinion(OLD, 0), opinion(NEW, 0), silent).agreed_ms, 0);
    cr_assert_eq(majority_of((struct opinion[]){opinion(OLD, 0), silent}, 2, NOW_MS).agreed_ms, 0);

    struct majority majority = of_three(opinion(OLD, 30), opinion(OLD, 10), opinion(OLD, 20));
    cr_assert_eq(majority.agreed_ms, NOW_MS - 20);
    cr_assert_eq(majority.unanimous_ms, NOW_MS - 30);
    cr_assert(majority.is_recent && !majority.is_contested);

    majority = of_three(opinion(NEW, 30), opinion(OLD, 10), opinion(NEW, 20));
    cr_assert_eq(majority.master.port, NEW);
    cr_assert_eq(majority.agreed_ms, NOW_MS - 30);
    cr_assert_not(majority.is_contested);

    cr_assert_not(of_three(opinion(OLD, 0), opinion(OLD, SENTINEL_TIMEOUT_MS), silent).is_recent);
}

Test(fleet_sentinels, one_sentinel_contests_the_master_for_as_long_as_it_answers)
{
    const struct opinion old = opinion(OLD, 0);
    struct opinion failing_over = old;
    failing_over.is_failing_over = true;
    cr_assert(of_three(old, old, failing_over).is_contested);
    cr_assert(of_three(old, old, opinion(NEW, 0)).is_contested);
    cr_assert_not(of_three(old, old, opinion(NEW, SENTINEL_TIMEOUT_MS)).is_contested);
}

Test(fleet_sentinels, a_promotion_is_ruled_out_by_all_sentinels_or_by_time)
{
    const struct opinion fresh = opinion(OLD, 0);
    struct majority majority = of_three(fresh, fresh, opinion(OLD, 50));
    cr_assert(majority_rules_out_promotion(&majority, NOW_MS - 50));
    cr_assert_not(majority_rules_out_promotion(&majority, NOW_MS - 49));

    struct opinion knows_a_fourth = fresh;
    knows_a_fourth.n_sentinels = 4;
    const struct opinion thirds[] = {{0}, knows_a_fourth};
    for (size_t i = 0; i < COUNT_OF(thirds); i++) {
        majority = of_three(fresh, fresh, thirds[i]);
        cr_assert(majority_rules_out_promotion(&majority, 0));
        cr_assert(majority_rules_out_promotion(&majority, NOW_MS - SENTINEL_NEWS_MS));
        cr_assert_not(majority_rules_out_promotion(&majority, NOW_MS - SENTINEL_NEWS_MS + 1));
    }
}

Test(fleet_sentinels, a_sentinel_has_one_vote)
{
    static struct engine_address address;
    struct error error;
    cr_assert_not(engine_address_parse("redis+sentinel://a,b,a:26379/main", &address, &error));
    cr_assert(text_matches(error.text, "it lists a Sentinel twice..."));
}

static struct link_selection to_sentinels(unsigned nodes, unsigned sentinels)
{
    return (struct link_selection){.from_nodes = nodes, .to_sentinels = sentinels};
}

static void fail_over_at(const struct redis *sentinel)
{
    EVENTUALLY(strcmp(ask_engine(sentinel, "SENTINEL FAILOVER main"), "+OK") == 0);
}

/* Adds items until the node has left that master, and returns a command that checks those which
 * were acknowledged. */
static struct buffer add_until_moved(struct test_server *node, const struct redis *master)
{
    const char *const old = scratch_text("fleet_engine:%s", master->url);
    static const char head[] = "BF.MEXISTS seen first";
    struct buffer check = {0};
    buffer_append(&check, head, strlen(head));
    for (unsigned n = 0; strstr(ask(node->client, "INFO fleet"), old) != NULL; n++) {
        const char *const item = scratch_text(" %u", n);
        if (ask(node->client, "BF.ADD seen%s", item)[0] != '-')
            buffer_append(&check, item, strlen(item));
        usleep(20 * 1000);
    }
    buffer_append(&check, "", 1);
    return check;
}

/* Gives it Redis's default periods, and has it take no slow server for dead. */
static void make_patient(const struct redis *sentinel)
{
    const char *const *command =
        STRINGS("SENTINEL DEBUG info-period 10000 ping-period 1000 publish-period 2000",
                "SENTINEL SET main down-after-milliseconds 30000 failover-timeout 30000");
    for (; *command != NULL; command++)
        cr_assert_str_eq(ask_engine(sentinel, *command), "+OK");
}

/* The Sentinel is far from the replicas too, so the others hear of the promotion late. */
Test(fleet_sentinels, a_failover_at_a_slow_sentinel_loses_nothing)
{
    struct sites *const sites = sites_start(NULL);
    for (size_t i = 0; i < N_SITES; i++)
        make_patient(&sites->sentinels[i]);
    sites_delay_links(sites, to_sentinels(ALL_SITES, SITE(1)), 1200);
    EXPECT(sites->nodes[0].client, "BF.INSERT seen CAPACITY 10000 ERROR 0.000001 ITEMS first",
           "[1]");
    const struct link_selection to_replicas = {.from_engines = SITE(1),
                                               .to_servers = SITE(1) | SITE(2)};
    sites_delay_links(sites, to_replicas, 3000);
    fail_over_at(&sites->sentinels[1]);
    struct buffer check = add_until_moved(&sites->nodes[0], &sites->servers[0]);
    sites_restore_links(sites);
    nodes_settle(sites->nodes, N_SITES);
    for (size_t i = 0; i < N_SITES; i++) {
        const char *const answers = ask(sites->nodes[i].client, "%s", check.data);
        cr_assert(answers[0] == '[' && strchr(answers, '0') == NULL, "%s", answers);
    }
    buffer_fini(&check);
    sites_stop(sites);
}

/* The replica is killed, but for all that the nodes can tell, the silent Sentinel has promoted it.
 */
Test(fleet_sentinels, writes_wait_when_a_replica_has_left_and_a_sentinel_is_silent)
{
    struct sites *const sites = sites_start(NULL);
    sites_set_links(sites, to_sentinels(ALL_SITES, SITE(2)), LINK_SILENT);
    nodes_settle(sites->nodes, N_SITES);
    server_stop(&sites->nodes[1]);

    uint64_t began_ms = clock_steady_ms();
    redis_kill(&sites->servers[2]);
    nodes_settle(&sites->nodes[0], 1);
    cr_assert_geq(clock_steady_ms() - began_ms, SENTINEL_NEWS_MS);

    began_ms = clock_steady_ms();
    sites_restart_node(sites, 1);
    nodes_settle(&sites->nodes[1], 1);
    cr_assert_geq(clock_steady_ms() - began_ms, SENTINEL_NEWS_MS);
    sites_restart_server(sites, 2, true);
    sites_stop(sites);
}

Test(fleet_sentinels, a_node_that_reaches_only_a_minority_stops_answering)
{
    struct sites *const sites = sites_start(NULL);
    redisContext *const client = sites->nodes[0].client;
    EXPECT(client, "CONFIG SET fleet-max-lag 2", "+OK");
    sites_set_links(sites, to_sentinels(SITE(0), SITE(1) | SITE(2)), LINK_CUT);
    EVENTUALLY(text_matches(ask(client, "BF.EXISTS seen pear"), "-STALE ..."));
    EVENTUALLY(server_logged(&sites->nodes[0], "no majority of the 3 listed Sentinels"));
    EXPECT(client, "BF.ADD seen pear", "-STALE ...");

    sites_set_links(sites, to_sentinels(SITE(0), SITE(1)), LINK_OPEN);
    nodes_settle(sites->nodes, 1);
    EXPECT(client, "BF.ADD seen pear", "1");
    sites_stop(sites);
}

/* Left to its timeout, the connection would last for half a minute. */
Test(fleet_sentinels, a_write_that_is_blocked_on_the_old_master_ends_with_the_failover)
{
    struct sites *const sites = sites_start(NULL);
    redisContext *const client = sites->nodes[0].client;
    EXPECT(client, "CONFIG SET fleet-max-lag 30", "+OK");
    for (size_t i = 0; i < N_SITES; i++)
        make_patient(&sites->sentinels[i]);
    struct proxy *const link = &sites->from_nodes[0].to_servers[sites_await_master(sites)];
    nodes_settle(sites->nodes, 1);
    link->stalls_at_append = true;
    redisAppendCommand(client, "CF.ADD once pear");
    cr_assert_eq(redisBufferWrite(client, &(int){0}), REDIS_OK);
    EVENTUALLY(link->is_black_hole);
    const uint64_t blocked_ms = clock_steady_ms();
    fail_over_at(&sites->sentinels[0]);

    void *reply = NULL;
    cr_assert_eq(redisGetReply(client, &reply), REDIS_OK);
    const char *const text = ((redisReply *)reply)->str;
    cr_assert(text != NULL && text_matches(text, "UNCERTAIN ..."));
    freeReplyObject(reply);
    cr_assert_lt(clock_steady_ms() - blocked_ms, 28000, "only the timeout ended the write");
    nodes_settle(sites->nodes, 1);
    EXPECT(client, "CF.ADD once plum", "1");
    EXPECT(client, "CF.MEXISTS once pear plum", "[0, 1]");
    sites_stop(sites);
}
