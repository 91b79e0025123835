#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(log);

#define HOSTILE_KEY "\"a\\\"}\\nerror: %n\\xff\\x00\\\\\""

static size_t times_logged(const struct test_server *server, const char *text)
{
    struct buffer log = file_contents(server->log_path);
    size_t count = 0;
    for (const char *at = log.data; (at = strstr(at, text)) != NULL; at++)
        count++;
    buffer_fini(&log);
    return count;
}

static void outgrow(const struct test_server *server, const char *key)
{
    ask_range(server->client, scratch_text("BF.INSERT %s CAPACITY 10 ERROR 1e-9 ITEMS", key), "", 0,
              50);
}

Test(log, each_filter_in_trouble_is_warned_of_once)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.RESERVE roomy 1e-9 100 NONSCALING", "+OK");
    EXPECT(server.client, "BF.RESERVE tight 1e-9 100 NONSCALING", "+OK");
    EXPECT(server.client, "CF.RESERVE nest 1000 EXPANSION 0", "+OK");
    EXPECT(server.client, "BF.RESERVE calm 1e-9 100 WINDOW 3600", "+OK");
    EXPECT(server.client, "BF.RESERVE busy 1e-9 100 WINDOW 3600", "+OK");
    ask_range(server.client, "BF.MADD roomy", "", 0, 89);
    ask_range(server.client, "BF.MADD tight", "", 0, 90);
    ask_range(server.client, "CF.INSERT nest ITEMS", "", 0, 950);
    ask_range(server.client, "BF.MADD calm", "", 0, 99);
    ask_range(server.client, "BF.MADD busy", "", 0, 150);
    outgrow(&server, "first");
    EVENTUALLY(server_logged(&server, "warning: filter \"first\" has outgrown its reservation: "
                                      "it holds 50 items, and was made for 10\n"));

    ask_range(server.client, "BF.MADD tight", "", 90, 95);
    ask_range(server.client, "BF.MADD first", "", 50, 500);
    outgrow(&server, "second");
    EVENTUALLY(server_logged(&server, "\"second\" has outgrown"));
    server_stop(&server);
    cr_assert_eq(times_logged(&server, "\"tight\" is nearly full and cannot grow: it holds 90 "),
                 1);
    cr_assert_eq(times_logged(&server, "\"nest\" is nearly full"), 1);
    cr_assert_eq(times_logged(&server, "\"busy\" has outgrown"), 1);
    cr_assert_eq(times_logged(&server, "warning: filter "), 5);
}

Test(log, a_crowd_of_warnings_is_summed_up)
{
    struct test_server server = server_start(NULL);
    for (unsigned i = 0; i < 300; i++)
        outgrow(&server, scratch_text("f%u", i));
    EVENTUALLY(server_logged(&server, " more filters have outgrown their reservation"));
    cr_assert_lt(times_logged(&server, "warning: filter "), 300);
    server_stop(&server);
}

Test(log, a_hostile_key_stays_inside_its_text_line)
{
    struct test_server server = server_start(NULL);
    outgrow(&server, HOSTILE_KEY);
    EVENTUALLY(server_logged(&server, "has outgrown"));
    cr_assert(server_logged(&server, "filter \"a\\\"}\\x0aerror: %n\\xff\\x00\\\\\" has"));
    server_stop(&server);
}

Test(log, a_hostile_key_stays_inside_its_json_string)
{
    struct test_server server = server_start(STRINGS("--logformat", "json"));
    outgrow(&server, HOSTILE_KEY);
    EVENTUALLY(server_logged(&server, "has outgrown"));
    server_stop(&server);
    cr_assert(server_logged(&server,
                            "\"level\":\"warning\",\"message\":\"filter "
                            "\\\"a\\\\\\\"}\\\\x0aerror: %n\\\\xff\\\\x00\\\\\\\\\\\" has"));
    cr_assert_eq(times_logged(&server, "\n"), times_logged(&server, "{\"time\":\""));
    cr_assert_eq(times_logged(&server, "\n"), times_logged(&server, "\"}\n"));
}
