#include <signal.h>

#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(lifecycle);

Test(lifecycle, a_first_answer_from_each_growing_kind)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD seen pear", "1");
    EXPECT(server.client, "BF.MEXISTS seen pear plum", "[1, 0]");
    cr_assert_eq(ask_range(server.client, "CF.INSERT ids ITEMS", "id:", 0, 5000), 5000);
    cr_assert_eq(ask_range(server.client, "CF.MDEL ids", "id:", 0, 2500), 2500);
    cr_assert_eq(ask_range(server.client, "CF.MEXISTS ids", "id:", 2500, 5000), 2500);
    cr_assert_eq(filter_number(server.client, "ids", "items"), 2500);
    cr_assert_eq(info_number(server.client, "connected_clients"), 1);
    server_stop(&server);
}

Test(lifecycle, a_port_in_use_is_named)
{
    struct test_server first = server_start(NULL);
    struct test_server second = server_prepare();
    server_launch(&second, STRINGS("--port", scratch_text("%u", first.port)), NULL);
    cr_assert_eq(process_wait(second.pid), 1);
    cr_assert(server_logged(&second, scratch_text("port %u: Address already in use", first.port)));
    server_stop(&first);
}
