/* What operators send: killing connections, and reading and resetting the counts of errors. */
#include <unistd.h>

#include "tests/support/both.h"
#include "tests/support/dial.h"
#include "tests/support/wire.h"

SUITE(operators);

/* A field of the connection's CLIENT INFO. */
static const char *field_of(struct wire *wire, const char *name)
{
    const char *const found = strstr(wire_ask(wire, "CLIENT INFO"), scratch_text(" %s=", name));
    const char *const value = found != NULL ? found + strlen(name) + 2 : "";
    return scratch_text("%.*s", (int)strcspn(value, " "), value);
}

static void expect_killed(struct wire *wire)
{
    EXPECT_WIRE(wire_read(wire), "closed");
    wire_close(wire);
}

TEST_ON_BOTH(operators, kill_closes_the_connections_that_match_and_no_others,
             STRINGS("--user", "shop on >pw ~* +@all"))
{
    struct wire wires[6];
    for (size_t i = 0; i < COUNT_OF(wires); i++) {
        wires[i] = wire_open(server);
        EXPECT_WIRE(wire_ask(&wires[i], i == 2 || i == 3 ? "AUTH shop pw" : "SELECT 0"), "+OK");
    }
    redisContext *const admin = server->client;
    const char *const id = scratch_text("%s", wire_ask(&wires[0], "CLIENT ID"));
    EXPECT(admin, scratch_text("CLIENT KILL ID %s USER shop", id), "0");
    EXPECT(admin, "CLIENT KILL MAXAGE 100000", "0");
    EXPECT(admin, "CLIENT KILL LADDR 127.0.0.1:1", "0");
    EXPECT(admin, scratch_text("CLIENT KILL ID %s", id), "1");
    expect_killed(&wires[0]);
    EXPECT(admin, scratch_text("CLIENT KILL %s", field_of(&wires[1], "addr")), "+OK");
    expect_killed(&wires[1]);
    EXPECT(admin, "CLIENT KILL USER shop", "2");
    expect_killed(&wires[2]);
    expect_killed(&wires[3]);

    const char *const own = field_of(&wires[4], "addr");
    EXPECT_WIRE(wire_ask(&wires[4], scratch_text("CLIENT KILL ADDR %s", own)), "0");
    EXPECT_WIRE(wire_ask(&wires[4], scratch_text("CLIENT KILL ADDR %s SKIPME no\nDEL a", own)),
                "1");
    expect_killed(&wires[4]);
    EVENTUALLY(info_number(admin, "connected_clients") == 2);
    EXPECT(admin, scratch_text("CLIENT KILL TYPE normal LADDR 127.0.0.1:%u", server->port), "1");
    expect_killed(&wires[5]);
    EXPECT(admin, "PING", "+PONG");
}

/* The kill finds it reading, running, or waiting for the journal or the fleet. */
TEST_ON_BOTH(operators, kill_is_safe_in_the_middle_of_writes, NULL)
{
    for (int round = 0; round < 20; round++) {
        struct wire wire = wire_open(server);
        const char *const id = scratch_text("%s", wire_ask(&wire, "CLIENT ID"));
        for (int i = 0; i < 20; i++)
            wire_send(&wire, bytes_of("CF.ADD c x\nKEYS *\nMULTI\nCF.DEL c x\nTTL c\nEXEC\n"));
        EXPECT(server->client, scratch_text("CLIENT KILL ID %s", id), "1");
        while (fgetc(wire.replies) != EOF)
            continue;
        wire_close(&wire);
    }
    EXPECT(server->client, "BF.ADD b x", "1");
}

static void expect_counts(redisContext *client, const char *command, const char *counts)
{
    const char *const line =
        strstr(ask(client, "INFO commandstats"), scratch_text("cmdstat_%s:", command));
    const char *const text =
        line != NULL ? scratch_text("%.*s", (int)strcspn(line, "\r\\"), line) : "";
    cr_expect(text_matches(text, counts), "%s: %s", command, text);
}

TEST_ON_BOTH(operators, every_error_is_counted_once_and_against_its_command, NULL)
{
    struct wire wire = wire_open(server);
    EXPECT_WIRE(
        wire_pipeline(&wire, "CF.ADD c x\nBF.RESERVE full 0.0001 1 NONSCALING\nBF.ADD full a"),
        "1; +OK; 1");
    EXPECT_WIRE(wire_pipeline(&wire,
                              "CONFIG RESETSTAT\nBF.ADD b x\nBF.ADD c x\nBF.ADD c y\nBF.ADD b\n"
                              "BF.MADD b x\nBF.MADD full x y z\nBF.MADD b y\nBF.RESERVE b x 1\n"
                              "CF.DEL none x\nNONSENSE\nECHO \"\\r\\n-OOM no\\r\\n\"\n"
                              "MULTI\nBF.EXISTS c x\nBF.ADD c x\nBF.ADD b z\nEXEC\n"
                              "MULTI\nBF.ADD b\nEXEC\nXF.DEL none x"),
                "...; -EXECABORT ...; -NOFILTER ...");
    EXPECT_WIRE(wire_ask(&wire, "*x"), "-ERR Protocol error...");
    EXPECT_WIRE(wire_read(&wire), "closed");
    wire_close(&wire);

    wire = wire_open(server);
    EXPECT_WIRE(wire_ask(&wire, "INFO errorstats"),
                "\"# Errorstats\\x0d\\x0aerrorstat_ERR:count=9\\x0d\\x0a"
                "errorstat_EXECABORT:count=1\\x0d\\x0aerrorstat_NOFILTER:count=1\\x0d\\x0a"
                "errorstat_WRONGTYPE:count=4\\x0d\\x0a\"");
    wire_close(&wire);
    cr_expect_eq(info_number(server->client, "total_error_replies"), 15);
    expect_counts(server->client, "bf.add", "...:calls=5,...,rejected_calls=2,failed_calls=3");
    expect_counts(server->client, "bf.madd", "...:calls=3,...,rejected_calls=0,failed_calls=1");
    expect_counts(server->client, "bf.reserve", "...:calls=1,...,failed_calls=1");
    expect_counts(server->client, "bf.exists", "...:calls=1,...,failed_calls=1");
    expect_counts(server->client, "exec", "...:calls=2,...,failed_calls=1");
}

static uint16_t metrics_port;

TEST_ON_BOTH(operators, a_refusal_for_memory_shows_in_the_metrics,
             STRINGS("--maxmemory", "64mb", "--metrics-port",
                     scratch_text("%u", metrics_port = free_port())))
{
    EXPECT(server->client, "BF.RESERVE b 0.001 1000000000", "-OOM ...");
    static const char request[] = "GET /metrics HTTP/1.1\r\n\r\n";
    const int fd = dial(metrics_port);
    cr_assert_eq(write(fd, request, strlen(request)), (ssize_t)strlen(request));
    struct buffer page = read_until_hang_up(fd);
    cr_expect_not_null(strstr(page.data, "\ntamis_errors_total{code=\"OOM\"} 1\n"));
    cr_expect_not_null(strstr(page.data, "\ntamis_errors_total{code=\"WRONGTYPE\"} 0\n"));
    cr_expect_not_null(strstr(page.data, "_command_failures_total{command=\"bf.reserve\"} 1\n"));
    buffer_fini(&page);
}

TEST_ON_BOTH(operators, resetstat_zeroes_the_counters_and_reuses_no_id, NULL)
{
    redisContext *const client = server->client;
    ask_range(client, "BF.MADD b", "item", 0, 5000);
    const long long id = ask_integer(client, "CLIENT ID");
    EXPECT(client, "CONFIG RESETSTAT", "+OK");
    cr_expect_eq(info_number(client, "total_commands_processed"), 1);
    cr_expect_eq(info_number(client, "total_connections_received"), 0);
    cr_expect_lt(info_number(client, "total_net_input_bytes"), 200);
    redisContext *const later = server_connect(server);
    cr_expect_gt(ask_integer(later, "CLIENT ID"), id);
    cr_expect_eq(info_number(client, "total_connections_received"), 1);
    redisFree(later);
}

TEST_ON_BOTH(operators, introspection_covers_filters_and_scripts, NULL)
{
    EXPECT(server->client, "MODULE LIST", "[[\"name\", \"bf\", \"ver\", 20600, ...]]");
    EXPECT(server->client, "COMMAND GETKEYS BF.MERGE a b c", "[\"a\", \"b\", \"c\"]");
    EXPECT(server->client, "COMMAND GETKEYS EVAL text 2 a b c", "[\"a\", \"b\"]");
    EXPECT(server->client, "COMMAND INFO eval_ro",
           "[[..., [+readonly, +movablekeys], 0, 0, 0, ...");
    EXPECT(server->client, "COMMAND GETKEYS BF.MADD a b c", "[\"a\"]");
}
