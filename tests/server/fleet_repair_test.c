/* An engine that loses entries, and nodes that bring them back. */
#include <signal.h>

#include "tests/support/fleet.h"
#include "tests/support/suite.h"

SUITE(fleet_repair);

static void save_engine(const struct redis *engine)
{
    cr_assert_str_eq(ask_engine(engine, "SAVE"), "+OK");
}

static void roll_back(struct redis *engine)
{
    redis_kill(engine);
    redis_start_again(engine, NULL);
}

static double sum_of(struct test_server *nodes, size_t n_nodes, const char *name)
{
    double sum = 0;
    for (size_t i = 0; i < n_nodes; i++)
        sum += info_number(nodes[i].client, name);
    return sum;
}

/* Waits for an answer, which must be the right one: the node may only be stale until then. */
static void expect_once_answered(redisContext *client, const char *command, const char *expected)
{
    const char *answer = NULL;
    EVENTUALLY(!text_matches(answer = ask(client, "%s", command), "-STALE this node ..."));
    cr_assert(text_matches(answer, expected), "%s gave %s", command, answer);
}

/* `twice` has two copies, of which the lost entries delete one. */
static void write_before_and_after_saving(const struct redis *engine, redisContext *client)
{
    EXPECT(client, "CF.INSERT ids ITEMS kept twice twice", "[1, 1, 1]");
    save_engine(engine);
    EXPECT(client, "CF.ADD ids lost", "1");
    EXPECT(client, "CF.DEL ids twice", "1");
    EXPECT(client, "BF.ADD created pear", "1");
}

static void expect_all_once(struct test_server *nodes, size_t n_nodes)
{
    nodes_expect_identical(nodes, n_nodes);
    for (size_t i = 0; i < n_nodes; i++) {
        expect_once_answered(nodes[i].client, "CF.COUNT ids kept", "1");
        expect_once_answered(nodes[i].client, "CF.COUNT ids lost", "1");
        expect_once_answered(nodes[i].client, "CF.COUNT ids twice", "1");
        expect_once_answered(nodes[i].client, "BF.MEXISTS created pear plum", "[1, 0]");
    }
}

Test(fleet_repair, recent_entries_are_put_back_and_nobody_reloads)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[3];
    nodes_start(nodes, 2, engine.url, NULL);
    write_before_and_after_saving(&engine, nodes[0].client);
    const double n_loads = sum_of(nodes, 2, "fleet_loads");
    roll_back(&engine);
    nodes[2] = node_start(engine.url, NULL);
    expect_once_answered(nodes[2].client, "CF.EXISTS ids lost", "1");
    expect_all_once(nodes, 3);
    cr_assert_eq(sum_of(nodes, 2, "fleet_loads"), n_loads);
    cr_assert_eq(sum_of(nodes, 3, "fleet_repairs"), 1);
    cr_assert_eq(sum_of(nodes, 3, "fleet_data_lost"), 0);
    nodes_stop(nodes, 3);
    redis_stop(&engine);
}

/* Neither a loaded filter nor a trimmed log can be put back entry by entry. */
Test(fleet_repair, the_node_that_is_furthest_ahead_writes_a_checkpoint)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[3];
    nodes_start(nodes, 2, engine.url, NULL);
    write_before_and_after_saving(&engine, nodes[0].client);
    EXPECT(nodes[0].client, "SAVE", "+OK");
    EXPECT(nodes[0].client, "XF.LOAD banned ITEMS a b", "2");
    EXPECT(nodes[0].client, "SAVE", "+OK");
    roll_back(&engine);
    nodes[2] = node_start(engine.url, NULL);
    expect_once_answered(nodes[2].client, "XF.MEXISTS banned a b", "[1, 1]");
    expect_all_once(nodes, 3);
    cr_assert_eq(info_number(nodes[0].client, "fleet_divergences"), 1);
    cr_assert_eq(sum_of(nodes, 3, "fleet_repairs"), 1);
    nodes_stop(nodes, 3);
    redis_stop(&engine);
}

Test(fleet_repair, an_engine_that_comes_back_empty_is_seeded_again)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[3];
    nodes_start(nodes, 2, engine.url, NULL);
    write_before_and_after_saving(&engine, nodes[0].client);
    cr_assert_str_eq(ask_engine(&engine, "FLUSHALL"), "+OK");
    EVENTUALLY(sum_of(nodes, 2, "fleet_repairs") == 1);
    nodes[2] = node_start(engine.url, NULL);
    expect_all_once(nodes, 3);
    nodes_stop(nodes, 3);
    redis_stop(&engine);
}

/* The only node that has the lost entries is frozen while a newcomer goes on without them. */
static void go_on_without(struct test_server nodes[static 2], struct redis *engine, bool is_emptied)
{
    const char *const *const flags = STRINGS("--hash-seed", "5");
    nodes[0] = node_start(engine->url, flags);
    write_before_and_after_saving(engine, nodes[0].client);
    EXPECT(nodes[0].client, "BF.RESERVE seeded 0.01 100 SEED 7", "+OK");
    kill(nodes[0].pid, SIGSTOP);
    if (is_emptied)
        ask_engine(engine, "FLUSHALL");
    else
        roll_back(engine);
    nodes[1] = node_start(engine->url, flags);
    EXPECT(nodes[1].client, "CF.INSERT ids ITEMS later later", "[1, 1]");
    EXPECT(nodes[1].client, "CF.DEL ids later", "1");
    EXPECT(nodes[1].client, "BF.ADD seeded pear", "1");
}

static void expect_merge(bool is_emptied)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    go_on_without(nodes, &engine, is_emptied);
    kill(nodes[0].pid, SIGCONT);
    EVENTUALLY(info_number(nodes[0].client, "fleet_repairs") == 1);
    nodes_settle(nodes, 2);
    for (size_t i = 0; i < 2; i++) {
        expect_once_answered(nodes[i].client, "CF.COUNT ids later", "1");
        /* The add was hashed for another seed than the filter that came back has. */
        expect_once_answered(nodes[i].client, "BF.EXISTS seeded pear", "-STALE the fleet has ...");
        expect_once_answered(nodes[i].client, "BF.EXISTS missing pear", "0");
    }
    EXPECT(nodes[0].client, "FLEET.ACCEPTLOSS", "+OK");
    expect_all_once(nodes, 2);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet_repair, a_node_that_wakes_late_merges_what_was_written_meanwhile)
{
    expect_merge(false);
}

Test(fleet_repair, it_also_merges_a_fleet_that_a_newcomer_founded)
{
    expect_merge(true);
}

#define SUSPECT "-STALE the fleet has lost writes..."

Test(fleet_repair, a_loss_that_no_node_can_repair_makes_filters_suspect_until_loaded_or_accepted)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {node_start(engine.url, NULL)};
    EXPECT(nodes[0].client, "XF.LOAD banned ITEMS a", "1");
    EXPECT(nodes[0].client, "FLEET.ACCEPTLOSS", "-ERR the fleet has no loss to accept");
    write_before_and_after_saving(&engine, nodes[0].client);
    server_kill(&nodes[0]);
    roll_back(&engine);
    node_restart(&nodes[0], engine.url, NULL);
    redisContext *const client = nodes[0].client;
    expect_once_answered(client, "CF.EXISTS ids lost", SUSPECT);
    EXPECT(client, "BF.EXISTS created pear", SUSPECT);
    EXPECT(client, "BF.ADD created plum", "1");
    EXPECT(client, "BF.EXISTS created pear", SUSPECT);
    EXPECT(client, "BF.MERGE merged created", SUSPECT);
    EXPECT(client, "RENAME ids renamed", "+OK");
    EXPECT(client, "COPY renamed copied", SUSPECT);
    EXPECT(client, "DUMP renamed", SUSPECT);
    EXPECT(client, "CF.SCANDUMP renamed 0", SUSPECT);
    EXPECT(client, "BACKUP 0", SUSPECT);
    EXPECT(client, "XF.LOAD banned BITS 32 ITEMS a b", "2");
    EXPECT(client, "SAVE", "+OK");

    nodes[1] = node_start(engine.url, STRINGS("--missing-filter", "present"));
    expect_once_answered(nodes[1].client, "XF.MEXISTS banned b c", "[1, 0]");
    EXPECT(nodes[1].client, "CF.EXISTS renamed lost", "1");
    cr_assert_eq(sum_of(nodes, 2, "fleet_data_lost"), 2);
    EXPECT(nodes[1].client, "FLEET.ACCEPTLOSS", "+OK");
    expect_once_answered(client, "CF.MEXISTS renamed kept lost", "[1, 0]");

    server_stop(&nodes[0]);
    node_restart(&nodes[0], engine.url, NULL);
    cr_assert_eq(sum_of(nodes, 2, "fleet_data_lost"), 0);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet_repair, a_node_that_has_what_was_written_off_ends_the_suspicion)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, NULL);
    write_before_and_after_saving(&engine, nodes[0].client);
    expect_once_answered(nodes[1].client, "BF.EXISTS created pear", "1");
    server_kill(&nodes[0]);
    kill(nodes[1].pid, SIGSTOP);
    roll_back(&engine);
    node_restart(&nodes[0], engine.url, NULL);
    expect_once_answered(nodes[0].client, "CF.EXISTS ids lost", SUSPECT);
    kill(nodes[1].pid, SIGCONT);
    EVENTUALLY(info_number(nodes[0].client, "fleet_data_lost") == 0);
    expect_all_once(nodes, 2);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet_repair, a_restart_that_loses_nothing_is_no_divergence)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, NULL);
    write_before_and_after_saving(&engine, nodes[0].client);
    server_kill(&nodes[0]);
    save_engine(&engine);
    roll_back(&engine);
    node_restart(&nodes[0], engine.url, NULL);
    expect_all_once(nodes, 2);
    cr_assert_eq(sum_of(nodes, 2, "fleet_divergences") + sum_of(nodes, 2, "fleet_repairs"), 0);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* The engine's file is from before FLEET.SEED, and holds the fleet that was replaced. */
Test(fleet_repair, a_fleet_that_was_replaced_does_not_come_back)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {node_start(engine.url, NULL), server_start(NULL)};
    EXPECT(nodes[0].client, "BF.ADD old pear", "1");
    save_engine(&engine);
    EXPECT(nodes[1].client, "BF.ADD new pear", "1");
    server_stop(&nodes[1]);
    node_restart_aside(&nodes[1], engine.url, "dir holds filters of its own");
    EXPECT(nodes[1].client, "FLEET.SEED REPLACE", "+OK");
    nodes_settle(nodes, 2);
    roll_back(&engine);
    EVENTUALLY(sum_of(nodes, 2, "fleet_repairs") == 1);
    nodes_expect_identical(nodes, 2);
    EXPECT(nodes[0].client, "KEYS *", "[\"new\"]");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}
