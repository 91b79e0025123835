/* Repairs of a fleet that has gone on without the lost entries, or is about to. */
#include <signal.h>
#include <stdio.h>

#include "server/fleet/batch.h"
#include "server/fleet/timeline.h"
#include "server/log/record.h"
#include "tests/support/fleet.h"
#include "tests/support/suite.h"

SUITE(fleet_merge);

#define FLAGS STRINGS("--hash-seed", "5", "--fleet-max-lag", "10")
#define SUSPECT "-STALE the fleet has lost writes..."

/* Makes sure that the node gets no later entry, not even one that waits in its socket. */
static void freeze(const struct test_server *node, const struct redis *engine)
{
    kill(node->pid, SIGSTOP);
    ask_engine(engine, "CLIENT KILL TYPE normal");
}

static void freeze_and_roll_back(const struct test_server *node, struct redis *engine)
{
    kill(node->pid, SIGSTOP);
    redis_kill(engine);
    redis_start_again(engine, NULL);
}

static void wake_and_await_repair(struct test_server *node)
{
    kill(node->pid, SIGCONT);
    EVENTUALLY(info_number(node->client, "fleet_repairs") == 1);
    EVENTUALLY(strcmp(ask(node->client, "PING"), "+PONG") == 0);
}

/* Only the node that loaded a filter can rebuild it, and that one misses the add. */
Test(fleet_merge, a_rebuild_that_was_made_without_the_lost_adds_is_given_up)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, FLAGS);
    EXPECT(nodes[0].client, "XF.LOAD banned BITS 32 KEEP ITEMS a", "1");
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    freeze(&nodes[0], &engine);
    EVENTUALLY(strcmp(ask(nodes[1].client, "XF.ADD banned lost"), "1") == 0);
    freeze_and_roll_back(&nodes[1], &engine);

    kill(nodes[0].pid, SIGCONT);
    nodes_settle(nodes, 1);
    EXPECT(nodes[0].client, "XF.ADD banned later", "1");
    EXPECT(nodes[0].client, "XF.REBUILD banned", "2");
    wake_and_await_repair(&nodes[1]);
    EXPECT(nodes[1].client, "XF.MEXISTS banned a lost later never", "[1, 1, 1, 0]");
    nodes_expect_identical(nodes, 2);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* Appends the entry by which a node would begin a long rebuild. */
static void open_rebuild(const struct redis *engine, const char *key)
{
    const struct change open = {CHANGE_OPEN, CHANGE_REBUILD, bytes_of(key), .token = 1};
    struct buffer batch = {0};
    batch_begin(&batch, 1);
    const size_t start = batch_begin_part(&batch, false, 1);
    record_append(&(struct record_writer){0}, &open, &batch);
    cr_assert_eq(batch_end_part(&batch, start), STATUS_OK);
    batch_end(&batch);
    redisContext *const client = engine_client(engine);
    engine_append(client, buffer_bytes(&batch));
    redisFree(client);
    buffer_fini(&batch);
}

Test(fleet_merge, a_rebuild_that_is_still_running_is_given_up_too)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {node_start(engine.url, FLAGS)};
    EXPECT(nodes[0].client, "XF.LOAD banned NOKEEP ITEMS a", "1");
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    EXPECT(nodes[0].client, "XF.ADD banned lost", "1");
    freeze_and_roll_back(&nodes[0], &engine);

    nodes[1] = node_start(engine.url, FLAGS);
    open_rebuild(&engine, "banned");
    EVENTUALLY(text_matches(ask(nodes[1].client, "XF.INFO banned"), "...building..."));
    wake_and_await_repair(&nodes[0]);
    EXPECT(nodes[0].client, "XF.INFO banned", "...ready...");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* The block is skipped, since `seeded` comes back with another seed than it was hashed for. */
Test(fleet_merge, a_key_that_a_skipped_block_created_is_not_denied)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {node_start(engine.url, FLAGS)};
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    EXPECT(nodes[0].client, "BF.RESERVE seeded 0.01 100 SEED 7", "+OK");
    freeze_and_roll_back(&nodes[0], &engine);

    nodes[1] = node_start(engine.url, FLAGS);
    EXPECT(nodes[1].client, "MULTI", "+OK");
    EXPECT(nodes[1].client, "BF.ADD seeded pear", "+QUEUED");
    EXPECT(nodes[1].client, "BF.ADD created pear", "+QUEUED");
    EXPECT(nodes[1].client, "EXEC", "[1, 1]");
    wake_and_await_repair(&nodes[0]);
    EXPECT(nodes[0].client, "BF.EXISTS created pear", SUSPECT);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* Each of two clients is told that it stored a copy, and so may delete one. */
Test(fleet_merge, a_conditional_add_that_stored_a_copy_still_does)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {node_start(engine.url, FLAGS)};
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    EXPECT(nodes[0].client, "CF.ADDNX ids pear", "1");
    freeze_and_roll_back(&nodes[0], &engine);

    nodes[1] = node_start(engine.url, FLAGS);
    EXPECT(nodes[1].client, "CF.ADDNX ids pear", "1");
    EXPECT(nodes[1].client, "CF.DEL ids pear", "1");
    wake_and_await_repair(&nodes[0]);
    EXPECT(nodes[0].client, "CF.COUNT ids pear", "1");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet_merge, a_load_that_was_made_without_the_lost_adds_keeps_them)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {node_start(engine.url, FLAGS)};
    EXPECT(nodes[0].client, "XF.LOAD banned BITS 32 ITEMS old", "1");
    EXPECT(nodes[0].client, "XF.MADD banned recent undone", "[1, 1]");
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    EXPECT(nodes[0].client, "XF.ADD banned lost", "1");
    freeze_and_roll_back(&nodes[0], &engine);

    nodes[1] = node_start(engine.url, FLAGS);
    EXPECT(nodes[1].client, "XF.BEGIN banned u KEEPADDS", "+OK");
    EXPECT(nodes[1].client, "XF.DEL banned undone", "1");
    EXPECT(nodes[1].client, "XF.LOAD banned SINCE u ITEMS new", "3");
    wake_and_await_repair(&nodes[0]);
    EXPECT(nodes[0].client, "XF.MEXISTS banned new recent lost old undone", "[1, 1, 1, 0, 0]");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* The node that stays up misses the adds, which the uploads were to keep. */
Test(fleet_merge, a_declared_loss_cancels_the_loads_that_are_open)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, FLAGS);
    redisContext *const client = nodes[0].client;
    EXPECT(client, "XF.LOAD banned BITS 32 ITEMS a", "1");
    EXPECT(client, "XF.BEGIN banned u", "+OK");
    EXPECT(client, "XF.BEGIN first u", "+OK");
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    freeze(&nodes[0], &engine);
    EVENTUALLY(strcmp(ask(nodes[1].client, "XF.ADD banned lost"), "1") == 0);
    EXPECT(nodes[1].client, "XF.ADD first lost", "1");
    server_kill(&nodes[1]);
    freeze_and_roll_back(&nodes[0], &engine);
    kill(nodes[0].pid, SIGCONT);
    node_restart(&nodes[1], engine.url, FLAGS);
    EVENTUALLY(text_matches(ask(client, "XF.EXISTS banned lost"), SUSPECT));

    EXPECT(client, "XF.LOAD banned SINCE u ITEMS b", "-ERR no upload ...");
    EXPECT(client, "XF.LOAD first SINCE u ITEMS b", "-ERR no upload ...");
    EXPECT(client, "BF.EXISTS banned lost", SUSPECT);
    EXPECT(client, "BF.EXISTS first lost", SUSPECT);
    EXPECT(client, "XF.LOAD banned ITEMS b lost", "2");
    EXPECT(client, "XF.MEXISTS banned lost a", "[1, 0]");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* The skipped block makes `first` suspect, which cancels the load that was to create it. */
Test(fleet_merge, a_key_whose_first_load_the_merge_cancelled_is_not_denied)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {node_start(engine.url, FLAGS)};
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    EXPECT(nodes[0].client, "BF.RESERVE seeded 0.01 100 SEED 7", "+OK");
    freeze_and_roll_back(&nodes[0], &engine);

    nodes[1] = node_start(engine.url, FLAGS);
    EXPECT(nodes[1].client, "XF.BEGIN first u", "+OK");
    EXPECT(nodes[1].client, "MULTI", "+OK");
    EXPECT(nodes[1].client, "BF.ADD seeded pear", "+QUEUED");
    EXPECT(nodes[1].client, "XF.ADD first pear", "+QUEUED");
    EXPECT(nodes[1].client, "EXEC", "[1, 1]");
    EXPECT(nodes[1].client, "XF.LOAD first BITS 32 SINCE u ITEMS plum", "1");
    wake_and_await_repair(&nodes[0]);
    EXPECT(nodes[0].client, "BF.EXISTS first pear", SUSPECT);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* The engine loses some removals, and then comes back with them but without the adds that followed.
 * The node that stays up never had the removals, and so applies them last. */
Test(fleet_merge, removals_that_come_back_do_not_undo_later_adds)
{
    struct redis engine = redis_start(NULL);
    const char *const file = scratch_text("%s/dump.rdb", engine.dir);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, FLAGS);
    redisContext *const client = nodes[0].client;
    EXPECT(client, "XF.LOAD banned BITS 32 ITEMS pear", "1");
    EXPECT(client, "XF.LOAD loaded BITS 32 ITEMS old", "1");
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    cr_assert_eq(rename(file, scratch_path("early")), 0);
    freeze(&nodes[0], &engine);
    EVENTUALLY(strcmp(ask(nodes[1].client, "XF.ADD banned early"), "1") == 0);
    EXPECT(nodes[1].client, "XF.DEL banned pear", "1");
    EXPECT(nodes[1].client, "EXPIRE banned 3600", "1");
    EXPECT(nodes[1].client, "BF.ADD seen old", "1");
    EXPECT(nodes[1].client, "DEL seen", "1");
    EXPECT(nodes[1].client, "XF.LOAD loaded ITEMS new", "1");
    server_kill(&nodes[1]);
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    cr_assert_eq(rename(file, scratch_path("late")), 0);

    cr_assert_eq(rename(scratch_path("early"), file), 0);
    freeze_and_roll_back(&nodes[0], &engine);
    kill(nodes[0].pid, SIGCONT);
    nodes_settle(nodes, 1);
    EXPECT(client, "XF.ADD banned pear", "0");
    EXPECT(client, "BF.ADD seen pear", "1");
    EXPECT(client, "XF.ADD loaded pear", "1");

    cr_assert_eq(rename(scratch_path("late"), file), 0);
    freeze_and_roll_back(&nodes[0], &engine);
    wake_and_await_repair(&nodes[0]);
    EXPECT(client, "XF.MEXISTS banned early pear never", "[1, 1, 0]");
    EXPECT(client, "TTL banned", "-1");
    EXPECT(client, "BF.MEXISTS seen pear never", "[1, 0]");
    EXPECT(client, "XF.EXISTS loaded pear", SUSPECT);
    nodes_stop(nodes, 1);
    redis_stop(&engine);
}

static uint64_t last_acknowledged(const struct test_server *node)
{
    struct buffer file = file_contents(scratch_text("%s/acknowledged-tamis", node->dir));
    struct term_position entry = {0};
    cr_assert_eq(file.size, sizeof entry);
    memcpy(&entry, file.data, sizeof entry);
    buffer_fini(&file);
    return entry.position;
}

/* Of three adds, the first node has one and the second has two. Only the first learns that the last
 * was acknowledged, so its repair makes the filters suspect. */
Test(fleet_merge, a_second_repair_keeps_the_suspicion_of_the_first)
{
    struct redis engine = redis_start(NULL);
    cr_assert_str_eq(ask_engine(&engine, "ACL SETUSER other on >word ~* +@all"), "+OK");
    const char *const url = scratch_text("redis://other:word@127.0.0.1:%u", engine.port);
    struct test_server nodes[] = {node_start(url, FLAGS), node_start(engine.url, FLAGS),
                                  node_start(engine.url, FLAGS)};
    cr_assert_str_eq(ask_engine(&engine, "SAVE"), "+OK");
    EXPECT(nodes[2].client, "XF.LOAD banned BITS 32 ITEMS first", "1");
    nodes_settle(nodes, 2);
    cr_assert_str_eq(ask_engine(&engine, "ACL SETUSER other -xread"), "+OK");
    EVENTUALLY(server_logged(&nodes[0], "cannot follow the fleet"));
    EXPECT(nodes[2].client, "XF.ADD banned second", "1");
    EVENTUALLY(strcmp(ask(nodes[1].client, "XF.EXISTS banned second"), "1") == 0);
    freeze(&nodes[1], &engine);
    EVENTUALLY(strcmp(ask(nodes[2].client, "XF.ADD banned third"), "1") == 0);
    EVENTUALLY(last_acknowledged(&nodes[0]) == last_acknowledged(&nodes[2]));
    server_kill(&nodes[2]);

    freeze_and_roll_back(&nodes[0], &engine);
    cr_assert_str_eq(ask_engine(&engine, "ACL SETUSER other on >word ~* +@all"), "+OK");
    wake_and_await_repair(&nodes[0]);
    EXPECT(nodes[0].client, "XF.EXISTS banned third", SUSPECT);
    wake_and_await_repair(&nodes[1]);
    EXPECT(nodes[1].client, "XF.EXISTS banned third", SUSPECT);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet_merge, a_newcomer_founds_no_empty_fleet_while_the_old_nodes_reconnect)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2] = {node_start(engine.url, NULL), server_prepare()};
    EXPECT(nodes[0].client, "BF.ADD seen pear", "1");
    kill(nodes[0].pid, SIGSTOP);
    redis_kill(&engine);
    redis_start_again(&engine, NULL);
    node_launch(&nodes[1], engine.url, NULL);
    EVENTUALLY(text_matches(ask_engine(&engine, "INFO commandstats"), "...cmdstat_eval..."));
    kill(nodes[0].pid, SIGCONT);
    server_await(&nodes[1]);

    const char *answer = NULL;
    EVENTUALLY((answer = ask(nodes[1].client, "BF.EXISTS seen pear"))[0] != '-');
    cr_assert_str_eq(answer, "1");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet_merge, a_full_timeline_tells_a_lost_term_from_a_forgotten_one)
{
    struct timeline timeline = {0};
    for (uint64_t term = 1; term <= 100; term++)
        timeline_begin_term(&timeline, term, 10 * term);
    cr_assert(timeline_accounts_for(&timeline, (struct term_position){3, 35}));
    cr_assert_not(timeline_accounts_for(&timeline, (struct term_position){101, 1015}));
}
