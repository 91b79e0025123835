#include "tests/support/suite.h"
#include "tests/support/wire.h"

SUITE(access);

#define PASSWORDS "--requirepass", "hunter2", "--readonly-pass", "peephole"

Test(access, nothing_runs_before_the_right_password)
{
    struct test_server server = server_start(STRINGS(PASSWORDS));
    EXPECT(server.client, "BF.ADD b x", "-NOAUTH ...");
    EXPECT(server.client, "HELLO 2", "-NOAUTH ...");
    EXPECT(server.client, "AUTH hunter", "-WRONGPASS ...");
    EXPECT(server.client, "AUTH hunter22", "-WRONGPASS ...");
    EXPECT(server.client, "AUTH ''", "-WRONGPASS ...");
    EXPECT(server.client, "AUTH reader hunter2", "-WRONGPASS ...");
    EXPECT(server.client, "AUTH default peephole", "-WRONGPASS ...");
    EXPECT(server.client, "HELLO 2 AUTH default hunter2 SETNAME me", "[\"server\"...");
    EXPECT(server.client, "DBSIZE", "0");
    EXPECT(server.client, "RESET", "+RESET");
    EXPECT(server.client, "DBSIZE", "-NOAUTH ...");
    server_stop(&server);
}

Test(access, the_reader_checks_but_changes_nothing)
{
    struct test_server server = server_start(STRINGS(PASSWORDS));
    EXPECT(server.client, "AUTH reader peephole", "+OK");
    EXPECT(server.client, "BF.EXISTS b x", "0");
    static const char *const denied[] = {
        "BF.ADD b x",  "DEL b",    "FLUSHALL",  "CONFIG SET timeout 1",
        "SLOWLOG GET", "SHUTDOWN", "EXPIRE b 1"};
    for (size_t i = 0; i < COUNT_OF(denied); i++)
        EXPECT(server.client, denied[i], "-NOPERM ...");
    EXPECT(server.client, "MULTI", "+OK");
    EXPECT(server.client, "BF.ADD b x", "-NOPERM ...");
    EXPECT(server.client, "EXEC", "-EXECABORT ...");
    server_stop(&server);
}

Test(access, passwords_are_never_shown)
{
    struct test_server server =
        server_start(STRINGS(PASSWORDS, "--slowlog-log-slower-than", "0", "--loglevel", "debug"));
    EXPECT(server.client, "AUTH hunter2", "+OK");
    EXPECT(server.client, "HELLO 2 AUTH default hunter2", "[...]");
    EXPECT(server.client, "CONFIG SET requirepass hunter2 readonly-pass peephole", "+OK");
    static const char *const probes[] = {
        "SLOWLOG GET -1", "CONFIG GET *",         "INFO all",
        "CLIENT LIST",    "HELLO 2 AUTH hunter2", "CONFIG SET requirepass \"hunter2\\x00\""};
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        const char *const reply = ask(server.client, "%s", probes[i]);
        cr_assert(!strstr(reply, "hunter2") && !strstr(reply, "peephole"), "%s", reply);
    }
    server_stop(&server);
    cr_assert_not(server_logged(&server, "hunter2"));
}

Test(access, an_open_address_with_no_password_is_refused_with_the_remedy)
{
    struct test_server server = server_prepare();
    server_launch(&server, STRINGS("--bind", "0.0.0.0"), NULL);
    cr_assert_eq(process_wait(server.pid), 1);
    cr_assert(server_logged(&server, "TAMIS_REQUIREPASS"));
    cr_assert(server_logged(&server, "TAMIS_PROTECTED_MODE=no"));
}

Test(access, a_web_page_cannot_smuggle_commands_in)
{
    struct test_server server = server_start(NULL);
    struct wire wire = wire_open(&server);
    EXPECT_WIRE(wire_ask(&wire, "POST / HTTP/1.1\r\nHost: localhost\r\n\r\nBF.ADD b x"), "closed");
    wire_close(&wire);
    EXPECT(server.client, "DBSIZE", "0");
    cr_assert(server_logged(&server, "spoke HTTP"));
    server_stop(&server);
}

Test(access, limits_are_tight_before_auth_and_lift_within_one_pipeline)
{
    struct test_server server = server_start(STRINGS(PASSWORDS));
    static const char *const refused[] = {"*11", "*1\r\n$20000"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct wire wire = wire_open(&server);
        EXPECT_WIRE(wire_ask(&wire, refused[i]), "-ERR Protocol error: ...before AUTH)");
        EXPECT_WIRE(wire_read(&wire), "closed");
        wire_close(&wire);
    }
    struct wire wire = wire_open(&server);
    EXPECT_WIRE(wire_ask(&wire, "AUTH hunter2\r\nEXISTS 1 2 3 4 5 6 7 8 9 10 11"), "+OK");
    EXPECT_WIRE(wire_read(&wire), "0");
    wire_close(&wire);
    server_stop(&server);
}
