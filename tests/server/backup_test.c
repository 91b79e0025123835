/* tamis backup and tamis restore, as their user runs them. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/hash.h"
#include "server/loads/backup.h"
#include "tests/server/cli_console.h"
#include "tests/server/store_support.h"
#include "tests/support/clock.h"
#include "tests/support/dumps.h"
#include "tests/support/fleet.h"
#include "tests/support/suite.h"
#include "tests/support/xors.h"

SUITE(backup);

/* With this many items an Xor filter's kept hashes lie in a file, and span two chunks. */
enum { N_LARGE = 150000 };

static const char *backup_path(void)
{
    return scratch_path("tamis.backup");
}

/* Starts `tamis` with these arguments. Its output goes to a file, for expect_exit. */
static pid_t start_tamis(const struct test_server *server, const char *const arguments[])
{
    const char *argv[8] = {built("tamis")};
    for (size_t i = 0; arguments[i] != NULL; i++)
        argv[1 + i] = arguments[i];
    const char *const url = scratch_text("TAMIS_URL=%s", server != NULL ? server->url : "");
    return process_start(argv, STRINGS(url), scratch_write("said", bytes_of("")));
}

static void expect_exit(pid_t pid, int wanted_status, const char *pattern)
{
    const int status = process_wait(pid);
    struct buffer said = file_contents(scratch_path("said"));
    cr_assert(status == wanted_status && text_matches(said.data, pattern),
              "wanted status %d and %s, got %d and %s", wanted_status, pattern, status, said.data);
    buffer_fini(&said);
}

static pid_t start_backup(const struct test_server *server)
{
    return start_tamis(server, STRINGS("backup", "-o", backup_path()));
}

/* `flag` may be NULL. */
static pid_t start_restore(const struct test_server *server, const char *flag)
{
    return start_tamis(server, STRINGS("restore", backup_path(), flag));
}

static void load_large_xor(const struct test_server *server, const char *key)
{
    const char *const list = write_list("list", "item", N_LARGE);
    expect_exit(start_tamis(server, STRINGS("load", key, list)), 0, "Read ...");
}

/* Backs up two keys, "a" and "b", that each hold "saved". */
static void make_small_backup(void)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD a saved", "1");
    EXPECT(server.client, "XF.LOAD b ITEMS saved", "1");
    expect_exit(start_backup(&server), 0, "Backed up 2 filters to ...");
    server_stop(&server);
}

static const char *const every_kind[] = {
    "BF.INSERT bloom ITEMS a b",
    "BF.ADD \"\" a",
    "BF.ADD \"odd \\x00\\xff%s key\" a",
    "BF.RESERVE window 0.001 100 WINDOW 100000",
    "BF.ADD window a",
    "BF.RESERVE counting 0.001 100 COUNTING",
    "BF.ADD counting a",
    "CF.INSERT cuckoo ITEMS a a b",
    "CF.RESERVE empty 100",
    "XF.LOAD small ITEMS a b c",
    "XF.DEL small b",
    "XF.LOAD nokeep NOKEEP ITEMS a",
    "XF.LOAD cleared ITEMS a",
    "FILTER.CLEAR cleared",
    "PEXPIREAT cuckoo 4102444800123",
    "PEXPIREAT small 4102444800456",
};

static void expect_same_filters(redisContext *original, redisContext *restored)
{
    redisReply *const keys = redisCommand(original, "KEYS *");
    cr_assert_eq((size_t)ask_integer(restored, "DBSIZE"), keys->elements);
    for (size_t i = 0; i < keys->elements; i++) {
        const redisReply *const key = keys->element[i];
        for (const char *const *command = STRINGS("DUMP", "PEXPIRETIME"); *command; command++) {
            redisReply *const a = redisCommand(original, "%s %b", *command, key->str, key->len);
            redisReply *const b = redisCommand(restored, "%s %b", *command, key->str, key->len);
            cr_assert(a->type == b->type && a->integer == b->integer && a->len == b->len &&
                          (a->len == 0 || memcmp(a->str, b->str, a->len) == 0),
                      "%s %s differs", *command, key->str);
            freeReplyObject(a);
            freeReplyObject(b);
        }
    }
    freeReplyObject(keys);
}

static void back_up_and_restore_every_kind(const char *const flags[])
{
    struct test_server source = server_start(flags), target = server_start(flags);
    for (size_t i = 0; i < COUNT_OF(every_kind); i++)
        cr_assert_neq(ask(source.client, "%s", every_kind[i])[0], '-', "%s", every_kind[i]);
    load_large_xor(&source, "large");
    EXPECT(source.client, "XF.BEGIN still-loading upload", "+OK");
    EXPECT(source.client, "XF.BEGIN small upload", "+OK");
    expect_exit(start_backup(&source), 0, "Backed up 11 filters to ...");
    cr_assert_eq(info_number(source.client, "outgoing_dumps"), 0);
    expect_exit(start_restore(&target, NULL), 0, "Restored 11 filters from ...");
    if (flags == NULL) {
        server_kill(&target);
        server_restart(&target, NULL);
    }
    expect_same_filters(source.client, target.client);

    EXPECT(target.client, "XF.REBUILD large", scratch_text("%d", N_LARGE));
    cr_assert_eq(ask_range(target.client, "XF.MEXISTS large", "item", 0, N_LARGE), N_LARGE);
    EXPECT(target.client, "XF.REBUILD small", "2");
    EXPECT(target.client, "XF.REBUILD cleared", "0");
    EXPECT(target.client, "XF.REBUILD nokeep", "-...");
    server_stop(&source);
    server_stop(&target);
}

Test(backup, every_kind_comes_back_with_its_expiry_and_its_kept_hashes)
{
    back_up_and_restore_every_kind(NULL);
}

Test(backup, servers_without_a_directory_are_backed_up_and_restored_too)
{
    back_up_and_restore_every_kind(STRINGS("--dir", ""));
}

/* The backup is held up at the first kept hashes that it reads, with other filters still to go. */
Test(backup, renames_deletes_and_swaps_during_a_backup_take_nothing_from_it)
{
    enum { N_KEYS = 30 };
    struct test_server source = server_prepare(), target = server_start(NULL);
    const char *const stall = scratch_path("stall");
    launch_on_faulty_disk(&source, NULL, scratch_text("DISK_STALL=%s", stall), NULL);
    server_await(&source);
    redisContext *const client = source.client;
    load_large_xor(&source, "x0");
    EXPECT(client, "COPY x0 x1", "1");
    EXPECT(client, "COPY x0 x2", "1");
    for (int i = 0; i < N_KEYS; i++)
        ask_range(client, scratch_text("CF.INSERT c%d ITEMS", i), "item", 0, 100);

    /* Each filter's kept hashes have a temporary name, and the backup's copy is the fourth. */
    EVENTUALLY(holdings_of(source.dir, "tmp-").n_files == 3);
    overwrite(stall, bytes_of(""));
    const pid_t backup = start_backup(&source);
    EVENTUALLY(holdings_of(source.dir, "tmp-").n_files == 4);
    for (int i = 0; i < N_KEYS; i += 3) {
        EXPECT(client, scratch_text("RENAME c%d c%d", i, i + 1), "+OK");
        ask_range(client, scratch_text("CF.INSERT c%d ITEMS", i + 1), "later", 0, 3000);
        EXPECT(client, scratch_text("DEL c%d", i + 2), "1");
    }
    EXPECT(client, "XF.LOAD x0 ITEMS later", "1");
    EXPECT(client, "RENAME x1 elsewhere", "+OK");
    EXPECT(client, "FLUSHALL", "+OK");
    cr_assert_not(process_has_ended(backup));
    cr_assert_neq(access(backup_path(), F_OK), 0, "the file appeared before it was whole");
    cr_assert_eq(unlink(stall), 0);
    expect_exit(backup, 0, "Backed up 33 filters ...");

    expect_exit(start_restore(&target, NULL), 0, "Restored 33 filters ...");
    for (int i = 0; i < N_KEYS; i++)
        cr_assert_eq(ask_range(target.client, scratch_text("CF.MEXISTS c%d", i), "item", 0, 100),
                     100);
    for (int i = 0; i < 3; i++)
        cr_assert_eq(ask_integer(target.client, "XF.REBUILD x%d", i), N_LARGE);
    server_stop(&source);
    server_stop(&target);
}

Test(backup, a_backup_that_fails_leaves_the_earlier_file)
{
    struct test_server server = server_prepare();
    const char *const full = scratch_path("full");
    launch_on_faulty_disk(&server, NULL, scratch_text("DISK_FULL=%s", full), NULL);
    server_await(&server);
    load_large_xor(&server, "large");
    expect_exit(start_backup(&server), 0, "Backed up 1 filter ...");
    struct stat file;
    cr_assert(stat(backup_path(), &file) == 0 && (file.st_mode & ACCESSPERMS) == 0600);
    EXPECT(server.client, "BF.ADD later item", "1");

    overwrite(full, bytes_of(""));
    expect_exit(start_backup(&server), 1, "...IOERR ...No space left on device\n");
    cr_assert_eq(unlink(full), 0);
    expect_exit(start_tamis(&server, STRINGS("backup", "-o", "/dev/full")), 1, "...No space...");
    flip_bit(path_in(server.dir, "hashes-00000002"), 1000);
    expect_exit(start_backup(&server), 1, "...the kept hashes of \"large\" are damaged...");
    cr_assert_eq(info_number(server.client, "outgoing_dumps"), 0);

    cr_assert_eq(holdings_of(scratch_dir(), "tamis.backup").n_files, 1);
    expect_exit(start_tamis(NULL, STRINGS("inspect", backup_path())), 0,
                "backup taken: ...filters: 1\n  \"large\": xor, 150000 items, ... kept hashes\n"
                "checksums: ok\n");
    server_stop(&server);
}

Test(backup, the_read_only_user_can_neither_begin_nor_read_one)
{
    struct test_server server =
        server_start(STRINGS("--requirepass", "secret", "--readonly-pass", "reading"));
    EXPECT(server.client, "AUTH secret", "+OK");
    const long long iterator = strtoll(ask(server.client, "BACKUP 0") + 1, NULL, 10);
    cr_assert_gt(iterator, 0);
    EXPECT(server.client, "AUTH reader reading", "+OK");
    EXPECT(server.client, "BACKUP 0", "-NOPERM ...");
    EXPECT(server.client, scratch_text("FILTER.SCANDUMP \"\" %lld", iterator), "-ERR that iter...");
    server_stop(&server);
}

static void expect_rejection(const struct test_server *server, struct bytes file,
                             const char *pattern)
{
    overwrite(backup_path(), file);
    expect_exit(start_tamis(NULL, STRINGS("inspect", backup_path())), 1, "...tamis inspect: ...");
    expect_exit(start_restore(server, "--replace"), 1, pattern);
    EXPECT(server->client, "KEYS *", "[\"a\"]");
    EXPECT(server->client, "BF.MEXISTS a live saved", "[1, 0]");
}

/* A copy of the file with one bit flipped, and the checksum at `checksum_offset` made to agree. It
 * lasts until the next call. */
static struct bytes forge(struct bytes file, size_t offset, size_t checksum_offset)
{
    static char forged[4096];
    cr_assert_leq(file.size, sizeof forged);
    memcpy(forged, file.data, file.size);
    forged[offset] ^= 1;
    const uint64_t checksum = hash_bytes(0, forged, checksum_offset);
    memcpy(forged + checksum_offset, &checksum, sizeof checksum);
    return (struct bytes){forged, file.size};
}

Test(backup, a_damaged_backup_restores_nothing)
{
    make_small_backup();
    struct buffer sound = file_contents(backup_path());
    const struct bytes file = buffer_bytes(&sound);
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD a live", "1");
    for (size_t back = 1; back + 8 < file.size; back += soak_or(1, 37)) {
        const size_t offset = file.size - back;
        expect_rejection(&server, with_flipped_bit(file, offset), "...damaged or cut short\n");
        expect_rejection(&server, (struct bytes){file.data, offset}, "...damaged or cut short\n");
    }
    expect_rejection(&server, bytes_of(""), "...not a backup...");
    expect_rejection(&server, bytes_of("a\nlist\nof\nitems\n"), "...not a backup...");
    expect_rejection(&server, forge(file, 9, BACKUP_HEADING_SIZE - 8), "...newer...");

    /* Damage that came before the file's checksum was taken is found in the filter or the index. */
    const size_t last = file.size - sizeof(uint64_t);
    uint64_t index_offset = 0;
    memcpy(&index_offset, file.data + file.size - BACKUP_FOOTER_SIZE, sizeof index_offset);
    expect_rejection(&server, forge(file, index_offset - 1, last),
                     "...received bad data...\nNothing was restored.\n");
    expect_rejection(&server, forge(file, index_offset + 8, last), "...damaged or cut short\n");
    expect_rejection(&server, forge(file, last - 1, last), "...damaged or cut short\n");
    buffer_fini(&sound);
    server_stop(&server);
}

Test(backup, damaged_kept_hashes_end_the_load_of_a_dump)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "XF.LOAD x ITEMS item", "1");
    expect_exit(start_backup(&server), 0, "Backed up 1 filter ...");
    struct buffer file = file_contents(backup_path());
    const size_t in_kept = BACKUP_HEADING_SIZE + dump_of(server.client, "x").size;
    overwrite(backup_path(), forge(buffer_bytes(&file), in_kept, file.size - sizeof(uint64_t)));
    expect_exit(start_restore(&server, "--replace"), 1, "...received bad data...");
    EXPECT(server.client, "KEYS *", "[\"x\"]");
    buffer_fini(&file);
    server_stop(&server);
}

Test(backup, a_key_that_exists_stops_the_whole_restore_unless_it_may_be_replaced)
{
    make_small_backup();
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "CF.ADD b live", "1");
    EXPECT(server.client, "EXPIRE b 1000", "1");
    EXPECT(server.client, "BF.ADD other live", "1");
    expect_exit(start_restore(&server, NULL), 1,
                "tamis restore: cannot restore \"b\": the key exists; --replace would replace it\n"
                "Nothing was restored.\n");
    EXPECT(server.client, "DBSIZE", "2");
    EXPECT(server.client, "CF.EXISTS b live", "1");

    expect_exit(start_restore(&server, "--replace"), 0, "Restored 2 filters ...");
    EXPECT(server.client, "DBSIZE", "3");
    EXPECT(server.client, "XF.EXISTS b saved", "1");
    EXPECT(server.client, "TTL b", "-1");
    EXPECT(server.client, "BF.EXISTS other live", "1");
    server_stop(&server);
}

Test(backup, a_restore_that_runs_out_of_memory_changes_nothing)
{
    struct test_server server = server_start(STRINGS("--maxmemory", "8mb"));
    for (int i = 0; i < 4; i++)
        EXPECT(server.client, scratch_text("BF.RESERVE k%d 0.01 1000000", i), "+OK");
    expect_exit(start_backup(&server), 0, "Backed up 4 filters ...");
    for (int i = 0; i < 4; i++)
        EXPECT(server.client, scratch_text("BF.ADD k%d live", i), "1");
    expect_exit(start_restore(&server, "--replace"), 1, "...OOM ...\nNothing was restored.\n");
    EXPECT(server.client, "DBSIZE", "4");
    cr_assert_eq(info_number(server.client, "incoming_dumps"), 0);
    for (int i = 0; i < 4; i++)
        EXPECT(server.client, scratch_text("BF.EXISTS k%d live", i), "1");
    server_stop(&server);
}

Test(backup, keys_that_are_too_many_for_one_block_are_restored_in_several)
{
    enum { N_KEYS = 8300 }; /* Of the greatest size, so that so few are too many. */
    struct test_server server = server_start(NULL);
    for (int i = 0; i < N_KEYS; i++) {
        char key[MAX_KEY_SIZE + 1];
        snprintf(key, sizeof key, "%0*d", MAX_KEY_SIZE, i);
        cr_assert_eq(redisAppendCommand(server.client, "BF.ADD %s item", key), REDIS_OK);
    }
    for (int i = 0; i < N_KEYS; i++) {
        void *reply = NULL;
        cr_assert_eq(redisGetReply(server.client, &reply), REDIS_OK);
        freeReplyObject(reply);
    }
    expect_exit(start_backup(&server), 0, "Backed up 8,300 filters ...");
    EXPECT(server.client, "FLUSHALL", "+OK");
    expect_exit(start_restore(&server, NULL), 0, "Restored 8,300 filters ...");
    EXPECT(server.client, "INFO commandstats", "...cmdstat_exec:calls=2,...");
    EXPECT(server.client, "DBSIZE", "8300");
    EXPECT(server.client, "KEYS tamis-staging:*", "[]");
    server_stop(&server);
}

Test(backup, a_backup_goes_through_pipes)
{
    struct test_server server = server_start(NULL);
    console_play(&server, "pipes",
                 "$ redis-cli CF.ADD key item\n"
                 "(integer) 1\n"
                 "$ tamis backup -o - | gzip > backup.gz; redis-cli DEL key\n"
                 "Backed up 1 filter to standard output (...).\n"
                 "(integer) 1\n"
                 "$ tamis restore backup.gz; zcat backup.gz | head -c -1 | tamis restore -\n"
                 "tamis restore: backup.gz: not a backup ... compressed ...\n"
                 "tamis restore: standard input: the backup is damaged or cut short\n"
                 "$ zcat backup.gz | tamis restore -; redis-cli CF.COUNT key item; ls\n"
                 "Restored 1 filter from standard input.\n"
                 "(integer) 1\n"
                 "backup.gz\n");
    server_stop(&server);
}

/* Starts a server, and a restore that has staged something and waits for the file "hold" to go. */
static pid_t start_held_restore(struct test_server *server)
{
    make_small_backup();
    *server = server_prepare();
    launch_on_faulty_disk(server, NULL, scratch_text("DISK_HOLD=%s", scratch_path("hold")), NULL);
    server_await(server);
    scratch_write("hold", bytes_of(""));
    const pid_t restore = start_restore(server, NULL);
    EVENTUALLY(ask_integer(server->client, "DBSIZE") > 0);
    EXPECT(server->client, "EXISTS a b", "0");
    return restore;
}

Test(backup, a_key_that_is_created_during_the_restore_stops_it_too)
{
    struct test_server server;
    const pid_t restore = start_held_restore(&server);
    redisContext *const writer = server_connect(&server);
    cr_assert(redisAppendCommand(writer, "BF.ADD a live") == REDIS_OK &&
              redisBufferWrite(writer, NULL) == REDIS_OK);
    EVENTUALLY(ask_integer(server.client, "EXISTS a") == 1);
    cr_assert_eq(unlink(scratch_path("hold")), 0);
    expect_exit(restore, 1, "...\"a\": the key exists...\nNothing was restored.\n");
    EXPECT(server.client, "KEYS *", "[\"a\"]");
    EXPECT(server.client, "BF.EXISTS a live", "1");
    redisFree(writer);
    server_stop(&server);
}

Test(backup, an_interrupted_restore_leaves_nothing)
{
    struct test_server server;
    const pid_t restore = start_held_restore(&server);
    cr_assert(kill(restore, SIGTERM) == 0 && unlink(scratch_path("hold")) == 0);
    expect_exit(restore, 128 + SIGTERM, "Nothing was restored.\n");
    EXPECT(server.client, "DBSIZE", "0");
    server_stop(&server);
}

Test(backup, the_next_restore_clears_what_a_crash_left)
{
    struct test_server server;
    const pid_t restore = start_held_restore(&server);
    EVENTUALLY(holdings_of(scratch_dir(), "hold").bytes > 0);
    server_kill(&server);
    expect_exit(restore, 1, "...tamis-staging:* may be left...\nNothing was restored.\n");
    server_restart(&server, NULL);
    EXPECT(server.client, "EXISTS a b", "0");
    expect_exit(start_restore(&server, NULL), 0, "Restored 2 filters ...");
    EXPECT(server.client, "DBSIZE", "2");
    server_stop(&server);
}

/* EXISTS does not show a key that waits for its first load, so only the rename finds it taken. */
Test(backup, a_key_that_is_found_taken_at_the_last_moment_is_named_and_left_alone)
{
    make_small_backup();
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "XF.BEGIN b upload", "+OK");
    expect_exit(start_restore(&server, NULL), 1,
                "...\"b\": the key exists...\nRestored only 1 of 2 filters. ...");
    EXPECT(server.client, "KEYS *", "[\"a\"]");
    server_stop(&server);
}

Test(backup, a_filter_that_has_since_expired_is_left_out_and_replaces_nothing)
{
    const struct test_clock clock = test_clock_create(1800000000000);
    struct test_server server = server_prepare();
    server_restart_with_clock(&server, &clock);
    EXPECT(server.client, "BF.ADD key saved", "1");
    EXPECT(server.client, "EXPIRE key 60", "1");
    expect_exit(start_backup(&server), 0, "Backed up 1 filter ...");
    *clock.now_ms += 61000;
    EXPECT(server.client, "BF.ADD key live", "1");
    expect_exit(start_restore(&server, "--replace"), 0,
                "Restored 0 filters ...\nLeft out 1 filter that had expired.\n");
    EXPECT(server.client, "BF.EXISTS key live", "1");
    server_stop(&server);
}

Test(backup, a_fleet_is_backed_up_and_restored_through_any_node)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, NULL);
    EXPECT(nodes[1].client, "XF.LOAD x ITEMS a b", "2");
    ask_range(nodes[0].client, "CF.INSERT c ITEMS", "item", 0, 20000);
    EXPECT(nodes[0].client, "PEXPIREAT c 4102444800123", "1");
    expect_exit(start_backup(&nodes[1]), 0, "Backed up 2 filters ...");

    EXPECT(nodes[0].client, "FILTER.CLEAR c", "+OK");
    EXPECT(nodes[0].client, "DEL x", "1");
    expect_exit(start_restore(&nodes[0], "--replace"), 0, "Restored 2 filters ...");
    nodes_expect_identical(nodes, 2);
    EXPECT(nodes[1].client, "DBSIZE", "2");
    cr_assert_eq(ask_range(nodes[1].client, "CF.MEXISTS c", "item", 0, 20000), 20000);
    EXPECT(nodes[1].client, "PEXPIRETIME c", "4102444800123");
    EXPECT(nodes[0].client, "XF.REBUILD x", "2");

    /* Without its engine a node cannot know what the others have acknowledged. */
    redis_stop(&engine);
    expect_exit(start_backup(&nodes[0]), 1, "...STALE ...");
    nodes_stop(nodes, 2);
}

/* Every later release must open this file. Never change or remake it. */
Test(backup, a_backup_of_version_1_is_restored)
{
    const char *const sample = "tests/data/backup/version1.backup";
    struct test_server server = server_start(NULL);
    expect_exit(start_tamis(NULL, STRINGS("inspect", sample)), 0, "...checksums: ok\n");
    expect_exit(start_tamis(&server, STRINGS("restore", sample)), 0, "Restored 7 filters ...");
    for (const char *const *check = STRINGS(
             "BF.MEXISTS bloom", "BF.MEXISTS counting", "CF.MEXISTS cuckoo", "XF.MEXISTS xor",
             "BF.MEXISTS redisbloom-bloom", "CF.MEXISTS redisbloom-cuckoo", "XF.MEXISTS kept");
         *check != NULL; check++)
        cr_assert_eq(ask_range(server.client, *check, "member:", 0, 1000), 1000, "%s", *check);
    EXPECT(server.client, "PEXPIRETIME cuckoo", "7258118400000");
    EXPECT(server.client, "XF.REBUILD kept", "1001");
    server_stop(&server);
}
