/* The memory of deleted filters goes back to the system. */
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(heap);

enum { N_FILTERS = 3000 }; /* Of 13 KB each, which is too small to be mapped apart. */

static double resident(const struct test_server *server)
{
    return info_number(server->client, "used_memory_rss");
}

static bool is_sanitized(const struct test_server *server)
{
    struct buffer maps = file_contents(scratch_text("/proc/%d/maps", (int)server->pid));
    const bool found = strstr(maps.data, "san.so") != NULL;
    buffer_fini(&maps);
    return found;
}

/* Gives the resident memory from before the filters. */
static struct test_server start_and_fill(double *idle)
{
    struct test_server server = server_start(STRINGS("--appendonly", "no"));
    if (is_sanitized(&server)) {
        server_stop(&server);
        cr_skip_test("a sanitizer replaces the allocator");
    }
    *idle = resident(&server);
    for (int i = 0; i < N_FILTERS; i++)
        cr_assert_str_eq(ask(server.client, "BF.RESERVE f%d 0.01 10000", i), "+OK");
    cr_assert_gt(resident(&server), *idle + 30 * MIB);
    return server;
}

Test(heap, a_large_filter_takes_the_place_of_flushed_small_ones)
{
    double idle = 0;
    struct test_server server = start_and_fill(&idle);
    /* Its copy of the name lies above the filters, and keeps the arena from shrinking by itself. */
    EXPECT(server.client, scratch_text("CLIENT SETNAME %0200d", 0), "+OK");
    EXPECT(server.client, "FLUSHALL", "+OK");
    EXPECT(server.client, "BF.RESERVE large 0.01 10000000", "+OK");
    EVENTUALLY(resident(&server) < idle + 20 * MIB);
    server_stop(&server);
}

Test(heap, the_gaps_between_remaining_filters_are_given_back)
{
    double idle = 0;
    struct test_server server = start_and_fill(&idle);
    for (int i = 0; i < N_FILTERS; i++) {
        if (i % 20 != 19)
            cr_assert_eq(ask_integer(server.client, "DEL f%d", i), 1);
    }
    EVENTUALLY(resident(&server) < idle + 15 * MIB);
    server_stop(&server);
}
