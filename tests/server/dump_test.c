/* Every kind of filter through every way of moving one, and DUMP, RESTORE and COPY themselves. */
#include "tests/support/dumps.h"

#include "lib/filter_file.h"
#include "tests/support/suite.h"

SUITE(dump);

enum { N_ITEMS = 1500 };

static const struct kind {
    const char *key, *create, *prefix, *add;
} kinds[] = {
    {"bloom", "BF.RESERVE bloom 0.01 100", "BF", "BF.MADD %s"},
    {"fixed", "BF.RESERVE fixed 0.001 4000 NONSCALING", "BF", "BF.MADD %s"},
    {"window", "BF.RESERVE window 0.01 500 WINDOW 100000", "BF", "BF.MADD %s"},
    {"counting", "BF.RESERVE counting 0.01 8000 COUNTING", "BF", "BF.MADD %s"},
    {"merged", "BF.MERGE merged fixed", "BF", "BF.MADD %s"},
    {"cuckoo", "CF.RESERVE cuckoo 100", "CF", "CF.INSERT %s ITEMS"},
    {"xor", "XF.LOAD xor ITEMS a b c", "XF", "XF.MADD %s"},
    {"their-bloom", NULL, "BF", "BF.MADD %s"},
    {"their-cuckoo", NULL, "CF", "CF.INSERT %s ITEMS"},
};

static void add_items(redisContext *client, const struct kind *kind, const char *key,
                      const char *item_prefix)
{
    const char *const tail = strstr(kind->add, "%s");
    ask_range(client, scratch_text("%.*s%s%s", (int)(tail - kind->add), kind->add, key, tail + 2),
              item_prefix, 0, N_ITEMS);
}

static void expect_items(redisContext *client, const struct kind *kind, const char *key,
                         const char *item_prefix)
{
    const char *const check = scratch_text("%s.MEXISTS %s", kind->prefix, key);
    cr_assert_eq(ask_range(client, check, item_prefix, 0, N_ITEMS), N_ITEMS, "%s", key);
}

static void import_first_sample(redisContext *client, const struct kind *kind)
{
    for (size_t i = 0; ask_integer(client, "EXISTS %s", kind->key) == 0; i++) {
        struct redisbloom_sample sample = redisbloom_sample(i);
        const struct chunks chunks = chunks_of_sample(&sample);
        if (strcmp(prefix_of_sample(&sample), kind->prefix) == 0)
            load_dump(client, kind->prefix, kind->key, &chunks);
        buffer_fini(&sample.file);
    }
}

static void create_kinds(redisContext *client)
{
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        if (kind->create != NULL)
            cr_assert_neq(ask(client, "%s", kind->create)[0], '-', "%s", kind->create);
        else
            import_first_sample(client, kind);
        add_items(client, kind, kind->key, "old:");
    }
}

static const char *const ways[] = {"restored", "copied", "chunked", "imported"};

static void move_every_way(const struct test_server *server, const char *key)
{
    redisContext *const client = server->client;
    EXPECT_TEXT(
        restore_from(client, scratch_text("restored-%s", key), "0", dump_of(client, key), ""),
        "+OK");
    cr_assert_eq(ask_integer(client, "COPY %s copied-%s", key, key), 1);
    const struct chunks chunks = scan_dump(client, "FILTER", key);
    load_dump(client, "FILTER", scratch_text("chunked-%s", key), &chunks);

    const char *const path = scratch_path("moved.tamis");
    const char *const *const commands[] = {
        STRINGS(built("tamis"), "export", key, "-o", path, "--url", server->url),
        STRINGS(built("tamis"), "import", scratch_text("imported-%s", key), path, "--url",
                server->url)};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct process_result result = process_run(commands[i], NULL, NO_INPUT);
        cr_assert_eq(result.status, 0, "%s", result.err.data);
        process_result_fini(&result);
    }
}

Test(dump, every_kind_moves_every_way_takes_more_adds_and_survives_a_kill)
{
    struct test_server server = server_start(NULL);
    create_kinds(server.client);
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        const struct bytes original = dump_of(server.client, kind->key);
        move_every_way(&server, kind->key);
        for (size_t i = 0; i < COUNT_OF(ways); i++) {
            const char *const key = scratch_text("%s-%s", ways[i], kind->key);
            cr_assert(bytes_equal(dump_of(server.client, key), original), "%s", key);
            add_items(server.client, kind, key, "new:");
        }
        cr_assert(bytes_equal(dump_of(server.client, kind->key), original), "%s", kind->key);
    }

    server_kill(&server);
    server_restart(&server, NULL);
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        expect_items(server.client, kind, kind->key, "old:");
        for (size_t i = 0; i < COUNT_OF(ways); i++) {
            const char *const key = scratch_text("%s-%s", ways[i], kind->key);
            expect_items(server.client, kind, key, "old:");
            expect_items(server.client, kind, key, "new:");
        }
    }
    server_stop(&server);
}

Test(dump, a_dump_is_of_one_moment_while_the_filter_grows)
{
    struct test_server server = server_start(NULL);
    create_kinds(server.client);
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        const char *const prefix = strcmp(kind->prefix, "XF") == 0 ? "FILTER" : kind->prefix;
        const struct bytes before = dump_of(server.client, kind->key);
        struct chunks chunks = {0};
        while (scan_chunk(server.client, prefix, kind->key, &chunks))
            add_items(server.client, kind, kind->key, "new:");
        load_dump(server.client, prefix, "twin", &chunks);
        cr_assert(bytes_equal(dump_of(server.client, "twin"), before), "%s", kind->key);
        EXPECT(server.client, "DEL twin", "1");
    }
    server_stop(&server);
}

Test(dump, restore_takes_expiries_and_replaces_only_when_told)
{
    struct test_server server = server_start(NULL);
    redisContext *const client = server.client;
    EXPECT(client, "DUMP nothing", "nil");
    EXPECT(client, "BF.ADD b pear", "1");
    EXPECT(client, "CF.ADD c plum", "1");
    const struct bytes payload = dump_of(client, "b");

    EXPECT_TEXT(restore_from(client, "c", "0", payload, ""),
                "-BUSYKEY Target key name already exists.");
    EXPECT(client, "CF.EXISTS c plum", "1");
    EXPECT_TEXT(restore_from(client, "c", "500000", payload, "REPLACE"), "+OK");
    EXPECT(client, "BF.EXISTS c pear", "1");
    const long long ttl = ask_integer(client, "TTL c");
    cr_assert(ttl > 200 && ttl <= 500);
    EXPECT_TEXT(restore_from(client, "c", "0", payload, "REPLACE"), "+OK");
    EXPECT(client, "TTL c", "-1");
    EXPECT_TEXT(restore_from(client, "d", "9000000000000", payload, "ABSTTL"), "+OK");
    EXPECT(client, "EXPIRETIME d", "9000000000");
    EXPECT_TEXT(restore_from(client, "d", "1", payload, "ABSTTL REPLACE"), "+OK");

    EXPECT_TEXT(restore_from(client, "d", "-1", payload, ""), "-ERR Invalid TTL value...");
    EXPECT_TEXT(restore_from(client, "d", "soon", payload, ""), "-ERR value is not an integer...");
    EXPECT_TEXT(restore_from(client, "d", "9223372036854775807", payload, ""),
                "-ERR invalid expire time...");
    EXPECT_TEXT(restore_from(client, "d", "0", payload, "KEEP"), "-ERR ...usage: RESTORE ...");
    EXPECT(client, "EXISTS d", "0");
    server_stop(&server);
}

static struct buffer file_of_xor_without_a_table(void)
{
    struct filter *filter = NULL;
    struct buffer file = {0};
    struct buffer_sink sink = buffer_sink_of(&file);
    const struct filter_spec spec = {.kind = KIND_XOR, .error_rate = 0.01};
    cr_assert_eq(filter_create(&spec, NULL, &filter), STATUS_OK);
    cr_assert_eq(filter_file_write(filter, filter_mark(filter), &sink.sink), STATUS_OK);
    filter_release(filter);
    return file;
}

Test(dump, a_bad_payload_is_refused_and_displaces_nothing)
{
    struct test_server server = server_start(NULL);
    redisContext *const client = server.client;
    EXPECT(client, "BF.ADD b pear", "1");
    const struct bytes good = dump_of(client, "b");
    struct buffer padded = {0};
    buffer_append(&padded, good.data, good.size);
    buffer_append(&padded, "", 1);
    struct buffer unloaded = file_of_xor_without_a_table();

    const struct {
        struct bytes payload;
        const char *cause;
    } cases[] = {
        {bytes_of("\x07 from Redis"), "tamis migrate"},
        {bytes_of(""), "cut short"},
        {{good.data, good.size - 1}, "cut short"},
        {with_flipped_bit(good, good.size - 20), "damaged"},
        {buffer_bytes(&padded), "damaged"},
        {buffer_bytes(&unloaded), "damaged"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        EXPECT_TEXT(restore_from(client, "b", "0", cases[i].payload, "REPLACE"),
                    scratch_text("-ERR DUMP payload version or checksum are wrong: ...%s...",
                                 cases[i].cause));
    cr_assert(bytes_equal(dump_of(client, "b"), good));
    buffer_fini(&padded);
    buffer_fini(&unloaded);
    server_stop(&server);
}

Test(dump, copy_keeps_the_expiry_and_an_xor_filters_hashes)
{
    struct test_server server = server_start(NULL);
    redisContext *const client = server.client;
    EXPECT(client, "XF.LOAD a ITEMS pear plum", "2");
    EXPECT(client, "EXPIREAT a 9000000000", "1");
    EXPECT(client, "BF.ADD b fig", "1");
    EXPECT(client, "COPY nothing c", "0");
    EXPECT(client, "COPY a a", "-ERR source and destination objects are the same");
    EXPECT(client, "COPY a c DB 1", "-ERR DB index is out of range");
    EXPECT(client, "COPY a b", "0");
    EXPECT(client, "BF.EXISTS b fig", "1");
    EXPECT(client, "COPY a b DB 0 REPLACE", "1");
    EXPECT(client, "DEL a", "1");
    EXPECT(client, "EXPIRETIME b", "9000000000");
    EXPECT(client, "XF.MADD b fig", "[...]");
    EXPECT(client, "XF.REBUILD b", "3");

    EXPECT(client, "MULTI", "+OK");
    EXPECT(client, "COPY b c", "+QUEUED");
    EXPECT(client, "XF.MEXISTS c pear fig", "+QUEUED");
    EXPECT(client, "EXEC", "[1, [1, 1]]");
    server_stop(&server);
}

Test(dump, limits_are_named_and_leave_nothing_behind)
{
    struct test_server server = server_start(STRINGS("--maxmemory", "3mb"));
    redisContext *const client = server.client;
    EXPECT(client, "BF.RESERVE big 0.01 1500000", "+OK");
    const double used = info_number(client, "used_memory");
    EXPECT(client, "COPY big twin", "-OOM ...");
    EXPECT_TEXT(restore_from(client, "twin", "0", dump_of(client, "big"), ""), "-OOM ...");
    EXPECT(client, "EXISTS twin", "0");
    cr_assert_eq(info_number(client, "used_memory"), used);

    EXPECT(client, "CONFIG SET proto-max-bulk-len 1mb", "+OK");
    EXPECT(client, "DUMP big", "-ERR ...1048576 bytes...tamis export...");
    EXPECT(client, "CONFIG SET proto-max-bulk-len 512mb maxmemory-clients 2mb", "+OK");
    EXPECT(client, "DUMP big", "-ERR ...tamis export...");
    server_stop(&server);
}
