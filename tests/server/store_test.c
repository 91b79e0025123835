/* The data directory, as a user of the server meets it. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/server/store_support.h"
#include "tests/support/suite.h"

SUITE(store);

static const char *const keys[] = {"bloom", "window", "counting", "cuckoo", "xor"};

static void fill_every_kind(redisContext *client, uint64_t first, uint64_t end)
{
    if (first == 0) {
        EXPECT(client, "BF.RESERVE bloom 0.02 100 SEED 7 EXPANSION 3 EX 100000", "+OK");
        EXPECT(client, "BF.RESERVE window 0.01 100 WINDOW 100000", "+OK");
        EXPECT(client, "BF.RESERVE counting 0.01 10000 COUNTING", "+OK");
        EXPECT(client, "CF.RESERVE cuckoo 1024 BUCKETSIZE 2", "+OK");
        EXPECT(client, "XF.LOAD xor BITS 3 NOKEEP ITEMS a b c", "3");
    }
    static const char *const adds[] = {"BF.MADD bloom", "BF.MADD window", "BF.MADD counting",
                                       "CF.INSERT cuckoo ITEMS", "XF.MADD xor"};
    for (size_t i = 0; i < COUNT_OF(adds); i++)
        ask_range(client, adds[i], "item:", first, end);
    ask_range(client, "CF.MDEL cuckoo", "item:", first, first + 100);
    ask_range(client, "XF.MDEL xor", "item:", first, first + 100);
}

/* Every answer for members and strangers alike, and what the filters say of themselves. */
static uint64_t fingerprint(redisContext *client)
{
    static const char *const checks[] = {"BF", "BF", "BF", "CF", "XF"};
    static const char *const figures[] = {"items", "capacity", "layers", "seed"};
    uint64_t sum = 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *const check = scratch_text("%s.MEXISTS %s", checks[i], keys[i]);
        sum = sum * 31 + ask_range(client, check, "item:", 0, 6000);
        sum = sum * 31 + (uint64_t)ask_integer(client, "EXPIRETIME %s", keys[i]);
        for (size_t j = 0; j < COUNT_OF(figures); j++)
            sum = sum * 31 +
                  (uint64_t)(filter_number(client, keys[i], figures[j]) / (j == 3 ? 2 : 1));
    }
    return sum;
}

Test(store, every_kind_comes_back_from_the_journal_and_from_a_snapshot)
{
    struct test_server server = server_start(NULL);
    fill_every_kind(server.client, 0, 2000);
    uint64_t expected = fingerprint(server.client);
    server_kill(&server);
    server_restart(&server, NULL);
    cr_assert_eq(fingerprint(server.client), expected);

    EXPECT(server.client, "SAVE", "+OK");
    cr_assert_eq(info_number(server.client, "journal_bytes"), 0);
    cr_assert_eq(holdings_of(server.dir, "journal-").n_files, 1);
    fill_every_kind(server.client, 2000, 3000);
    expected = fingerprint(server.client);
    server_stop(&server);
    server_restart(&server, NULL);
    cr_assert_eq(fingerprint(server.client), expected);
    cr_assert_not(server_logged(&server, "warning: dropped"));
    server_stop(&server);
}

Test(store, a_snapshot_holds_each_of_many_keys_once)
{
    enum { N_KEYS = 2000 };
    struct test_server server = server_start(NULL);
    for (unsigned i = 0; i < N_KEYS; i++)
        ask(server.client, "BF.RESERVE %0*u 0.1 10", (int)i % 200, i);
    EXPECT(server.client, "SAVE", "+OK");
    server_kill(&server);
    server_restart(&server, NULL);
    cr_assert_eq(ask_integer(server.client, "DBSIZE"), N_KEYS);
    server_stop(&server);
}

Test(store, switching_the_journal_off_and_on_loses_nothing)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "CF.ADD key item", "1");
    cr_assert_eq(info_number(server.client, "aof_enabled"), 1);
    server_kill(&server);

    server_restart(&server, STRINGS("--appendonly", "no"));
    cr_assert_eq(info_number(server.client, "aof_enabled"), 0);
    EXPECT(server.client, "CF.ADD key item", "1");
    server_stop(&server);
    cr_assert_eq(holdings_of(server.dir, "journal-").n_files, 0);

    server_restart(&server, STRINGS("--appendonly", "no"));
    EXPECT(server.client, "CF.ADD key item", "1");
    EXPECT(server.client, "BGSAVE", "+Background saving started");
    EVENTUALLY(info_number(server.client, "rdb_bgsave_in_progress") == 0);
    EXPECT(server.client, "CF.ADD key unsaved", "1");
    server_kill(&server);

    server_restart(&server, NULL);
    EXPECT(server.client, "CF.ADD key item", "1");
    server_kill(&server);
    server_restart(&server, NULL);
    EXPECT(server.client, "CF.COUNT key item", "4");
    EXPECT(server.client, "CF.COUNT key unsaved", "0");
    server_stop(&server);
}

Test(store, the_sync_policy_changes_while_running)
{
    struct test_server server = server_start(STRINGS("--appendfsync", "no"));
    EXPECT(server.client, "BF.ADD key item", "1");
    cr_assert_gt(info_number(server.client, "journal_unsynced_bytes"), 0);
    EXPECT(server.client, "CONFIG SET appendfsync always", "+OK");
    EXPECT(server.client, "BF.ADD key item", "0");
    cr_assert_eq(info_number(server.client, "journal_unsynced_bytes"), 0);
    EXPECT(server.client, "CONFIG SET appendfsync everysec", "+OK");
    EXPECT(server.client, "BF.ADD key another", "1");
    EVENTUALLY(info_number(server.client, "journal_unsynced_bytes") == 0);
    server_stop(&server);
}

static double seed_of_a_new_filter(redisContext *client)
{
    EXPECT(client, "FLUSHALL", "+OK");
    EXPECT(client, "BF.ADD key item", "1");
    return filter_number(client, "key", "seed");
}

Test(store, the_default_seed_belongs_to_the_directory)
{
    struct test_server server = server_start(DEFAULT_SEED);
    struct test_server other = server_start(DEFAULT_SEED);
    const double seed = seed_of_a_new_filter(server.client);
    cr_assert_neq(seed_of_a_new_filter(other.client), seed);
    server_stop(&other);
    server_kill(&server);
    server_restart(&server, STRINGS("--hash-seed", "5"));
    cr_assert_eq(filter_number(server.client, "key", "seed"), seed);
    cr_assert_eq(seed_of_a_new_filter(server.client), 5);
    server_stop(&server);
    server_restart(&server, DEFAULT_SEED);
    cr_assert_eq(seed_of_a_new_filter(server.client), seed);
    server_stop(&server);
}

Test(store, a_second_server_is_refused_and_a_server_without_a_directory_keeps_nothing)
{
    struct test_server first = server_start(NULL);
    struct test_server second = server_prepare();
    server_launch(&second, STRINGS("--dir", first.dir), NULL);
    cr_assert_eq(process_wait(second.pid), 1);
    cr_assert(server_logged(&second, scratch_text("%s is in use by another Tamis", first.dir)));
    EXPECT(first.client, "MULTI", "+OK");
    EXPECT(first.client, "SAVE", "-ERR ...");
    EXPECT(first.client, "DISCARD", "+OK");
    EXPECT(first.client, "BGSAVE NOW", "-ERR unknown option 'NOW'...");
    cr_assert_eq((double)ask_integer(first.client, "LASTSAVE"),
                 info_number(first.client, "rdb_last_save_time"));
    server_stop(&first);

    server_restart(&second, STRINGS("--dir", ""));
    EXPECT(second.client, "BF.ADD key item", "1");
    EXPECT(second.client, "SAVE", "-ERR this server keeps no snapshots...");
    server_stop(&second);
    cr_assert_neq(access(second.dir, F_OK), 0);
}

Test(store, clients_are_told_to_wait_during_recovery)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD key item", "1");
    server_stop(&server);

    const char *const stall = scratch_write("stall", bytes_of(""));
    launch_on_faulty_disk(&server, NULL, scratch_text("DISK_STALL=%s", stall), NULL);
    EVENTUALLY(server_logged(&server, " threads, on "));
    redisContext *const client = server_connect(&server);
    EXPECT(client, "BF.EXISTS key item", "-LOADING ...");
    EXPECT(client, "PING", "-LOADING ...");
    EXPECT(client, "BGSAVE", "-LOADING ...");
    cr_assert_eq(info_number(client, "loading"), 1);
    unlink(stall);
    server_await(&server);
    EXPECT(client, "BF.EXISTS key item", "1");
    redisFree(client);
    server_stop(&server);
}

Test(store, a_restart_ends_open_loads_and_clears_up_after_them)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "XF.BEGIN new upload", "+OK");
    EXPECT(server.client, "SAVE", "+OK");
    EXPECT(server.client, "XF.ADD new item", "1");
    server_kill(&server);
    static const char *const strays[] = {"tmp-0123456789abcdef", "filter-00000007",
                                         "hashes-00000008", "snapshot-00000009"};
    for (size_t i = 0; i < COUNT_OF(strays); i++)
        overwrite(path_in(server.dir, strays[i]), bytes_of("left over"));
    overwrite(path_in(server.dir, "tmp-notes"), bytes_of("not ours"));

    server_restart(&server, NULL);
    for (size_t i = 0; i < COUNT_OF(strays); i++)
        cr_assert_neq(access(path_in(server.dir, strays[i]), F_OK), 0, "%s", strays[i]);
    cr_assert_eq(holdings_of(server.dir, "tmp-").n_files, 1);
    EXPECT(server.client, "BF.ADD new item", "1");
    server_kill(&server);
    server_restart(&server, NULL);
    EXPECT(server.client, "BF.EXISTS new item", "1");
    server_stop(&server);
}

Test(store, a_block_larger_than_the_buffer_is_kept_whole_or_not_at_all)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.RESERVE source 0.01 1000000 NONSCALING", "+OK");
    EXPECT(server.client, "BF.RESERVE union 0.01 1000000 NONSCALING", "+OK");
    ask_range(server.client, "BF.MADD source", "item:", 0, 2000);
    const char *const journal = path_in(server.dir, "journal-00000001");
    const uint64_t size_before = written_size(journal);
    EXPECT(server.client, "MULTI", "+OK");
    EXPECT(server.client, "BF.ADD marker first", "+QUEUED");
    EXPECT(server.client, "BF.MERGE union source", "+QUEUED");
    EXPECT(server.client, "EXEC", "[1, +OK]");
    server_kill(&server);
    cr_assert_gt(written_size(journal), size_before + MIB);

    server_restart(&server, NULL);
    cr_assert_eq(ask_range(server.client, "BF.MEXISTS union", "item:", 0, 2000), 2000);
    server_kill(&server);
    cr_assert_eq(truncate(journal, (off_t)written_size(journal) - 1), 0);
    server_restart(&server, NULL);
    cr_assert(server_logged(&server, scratch_text("dropped the torn end of %s", journal)));
    EXPECT(server.client, "EXISTS marker", "0");
    cr_assert_eq(ask_range(server.client, "BF.MEXISTS union", "item:", 0, 2000), 0);
    cr_assert_eq(ask_range(server.client, "BF.MEXISTS source", "item:", 0, 2000), 2000);
    server_stop(&server);
}

Test(store, a_batched_add_costs_at_most_eleven_bytes)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.RESERVE a:bloom:filter:of:users 0.01 50000000", "+OK");
    EXPECT(server.client, "CF.RESERVE a:cuckoo:filter:of:users 50000000", "+OK");
    static const char *const adds[] = {"BF.MADD a:bloom:filter:of:users",
                                       "CF.INSERT a:cuckoo:filter:of:users ITEMS"};
    for (size_t i = 0; i < COUNT_OF(adds); i++) {
        const double before = info_number(server.client, "journal_bytes");
        for (uint64_t first = 0; first < 2000; first += 100)
            ask_range(server.client, adds[i], "item:", first, first + 100);
        const double cost = (info_number(server.client, "journal_bytes") - before) / 2000;
        cr_assert(cost > 8 && cost <= 11, "%s: %.2f bytes an item", adds[i], cost);
    }
    server_stop(&server);
}

Test(store, snapshots_keep_the_disk_bounded_without_being_asked)
{
    struct test_server server = server_prepare();
    launch_on_faulty_disk(&server, NULL, NULL, NULL);
    server_await(&server);
    EXPECT(server.client, "BF.RESERVE source 0.01 3000000", "+OK");
    for (unsigned round = 0; round < 2; round++) {
        for (unsigned i = 0; i < 10; i++)
            EXPECT(server.client, "COPY source copy REPLACE", "1");
        EVENTUALLY(info_number(server.client, "snapshots_started") > round &&
                   info_number(server.client, "rdb_bgsave_in_progress") == 0);
        cr_assert_lt(holdings_of(server.dir, "").bytes, 24 * MIB);
    }
    server_stop(&server);
}

Test(store, short_records_that_are_slow_to_replay_bring_a_snapshot_too)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.RESERVE key 0.01 1500000", "+OK");
    const uint64_t n_clears = 600 * MIB / (uint64_t)filter_number(server.client, "key", "bytes");
    for (unsigned round = 0; round < 2; round++) {
        server_kill(&server);
        server_restart(&server, NULL);
        cr_assert_eq(holdings_of(server.dir, "snapshot-").n_files, 0);
        for (uint64_t i = 0; i < n_clears; i++)
            EXPECT(server.client, "FILTER.CLEAR key", "+OK");
    }
    EVENTUALLY(holdings_of(server.dir, "snapshot-").n_files == 1);
    server_stop(&server);
}

/* Adds until the disk's refusal, and returns how many it acknowledged. */
static uint64_t add_until_refused(redisContext *client)
{
    char padding[1000] = "";
    memset(padding, 'k', sizeof padding - 1);
    for (uint64_t n = 0; n < 10000; n++) {
        /* A long name makes a long record. */
        const char *reply = ask(client, "PEXPIREAT %s 9999999999999", padding);
        if (strcmp(reply, "0") == 0)
            reply = ask(client, "BF.ADD %s item", padding);
        if (reply[0] != '-')
            reply = ask(client, "CF.ADD key item:%llu", (unsigned long long)n);
        if (reply[0] == '-') {
            cr_assert(text_matches(reply, "-IOERR ..."), "%s", reply);
            return n;
        }
    }
    cr_assert_fail("no write was refused");
    return 0;
}

static void expect_exactly(redisContext *client, uint64_t n_items)
{
    cr_assert_eq(ask_range(client, "CF.MEXISTS key", "item:", 0, n_items), n_items);
    cr_assert_eq(filter_number(client, "key", "items"), (double)n_items);
}

static void fill_the_disk(const char *file_system)
{
    struct test_server server = server_prepare();
    const char *const variable = scratch_text("DISK_FULL=%s", scratch_path("full"));
    launch_on_faulty_disk(&server, NULL, variable, file_system);
    server_await(&server);
    EXPECT(server.client, "BF.ADD doomed item", "1");
    const char *const full = scratch_write("full", bytes_of(""));
    const uint64_t n_added = add_until_refused(server.client);
    expect_exactly(server.client, n_added);
    EXPECT(server.client, "DEL doomed", "1");
    EXPECT(server.client, "SAVE", "-IOERR ...No space left on device");
    cr_assert_eq(info_number(server.client, "journal_refusing"), 1);
    server_kill(&server);

    launch_on_faulty_disk(&server, NULL, variable, file_system);
    server_await(&server);
    expect_exactly(server.client, n_added);
    EXPECT(server.client, "EXISTS doomed", "0");
    EXPECT(server.client, "BF.ADD late item", "-IOERR ...No space left on device");
    unlink(full);
    EXPECT(server.client, "BF.ADD late item", "1");
    cr_assert_eq(info_number(server.client, "journal_refusing"), 0);
    server_stop(&server);
}

Test(store, a_full_disk_refuses_writes_until_there_is_room)
{
    fill_the_disk(NULL);
}

Test(store, room_is_reserved_even_where_there_is_no_fallocate)
{
    fill_the_disk("DISK_NO_FALLOCATE=1");
}

Test(store, a_reservation_that_ran_out_half_way_does_not_spoil_the_next)
{
    struct test_server server = server_prepare();
    launch_on_faulty_disk(&server, NULL, "DISK_NO_FALLOCATE=1", NULL);
    server_await(&server);
    EXPECT(server.client, "CF.ADD key first", "1");
    const uint64_t size = holdings_of(server.dir, "journal-").bytes + 16 * KIB;
    cr_assert_eq(truncate(path_in(server.dir, "journal-00000001"), (off_t)size), 0);
    cr_assert_eq(ask_range(server.client, "CF.INSERT key ITEMS", "item:", 0, 40000), 40000);
    cr_assert_eq(info_number(server.client, "snapshots_started"), 0);
    server_stop(&server);
}

Test(store, failed_snapshots_neither_pile_up_files_nor_cost_deletes_their_reserve)
{
    struct test_server server = server_prepare();
    const char *const variable = scratch_text("DISK_LOW=%s", scratch_path("low"));
    launch_on_faulty_disk(&server, NULL, variable, NULL);
    server_await(&server);
    EXPECT(server.client, "BF.RESERVE large 0.01 1000000", "+OK");
    EXPECT(server.client, "BF.ADD doomed item", "1");
    scratch_write("low", bytes_of(""));
    const uint64_t n_added = add_until_refused(server.client);
    for (unsigned i = 0; i < 3; i++)
        EXPECT(server.client, "SAVE", "-IOERR ...No space left on device");
    EXPECT(server.client, "DEL doomed", "1");
    cr_assert_eq(holdings_of(server.dir, "journal-").n_files, 2);
    server_kill(&server);

    launch_on_faulty_disk(&server, NULL, variable, NULL);
    server_await(&server);
    EXPECT(server.client, "SAVE", "-IOERR ...No space left on device");
    EXPECT(server.client, "DEL large", "1");
    EXPECT(server.client, "SAVE", "+OK");
    server_kill(&server);
    server_restart(&server, NULL);
    EXPECT(server.client, "EXISTS doomed large", "0");
    expect_exactly(server.client, n_added);
    server_stop(&server);
}

Test(store, a_snapshot_that_is_tried_again_takes_over_the_empty_journal_file)
{
    struct test_server server = server_prepare();
    launch_on_faulty_disk(&server, NULL, scratch_text("DISK_LOW=%s", scratch_path("low")), NULL);
    server_await(&server);
    EXPECT(server.client, "BF.RESERVE large 0.01 1000000", "+OK");
    EXPECT(server.client, "CF.ADD key item", "1");
    const char *const low = scratch_write("low", bytes_of(""));
    EXPECT(server.client, "SAVE", "-IOERR ...");
    unlink(low);
    EXPECT(server.client, "SAVE", "+OK");
    cr_assert_eq(access(path_in(server.dir, "snapshot-00000002"), F_OK), 0);
    EXPECT(server.client, "CF.ADD key item", "1");
    server_kill(&server);
    server_restart(&server, NULL);
    EXPECT(server.client, "CF.COUNT key item", "2");
    server_stop(&server);
}

Test(store, a_limit_on_file_size_is_got_round_by_a_snapshot)
{
    struct test_server server = server_start(NULL);
    const struct rlimit limit = {300 * KIB, RLIM_INFINITY};
    cr_assert_eq(prlimit(server.pid, RLIMIT_FSIZE, &limit, NULL), 0);
    const uint64_t n_added = add_until_refused(server.client);
    cr_assert(server_logged(&server, "File too large"));
    expect_exactly(server.client, n_added);
    EVENTUALLY(strcmp(ask(server.client, "BF.ADD late item"), "1") == 0);
    server_kill(&server);
    server_restart(&server, NULL);
    expect_exactly(server.client, n_added);
    EXPECT(server.client, "BF.EXISTS late item", "1");
    server_stop(&server);
}
