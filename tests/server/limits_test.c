/* No client can hurt the server, and the limits lie above real use. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "lib/budget.h"
#include "server/client/request.h"
#include "tests/support/fleet.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

SUITE(limits);

enum { MILLION = 1000000 };

static void append_items(struct buffer *out, uint64_t first, uint64_t end)
{
    for (uint64_t i = first; i < end; i++)
        request_arguments(out, &(struct bytes){(const char *)&i, sizeof i}, 1);
}

static struct buffer many_items(const char *command, uint64_t n_items)
{
    struct buffer request = {0};
    request_begin(&request, 2 + n_items);
    request_arguments(&request, (struct bytes[]){bytes_of(command), bytes_of("b")}, 2);
    append_items(&request, 0, n_items);
    return request;
}

/* Reads that many integer replies, and counts the ones. */
static uint64_t count_ones(struct wire *wire, uint64_t n_replies)
{
    uint64_t n_ones = 0;
    for (uint64_t i = 0; i < n_replies; i++) {
        char reply[4] = {0};
        n_ones += fread(reply, sizeof reply, 1, wire->replies) == 1 &&
                  memcmp(reply, ":1\r\n", sizeof reply) == 0;
    }
    return n_ones;
}

static uint64_t ask_many(struct wire *wire, const char *command, uint64_t n_items)
{
    struct buffer request = many_items(command, n_items);
    cr_assert(wire_send(wire, buffer_bytes(&request)));
    buffer_fini(&request);
    char header[32] = "";
    cr_assert_not_null(fgets(header, sizeof header, wire->replies));
    cr_assert_str_eq(header, scratch_text("*%" PRIu64 "\r\n", n_items));
    return count_ones(wire, n_items);
}

Test(limits, a_command_of_a_million_items_works)
{
    struct test_server server = server_start(NULL);
    struct wire wire = wire_open(&server);
    EXPECT(server.client, "BF.RESERVE b 0.0001 1000000", "+OK");
    cr_assert_gt(ask_many(&wire, "BF.MADD", MILLION), MILLION - 100);
    cr_assert_eq(ask_many(&wire, "BF.MEXISTS", MILLION), MILLION);
    cr_assert_eq(filter_number(server.client, "b", "hits"), MILLION);
    cr_assert_lt(info_number(server.client, "used_memory_clients"), 6 * MIB);
    wire_close(&wire);
    server_stop(&server);
}

Test(limits, a_million_commands_may_be_sent_before_any_reply_is_read)
{
    struct test_server server = server_start(STRINGS("--missing-filter", "present"));
    struct wire wire = wire_open(&server);
    struct buffer thousand = {0};
    for (int i = 0; i < 1000; i++)
        buffer_printf(&thousand, "*3\r\n$9\r\nBF.EXISTS\r\n$1\r\nb\r\n$1\r\nx\r\n");
    for (int i = 0; i < 1000; i++)
        wire_send(&wire, buffer_bytes(&thousand));
    cr_assert_eq(count_ones(&wire, MILLION), MILLION);
    buffer_fini(&thousand);
    wire_close(&wire);
    server_stop(&server);
}

Test(limits, commands_of_every_awkward_size_work_alone_and_in_a_block)
{
    struct test_server server = server_start(NULL);
    struct wire wire = wire_open(&server);
    EXPECT(server.client, "CF.RESERVE b 30000", "+OK");
    struct buffer insert = {0};
    request_begin(&insert, 3 + 20000);
    request_arguments(&insert,
                      (struct bytes[]){bytes_of("CF.INSERT"), bytes_of("b"), bytes_of("ITEMS")}, 3);
    append_items(&insert, 0, 20000);
    EXPECT_WIRE(wire_ask(&wire, "MULTI"), "+OK");
    wire_send(&wire, buffer_bytes(&insert));
    EXPECT_WIRE(wire_read(&wire), "+QUEUED");
    EXPECT_WIRE(wire_ask(&wire, "EXEC"), "[[1, 1, ...1]]");
    buffer_fini(&insert);

    static const uint64_t sizes[] = {1, 255, 256, 257, 2048, 2049, 4096, 8190, 8191, 20000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        cr_assert_eq(ask_many(&wire, "CF.MEXISTS", sizes[i]), sizes[i]);
    wire_close(&wire);
    server_stop(&server);
}

/* Sends ECHOs, and reads nothing, until the server hangs up. Returns its largest buffers seen. */
static double flood(const struct test_server *server)
{
    struct buffer echo = {0};
    buffer_printf(&echo, "*2\r\n$4\r\nECHO\r\n$200000\r\n%200000s\r\n", "");
    struct wire wire = wire_open(server);
    double most = 0;
    for (int i = 0; i < 5000 && wire_send(&wire, buffer_bytes(&echo)); i++) {
        const double held = info_number(server->client, "used_memory_clients");
        most = held > most ? held : most;
    }
    wire_close(&wire);
    buffer_fini(&echo);
    return most;
}

Test(limits, a_client_that_never_reads_stops_being_read_and_is_dropped)
{
    struct test_server server = server_start(STRINGS("--client-stall-timeout", "2"));
    cr_assert_lt(flood(&server), 64 * MIB);
    cr_assert(server_logged(&server, "client-stall-timeout"));
    EVENTUALLY(info_number(server.client, "used_memory_clients") < 2 * MIB);
    server_stop(&server);
}

Test(limits, the_greedy_client_is_the_one_dropped_at_the_shared_cap)
{
    struct test_server server = server_start(STRINGS("--maxmemory-clients", "4mb"));
    cr_assert_lt(flood(&server), 8 * MIB);
    cr_assert(server_logged(&server, "maxmemory-clients"));
    cr_assert_eq(info_number(server.client, "evicted_clients"), 1);
    server_stop(&server);
}

/* Nobody reads until all have run, and the kernel takes only a part of each reply. */
Test(limits, replies_made_on_pool_threads_stay_within_the_shared_cap)
{
    enum { N_KEYS = 2000, N_CLIENTS = 30 };
    struct test_server server =
        server_start(STRINGS("--maxmemory-clients", "20mb", "--appendonly", "no"));
    for (int i = 0; i < N_KEYS; i++)
        cr_assert_str_eq(ask(server.client, "BF.RESERVE %04000d 0.1 1", i), "+OK");
    struct wire wires[N_CLIENTS];
    for (size_t i = 0; i < N_CLIENTS; i++) {
        wires[i] = wire_open(&server);
        EXPECT_WIRE(wire_ask(&wires[i], "PING"), "+PONG");
    }
    for (size_t i = 0; i < N_CLIENTS; i++)
        wire_send(&wires[i], bytes_of("KEYS *\r\n"));
    for (size_t i = 0; i < N_CLIENTS; i++)
        EVENTUALLY(info_number(server.client, "used_memory_clients") > 40 * MIB ||
                   recv(wires[i].fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) >= 0);
    cr_assert_leq(info_number(server.client, "used_memory_clients"), 21 * MIB);

    size_t n_refused = 0;
    for (size_t i = 0; i < N_CLIENTS; i++) {
        const char *const reply = wire_read(&wires[i]);
        n_refused += reply[0] == '-';
        EXPECT_WIRE(reply, reply[0] == '-' ? "-OOM ...'maxmemory-clients'" : "[\"000...\"]");
        wire_close(&wires[i]);
    }
    cr_assert_gt(n_refused, 0);
    redisReply *const keys = redisCommand(server.client, "KEYS *");
    cr_assert(keys != NULL && keys->elements == N_KEYS);
    freeReplyObject(keys);
    server_stop(&server);
}

Test(limits, the_reads_of_a_block_stay_within_the_shared_cap_alone_and_in_a_fleet)
{
    struct redis engine = redis_start(NULL);
    struct test_server servers[] = {
        server_start(STRINGS("--maxmemory-clients", "1mb", "--appendonly", "no")),
        node_start(engine.url, STRINGS("--maxmemory-clients", "1mb"))};
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        redisContext *const client = servers[i].client;
        for (int key = 0; key < 300; key++)
            cr_assert_str_eq(ask(client, "BF.RESERVE %04000d 0.1 1", key), "+OK");
        EXPECT(client, "MULTI", "+OK");
        EXPECT(client, "BF.ADD seen pear", "+QUEUED");
        EXPECT(client, "KEYS *", "+QUEUED");
        EXPECT(client, "EXEC", "[1, -OOM ...'maxmemory-clients']");
        server_stop(&servers[i]);
    }
    redis_stop(&engine);
}

Test(limits, a_command_whose_arguments_pass_the_shared_cap_is_refused_and_the_next_one_runs)
{
    enum { N_ITEMS = 300000 };
    struct test_server server = server_start(STRINGS("--maxmemory-clients", "6mb"));
    struct wire wire = wire_open(&server);
    struct buffer add = {0};
    request_begin(&add, 2 + N_ITEMS);
    request_arguments(&add, (struct bytes[]){bytes_of("BF.MADD"), bytes_of("b")}, 2);
    for (int i = 0; i < N_ITEMS; i++)
        request_arguments(&add, (struct bytes[]){bytes_of("x")}, 1);

    wire_send(&wire, buffer_bytes(&add));
    EXPECT_WIRE(wire_read(&wire), "-OOM ...'maxmemory-clients'");
    EXPECT_WIRE(wire_ask(&wire, "MULTI"), "+OK");
    EXPECT_WIRE(wire_ask(&wire, "BF.ADD first x"), "+QUEUED");
    wire_send(&wire, buffer_bytes(&add));
    EXPECT_WIRE(wire_read(&wire), "-OOM ...'maxmemory-clients'");
    EXPECT_WIRE(wire_ask(&wire, "EXEC"), "-EXECABORT ...");
    EXPECT(server.client, "DBSIZE", "0");

    /* Once it is queued, its room is kept for it. */
    EXPECT(server.client, "CONFIG SET maxmemory-clients 14mb", "+OK");
    EXPECT_WIRE(wire_ask(&wire, "MULTI"), "+OK");
    wire_send(&wire, buffer_bytes(&add));
    EXPECT_WIRE(wire_read(&wire), "+QUEUED");
    cr_assert_gt(info_number(server.client, "used_memory_clients"), N_ITEMS * sizeof(struct bytes));
    EXPECT_WIRE(wire_ask(&wire, "EXEC"), "[[1, 0, ...0]]");
    EVENTUALLY(info_number(server.client, "used_memory_clients") < MIB);
    buffer_fini(&add);
    wire_close(&wire);
    server_stop(&server);
}

Test(limits, a_declared_length_allocates_nothing)
{
    struct test_server server = server_start(NULL);
    struct wire wire = wire_open(&server);
    EXPECT_WIRE(wire_ask(&wire, "PING\r\n*16000000\r\n$500000000\r\nabc"), "+PONG");
    cr_assert_lt(info_number(server.client, "used_memory_clients"), 256 * KIB);
    wire_close(&wire);
    server_stop(&server);
}

Test(limits, input_past_a_limit_is_refused_with_its_cause)
{
    struct test_server server = server_start(STRINGS("--proto-max-bulk-len", "1mb"));
    const struct {
        const char *request, *reply;
    } cases[] = {
        {"*16777217", "-ERR Protocol error: ...more arguments than the limit"},
        {"*1\r\n$1048577", "-ERR Protocol error: ...longer than the limit"},
        {"*1\r\n$1\r\nab", "-ERR Protocol error: an argument does not end..."},
        {scratch_text("%70000s", "x"), "-ERR Protocol error: too big inline request"},
        {scratch_text("BF.ADD %04097d x", 1), "-ERR a key may be at most 4096 bytes long"},
        {scratch_text("RENAME a %04097d", 1), "-ERR a key may be at most 4096 bytes long"},
        {scratch_text("KEYS %0513d", 1), "-ERR a pattern may be at most 512 bytes long"},
        {"\"a\\r\\n+OK\"", "-ERR unknown command 'a  +OK'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct wire wire = wire_open(&server);
        EXPECT_WIRE(wire_ask(&wire, cases[i].request), cases[i].reply);
        wire_close(&wire);
    }
    EXPECT(server.client, "DBSIZE", "0");
    server_stop(&server);
}

Test(limits, a_block_past_its_size_is_refused_whole)
{
    struct test_server server = server_start(NULL);
    struct wire wire = wire_open(&server);
    struct buffer add = {0};
    buffer_printf(&add, "*3\r\n$6\r\nBF.ADD\r\n$1\r\nb\r\n$8000000\r\n%8000000s", "");
    EXPECT_WIRE(wire_ask(&wire, "MULTI"), "+OK");
    for (int i = 0; i < 8; i++)
        EXPECT_WIRE(wire_ask(&wire, add.data), "+QUEUED");
    EXPECT_WIRE(wire_ask(&wire, add.data), "-ERR a MULTI block may hold at most 64 MB...");
    EXPECT_WIRE(wire_ask(&wire, "EXEC"), "-EXECABORT ...");
    EXPECT(server.client, "DBSIZE", "0");
    buffer_fini(&add);
    wire_close(&wire);
    server_stop(&server);
}

Test(limits, clients_past_maxclients_are_told_and_idle_ones_time_out)
{
    struct test_server server = server_start(STRINGS("--maxclients", "2"));
    struct wire second = wire_open(&server);
    EXPECT_WIRE(wire_ask(&second, "PING"), "+PONG");
    struct wire third = wire_open(&server);
    EXPECT_WIRE(wire_read(&third), "-ERR max number of clients reached");
    EXPECT(server.client, "CONFIG SET timeout 1", "+OK");
    EXPECT_WIRE(wire_read(&second), "closed");
    wire_close(&second);
    wire_close(&third);
    server_stop(&server);
}

Test(limits, a_client_that_shuts_its_half_still_gets_its_replies)
{
    struct test_server server = server_start(NULL);
    struct wire wire = wire_open(&server);
    wire_send(&wire, bytes_of("BF.ADD b x\nKEYS *\nBF.EXISTS b x\nPIN"));
    shutdown(wire.fd, SHUT_WR);
    EXPECT_WIRE(wire_read(&wire), "1");
    EXPECT_WIRE(wire_read(&wire), "[\"b\"]");
    EXPECT_WIRE(wire_read(&wire), "1");
    EXPECT_WIRE(wire_read(&wire), "closed");
    wire_close(&wire);
    server_stop(&server);
}

Test(limits, at_maxmemory_growth_is_refused_and_checks_and_deletes_go_on)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.RESERVE b 0.000001 2", "+OK");
    EXPECT(server.client, "BF.MADD b x y", "[1, 1]");
    EXPECT(server.client, "CF.ADD c x", "1");
    const double used = info_number(server.client, "used_memory");
    EXPECT(server.client, scratch_text("CONFIG SET maxmemory %.0f", used), "+OK");

    EXPECT(server.client, "BF.MADD b x z", "[0, -OOM ...]");
    EXPECT(server.client, "BF.RESERVE large 0.01 100000000", "-OOM ...");
    EXPECT(server.client, "CF.ADD new x", "-OOM ...");
    cr_assert_eq(info_number(server.client, "used_memory"), used);
    EXPECT(server.client, "BF.MEXISTS b x y z", "[1, 1, 0]");
    EXPECT(server.client, "CF.DEL c x", "1");
    EXPECT(server.client, "DEL c", "1");
    EXPECT(server.client, "BF.ADD b z", "1");
    server_stop(&server);
}

static void expect_refused_growth_to_be_told(const struct test_server *server)
{
    redisContext *const client = server->client;
    EXPECT(client, "BF.RESERVE fixed 0.000001 1 NONSCALING", "+OK");
    EXPECT(client, "BF.MADD fixed x y", "[1, -ERR non scaling filter is full]");
    EXPECT(client, "BF.RESERVE seen 0.000001 100 EXPANSION 30000", "+OK");
    cr_assert_eq(ask_range(client, "BF.MADD seen", "item:", 0, 100), 100);
    cr_assert_eq(info_number(client, "growth_refusals"), 0);

    for (int i = 0; i < 3; i++)
        EXPECT(client, "BF.ADD seen more", "-OOM ...");
    cr_assert_eq(info_number(client, "growth_refusals"), 3);
    EXPECT(client, "MULTI", "+OK");
    EXPECT(client, "BF.MADD seen one two", "+QUEUED");
    EXPECT(client, "EXEC", "...-OOM ...");
    cr_assert_eq(info_number(client, "growth_refusals"), 5);
}

Test(limits, refused_growth_is_counted_and_logged_once_alone_and_in_a_fleet)
{
    struct redis engine = redis_start(NULL);
    struct test_server servers[] = {server_start(STRINGS("--maxmemory", "4mb")),
                                    node_start(engine.url, STRINGS("--maxmemory", "4mb"))};
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        expect_refused_growth_to_be_told(&servers[i]);
        server_stop(&servers[i]);
        struct buffer log = file_contents(servers[i].log_path);
        cr_assert(text_matches(log.data, "...filter \"seen\" was refused room to grow..."));
        cr_assert_not(text_matches(log.data, "...room to grow...room to grow..."));
        buffer_fini(&log);
    }
    redis_stop(&engine);
}

Test(limits, xor_deletes_pass_maxmemory_only_by_their_allowance_alone_and_in_a_fleet)
{
    struct redis engine = redis_start(NULL);
    struct test_server servers[] = {server_start(NULL), node_start(engine.url, NULL)};
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        redisContext *const client = servers[i].client;
        EXPECT(client, "XF.LOAD k BITS 1 NOKEEP ITEMS a", "1");
        EXPECT(client, "CONFIG SET maxmemory 1000", "+OK");
        unsigned round = 0;
        for (bool is_refused = false; !is_refused; round++) {
            cr_assert_lt(round, 500);
            struct buffer command = {0};
            buffer_printf(&command, "XF.MDEL k");
            for (unsigned item = 0; item < 1000; item++)
                buffer_printf(&command, " %u:%u", round, item);
            is_refused = text_matches(ask(client, "%s", command.data), "...-OOM ...");
            buffer_fini(&command);
        }
        cr_assert_gt(round, 100);
        cr_assert_lt(info_number(client, "used_memory"), BUDGET_MIN_OVERDRAFT + MIB);
        server_stop(&servers[i]);
    }
    redis_stop(&engine);
}

Test(limits, what_was_just_deleted_or_cleared_is_no_reason_for_a_refusal)
{
#define RESERVE "BF.RESERVE b 0.01 2500000\r\n"
    struct test_server server = server_start(STRINGS("--maxmemory", "4mb"));
    struct wire wire = wire_open(&server);
    for (int i = 0; i < 10; i++) {
        wire_send(&wire, bytes_of(RESERVE "DEL b\r\n" RESERVE "FLUSHALL\r\n" RESERVE
                                          "MULTI\r\nDEL b\r\n" RESERVE "EXEC\r\n"
                                          "FILTER.CLEAR b\r\nBF.ADD small x\r\n"
                                          "BF.RESERVE second 0.01 2500000\r\nDEL b small\r\n"));
        static const char *const replies[] = {"+OK", "1",        "+OK",     "+OK",      "+OK",
                                              "+OK", "+QUEUED",  "+QUEUED", "[1, +OK]", "+OK",
                                              "1",   "-OOM ...", "2"};
        for (size_t j = 0; j < COUNT_OF(replies); j++)
            EXPECT_WIRE(wire_read(&wire), replies[j]);
    }
    EVENTUALLY(info_number(server.client, "used_memory") < 64 * KIB);
    wire_close(&wire);
    server_stop(&server);
}

/* Each is hashed outside the gate, on a path of its own. */
Test(limits, huge_items_are_answered_as_small_ones_are)
{
    struct test_server server = server_start(NULL);
    struct wire wire = wire_open(&server);
    EXPECT(server.client, "CF.RESERVE c 100 SEED 7", "+OK");
    EXPECT(server.client, "XF.BEGIN x u", "+OK");
    static const struct {
        const char *head[3], *reply;
    } cases[] = {
        {{"BF.EXISTS", "b"}, "0"},
        {{"BF.ADD", "b"}, "1"},
        {{"BF.EXISTS", "b"}, "1"},
        {{"BF.MEXISTS", "b", "y"}, "[0, 1]"},
        {{"CF.EXISTS", "b"}, "-WRONGTYPE ..."},
        {{"CF.ADD", "c"}, "1"},
        {{"CF.INSERT", "c", "ITEMS"}, "[1]"},
        {{"CF.COUNT", "c"}, "2"},
        {{"XF.APPEND", "x", "u"}, "1"},
        {{"AUTH", "reader"}, "-WRONGPASS ..."},
    };
    const struct bytes item = bytes_of(scratch_text("%1100000s", ""));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const size_t n_words = cases[i].head[2] != NULL ? 3 : 2;
        struct buffer request = {0};
        request_begin(&request, n_words + 1);
        for (size_t j = 0; j < n_words; j++)
            request_arguments(&request, (struct bytes[]){bytes_of(cases[i].head[j])}, 1);
        request_arguments(&request, &item, 1);
        wire_send(&wire, buffer_bytes(&request));
        buffer_fini(&request);
        EXPECT_WIRE(wire_read(&wire), cases[i].reply);
    }
    wire_close(&wire);
    server_stop(&server);
}
