/* SCANDUMP and LOADCHUNK on dumps of several chunks, and the subcommands that use them. */
#include <inttypes.h>
#include <unistd.h>

#include "server/loads/chunk.h"
#include "server/loads/inbox.h"
#include "server/loads/outbox.h"
#include "tests/support/dumps.h"
#include "tests/support/suite.h"

SUITE(dump_chunks);

/* Makes "big", whose dump is a header and three chunks. */
static struct test_server start_with_big(const char *const flags[])
{
    struct test_server server = server_start(flags);
    EXPECT(server.client, "BF.RESERVE big 0.01 2000000", "+OK");
    ask_range(server.client, "BF.MADD big", "id:", 0, 1000);
    return server;
}

static void expect_big(redisContext *client, const char *key)
{
    cr_assert_eq(ask_range(client, scratch_text("BF.MEXISTS %s", key), "id:", 0, 1000), 1000);
}

static const char *scan_at(redisContext *client, const char *key, uint64_t iterator)
{
    return ask(client, "BF.SCANDUMP %s %" PRIu64, key, iterator);
}

Test(dump_chunks, an_iterator_works_anywhere_and_again_but_only_for_its_dump)
{
    struct test_server server = start_with_big(NULL);
    redisContext *const other = server_connect(&server);
    struct chunks chunks = {0};
    cr_assert(scan_chunk(server.client, "BF", "big", &chunks));
    cr_assert(scan_chunk(other, "BF", "big", &chunks));
    struct chunks again = {{chunks.at[0]}, 1};
    cr_assert(scan_chunk(server.client, "BF", "big", &again));
    cr_assert(bytes_equal(again.at[1].data, chunks.at[1].data));

    const uint64_t first = chunks.at[0].iterator;
    EXPECT(other, "BF.ADD small x", "1");
    EXPECT_TEXT(scan_at(other, "small", first), "-ERR ...start again from 0");
    const uint64_t strangers[] = {1, first + 4, first ^ (1 << 30), first | (uint64_t)1 << 60};
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        EXPECT_TEXT(scan_at(other, "big", strangers[i]), "-ERR ...start again from 0");

    EXPECT(other, "DEL big", "1");
    while (scan_chunk(other, "BF", "big", &chunks))
        continue;
    cr_assert_eq(chunks.count, 4);
    cr_assert_eq(info_number(other, "outgoing_dumps"), 0);
    EXPECT_TEXT(scan_at(other, "big", first + 3), "[0, \"\"]");
    EXPECT_TEXT(scan_at(other, "big", first), "-ERR ...start again from 0");

    for (size_t i = 0; i < chunks.count; i++)
        EXPECT_TEXT(load_chunk(i % 2 ? other : server.client, "BF", "big", chunks.at[i]), "+OK");
    expect_big(other, "big");
    redisFree(other);
    server_stop(&server);
}

Test(dump_chunks, only_the_filter_commands_dump_an_empty_cuckoo_filter)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "CF.RESERVE empty 100 BUCKETSIZE 2", "+OK");
    EXPECT(server.client, "CF.SCANDUMP empty 0", "[0, nil]");
    EXPECT(server.client, "BF.SCANDUMP empty 0", "-WRONGTYPE ...");
    EXPECT(server.client, "FILTER.SCANDUMP nothing 0", "-NOFILTER ...");
    const struct chunks chunks = scan_dump(server.client, "FILTER", "empty");
    EXPECT_TEXT(load_chunk(server.client, "BF", "twin", chunks.at[0]), "-ERR ...another type...");
    load_dump(server.client, "CF", "twin", &chunks);
    EXPECT(server.client, "CF.INFO twin", "...Bucket size, 2,...");
    server_stop(&server);
}

Test(dump_chunks, a_key_never_says_no_while_its_dump_arrives)
{
    struct test_server server = start_with_big(NULL);
    redisContext *const client = server.client;
    const struct chunks chunks = scan_dump(client, "BF", "big");
    for (size_t i = 0; i + 1 < chunks.count; i++) {
        EXPECT_TEXT(load_chunk(client, "BF", "twin", chunks.at[i]), "+OK");
        EXPECT(client, "BF.EXISTS twin id:1", "-LOADING ...");
        EXPECT(client, "BF.ADD twin pear", "-LOADING ...");
        EXPECT(client, "DUMP twin", "-LOADING ...");
        EXPECT_TEXT(load_chunk(client, "BF", "twin", chunks.at[0]), "-LOADING ...DEL cancels it");
    }
    EXPECT_TEXT(load_chunk(client, "BF", "twin", chunks.at[3]), "+OK");

    EXPECT_TEXT(load_chunk(client, "BF", "twin", chunks.at[0]), "-ERR item exists");
    EXPECT_TEXT(load_chunk(client, "BF", "twin", chunks.at[1]), "-ERR item exists");
    EXPECT(client, "CF.ADD cuckoo x", "1");
    EXPECT_TEXT(load_chunk(client, "BF", "cuckoo", chunks.at[0]), "-WRONGTYPE ...");
    expect_big(client, "twin");
    cr_assert_eq(info_number(client, "incoming_dumps"), 0);
    server_stop(&server);
}

Test(dump_chunks, a_wrong_chunk_ends_the_load_and_leaves_no_filter)
{
    struct test_server server = start_with_big(NULL);
    redisContext *const client = server.client;
    const struct chunks good = scan_dump(client, "BF", "big");
    const struct chunks later = scan_dump(client, "BF", "big");
    const struct test_chunk last = good.at[3];
    const struct {
        size_t position;
        struct test_chunk chunk;
        const char *cause;
    } cases[] = {
        {0, {good.at[0].iterator, with_flipped_bit(good.at[0].data, 17)}, "damaged"},
        {1, good.at[2], "out of order"},
        {2, good.at[1], "out of order"},
        {1, later.at[1], "another dump"},
        {2, {0, bytes_of("")}, "out of order"},
        {3, {last.iterator, {last.data.data, last.data.size - 1}}, "wrong size"},
        {3, {last.iterator, with_flipped_bit(last.data, 99)}, "damaged"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct chunks start = good;
        start.count = cases[i].position;
        load_dump(client, "BF", "twin", &start);
        EXPECT_TEXT(load_chunk(client, "BF", "twin", cases[i].chunk),
                    scratch_text("-ERR received bad data: ...%s...", cases[i].cause));
        EXPECT_TEXT(load_chunk(client, "BF", "twin", last), "-ERR not found");
        EXPECT(client, "FILTER.INFO twin", "-NOFILTER ...");
    }
    cr_assert_eq(info_number(client, "incoming_dumps"), 0);
    server_stop(&server);
}

static const char *announce(redisContext *client, const char *key, enum filter_family family,
                            uint64_t size)
{
    char room[CHUNK_MAX_HEADER_SIZE];
    const struct bytes header = chunk_header_write((struct chunk_header){family, size}, room);
    return load_chunk(client, "FILTER", key, (struct test_chunk){chunk_first_iterator(0), header});
}

Test(dump_chunks, a_header_cannot_pass_a_filter_off_as_another_type)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD b pear", "1");
    const struct bytes file = dump_of(server.client, "b");
    EXPECT_TEXT(announce(server.client, "c", FAMILY_CUCKOO, file.size), "+OK");
    EXPECT_TEXT(load_chunk(server.client, "CF", "c",
                           (struct test_chunk){chunk_first_iterator(0) + 1, file}),
                "-ERR received bad data: ...not of the type...");
    EXPECT(server.client, "FILTER.INFO c", "-NOFILTER ...");
    server_stop(&server);
}

Test(dump_chunks, loads_and_dumps_are_bounded_in_size_and_number)
{
    struct test_server server = start_with_big(STRINGS("--maxmemory", "8mb"));
    redisContext *const client = server.client;
    EXPECT_TEXT(announce(client, "a", FAMILY_BLOOM, UINT64_MAX), "-OOM ...");
    EXPECT_TEXT(announce(client, "a", FAMILY_BLOOM, 7 * MIB), "-OOM ...");
    EXPECT_TEXT(announce(client, "a", FAMILY_BLOOM, 5 * MIB), "+OK");
    EXPECT_TEXT(announce(client, "b", FAMILY_BLOOM, 5 * MIB), "-OOM ...");
    EXPECT(client, "DEL a", "1");
    EXPECT_TEXT(announce(client, "b", FAMILY_BLOOM, 5 * MIB), "+OK");
    for (int i = 1; i < INBOX_MAX_LOADS; i++)
        EXPECT_TEXT(announce(client, scratch_text("k%d", i), FAMILY_BLOOM, 100), "+OK");
    EXPECT_TEXT(announce(client, "a", FAMILY_BLOOM, 100), "-ERR too many dumps...");

    /* Idle dumps give way in time, so how many are refused depends on the machine's speed. */
    for (int i = 0; i < 8; i++)
        ask(client, "BF.SCANDUMP big 0");
    cr_assert_leq(info_number(client, "outgoing_dump_bytes"), 16 * MIB);
    EXPECT(client, "BF.ADD small x", "1");
    for (int i = 0; i < OUTBOX_MAX_DUMPS; i++)
        ask(client, "BF.SCANDUMP small 0");
    cr_assert_eq(info_number(client, "outgoing_dumps"), OUTBOX_MAX_DUMPS);
    server_stop(&server);
}

Test(dump_chunks, abandoned_dumps_and_loads_lapse_and_give_their_memory_back)
{
    struct test_server server = start_with_big(STRINGS("--dir", ""));
    redisContext *const client = server.client;
    const double used = info_number(client, "used_memory");
    struct chunks chunks = {0};
    cr_assert(scan_chunk(client, "BF", "big", &chunks) && scan_chunk(client, "BF", "big", &chunks));
    load_dump(client, "BF", "twin", &chunks);
    cr_assert_gt(info_number(client, "used_memory"), 2.5 * used);

    EXPECT(client, "CONFIG SET xf-upload-timeout 1", "+OK");
    EVENTUALLY(info_number(client, "used_memory") == used);
    EXPECT(client, "FILTER.INFO twin", "-NOFILTER ...");
    EXPECT_TEXT(scan_at(client, "big", chunks.at[1].iterator), "-ERR ...start again from 0");
    server_stop(&server);
}

Test(dump_chunks, a_load_cut_off_by_a_kill_leaves_no_filter_and_can_be_sent_again)
{
    struct test_server server = start_with_big(NULL);
    const struct chunks chunks = scan_dump(server.client, "BF", "big");
    struct chunks start = chunks;
    start.count = 2;
    load_dump(server.client, "BF", "resent", &start);
    server_kill(&server);

    server_restart(&server, NULL);
    EXPECT(server.client, "FILTER.INFO resent", "-NOFILTER ...");
    EXPECT_TEXT(load_chunk(server.client, "BF", "resent", chunks.at[2]), "-ERR ...");
    load_dump(server.client, "BF", "resent", &chunks);
    expect_big(server.client, "resent");
    server_stop(&server);
}

static void expect_run(const struct test_server *server, const char *const arguments[], int status,
                       const char *message)
{
    const char *argv[8] = {built("tamis")};
    for (size_t i = 0; arguments[i] != NULL; i++)
        argv[1 + i] = arguments[i];
    struct process_result result =
        process_run(argv, STRINGS(scratch_text("TAMIS_URL=%s", server->url)), NO_INPUT);
    EXPECT_TEXT(result.err.data, message);
    cr_assert_eq(result.status, status);
    process_result_fini(&result);
}

Test(dump_chunks, export_and_import_pass_the_argument_limit_and_fail_without_harm)
{
    struct test_server server = start_with_big(STRINGS("--proto-max-bulk-len", "1mb"));
    const char *const path = scratch_path("big.tamis");
    expect_run(&server, STRINGS("export", "big"), 2, "...-o OUT.tamis...");
    expect_run(&server, STRINGS("export", "nothing", "-o", path), 1, "...NOFILTER...");
    cr_assert_neq(access(path, F_OK), 0);
    expect_run(&server, STRINGS("export", "big", "-o", path), 0, "Exported...");

    struct buffer file = file_contents(path);
    const char *const damaged =
        scratch_write("damaged", with_flipped_bit(buffer_bytes(&file), MIB));
    const char *const cut = scratch_write("cut", (struct bytes){file.data, 2 * MIB});
    const char *const list = scratch_write("list", bytes_of("pear\nplum\n"));
    buffer_fini(&file);
    EXPECT(server.client, "CF.ADD live pear", "1");
    expect_run(&server, STRINGS("import", "live", path), 1, "...--replace...");
    expect_run(&server, STRINGS("import", "live", damaged, "--replace"), 1, "...damaged\n");
    expect_run(&server, STRINGS("import", "live", cut, "--replace"), 1, "...cut short\n");
    expect_run(&server, STRINGS("import", "live", list, "--replace"), 1, "...not in a format...");
    expect_run(&server, STRINGS("import", "live", scratch_dir()), 1, "...not a regular file\n");
    EXPECT(server.client, "CF.EXISTS live pear", "1");

    expect_run(&server, STRINGS("import", "live", path, "--replace"), 0, "Imported...");
    expect_big(server.client, "live");
    EXPECT(server.client, "DBSIZE", "2");
    cr_assert_eq(info_number(server.client, "incoming_dumps"), 0);
    server_stop(&server);
}
