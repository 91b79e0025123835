/* What a script cannot reach, leave behind, or use without limit. */
#include "tests/support/fleet.h"
#include "tests/support/scripts.h"
#include "tests/support/suite.h"

SUITE(scripts_sandbox);

static void expect_each(redisContext *client, const char *const scripts[], const char *pattern)
{
    for (; *scripts != NULL; scripts++)
        EXPECT(client, scratch_text(EVAL("%s", "0"), *scripts), pattern);
}

Test(scripts_sandbox, there_are_no_files_processes_modules_or_bytecode)
{
    struct test_server server = server_start(NULL);
    expect_each(server.client,
                STRINGS("return io", "return os", "return package", "return require",
                        "return debug", "return dofile", "return loadfile", "return load",
                        "return loadstring", "return print", "return collectgarbage",
                        "return coroutine"),
                "-ERR ...nonexistent global variable...");
    expect_each(server.client, STRINGS("return string.dump", "return ('').dump"), "nil");
    EXPECT_SCRIPT(server.client, "\\x1bLuaT", "-ERR Error compiling script...binary chunk...");
    server_stop(&server);
}

Test(scripts_sandbox, nothing_is_left_for_the_next_script)
{
    struct test_server server = server_start(STRINGS("--threads", "1"));
    expect_each(server.client,
                STRINGS("x = 1", "_G.x = 1", "redis = 1", "KEYS = {}", "redis.call = 1",
                        "string.x = 1", "math.pi = 3", "table.concat = nil", "rawset(_G, 'x', 1)",
                        "rawset(string, 'x', 1)", "table.insert(math, 1)", "setmetatable(_G, {})",
                        "setmetatable(redis, nil)", "getmetatable('').__index = {}",
                        "getmetatable(_G).__index.x = 1", "getmetatable(table).__index.x = 1",
                        "select(2, pairs(string)).x = 1", "setmetatable({}, {__gc = type})"),
                "-ERR ...");
    for (int i = 0; i < 2; i++) {
        EXPECT_SCRIPT(server.client, "local n = #KEYS KEYS[1] = 1 _ENV = {} return n", "0");
        EXPECT_SCRIPT(server.client,
                      "local n = redis.call('bf.exists', 'b', 'x') redis.setresp(3) return n", "0");
    }
    const char *const seeded = EVAL("math.randomseed(7) return math.random(1e15)", "0");
    const char *const unseeded = EVAL("return math.random(1e15)", "0");
    const long long first = ask_integer(server.client, "%s", seeded);
    const long long next = ask_integer(server.client, "%s", unseeded);
    cr_assert_eq(ask_integer(server.client, "%s", seeded), first);
    cr_assert_neq(ask_integer(server.client, "%s", unseeded), next);
    server_stop(&server);
}

Test(scripts_sandbox, the_time_limit_holds_everywhere)
{
    struct test_server server = server_start(STRINGS("--script-timeout", "20"));
    expect_each(
        server.client,
        STRINGS(
            "while true do end", "while true do pcall(function() while true do end end) end",
            "local function f() while true do pcall(f) end end f()",
            "local function f() while true do end end while true do xpcall(f, f) end",
            ("local x <close> = setmetatable({}, {__close = function() while true do end end}) "
             "while true do end"),
            "local function f() local x <close> = setmetatable({}, {__close = f}) error() end f()",
            "while true do redis.pcall('ping') end",
            "return string.rep('a', 60):find(string.rep('a*', 30) .. 'b')",
            "return string.rep('a', 60):match(string.rep('a-', 30) .. 'b')",
            "return string.rep('(', 1e6):gsub('%b()', '')",
            "for _ in string.rep('a', 1e6):gmatch('.*b') do end",
            ("local s, t = string.rep('\\\\0', 1e6), {} for i = 1, 1e4 do t[i] = s end "
             "table.sort(t)"),
            "local s = string.rep('a', 1e6) while true do s:upper() end",
            "table.insert({}, -2^53, 1)",
            ("table.sort(setmetatable({}, {__len = function() return 2^30 end, "
             "__index = rawlen, __newindex = rawequal}))")),
        "-ERR the script was stopped at 'script-timeout', 20 ms; it changed nothing");
    EXPECT_SCRIPT(server.client, "redis.call('bf.add', 'b', 'x') while true do end",
                  "-ERR the script was stopped at 'script-timeout'...its writes so far stand");
    EXPECT(server.client, "CONFIG SET script-timeout 60000", "+OK");
    EXPECT_SCRIPT(server.client, "return string.rep('', 2^53)", "\"\"");
    EXPECT(server.client, "BF.EXISTS b x", "1");
    server_stop(&server);
}

Test(scripts_sandbox, the_memory_limit_holds_everywhere)
{
    struct test_server server =
        server_start(STRINGS("--script-max-memory", "2mb", "--script-timeout", "60000"));
    expect_each(server.client,
                STRINGS("return #string.rep('x', 2^30)", "return pcall(string.rep, 'x', 2^30)",
                        "return xpcall(string.rep, type, 'x', 2^30)",
                        "local s = 'x' while true do s = s .. s end",
                        "local t = {} while true do pcall(table.insert, t, {}) end",
                        "return unpack({}, 1, 9e5)",
                        "local t = {'text'} for i = 1, 60 do t = {t, t} end return t"),
                "-OOM the script was stopped at 'script-max-memory'...it changed nothing");
    EXPECT_SCRIPT(server.client, "for i = 1, 1e5 do local t = {i} end return 'garbage is no use'",
                  "\"garbage is no use\"");
    EXPECT_SCRIPT(server.client, "local t = {} t[1] = t return t",
                  "-ERR ...nested more than 100...");

    EXPECT(server.client, "CONFIG SET script-max-memory 64mb", "+OK");
    EXPECT_SCRIPT(server.client, "return #string.rep('x', 8e6)", "8000000");
    EXPECT(server.client, "CONFIG SET maxmemory-clients 4mb", "+OK");
    EXPECT_SCRIPT(server.client, "return #string.rep('x', 8e6)", "-OOM ...");
    EXPECT_SCRIPT(server.client, "return #string.rep('x', 1e6)", "1000000");
    server_stop(&server);
}

Test(scripts_sandbox, only_strings_and_numbers_are_joined)
{
    struct test_server server = server_start(NULL);
    expect_each(server.client, STRINGS("return ARGV[1] .. 1", "return 1 .. ARGV[1]"),
                "-ERR user_script:1: attempt to concatenate a nil value...");
    expect_each(server.client,
                STRINGS("return 'a' .. setmetatable({}, {__concat = type})",
                        "return setmetatable({}, {__concat = type})..'a'"),
                "-ERR user_script:1: attempt to concatenate a table value...");
    server_stop(&server);
}

Test(scripts_sandbox, deep_recursion_is_an_error)
{
    struct test_server server = server_start(STRINGS("--script-timeout", "60000"));
    expect_each(server.client,
                STRINGS("local function f() ('x'):gsub('x', f) end f()",
                        "local function f() table.sort({1, 2}, f) end f()",
                        "return string.rep('a', 300):match(string.rep('a?', 300))"),
                "-ERR ...");
    server_stop(&server);
}

/* Sends a script of that many bytes, which returns `number`. */
static const char *send_padded(redisContext *client, const char *command, int number, int size)
{
    struct buffer text = {0};
    buffer_printf(&text, "return %-*d", size - (int)strlen("return "), number);
    redisReply *const reply = redisCommand(client, command, text.data);
    cr_assert_not_null(reply);
    const char *const shown = scratch_text("%s", reply->str != NULL ? reply->str : "");
    freeReplyObject(reply);
    buffer_fini(&text);
    return shown;
}

Test(scripts_sandbox, the_cache_is_bounded)
{
    enum { LARGEST = 1 << 20, N_THAT_FIT = 15 };
    struct test_server server = server_start(STRINGS("--script-timeout", "60000"));
    redisContext *const client = server.client;
    cr_assert_str_eq(send_padded(client, "EVAL %s 0", 0, LARGEST + 1),
                     "ERR a script may be at most 1048576 bytes long");
    const char *loaded = NULL;
    for (int i = 0; i < N_THAT_FIT; i++)
        loaded = send_padded(client, "SCRIPT LOAD %s", i, LARGEST);
    cr_assert_str_eq(send_padded(client, "SCRIPT LOAD %s", -1, LARGEST),
                     "OOM loaded scripts may take at most 16 MB; use SCRIPT FLUSH");

    const char *const first = "EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0";
    EXPECT_SCRIPT(client, "return 1", "1");
    EXPECT(client, first, "1");
    for (int i = 0; i <= N_THAT_FIT; i++)
        cr_assert_str_eq(send_padded(client, "EVAL %s 0", 100 + i, LARGEST), "");
    EXPECT(client, first, "-NOSCRIPT ...");
    EXPECT(client, scratch_text("EVALSHA %s 0", loaded), "14");

    EXPECT(client, "SCRIPT FLUSH", "+OK");
    cr_assert_eq(strlen(send_padded(client, "SCRIPT LOAD %s", -1, LARGEST)), 40);
    for (int i = 0; i < 600; i++)
        cr_assert_eq(ask_integer(client, EVAL("return %d", "0"), i % 300), i % 300);
    server_stop(&server);
}

/* Tamis has its own pattern matcher and table functions, and its own way of joining strings. */
Test(scripts_sandbox, the_replaced_functions_agree_with_those_of_redis)
{
    struct redis redis = redis_start(NULL);
    struct test_server server = server_start(STRINGS("--script-timeout", "60000"));
    struct buffer script = file_contents("tests/data/scripts/random_patterns.lua");
    redisContext *const clients[] = {engine_client(&redis), server.client};
    redisReply *replies[2];
    for (size_t i = 0; i < 2; i++) {
        replies[i] = redisCommand(clients[i], "EVAL %s 0 5000", script.data);
        cr_assert_eq(replies[i]->elements, 5000, "%s", replies[i]->str);
    }
    for (size_t i = 0; i < replies[0]->elements; i++)
        cr_assert_str_eq(replies[1]->element[i]->str, replies[0]->element[i]->str, "%s\nis not\n%s",
                         replies[1]->element[i]->str, replies[0]->element[i]->str);
    freeReplyObject(replies[0]);
    freeReplyObject(replies[1]);
    redisFree(clients[0]);
    buffer_fini(&script);
    server_stop(&server);
    redis_stop(&redis);
}
