/* The adds that `tamis load` keeps. */
#include "tests/support/clock.h"
#include "tests/support/site.h"
#include "tests/support/suite.h"

SUITE(recent_adds);

#define LOAD(...) STRINGS("ids", "--error", "0.000000001", __VA_ARGS__)
#define MINUTE_MS ((uint64_t)60 * 1000)

static void load(const struct test_server *server)
{
    cr_assert_eq(run_load(server, LOAD("--exec", "seq 10")), 0);
}

/* Each row is added, and is committed only after a whole load has passed. In a fleet that load goes
 * through the node that has no kept hashes. */
SITE_TEST(recent_adds, survive_loads_rebuilds_and_restarts, NULL)
{
    load(site->writer);
    EXPECT(site->writer->client, "XF.MADD ids folded undone", "[1, 1]");
    EXPECT(site->writer->client, "XF.REBUILD ids", "12");
    EXPECT(site->writer->client, "XF.MDEL ids undone 1", "[1, 1]");
    EXPECT(site->writer->client, "XF.REBUILD ids", "10");
    EXPECT(site->writer->client, "SAVE", "+OK");
    EXPECT(site->writer->client, "XF.ADD ids logged", "1");
    EXPECT(site->writer->client, "XF.REBUILD ids", "11");
    EXPECT(site->writer->client, "XF.ADD ids pending", "1");
    site_crash(site);
    for (int i = 0; i < 2; i++) {
        const char *const file = scratch_write("export", bytes_of("1\n2\n"));
        cr_assert_eq(run_load(site->reader, LOAD(file)), 0);
        EXPECT(site->writer->client, "XF.MEXISTS ids folded logged pending 1 undone 3",
               "[1, 1, 1, 1, 0, 0]");
    }
}

SITE_TEST(recent_adds, are_dropped_by_drop_adds_and_by_the_raw_commands, NULL)
{
    redisContext *const writer = site->writer->client;
    load(site->writer);
    EXPECT(writer, "XF.ADD ids a", "1");
    cr_assert_eq(run_load(site->writer, LOAD("--exec", "seq 10", "--drop-adds")), 0);
    EXPECT(writer, "XF.ADD ids b", "1");
    EXPECT(writer, "XF.REBUILD ids", "11");
    load(site->writer);
    EXPECT(site->reader->client, "XF.MEXISTS ids a b", "[0, 1]");
    EXPECT(writer, "XF.LOAD ids ITEMS 1", "1");
    load(site->writer);
    EXPECT(site->reader->client, "XF.MEXISTS ids a b", "[0, 0]");
}

Test(recent_adds, last_until_the_second_load_and_at_least_ten_minutes)
{
    const struct test_clock clock = test_clock_create(1000000000000);
    struct test_server server = server_prepare();
    server_restart_with_clock(&server, &clock);
    load(&server);
    EXPECT(server.client, "XF.ADD ids old", "1");
    EXPECT(server.client, "XF.REBUILD ids", "11");
    *clock.now_ms += MINUTE_MS * 60 * 24;
    EXPECT(server.client, "XF.REBUILD ids", "11");
    load(&server);
    EXPECT(server.client, "XF.EXISTS ids old", "1");

    *clock.now_ms += MINUTE_MS * 60 * 24;
    EXPECT(server.client, "XF.ADD ids new", "1");
    for (int i = 0; i < 20; i++) { /* More loads than a key has marks. */
        load(&server);
        EXPECT(server.client, "XF.MEXISTS ids old new", "[0, 1]");
        *clock.now_ms += MINUTE_MS / 2 - 1;
    }
    EXPECT(server.client, "SAVE", "+OK");
    server_kill(&server);
    server_restart_with_clock(&server, &clock);
    load(&server);
    EXPECT(server.client, "XF.EXISTS ids new", "1");
    *clock.now_ms += MINUTE_MS;
    load(&server);
    EXPECT(server.client, "XF.EXISTS ids new", "0");
    server_stop(&server);
}

Test(recent_adds, an_upload_keeps_what_a_rebuild_folds_in_while_it_is_open)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "XF.LOAD ids BITS 32 ITEMS 1", "1");
    EXPECT(server.client, "XF.ADD ids before", "1");
    EXPECT(server.client, "XF.BEGIN ids u KEEPADDS", "+OK");
    EXPECT(server.client, "XF.REBUILD ids", "2");
    EXPECT(server.client, "XF.LOAD ids SINCE u ITEMS 2", "2");
    EXPECT(server.client, "XF.MEXISTS ids before 1 2", "[1, 0, 1]");
    server_stop(&server);
}

SITE_TEST(recent_adds, go_with_a_copy_of_the_filter, NULL)
{
    load(site->writer);
    EXPECT(site->writer->client, "XF.ADD ids folded", "1");
    EXPECT(site->writer->client, "XF.REBUILD ids", "11");
    EXPECT(site->writer->client, "COPY ids copied", "1");
    EXPECT(site->writer->client, "RENAME copied ids", "+OK");
    load(site->reader);
    EXPECT(site->reader->client, "XF.MEXISTS ids folded other", "[1, 0]");
}

/* Every rebuild leaves an epoch, which has some kilobytes of its own. */
Test(recent_adds, the_epochs_of_many_rebuilds_are_merged_and_lose_nothing)
{
    enum { N_REBUILDS = 100 };
    struct test_server server = server_start(STRINGS("--dir", ""));
    load(&server);
    double one_epoch = 0;
    for (uint64_t i = 0; i < N_REBUILDS; i++) {
        cr_assert_eq(ask_range(server.client, "XF.MADD ids", "a", i, i + 1), 1);
        EXPECT(server.client, "XF.REBUILD ids", scratch_text("%d", (int)i + 11));
        one_epoch = i == 0 ? filter_number(server.client, "ids", "bytes") : one_epoch;
    }
    EVENTUALLY(filter_number(server.client, "ids", "bytes") < one_epoch * N_REBUILDS / 3);
    load(&server);
    cr_assert_eq(ask_range(server.client, "XF.MEXISTS ids", "a", 0, N_REBUILDS), N_REBUILDS);
    server_stop(&server);
}

/* A journal file and a snapshot both have their version at this offset. */
static char version_of(const struct test_server *server, const char *name)
{
    struct buffer file = file_contents(scratch_text("%s/%s", server->dir, name));
    const char version = file.data[8];
    buffer_fini(&file);
    return version;
}

Test(recent_adds, files_are_of_version_2_only_once_they_are_remembered)
{
    struct test_server server = server_start(NULL);
    cr_assert_eq(run_load(&server, LOAD("--exec", "seq 10", "--drop-adds")), 0);
    cr_assert_eq(version_of(&server, "journal-00000001"), 1);
    EXPECT(server.client, "SAVE", "+OK");
    cr_assert_eq(version_of(&server, "snapshot-00000002"), 1);
    load(&server);
    cr_assert_eq(version_of(&server, "journal-00000002"), 2);
    EXPECT(server.client, "SAVE", "+OK");
    cr_assert_eq(version_of(&server, "snapshot-00000003"), 2);
    server_stop(&server);
}
