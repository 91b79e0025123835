/* Scripts on a lone server: as blocks, and as their caller. The transcript scripts.txt has the
 * replies, and scripts_sandbox_test.c the limits. */
#include <stdlib.h>

#include "tests/support/scripts.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

SUITE(scripts);

/* The script ends only once other clients of its loop have created a filter, which takes a pause,
 * and added to it. */
Test(scripts, one_that_only_reads_holds_up_nobody)
{
    struct test_server server =
        server_start(STRINGS("--threads", "1", "--script-timeout", "60000"));
    struct wire wire = wire_open(&server);
    wire_send(&wire, bytes_of(EVAL("while redis.call('bf.exists', 'b', 'go') == 0 do end "
                                   "if ARGV[1] then redis.call('del', 'b') end return 'seen'",
                                   "0\r\nPING\r\n")));
    EVENTUALLY(info_number(server.client, "blocked_clients") == 1);
    EXPECT(server.client, "BF.RESERVE b 0.01 100", "+OK");
    EXPECT(server.client, "BF.ADD b go", "1");
    EXPECT_WIRE(wire_read(&wire), "\"seen\"");
    EXPECT_WIRE(wire_read(&wire), "+PONG");

    wire_send(&wire, bytes_of("MULTI\r\n" EVAL("repeat until redis.call('exists', 'c') == 1",
                                               "0\r\nEXEC\r\n")));
    EXPECT_WIRE(wire_read(&wire), "+OK");
    EXPECT_WIRE(wire_read(&wire), "+QUEUED");
    EVENTUALLY(strstr(ask(server.client, "INFO commandstats"), "cmdstat_exists:") != NULL);
    EXPECT(server.client, "BF.RESERVE c 0.01 100", "+OK");
    EXPECT_WIRE(wire_read(&wire), "[nil]");
    wire_close(&wire);
    server_stop(&server);
}

Test(scripts, one_that_reads_and_then_writes_is_atomic)
{
    enum { N_CLIENTS = 4, N_EACH = 300, N_ALL = N_CLIENTS * N_EACH };
    struct test_server server = server_start(STRINGS("--appendfsync", "no"));
    struct wire wires[N_CLIENTS];
    for (size_t i = 0; i < N_CLIENTS; i++)
        wires[i] = wire_open(&server);
    for (size_t i = 0; i < N_ALL; i++)
        wire_send(&wires[i % N_CLIENTS],
                  bytes_of(EVAL("local n = redis.call('cf.count', 'c', 'x') for i = 1, 2000 do end "
                                "redis.call('cf.add', 'c', 'x') return n",
                                "0\r\n")));
    bool is_taken[N_ALL] = {0};
    for (size_t i = 0; i < N_ALL; i++) {
        const char *const reply = wire_read(&wires[i % N_CLIENTS]);
        const size_t count = strtoul(reply, NULL, 10);
        cr_assert(count < N_ALL && !is_taken[count], "two scripts read the count %s", reply);
        is_taken[count] = true;
    }
    cr_assert_eq(ask_integer(server.client, "CF.COUNT c x"), N_ALL);
    for (size_t i = 0; i < N_CLIENTS; i++)
        wire_close(&wires[i]);
    server_stop(&server);
}

Test(scripts, one_that_is_run_again_writes_once)
{
    struct test_server server = server_start(NULL);
    EXPECT_SCRIPT(server.client, "for i = 1, 1e6 do end return redis.call('cf.add', 'c', 'x')",
                  "1");
    EXPECT_SCRIPT(server.client, "redis.call('cf.add', 'c', 'x') for i = 1, 1e6 do end", "nil");
    EXPECT_SCRIPT(server.client, "redis.call('cf.add', 'c', 'x') return #string.rep('x', 3e6)",
                  "3000000");
    EXPECT_SCRIPT(server.client, "redis.call('cf.add', 'c', 'x') return redis.call('keys', '*')",
                  "[\"c\"]");
    EXPECT_SCRIPT(server.client,
                  "pcall(redis.call, 'keys', '*') pcall(redis.call, 'cf.add', 'c', 'x') "
                  "return redis.call('copy', 'c', 'd')",
                  "1");
    EXPECT(server.client, "CF.COUNT c x", "5");
    EXPECT(server.client, "CF.COUNT d x", "5");
    EXPECT_SCRIPT(server.client, "return redis.call('xf.load', 'x', 'ASYNC', 'ITEMS', 'a')", "+OK");
    EVENTUALLY(strcmp(ask(server.client, "XF.EXISTS x a"), "1") == 0);
    server_stop(&server);
}

Test(scripts, a_crash_keeps_all_of_a_script_or_none)
{
    const char *const *const flags = STRINGS("--script-timeout", "60000");
    struct test_server server = server_start(flags);
    EXPECT_SCRIPT(server.client, "redis.call('bf.add', 'a', 'x') redis.call('cf.add', 'b', 'x')",
                  "nil");
    struct wire wire = wire_open(&server);
    wire_send(&wire, bytes_of(EVAL("redis.call('del', 'a') "
                                   "for i = 1, 50000 do redis.call('bf.add', 'c', i) end "
                                   "redis.log(redis.LOG_WARNING, 'half', 'way') while true do end",
                                   "0\r\n")));
    EVENTUALLY(server_logged(&server, "a script says \"half way\""));
    server_kill(&server);
    wire_close(&wire);
    server_restart(&server, flags);
    EXPECT(server.client, "BF.EXISTS a x", "1");
    EXPECT(server.client, "CF.EXISTS b x", "1");
    EXPECT(server.client, "EXISTS c", "0");
    server_stop(&server);
}

Test(scripts, they_run_within_a_multi_block)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "MULTI", "+OK");
    EXPECT(server.client, EVAL("for i = 1, 1e6 do end return redis.call('dbsize')", "0"),
           "+QUEUED");
    EXPECT(server.client, EVAL("redis.call('dbsize') return redis.call('cf.add', 'c', 'x')", "0"),
           "+QUEUED");
    EXPECT(server.client, "CF.COUNT c x", "+QUEUED");
    EXPECT(server.client, "EXEC", "[0, 1, 1]");
    EXPECT(server.client, "MULTI", "+OK");
    EXPECT(server.client, "EVAL_RO \"for i = 1, 1e6 do end return redis.call('keys', '*')\" 0",
           "+QUEUED");
    EXPECT(server.client, "EXEC", "[[\"c\"]]");
    server_kill(&server);
    server_restart(&server, NULL);
    EXPECT(server.client, "CF.COUNT c x", "1");
    server_stop(&server);
}

Test(scripts, they_have_the_permissions_of_their_caller)
{
    struct test_server server =
        server_start(STRINGS("--readonly-pass", "look", "--user", "app on >secret ~app:* +@all"));
    EXPECT(server.client, "BF.ADD other x", "1");
    redisContext *const client = server_connect(&server);
    EXPECT(client, "AUTH reader look", "+OK");
    EXPECT_SCRIPT(client, "return redis.call('bf.exists', 'other', 'x')", "1");
    EXPECT_SCRIPT(client, "return redis.call('del', 'other')", "-NOPERM ...");
    EXPECT(client, "SCRIPT FLUSH", "-NOPERM ...");
    EXPECT(client, "AUTH app secret", "+OK");
    EXPECT_SCRIPT(client, "return redis.call('bf.add', 'app:1', 'x')", "1");
    EXPECT_SCRIPT(client, "return redis.call('bf.exists', 'other', 'x')", "-NOPERM ...");
    EXPECT_SCRIPT(client, "return redis.call('rename', 'app:1', 'other')", "-NOPERM ...");
    EXPECT_SCRIPT(client, "return redis.call('keys', '*')", "[\"app:1\"]");
    EXPECT(client, EVAL("return 1", "1 other"), "-NOPERM ...");
    redisFree(client);
    server_stop(&server);
}

Test(scripts, they_cannot_alter_the_connection_or_the_server)
{
    static const char *const commands[] = {"'multi'",
                                           "'exec'",
                                           "'hello', 3",
                                           "'auth', 'x'",
                                           "'quit'",
                                           "'reset'",
                                           "'shutdown'",
                                           "'save'",
                                           "'script', 'flush'",
                                           "'eval', '', 0",
                                           "'client', 'setname', 'x'",
                                           "'config', 'set', 'timeout', 1"};
    struct test_server server = server_start(NULL);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        EXPECT(server.client, scratch_text(EVAL("return redis.pcall(%s)", "0"), commands[i]),
               "-ERR This Redis command is not allowed from script");
    server_stop(&server);
}

/* Redisson tries again for ever after an error that begins "ERR unknown command". */
Test(scripts, a_command_that_tamis_lacks_gives_an_error_that_is_final)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, EVAL("return redis.call('hget', KEYS[1], 'size')", "1 {b}:config"),
           "-ERR Unknown Redis command called from script: 'hget' script: ...");
    server_stop(&server);
}

Test(scripts, a_tracked_script_has_its_keys_invalidated)
{
    struct test_server server = server_start(NULL);
    struct wire wire = wire_open(&server);
    wire_ask(&wire, "HELLO 3");
    EXPECT_WIRE(wire_ask(&wire, "CLIENT TRACKING ON OPTIN"), "+OK");
    EXPECT_WIRE(wire_ask(&wire, "CLIENT CACHING YES"), "+OK");
    EXPECT_WIRE(wire_ask(&wire, "EVAL_RO \"for i = 1, 1e6 do end "
                                "return redis.call('bf.exists', KEYS[1], 'x')\" 1 b"),
                "0");
    EXPECT_WIRE(wire_read(&wire), "...\"invalidate\", [\"b\"]...");
    EXPECT_WIRE(wire_ask(&wire, "PING"), "+PONG");
    wire_close(&wire);
    server_stop(&server);
}
