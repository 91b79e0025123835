/* Files of released formats, which every later release must open. Never change or remake them. */
#include "lib/filter_file.h"
#include "tests/server/store_support.h"
#include "tests/support/clock.h"
#include "tests/support/filters.h"
#include "tests/support/suite.h"

SUITE(released_formats);

static uint64_t count_maybes(const struct filter *filter, const char *prefix, unsigned n_items)
{
    uint64_t n_maybes = 0;
    for (unsigned i = 0; i < n_items; i++) {
        char text[32];
        const struct bytes item = {text, (size_t)snprintf(text, sizeof text, "%s%u", prefix, i)};
        uint64_t hash[HASH_MAX_WORDS];
        uint8_t answer = 0;
        filter_hash(filter, &item, 1, hash);
        filter_check(filter, hash, 1, &answer);
        n_maybes += answer;
    }
    return n_maybes;
}

Test(released_formats, filter_files_give_the_answers_they_gave)
{
    static const struct {
        const char *name;
        enum filter_kind kind;
        uint64_t n_items, n_false_positives;
    } files[] = {
        {"v1/bloom", KIND_BLOOM, 1000, 6},
        {"v1/window", KIND_WINDOW, 998, 7},
        {"v1/counting", KIND_COUNTING, 1000, 56},
        {"v1/cuckoo", KIND_CUCKOO, 1020, 74},
        {"v1/xor", KIND_XOR, 1000, 53},
        {"v1/fuse", KIND_XOR, 1000, 70},
        {"v1/redisbloom-bloom", KIND_REDIS_BLOOM, 2981, 101},
        {"v1/redisbloom-cuckoo", KIND_REDIS_CUCKOO, 3000, 720},
        {"v2/ribbon", KIND_XOR, 8000, 105},
        {"v2/bloom", KIND_BLOOM, 1000, 1},
        {"v2/window", KIND_WINDOW, 1000, 12},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *const name = files[i].name;
        struct buffer file = file_contents(scratch_text("tests/data/%s.tamis", name));
        struct filter *const filter = must_decode(buffer_bytes(&file));
        cr_assert_eq(filter->ops->kind, files[i].kind, "%s", name);
        cr_assert_eq(filter_describe(filter).items, files[i].n_items, "%s", name);
        cr_assert_eq(count_maybes(filter, "member:", 1000), 1000, "%s", name);
        cr_assert_eq(count_maybes(filter, "stranger:", 10000), files[i].n_false_positives, "%s",
                     name);
        filter_release(filter);
        buffer_fini(&file);
    }
}

static struct test_server start_on(const char *dir)
{
    struct test_server server = server_prepare();
    copy_directory(dir, server.dir);
    server_restart(&server, DEFAULT_SEED);
    return server;
}

/* Its journal has a record of every type but CHANGE_FLUSH, and an effect of every op. */
Test(released_formats, a_data_directory_holds_what_it_held)
{
    static const struct {
        const char *family, *key;
        uint64_t first, end, n_items;
    } filters[] = {
        {"BF", "bloom", 0, 1100, 1100},   {"BF", "window", 0, 1000, 998},
        {"BF", "counting", 1, 1000, 999}, {"BF", "parcel", 0, 10, 10},
        {"BF", "union", 0, 10, 10},       {"BF", "part", 0, 0, 0},
        {"BF", "renamed", 0, 1, 1},       {"CF", "cuckoo", 100, 1101, 1021},
        {"XF", "xor", 0, 1000, 1000},     {"CF", "redisbloom-cuckoo", 0, 3000, 3001},
        {"XF", "kept", 0, 1001, 1001},    {"XF", "large", 0, 8300, 8300},
        {"XF", "pending", 0, 2, 2},
    };
    struct test_server server = start_on("tests/data/v1/directory");
    cr_assert_eq(ask_integer(server.client, "DBSIZE"), COUNT_OF(filters));
    EXPECT(server.client, "XF.REBUILD kept", "1001");
    EXPECT(server.client, "XF.REBUILD large", "8300");
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        const char *const check = scratch_text("%s.MEXISTS %s", filters[i].family, filters[i].key);
        cr_assert_eq(ask_range(server.client, check, "member:", filters[i].first, filters[i].end),
                     filters[i].end - filters[i].first, "%s", check);
        cr_assert_eq(filter_number(server.client, filters[i].key, "items"),
                     (double)filters[i].n_items, "%s", check);
    }
    EXPECT(server.client, "XF.EXISTS xor gone", "0");
    EXPECT(server.client, "EXPIRETIME bloom", "1000000000000");
    EXPECT(server.client, "EXPIRETIME renamed", "1000000000001");
    EXPECT(server.client, "BF.RESERVE unfinished 0.01 10", "+OK");
    EXPECT(server.client, "FILTER.INFO unfinished", "...16106323339037838409...");
    server_stop(&server);

    server = start_on("tests/data/v1/flushed");
    EXPECT(server.client, "KEYS *", "[\"after\"]");
    server_stop(&server);
}

struct growing_filter {
    const char *key;
    uint64_t first_member, n_items, n_bits;
    uint64_t n_bits_later; /* After 30,000 more adds. */
};

/* Both directories have one history. The journal grows a filter from the snapshot, one that it
 * clears and one that it creates. It also turns a window of two seconds three times, with more
 * items between the turns than its capacity. The figures are those of the release that wrote it. */
static void expect_growth(const char *dir, uint64_t stopped_ms,
                          const struct growing_filter filters[static 4])
{
    enum { N_MEMBERS = 1500 };
    const struct test_clock clock = test_clock_create(stopped_ms);
    struct test_server server = server_prepare();
    copy_directory(dir, server.dir);
    server_launch(&server, DEFAULT_SEED, clock.env);
    server_await(&server);
    for (const struct growing_filter *filter = filters; filter < filters + 4; filter++) {
        const char *const key = filter->key;
        cr_assert_eq(ask_range(server.client, scratch_text("BF.MEXISTS %s", key),
                               "member:", filter->first_member, N_MEMBERS),
                     N_MEMBERS - filter->first_member, "%s", key);
        cr_assert_eq(filter_number(server.client, key, "items"), (double)filter->n_items, "%s",
                     key);
        cr_assert_eq(filter_number(server.client, key, "bits"), (double)filter->n_bits, "%s", key);
        ask_range(server.client, scratch_text("BF.MADD %s", key), "later:", 0, 30000);
        cr_assert_eq(filter_number(server.client, key, "bits"), (double)filter->n_bits_later, "%s",
                     key);
    }
    server_stop(&server);
}

Test(released_formats, filters_of_the_original_sizing_go_on_growing_by_it)
{
    expect_growth("tests/data/v1/growing", 1798590144567,
                  (const struct growing_filter[]){{"saved", 0, 1500, 34816, 1123840},
                                                  {"cleared", 0, 1500, 34816, 1123840},
                                                  {"created", 0, 1500, 34816, 1123840},
                                                  {"seen:1", 600, 899, 21504, 1242112}});
}

Test(released_formats, lean_filters_go_on_growing_as_they_did)
{
    expect_growth("tests/data/v2/growing", 1798590149255,
                  (const struct growing_filter[]){{"saved", 0, 1500, 34304, 949760},
                                                  {"cleared", 0, 1500, 34304, 949760},
                                                  {"created", 0, 1500, 34304, 949760},
                                                  {"seen:1", 600, 900, 22016, 916480}});
}
