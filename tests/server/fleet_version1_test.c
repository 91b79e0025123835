/* A fleet that version 1 stored, which every later release must open. Never change or remake
 * tests/data/v1/fleet.rdb, which Redis 7.0 saved while two nodes of version 1.0.0 were running.
 *
 * Its checkpoint has two open loads, and a tail with adds, deletes, a block and an attachment. The
 * log after the checkpoint ends one of those loads and opens two more. It has attachments, a block
 * that was applied, and a block that was skipped and sent again. */
#include <stdio.h>

#include "tests/support/fleet.h"
#include "tests/support/suite.h"

SUITE(fleet_version1);

static struct redis start_engine_of_version1(void)
{
    struct redis engine = redis_prepare();
    struct buffer file = file_contents("tests/data/v1/fleet.rdb");
    const char *const path = scratch_write("dump.rdb", buffer_bytes(&file));
    buffer_fini(&file);
    cr_assert_eq(rename(path, scratch_text("%s/dump.rdb", engine.dir)), 0);
    redis_start_again(&engine, NULL);
    return engine;
}

/* The figures are those that version 1 gave. */
static void expect_filters_of_version1(redisContext *client)
{
    static const struct {
        const char *family, *key;
        uint64_t first, end, n_items;
    } filters[] = {
        {"BF", "bloom", 0, 600, 600},        {"BF", "copied", 0, 600, 600},
        {"BF", "window", 0, 600, 600},       {"BF", "counting", 1, 600, 599},
        {"BF", "large", 0, 20, 20},          {"BF", "renamed", 0, 1, 1},
        {"CF", "cuckoo", 1, 600, 602},       {"CF", "replaced", 0, 1, 1},
        {"XF", "xor", 1, 600, 599},          {"XF", "finished", 0, 30, 30},
        {"XF", "loaded-in-tail", 0, 50, 50}, {"XF", "reloading", 0, 12, 12},
    };
    cr_assert_eq(ask_integer(client, "DBSIZE"), COUNT_OF(filters));
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        const char *const check = scratch_text("%s.MEXISTS %s", filters[i].family, filters[i].key);
        cr_assert_eq(ask_range(client, check, "member:", filters[i].first, filters[i].end),
                     filters[i].end - filters[i].first, "%s", check);
        cr_assert_eq(ask_range(client, check, "member:", 0, filters[i].first) +
                         ask_range(client, check, "member:", filters[i].end, 1000),
                     0, "%s", check);
        cr_assert_eq(filter_number(client, filters[i].key, "items"), (double)filters[i].n_items,
                     "%s", check);
    }
    EXPECT(client, "CF.COUNT cuckoo thrice", "3");
    EXPECT(client, "EXPIRETIME renamed", "1000000000000");
}

Test(fleet_version1, a_fleet_holds_what_it_held_and_goes_on)
{
    struct redis engine = start_engine_of_version1();
    struct test_server nodes[2] = {node_start(engine.url, NULL)};
    expect_filters_of_version1(nodes[0].client);

    /* The loads that were left open lapse, since their node is gone. */
    for (const char *const *key = STRINGS("reloading", "never-loaded", "half-restored"); *key;
         key++)
        EVENTUALLY(server_logged(&nodes[0], scratch_text("gave up a load of \"%s\"", *key)));

    EVENTUALLY(strcmp(ask(nodes[0].client, "SAVE"), "+OK") == 0);
    nodes[1] = node_start(engine.url, NULL);
    expect_filters_of_version1(nodes[1].client);
    EXPECT(nodes[1].client, "BF.RESERVE new 0.01 10", "+OK");
    EXPECT(nodes[1].client, "FILTER.INFO new", "...\"seed\", \"14\"...");
    nodes_expect_identical(nodes, 2);
    cr_assert_eq(info_number(nodes[0].client, "fleet_divergences"), 0);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* A batch's first byte is its version. */
static long long newest_version_in_log(redisContext *log)
{
    return ask_integer(log, "EVAL \"local newest = 0 "
                            "for _, entry in ipairs(redis.call('XRANGE', KEYS[1], '-', '+')) do "
                            "newest = math.max(newest, string.byte(entry[2][8]) or 0) end "
                            "return newest\" 1 " FLEET_LOG);
}

Test(fleet_version1, new_filters_suit_its_nodes_until_the_fleet_is_upgraded)
{
    struct redis engine = start_engine_of_version1();
    redisContext *const log = engine_client(&engine);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, NULL);
    ask_range(nodes[0].client, "BF.MADD before", "member:", 0, 2000);
    EXPECT(nodes[0].client, "BF.RESERVE recent 0.01 1000 WINDOW 60", "+OK");
    cr_assert_eq(info_number(nodes[0].client, "fleet_upgraded"), 0);
    cr_assert_eq(newest_version_in_log(log), 1);

    EXPECT(nodes[0].client, "FLEET.UPGRADE", "+OK");
    EVENTUALLY(info_number(nodes[1].client, "fleet_upgraded") == 1);
    ask_range(nodes[1].client, "BF.MADD after", "member:", 0, 2000);
    cr_assert_eq(newest_version_in_log(log), 2);
    cr_assert_lt(filter_number(nodes[0].client, "after", "bits"),
                 filter_number(nodes[0].client, "before", "bits"));
    nodes_expect_identical(nodes, 2);

    /* The nodes tell an engine that has lost it. */
    EXPECT(log, "HDEL " FLEET_STATE " version", "1");
    EVENTUALLY(ask_integer(log, "HEXISTS " FLEET_STATE " version") == 1);
    redisFree(log);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}
