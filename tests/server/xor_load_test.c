/* XF.LOAD and the commands around it, one client at a time. */
#include <criterion/criterion.h>

#include "tests/support/server.h"

TestSuite(xor_load, .timeout = 120);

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
