/* XF.LOAD and the commands around it, one client at a time. */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "lib/filter.h"
#include "tests/support/suite.h"
#include "tests/support/xors.h"

SUITE(xor_load);

Test(xor_load, a_load_replaces_the_set_and_counts_distinct_items)
{
    struct test_server server = server_start(NULL);
    redisContext *const client = server.client;
    EXPECT(client, "XF.EXISTS k a", "-NOFILTER ...");
    EXPECT(client, "XF.ADD k a", "-NOFILTER ...XF.LOAD...");
    EXPECT(client, "XF.LOAD k BITS 32 ITEMS a b a ASYNC", "3");
    EXPECT(client, "TYPE k", "+xor");
    EXPECT(client, "XF.MEXISTS k a b ASYNC c", "[1, 1, 1, 0]");
    EXPECT(client, "XF.MADD k a c", "[0, 1]");
    EXPECT(client, "XF.MDEL k b d", "[1, 0]");
    EXPECT(client, "XF.MEXISTS k a b c", "[1, 0, 1]");
    EXPECT(client, "XF.REBUILD k", "3");
    EXPECT(client, "XF.MEXISTS k a b c", "[1, 0, 1]");
    cr_assert_eq(filter_number(client, "k", "pending_adds"), 0);

    EXPECT(client, "XF.ADD k e", "1");
    EXPECT(client, "XF.LOAD k ITEMS b", "1");
    EXPECT(client, "XF.MEXISTS k a b e", "[0, 1, 0]");
    EXPECT(client, "XF.LOAD k EMPTY", "0");
    EXPECT(client, "XF.EXISTS k b", "0");
    cr_assert_eq(filter_number(client, "k", "generation"), 4);
    cr_assert_eq(info_number(client, "builds_done"), 4);
    server_stop(&server);
}

Test(xor_load, options_left_out_keep_their_values)
{
    struct test_server server = server_start(NULL);
    redisContext *const client = server.client;
    EXPECT(client, "XF.LOAD k ITEMS a", "1");
    cr_assert_eq(filter_number(client, "k", "fingerprint_bits"), 8);
    EXPECT(client, "xf.load k error 0.001 layout fuse nokeep items a", "1");
    EXPECT(client, "XF.LOAD k ITEMS b", "1");
    EXPECT(client, "XF.INFO k", "...\"fingerprint_bits\", 10, \"layout\", \"fuse\"...");
    EXPECT(client, "XF.REBUILD k", "-ERR a rebuild needs the set's hashes...(NOKEEP)...");
    EXPECT(client, "XF.LOAD k KEEP LAYOUT XOR ITEMS b", "1");
    EXPECT(client, "XF.REBUILD k", "1");
    EXPECT(client, "XF.INFO k", "...\"fingerprint_bits\", 10, \"layout\", \"xor\"...");
    EXPECT(client, "XF.LOAD k LAYOUT RIBBON ITEMS b", "1");
    EXPECT(client, "XF.REBUILD k", "1");
    EXPECT(client, "XF.INFO k", "...\"fingerprint_bits\", 10, \"layout\", \"ribbon\"...");

    EXPECT(client, "EXPIRE k 1000", "1");
    EXPECT(client, "XF.LOAD k ITEMS c", "1");
    cr_assert_gt(ask_integer(client, "TTL k"), 0);
    EXPECT(client, "FILTER.CLEAR k", "+OK");
    EXPECT(client, "XF.ADD k d", "1");
    EXPECT(client, "RENAME k other", "+OK");
    EXPECT(client, "XF.REBUILD other", "1");
    EXPECT(client, "XF.EXISTS other d", "1");
    server_stop(&server);
}

Test(xor_load, bad_requests_name_the_cause_and_change_nothing)
{
    static const char *const cases[][2] = {
        {"XF.LOAD k", "-ERR wrong number of arguments..."},
        {"XF.LOAD k ASYNC", "-ERR a source is needed; usage: XF.LOAD key ..."},
        {"XF.LOAD k ITEMS", "-ERR the source holds no items...EMPTY..."},
        {"XF.LOAD k UPLOAD u 0", "-ERR the source holds no items..."},
        {"XF.LOAD k UPLOAD u -1", "-ERR count must be a whole number..."},
        {"XF.LOAD k UPLOAD u", "-ERR UPLOAD takes a name and a count..."},
        {"XF.LOAD k UPLOAD u 1", "-ERR no upload \"u\" is open..."},
        {"XF.LOAD k SINCE u EMPTY", "-ERR no upload \"u\" is open..."},
        {"XF.LOAD k SINCE u UPLOAD v 1", "-ERR SINCE and UPLOAD must name the same..."},
        {"XF.LOAD k EMPTY a", "-ERR nothing may follow EMPTY..."},
        {"XF.LOAD k FILE a ASYNC", "-ERR FILE takes one path..."},
        {"XF.LOAD k FILE a", "-ERR FILE needs the setting import-dir..."},
        {"XF.LOAD k COLUMN id ITEMS a", "-ERR COLUMN goes with FILE..."},
        {"XF.LOAD k FORMAT xml FILE a", "-ERR FORMAT takes lines, ..."},
        {"XF.LOAD k COLUMN \"a\\x00\" FILE a", "-ERR COLUMN takes at most 255 bytes..."},
        {"XF.LOAD k BITS 0 EMPTY", "-ERR BITS must be a whole number from 1 to 32..."},
        {"XF.LOAD k BITS 33 EMPTY", "-ERR BITS must be..."},
        {"XF.LOAD k ERROR 1 EMPTY", "-ERR ERROR must be between 0 and 1..."},
        {"XF.LOAD k ERROR 1e-12 EMPTY", "-ERR ...cannot be below 2^-32..."},
        {"XF.LOAD k ERROR 0.1 BITS 4 EMPTY", "-ERR give ERROR or BITS, not both..."},
        {"XF.LOAD k KEEP NOKEEP EMPTY", "-ERR give KEEP or NOKEEP, not both..."},
        {"XF.LOAD k LAYOUT QUOTIENT EMPTY", "-ERR LAYOUT must be..."},
        {"XF.LOAD k FAST EMPTY", "-ERR unknown option 'FAST'..."},
        {"XF.REBUILD k NOW", "-ERR unknown option 'NOW'; usage: XF.REBUILD..."},
        {"XF.REBUILD missing", "-NOFILTER ..."},
        {"XF.INFO missing", "-NOFILTER no such filter"},
        {"XF.LOAD bloom EMPTY", "-WRONGTYPE ..."},
        {"XF.BEGIN bloom u", "-WRONGTYPE ..."},
        {"XF.REBUILD bloom", "-WRONGTYPE ..."},
        {"XF.INFO bloom", "-WRONGTYPE ..."},
        {"CF.ADD k a", "-WRONGTYPE ..."},
    };
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD bloom a", "1");
    EXPECT(server.client, "XF.LOAD k ITEMS a", "1");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        EXPECT(server.client, cases[i][0], cases[i][1]);
    EXPECT(server.client, "XF.INFO k", "...\"generation\", 1, \"state\", \"ready\"...");
    EXPECT(server.client, "DBSIZE", "2");
    server_stop(&server);
}

Test(xor_load, inside_multi_a_load_must_be_async)
{
    struct test_server server = server_start(NULL);
    redisContext *const client = server.client;
    EXPECT(client, "MULTI", "+OK");
    EXPECT(client, "XF.LOAD k ITEMS a", "+QUEUED");
    EXPECT(client, "XF.LOAD k ASYNC ITEMS a b", "+QUEUED");
    EXPECT(client, "XF.ADD k c", "+QUEUED");
    EXPECT(client, "XF.EXISTS k a", "+QUEUED");
    EXPECT(client, "XF.REBUILD k", "+QUEUED");
    EXPECT(client, "EXEC",
           "[-ERR inside MULTI, XF.LOAD must be ASYNC, +OK, 1, -NOFILTER ..., -ERR inside ...]");
    EVENTUALLY(xor_is_ready(client, "k"));
    EXPECT(client, "XF.MEXISTS k a b c", "[1, 1, 1]");
    EXPECT(client, "XF.REBUILD k ASYNC", "+OK");
    EVENTUALLY(filter_number(client, "k", "generation") == 2);
    server_stop(&server);
}

static void load_range(redisContext *client, const char *options, uint64_t n_items,
                       uint64_t n_repeats)
{
    EXPECT(client, "XF.BEGIN k u", "+OK");
    for (uint64_t i = 0; i < n_repeats; i++)
        append_range(client, "k", "u", "item", 0, n_items);
    cr_assert_eq(
        ask_integer(client, "XF.LOAD k %s UPLOAD u %" PRIu64, options, n_items * n_repeats),
        (long long)n_items);
    cr_assert_eq(ask_range(client, "XF.MEXISTS k", "item", 0, n_items), n_items);
}

Test(xor_load, every_awkward_size_and_width_builds)
{
    struct test_server server = server_start(STRINGS("--dir", ""));
    for (uint64_t n = 1; n <= 300; n += soak_or(1, 7))
        load_range(server.client, n % 2 == 0 ? "LAYOUT FUSE" : "LAYOUT XOR", n, 1);
    for (uint64_t n = 11400; n <= 11600; n += soak_or(1, 100))
        load_range(server.client, "LAYOUT FUSE", n, 1);
    for (unsigned bits = 1; bits <= 32; bits++)
        load_range(server.client, scratch_text("BITS %u", bits), 200, 1);

    load_range(server.client, "BITS 8", 5000, 1);
    const double bytes = filter_number(server.client, "k", "bytes");
    load_range(server.client, "", 5000, 10);
    cr_assert_eq(filter_number(server.client, "k", "bytes"), bytes);
    server_stop(&server);
}

static struct test_server start_importing(void)
{
    cr_assert_eq(mkdir(scratch_path("in"), 0700), 0);
    return server_start(STRINGS("--import-dir", scratch_path("in")));
}

Test(xor_load, a_million_items_take_about_nine_bits_each)
{
    struct test_server server = start_importing();
    redisContext *const client = server.client;
    write_list("in/ids", "", 1000000);
    EXPECT(client, "XF.LOAD k FILE ids", "1000000");
    cr_assert_leq(filter_number(client, "k", "bits_per_item"), 9.2);
    cr_assert_lt(info_number(client, "used_memory"), 1200000, "the kept hashes are on disk");
    cr_assert_eq(ask_range(client, "XF.MEXISTS k", "", 980000, 1000000), 20000);
    cr_assert_lt(ask_range(client, "XF.MEXISTS k", "other", 0, 20000), 130);
    if (soak_or(true, false)) {
        EXPECT(client, "XF.LOAD k ERROR 0.01 FILE ids", "1000000");
        cr_assert_leq(filter_number(client, "k", "bits_per_item"), 8.1);
    }
    server_stop(&server);
}

Test(xor_load, file_takes_the_options_that_its_refusals_name)
{
    struct test_server server = start_importing();
    redisContext *const client = server.client;
    scratch_write("in/users.csv", bytes_of("#x\nid|--mail\n1|caf\xe9\n"));
    EXPECT(client, "XF.LOAD k FILE users.csv", "-ERR users.csv: line 3 ...file's ENCODING ...");
    EXPECT(client, "XF.LOAD k ENCODING CP1252 DELIMITER | FILE users.csv",
           "-ERR ...2 \"--mail\"; choose one with COLUMN NAME...");
    EXPECT(client,
           "XF.LOAD k BITS 32 ASYNC FORMAT csv ENCODING CP1252 COMMENT # DELIMITER | COLUMN 2 "
           "HEADER FILE users.csv",
           "+OK");
    EVENTUALLY(xor_is_ready(client, "k"));
    EXPECT(client, "XF.MEXISTS k café --mail", "[1, 0]");
    EXPECT(client, "XF.LOAD k RAW FILE users.csv", "3");
    server_stop(&server);
}

Test(xor_load, file_reads_only_regular_files_inside_import_dir)
{
    struct test_server server = start_importing();
    redisContext *const client = server.client;
    cr_assert_eq(mkdir(scratch_path("in/sub"), 0700), 0);
    cr_assert_eq(mkdir(scratch_path("in-too"), 0700), 0);
    const char *const inside = write_list("in/sub/list", "a", 3);
    const char *const outside = write_list("in-too/list", "a", 5);
    cr_assert_eq(symlink("sub/list", scratch_path("in/relative")), 0);
    cr_assert_eq(symlink(inside, scratch_path("in/absolute")), 0);
    cr_assert_eq(symlink(outside, scratch_path("in/out")), 0);
    cr_assert_eq(symlink("../in-too", scratch_path("in/out-dir")), 0);
    cr_assert_eq(symlink("loop", scratch_path("in/loop")), 0);
    cr_assert_eq(mkfifo(scratch_path("in/fifo"), 0600), 0);

    const char *const good[] = {"sub/list", "relative", "absolute", "sub/../relative", inside};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        EXPECT(client, scratch_text("XF.LOAD k FILE %s", good[i]), "3");
    const char *const bad[] = {"missing", "out",  "out-dir/list", "../in-too/list",   outside,
                               "loop",    "\"\"", "..",           "\"relative\\x00\""};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        EXPECT(client, scratch_text("XF.LOAD k FILE %s", bad[i]),
               "-ERR cannot read ...: no such file inside import-dir...");
    EXPECT(client, "XF.LOAD k FILE fifo", "-ERR ...not a regular file");
    EXPECT(client, "XF.LOAD k FILE sub", "-ERR ...not a regular file");
    cr_assert_eq(filter_number(client, "k", "generation"), 5);
    server_stop(&server);
}

Test(xor_load, a_bad_list_leaves_the_old_set_and_says_why)
{
    struct test_server server = start_importing();
    redisContext *const client = server.client;
    gzFile packed = gzopen(scratch_path("in/list.gz"), "w");
    cr_assert_gt(gzputs(packed, "\xef\xbb\xbfone\r\n\r\ntwo\r\nthree"), 0);
    cr_assert_eq(gzclose(packed), Z_OK);
    EXPECT(client, "XF.LOAD k FILE list.gz", "3");

    cr_assert_eq(truncate(scratch_path("in/list.gz"), 30), 0);
    scratch_write("in/blank", bytes_of("\n\n"));
    scratch_write("in/table.csv", bytes_of("id,name\n1,one\n"));
    EXPECT(client, "XF.LOAD k FILE list.gz", "-ERR list.gz...");
    EXPECT(client, "XF.LOAD k FILE table.csv", "-ERR table.csv...COLUMN NAME...");
    EXPECT(client, "XF.LOAD k ASYNC FILE blank", "+OK");
    EVENTUALLY(xor_is_ready(client, "k"));
    EXPECT(client, "XF.REBUILD k", "3");
    EXPECT(client, "XF.INFO k", "...\"last_error\", \"\"blank\" holds no items...");
    EXPECT(client, "XF.MEXISTS k one two three", "[1, 1, 1]");
    cr_assert_eq(info_number(client, "builds_failed"), 3);
    cr_assert(server_logged(&server, "\"k\" was not loaded: \"blank\" holds no items"));
    EXPECT(client, "XF.LOAD k EMPTY", "0");
    EXPECT(client, "XF.INFO k", "...\"last_error\", \"\"]");

    EXPECT(client, "XF.LOAD new ASYNC FILE blank", "+OK");
    EVENTUALLY(
        text_matches(ask(client, "XF.INFO new"), "-NOFILTER ...first load failed...blank..."));
    EXPECT(client, "EXISTS new", "0");
    server_stop(&server);
}

Test(xor_load, the_last_error_follows_a_rename_and_goes_with_the_key)
{
    struct test_server server = start_importing();
    redisContext *const client = server.client;
    scratch_write("in/blank", bytes_of("\n"));
    EXPECT(client, "XF.LOAD k ITEMS a", "1");
    EXPECT(client, "XF.LOAD k FILE blank", "-ERR ...holds no items...");
    EXPECT(client, "RENAME k moved", "+OK");
    EXPECT(client, "XF.INFO moved", "...\"last_error\", \"\"blank\" holds no items...");
    EXPECT(client, "COPY moved k", "1");
    EXPECT(client, "XF.INFO k", "...\"last_error\", \"\"]");
    EXPECT(client, "DEL k moved", "2");
    EXPECT(client, "XF.INFO moved", "-NOFILTER no such filter");
    EVENTUALLY(info_number(client, "used_memory") < 1000);
    server_stop(&server);
}

Test(xor_load, a_build_refused_by_maxmemory_leaves_the_old_set)
{
    struct test_server server = server_start(NULL);
    redisContext *const client = server.client;
    EXPECT(client, "XF.LOAD k ITEMS old", "1");
    const double used = info_number(client, "used_memory");
    EXPECT(client, "XF.BEGIN k u", "+OK");
    append_range(client, "k", "u", "", 0, 60000);
    ask(client, "CONFIG SET maxmemory %.0f", info_number(client, "used_memory") + 20000);
    EXPECT(client, "XF.LOAD k UPLOAD u 60000", "-OOM ...maxmemory...");
    EXPECT(client, "XF.EXISTS k old", "1");
    EXPECT(client, "XF.INFO k",
           "...\"generation\", 1, \"state\", \"ready\"...\"last_error\", \"not enough memory...");
    cr_assert_lt(info_number(client, "used_memory"), used + 1000);
    server_stop(&server);
}

Test(xor_load, large_builds_take_turns_and_stop_on_del_and_shutdown)
{
    struct test_server server = start_importing();
    redisContext *const client = server.client;
    /* Gzip members may be concatenated: this is four thousand million lines in a few megabytes. */
    gzFile packed = gzopen(scratch_path("in/member"), "w");
    static char blank_lines[1 << 20];
    memset(blank_lines, '\n', sizeof blank_lines);
    cr_assert_eq(gzwrite(packed, blank_lines, sizeof blank_lines), sizeof blank_lines);
    for (unsigned i = 0; i < FILTER_BATCH; i++)
        gzputs(packed, "\na");
    cr_assert_eq(gzclose(packed), Z_OK);
    struct buffer member = file_contents(scratch_path("in/member"));
    struct buffer endless = {0};
    for (unsigned i = 0; i < 4000; i++)
        buffer_append(&endless, member.data, member.size);
    scratch_write("in/endless", buffer_bytes(&endless));
    buffer_fini(&member);
    buffer_fini(&endless);

    for (unsigned i = 0; i < 3; i++)
        EXPECT(client, scratch_text("XF.LOAD k%u ASYNC FILE endless", i), "+OK");
    EVENTUALLY(info_number(client, "builds_running") == 2 &&
               info_number(client, "builds_waiting") == 1);
    EXPECT(client, "XF.LOAD small ITEMS a", "1");
    ask(client, "DEL k0 k1 k2");
    EVENTUALLY(info_number(client, "builds_cancelled") == 3);
    cr_assert_eq(info_number(client, "builds_running"), 0);

    EXPECT(client, "XF.LOAD k ASYNC FILE endless", "+OK");
    EVENTUALLY(info_number(client, "builds_running") == 1);
    server_stop(&server);
    cr_assert(server_logged(&server, "cancelled: the server is stopping"));
}

Test(xor_load, deletes_work_at_maxmemory_and_survive_a_crash)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "XF.BEGIN k u", "+OK");
    append_range(server.client, "k", "u", "", 0, 30000);
    EXPECT(server.client, "XF.LOAD k ERROR 1e-9 NOKEEP UPLOAD u 30000", "30000");
    EXPECT(server.client, "CONFIG SET maxmemory 1000", "+OK");
    EXPECT(server.client, "XF.ADD k new", "-OOM ...");
    for (unsigned i = 0; i < 2000; i++)
        cr_assert_eq(ask_integer(server.client, "XF.DEL k %u", i), 1);
    EXPECT(server.client, "XF.DEL k absent", "0");
    server_kill(&server);
    server_restart(&server, NULL);
    cr_assert_eq(ask_range(server.client, "XF.MEXISTS k", "", 0, 2000), 0);
    cr_assert_eq(ask_range(server.client, "XF.MEXISTS k", "", 2000, 30000), 28000);
    server_stop(&server);
}
