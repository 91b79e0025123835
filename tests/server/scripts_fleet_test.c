/* Scripts on a fleet node: each is atomic, or is refused before it changes anything. */
#include <signal.h>
#include <stdlib.h>

#include "server/scripts/script.h"
#include "tests/support/fleet.h"
#include "tests/support/scripts.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

SUITE(scripts_fleet);

#define REFUSED "-ERR in a fleet, a script that writes must run no other command..."

/* One write in a loop over the keys, as Redisson sets an expiry. */
#define EXPIRE_EACH                                                                                \
    "local n = 0 for i = 1, #KEYS do "                                                             \
    "if redis.call('pexpire', KEYS[i], ARGV[1]) == 1 then n = n + 1 end end return n"

Test(scripts_fleet, reads_and_single_writes_work)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, NULL);
    redisContext *const client = nodes[0].client;
    EXPECT(client, EVAL("return redis.call('bf.add', KEYS[1], ARGV[1])", "1 b x"), "1");
    EXPECT(client, EVAL("return redis.call('bf.add', KEYS[1], ARGV[1])", "1 b x"), "0");
    EXPECT(client, EVAL(EXPIRE_EACH, "1 b 900000"), "1");
    EXPECT(client, EVAL(EXPIRE_EACH, "1 missing 900000"), "0");
    EXPECT(client,
           EVAL("local set, items, new = {}, {}, {} for _, x in ipairs(ARGV) do set[x] = true end "
                "for x in pairs(set) do items[#items + 1] = x end "
                "local added = redis.call('bf.madd', 'b', unpack(items)) "
                "for i, n in ipairs(added) do if n == 1 then new[#new + 1] = items[i] end end "
                "table.sort(new) return new",
                "0 z x y z w"),
           "[\"w\", \"y\", \"z\"]");
    EXPECT_SCRIPT(client,
                  "local x = math.random(1e9) for i = 1, 1e6 do end "
                  "local n = redis.call('cf.add', 'c', x) for i = 1, 1e6 do end return n",
                  "1");
    cr_assert_eq(filter_number(client, "c", "items"), 1);
    EXPECT_SCRIPT(client, "redis.setresp(3) return redis.call('bf.add', 'b', 'v') == true", "1");
    EXPECT_SCRIPT(client, "return redis.call('cf.add', 'b', 'x')", "-WRONGTYPE ... script: ...");
    EXPECT_SCRIPT(client, "return redis.pcall('bf.reserve', 'r', 'x', 1).err", "\"ERR bad ...");
    EXPECT_SCRIPT(client, "return redis.call('xf.load', 'x', 'ITEMS', 'a', 'b')", "2");

    nodes_expect_identical(nodes, 2);
    EXPECT_SCRIPT(nodes[1].client,
                  "return {redis.call('bf.mexists', 'b', 'w', 'v'), redis.call('ttl', 'b') > 0}",
                  "[[1, 1], 1]");
    EXPECT(client, "MULTI", "+OK");
    EXPECT(client, "BF.ADD m x", "+QUEUED");
    EXPECT_SCRIPT(client, "return redis.call('bf.exists', 'm', 'x')", "+QUEUED");
    EXPECT_SCRIPT(client, "return redis.call('del', 'm')", "+QUEUED");
    EXPECT(client, "EXEC", "[1, 1, -ERR in a fleet, a script may not write inside MULTI...]");
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(scripts_fleet, the_rest_are_refused_before_they_change_anything)
{
    static const char *const scripts[] = {
        "redis.call('bf.add', 'a', 'x') redis.call('bf.add', 'b', 'x')",
        "if redis.call('exists', 'a') == 0 then redis.call('bf.add', 'a', 'x') end",
        "redis.call('bf.add', 'a', 'x') return redis.call('bf.card', 'a')",
        "if redis.call('bf.add', 'a', 'x') == 0 then redis.call('del', 'a') end",
        "if redis.call('del', 'kept', 'b', 'c') == 3 then redis.call('del', 'a') end",
        "local r = redis.call('bf.madd', 'a', 1, 2) if r[1] > r[2] then redis.call('ping') end",
        ("local _, e = pcall(redis.call, 'cf.add', 'kept', 'x') "
         "if e ~= 1 and e:find('WRONGTYPE') then redis.call('del', 'kept') end"),
        "for i = 1, 2 do redis.call('xf.load', 'a', 'ITEMS', i) end",
    };
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, NULL);
    EXPECT(node.client, "BF.ADD kept x", "1");
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        EXPECT(node.client, scratch_text(EVAL("%s", "0"), scripts[i]), REFUSED);
    EXPECT(node.client, EVAL(EXPIRE_EACH, "2 kept a 900000"), REFUSED);
    EXPECT(node.client, "KEYS *", "[\"kept\"]");
    EXPECT(node.client, "TTL kept", "-1");
    server_stop(&node);
    redis_stop(&engine);
}

static bool calls_once(const char *text)
{
    struct buffer translated = {0};
    const struct script_traits traits = script_translate(bytes_of(text), &translated);
    buffer_fini(&translated);
    return traits.calls_once;
}

Test(scripts_fleet, the_text_proves_a_single_call_only_when_that_is_certain)
{
    static const char *const single[] = {
        "return redis.call('x')",
        "for i = 1, 2 do if i then end end local function f() end return redis . pcall ('x')",
        "if KEYS[1] then do redis.call('x') end end repeat until true return redis.sha1hex('')",
        "-- for redis.call()\nlocal s = 'for \\' redis' .. [=[ ]] while ]=] redis.call(s)",
    };
    static const char *const unproven[] = {
        "redis.call('x') redis.pcall('x')",
        "for i = 1, 2 do if i then end redis.call('x') end",
        "for i = 1, 2 do --[[ end ]] local s = \"end\" redis.call('x') end",
        "while redis.call('x') do end",
        "while (function() do end end)() do redis.call('x') end",
        "repeat until redis.call('x')",
        "::again:: redis.call('x') goto again",
        "local function f() redis.call('x') end f() f()",
        "local f = redis.call f('x') f('x')",
        "local r = redis r.call('x') r.call('x')",
        "redis.call('x') redis['call']('x')",
        "redis.call('x') _G['redis'].call('x')",
        "redis.call('x') _ENV['redis'].call('x')",
        "redis.call('x') local s = 'a' ..redis.call('x')",
    };
    for (size_t i = 0; i < COUNT_OF(single); i++)
        cr_assert(calls_once(single[i]), "%s", single[i]);
    for (size_t i = 0; i < COUNT_OF(unproven); i++)
        cr_assert_not(calls_once(unproven[i]), "%s", unproven[i]);
}

static size_t count_threads(pid_t pid)
{
    struct buffer status = file_contents(scratch_text("/proc/%d/status", pid));
    const size_t n = strtoul(strstr(status.data, "Threads:") + strlen("Threads:"), NULL, 10);
    buffer_fini(&status);
    return n;
}

/* Some of the clients leave meanwhile, and the cache is flushed. */
Test(scripts_fleet, a_waiting_script_holds_no_thread)
{
    enum { N_CLIENTS = 60 };
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, STRINGS("--fleet-max-lag", "60"));
    const char *const sha = scratch_text(
        "%s", ask(node.client, "SCRIPT LOAD \"return redis.call('cf.add', 'c', 'x') + 1\""));
    struct wire wires[N_CLIENTS];
    kill(engine.pid, SIGSTOP);
    for (size_t i = 0; i < N_CLIENTS; i++) {
        wires[i] = wire_open(&node);
        wire_send(&wires[i], bytes_of(scratch_text("EVALSHA %s 0\r\nPING\r\n", sha)));
    }
    EVENTUALLY(strstr(ask(node.client, "INFO commandstats"), "cmdstat_cf.add:calls=60,") != NULL);
    cr_assert_lt(count_threads(node.pid), N_CLIENTS / 2);
    EXPECT(node.client, "SCRIPT FLUSH", "+OK");
    for (size_t i = 0; i < N_CLIENTS; i += 2)
        wire_close(&wires[i]);
    kill(engine.pid, SIGCONT);
    for (size_t i = 1; i < N_CLIENTS; i += 2) {
        EXPECT_WIRE(wire_read(&wires[i]), "2");
        EXPECT_WIRE(wire_read(&wires[i]), "+PONG");
        wire_close(&wires[i]);
    }
    EVENTUALLY(ask_integer(node.client, "CF.COUNT c x") == N_CLIENTS);
    server_stop(&node);
    redis_stop(&engine);
}
