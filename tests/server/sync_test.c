/* Who waits for a sync under the default settings, on a disk whose syncs the tests hold up. */
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/server/store_support.h"
#include "tests/support/clock.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

SUITE(sync);

enum { N_WRITERS = 20 };

static const char *hold_variable(void)
{
    return scratch_text("DISK_HOLD=%s", scratch_path("hold"));
}

/* Lets the sync that is being held end, if there is one, and holds the next. */
static void hold_next_sync(void)
{
    cr_assert_eq(rename(scratch_write("next-hold", bytes_of("")), scratch_path("hold")), 0);
}

static void release_syncs(void)
{
    cr_assert_eq(unlink(scratch_path("hold")), 0);
}

static bool is_sync_held(void)
{
    return holdings_of(scratch_dir(), "hold").bytes > 0;
}

static struct wire send_without_waiting(const struct test_server *server, const char *command)
{
    struct wire wire = wire_open(server);
    cr_assert(wire_send(&wire, bytes_of(scratch_text("%s\r\n", command))));
    return wire;
}

static bool has_reply(const struct wire *wire)
{
    return poll(&(struct pollfd){wire->fd, POLLIN}, 1, 0) != 0;
}

static void expect_reply_and_close(struct wire *wire, const char *pattern)
{
    EXPECT_WIRE(wire_read(wire), pattern);
    wire_close(wire);
}

/* With one loop, the checks and the writes that wait share a thread. */
Test(sync, checks_are_answered_while_writes_to_their_keys_wait)
{
    static const struct {
        const char *create, *add, *check;
    } kinds[] = {
        {"BF.ADD b old", "BF.ADD b new", "BF.MEXISTS b old new"},
        {"CF.ADD c old", "CF.ADD c new", "CF.MEXISTS c old new"},
        {"XF.LOAD x ITEMS old", "XF.ADD x new", "XF.MEXISTS x old new"},
    };
    struct test_server server = server_prepare();
    launch_on_faulty_disk(&server, STRINGS("--threads", "1"), hold_variable(), NULL);
    server_await(&server);
    redisContext *const checker = server_connect(&server);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        EXPECT(server.client, kinds[i].create, "1");
        hold_next_sync();
        struct wire writer = send_without_waiting(&server, kinds[i].add);
        EVENTUALLY(is_sync_held());
        EXPECT(checker, kinds[i].check, "[1, 1]");
        EXPECT(server.client, kinds[i].check, "[1, 1]"); /* Its own write is long since synced. */
        EXPECT(checker, "BF.EXISTS missing item", "0");
        cr_assert_not(has_reply(&writer), "%s was acknowledged before its sync", kinds[i].add);
        release_syncs();
        expect_reply_and_close(&writer, "1");
    }
    redisFree(checker);
    server_stop(&server);
}

Test(sync, a_check_that_turns_a_window_does_not_wait)
{
    const struct test_clock clock = test_clock_create(1800000000000);
    struct test_server server = server_prepare();
    const char *const preload = scratch_text("%s %s", clock.env[0], built("shims/disk.so"));
    server_launch(
        &server, NULL,
        STRINGS(preload, clock.env[1], scratch_text("DISK_DIR=%s", server.dir), hold_variable()));
    server_await(&server);
    EXPECT(server.client, "BF.RESERVE w 0.001 100 WINDOW 60", "+OK");
    EXPECT(server.client, "BF.ADD w item", "1");
    hold_next_sync();
    *clock.now_ms += 3600000;
    EXPECT(server.client, "BF.EXISTS w item", "0");
    EVENTUALLY(is_sync_held());
    release_syncs();
    server_stop(&server);
}

Test(sync, one_sync_serves_every_waiting_write)
{
    struct test_server server = server_prepare();
    launch_on_faulty_disk(&server, NULL, hold_variable(), NULL);
    server_await(&server);
    hold_next_sync();
    struct wire first = send_without_waiting(&server, "CF.ADD key first");
    EVENTUALLY(is_sync_held());

    struct wire writers[N_WRITERS];
    for (size_t i = 0; i < N_WRITERS; i++)
        writers[i] = send_without_waiting(&server, scratch_text("CF.INSERT key ITEMS item%zu", i));
    const char *const all_ran = scratch_text("...cmdstat_cf.insert:calls=%d,...", N_WRITERS);
    EVENTUALLY(text_matches(ask(server.client, "INFO commandstats"), all_ran));

    hold_next_sync();
    expect_reply_and_close(&first, "1");
    EVENTUALLY(is_sync_held());
    for (size_t i = 0; i < N_WRITERS; i++)
        cr_assert_not(has_reply(&writers[i]), "a sync that began before a write acknowledged it");

    hold_next_sync();
    for (size_t i = 0; i < N_WRITERS; i++)
        expect_reply_and_close(&writers[i], "[1]");
    cr_assert_not(is_sync_held());
    release_syncs();
    server_stop(&server);
}
