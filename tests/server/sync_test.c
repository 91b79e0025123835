/* Who waits for a sync under the default settings, on a disk whose syncs the tests hold up. */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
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

static struct test_server start_one_loop(const char *flag, const char *value)
{
    struct test_server server = server_prepare();
    launch_on_faulty_disk(&server, STRINGS("--threads", "1", flag, value), hold_variable(),
                          scratch_text("DISK_FAIL_SYNCS=%s", scratch_path("failing")));
    server_await(&server);
    return server;
}

/* Sends "CF.ADD key first", whose sync is held, and then "CF.ADD key second", which is applied. */
static struct wire add_twice_during_one_sync(const struct test_server *server)
{
    hold_next_sync();
    struct wire wire = send_without_waiting(server, "CF.ADD key first");
    EVENTUALLY(is_sync_held());
    cr_assert(wire_send(&wire, bytes_of("CF.ADD key second\r\n")));
    EVENTUALLY(ask_integer(server->client, "CF.EXISTS key second") == 1);
    cr_assert_not(has_reply(&wire));
    return wire;
}

Test(sync, a_connection_goes_on_during_a_sync_and_each_reply_waits_for_its_own)
{
    struct test_server server = start_one_loop(NULL, NULL);
    struct wire wire = add_twice_during_one_sync(&server);
    /* A command for the loop follows, then one for a worker, and then the end of the input. */
    cr_assert(wire_send(&wire, bytes_of("ECHO third\r\nCOPY key copy\r\n")));
    cr_assert_eq(shutdown(wire.fd, SHUT_WR), 0);

    hold_next_sync();
    EVENTUALLY(is_sync_held() && has_reply(&wire));
    EXPECT(server.client, "PING", "+PONG");
    char received[16];
    cr_assert_eq(recv(wire.fd, received, sizeof received, MSG_PEEK), (ssize_t)strlen(":1\r\n"),
                 "a sync that began before a write acknowledged it");

    release_syncs();
    EXPECT_WIRE(wire_read(&wire), "1");
    EXPECT_WIRE(wire_read(&wire), "1");
    EXPECT_WIRE(wire_read(&wire), "\"third\"");
    EXPECT_WIRE(wire_read(&wire), "1");
    expect_reply_and_close(&wire, "closed");
    server_stop(&server);
}

Test(sync, writes_that_ran_during_a_failed_sync_are_acknowledged_only_by_a_snapshot)
{
    struct test_server server = start_one_loop(NULL, NULL);
    struct wire wire = add_twice_during_one_sync(&server);
    cr_assert_eq(symlink(path_in(server.dir, "journal-00000001"), scratch_path("failing")), 0);
    release_syncs();
    EVENTUALLY(info_number(server.client, "journal_refusing") == 1);
    cr_assert(wire_send(&wire, bytes_of("CF.ADD key third\r\n")));
    EVENTUALLY(info_number(server.client, "journal_refusals") == 1);
    EVENTUALLY(info_number(server.client, "snapshots_failed") > 0);
    cr_assert_not(has_reply(&wire));

    cr_assert_eq(unlink(scratch_path("failing")), 0);
    EXPECT_WIRE(wire_read(&wire), "1");
    EXPECT_WIRE(wire_read(&wire), "1");
    expect_reply_and_close(&wire, "-IOERR...");
    server_kill(&server);
    server_restart(&server, NULL);
    EXPECT(server.client, "CF.MEXISTS key first second third", "[1, 1, 0]");
    server_stop(&server);
}

static long n_info_calls(const struct test_server *server)
{
    static const char label[] = "cmdstat_filter.info:calls=";
    const char *const found = strstr(ask(server->client, "INFO commandstats"), label);
    return found != NULL ? strtol(found + strlen(label), NULL, 10) : 0;
}

Test(sync, the_replies_that_wait_for_a_sync_are_bounded)
{
    enum { N_REQUESTS = 3000 }; /* Their replies come to more than a megabyte. */
    struct test_server server = start_one_loop(NULL, NULL);
    struct wire wire = add_twice_during_one_sync(&server);
    struct buffer requests = {0};
    for (int i = 0; i < N_REQUESTS; i++)
        buffer_printf(&requests, "FILTER.INFO key\r\n");
    cr_assert(wire_send(&wire, buffer_bytes(&requests)));
    buffer_fini(&requests);

    /* Each question takes a turn of the loop, in which the other connection runs if it may. */
    long n_run = 0;
    for (int turn = 0; turn < 200 || n_run == 0; turn++)
        n_run = n_info_calls(&server);
    cr_assert_lt(n_run, N_REQUESTS / 3);

    release_syncs();
    EXPECT_WIRE(wire_read(&wire), "1");
    EXPECT_WIRE(wire_read(&wire), "1");
    for (int i = 0; i < N_REQUESTS; i++)
        EXPECT_WIRE(wire_read(&wire), "[...]");
    wire_close(&wire);
    server_stop(&server);
}

Test(sync, a_connection_that_waits_for_a_sync_is_not_idle)
{
    struct test_server server = start_one_loop("--timeout", "1");
    struct wire wire = add_twice_during_one_sync(&server);
    struct wire idle = wire_open(&server);
    expect_reply_and_close(&idle, "closed");
    release_syncs();
    EXPECT_WIRE(wire_read(&wire), "1");
    expect_reply_and_close(&wire, "1");
    server_stop(&server);
}

/* Room that is only reserved counts as a hole. */
Test(sync, the_journal_is_written_ahead_so_that_a_sync_changes_no_metadata)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD key item", "1");
    const int fd = open(path_in(server.dir, "journal-00000001"), O_RDONLY | O_CLOEXEC);
    cr_assert_geq(lseek(fd, 0, SEEK_HOLE), (off_t)(64 * KIB));
    close(fd);
    server_stop(&server);
}
