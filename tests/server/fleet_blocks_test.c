/* MULTI blocks and pipelines on a fleet node, which must behave as they do on a lone server. */
#include <dirent.h>
#include <signal.h>
#include <stdlib.h>

#include "server/fleet/batch.h"
#include "server/log/record.h"
#include "tests/support/dumps.h"
#include "tests/support/fleet.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"
#include "tests/support/wire.h"

SUITE(fleet_blocks);

/* Sends the lines at once, and shows all their replies. The caller frees the buffer. */
static struct buffer converse(struct wire *wire, const char *lines)
{
    cr_assert(wire_send(wire, bytes_of(lines)));
    struct buffer replies = {0};
    for (const char *end = strchr(lines, '\n'); end != NULL; end = strchr(end + 1, '\n'))
        buffer_printf(&replies, "%s\n", wire_read(wire));
    return replies;
}

static void expect_alike(struct wire *model, struct wire *wire, const char *lines,
                         const char *after)
{
    struct buffer expected = converse(model, lines);
    struct buffer got = converse(wire, lines);
    cr_assert_str_eq(got.data, expected.data, "%safter\n%sgave\n%.900s\nand not\n%.900s", lines,
                     after, got.data, expected.data);
    buffer_fini(&expected);
    buffer_fini(&got);
}

/* K and L stand for keys, and N for a digit. */
static void add_random_command(struct buffer *lines, uint64_t *random)
{
    static const char *const templates[] = {
        "BF.ADD K N",
        "BF.MADD K N N N",
        "BF.ADD K N",
        "BF.DEL K N",
        "BF.INSERT K CAPACITY 2 NONSCALING ITEMS N N N",
        "BF.INSERT K NOCREATE ITEMS N",
        "BF.RESERVE K 0.01 10 SEED N",
        "BF.RESERVE K 0.01 10 COUNTING SEED N",
        "BF.RESERVE K nonsense 10",
        "BF.MEXISTS K N N N",
        "CF.ADD K N",
        "CF.INSERTNX K ITEMS N N",
        "CF.DEL K N",
        "CF.RESERVE K 16 SEED N",
        "CF.COUNT K N",
        "XF.ADD K N",
        "XF.MDEL K N N",
        "XF.EXISTS K N",
        "DEL K",
        "DEL K L",
        "RENAME K L",
        "RENAMENX K L",
        "PEXPIREAT K 1",
        "PEXPIREAT K 1 NX",
        "PEXPIREAT K 1 XX",
        "EXPIRE K -1 LT",
        "EXPIREAT K 900000000N GT",
        "EXPIREAT K 900000000N",
        "PERSIST K",
        "EXPIRETIME K",
        "FILTER.CLEAR K",
        "EXISTS K L",
        "FLUSHALL",
    };
    const char *const template = templates[random_below(random, COUNT_OF(templates))];
    const char *const arguments = template + strcspn(template, " ");
    buffer_append(lines, template, (size_t)(arguments - template));
    for (const char *at = arguments; *at != '\0'; at++) {
        const bool ends_word = at[1] == ' ' || at[1] == '\0';
        if ((*at == 'K' || *at == 'L') && at[-1] == ' ' && ends_word)
            buffer_printf(lines, "%c", (int)('a' + random_below(random, 3)));
        else if (*at == 'N' && ends_word && (at[-1] == ' ' || at[-1] == '0'))
            buffer_printf(lines, "%d", (int)random_below(random, 10));
        else
            buffer_append(lines, at, 1);
    }
    buffer_printf(lines, "\n");
}

/* Filters that no command of a block can make: an imported one, and an Xor filter. */
static void bring_other_kinds(redisContext *client, const struct redisbloom_sample *sample)
{
    ask(client, "DEL a b");
    const struct chunks chunks = chunks_of_sample(sample);
    load_dump(client, prefix_of_sample(sample), "a", &chunks);
    EXPECT(client, "XF.LOAD b NOKEEP ITEMS 1 2 3", "3");
}

static void compare_with_lone_server(uint64_t random, bool is_block)
{
    static const char state[] =
        "DUMP a\nDUMP b\nDUMP c\nEXPIRETIME a\nEXPIRETIME b\nEXPIRETIME c\n";
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url, STRINGS("--hash-seed", "77"));
    struct test_server lone = server_start(STRINGS("--hash-seed", "77", "--appendfsync", "no"));
    struct wire wires[] = {wire_open(&lone), wire_open(&nodes[0])};
    const int n_rounds = getenv("TEST_SOAK") != NULL ? 30000 : 1500;
    for (int round = 0; round < n_rounds; round++) {
        if (round % 10 == 0) {
            struct redisbloom_sample sample = redisbloom_sample(round % 20 == 0 ? 0 : 4);
            bring_other_kinds(lone.client, &sample);
            bring_other_kinds(nodes[0].client, &sample);
            buffer_fini(&sample.file);
        }
        struct buffer lines = {0};
        buffer_printf(&lines, "%s", is_block ? "MULTI\n" : "");
        for (int i = 0; i < 4; i++)
            add_random_command(&lines, &random);
        buffer_printf(&lines, "%s", is_block ? "EXEC\n" : "");
        expect_alike(&wires[0], &wires[1], lines.data, "the rounds before\n");
        expect_alike(&wires[0], &wires[1], state, lines.data);
        buffer_fini(&lines);
        if (round % 50 == 0 && ask_integer(lone.client, "EXISTS a b c") > 0)
            nodes_expect_identical(nodes, 2);
    }
    wire_close(&wires[0]);
    wire_close(&wires[1]);
    server_stop(&lone);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

Test(fleet_blocks, random_blocks_give_the_replies_and_the_state_of_a_lone_server)
{
    compare_with_lone_server(1, true);
}

Test(fleet_blocks, random_pipelines_give_the_replies_and_the_state_of_a_lone_server)
{
    compare_with_lone_server(2, false);
}

static void expect_replies(struct wire *wire, const char *lines, const char *pattern)
{
    struct buffer replies = converse(wire, lines);
    EXPECT_WIRE(replies.data, pattern);
    buffer_fini(&replies);
}

Test(fleet_blocks, a_block_that_changes_the_user_or_a_setting_is_refused_whole)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, STRINGS("--readonly-pass", "pw"));
    struct wire wire = wire_open(&node);
    EXPECT(node.client, "BF.ADD victim x", "1");
    const char *const *const refused =
        STRINGS("AUTH reader pw", "HELLO 3 AUTH reader pw", "CONFIG SET auto-create no");
    for (size_t i = 0; refused[i] != NULL; i++)
        expect_replies(&wire, scratch_text("MULTI\n%s\nDEL victim\nBF.ADD b x\nEXEC\n", refused[i]),
                       "+OK\n-ERR in a fleet, ... is not allowed inside MULTI\n...-EXECABORT ...");
    EXPECT(node.client, "KEYS *", "[\"victim\"]");
    EXPECT(node.client, "CONFIG GET auto-create", "[\"auto-create\", \"yes\"]");
    wire_close(&wire);
    server_stop(&node);
    redis_stop(&engine);
}

/* The first node hashes for the filter that it knows, which the second has already replaced. */
Test(fleet_blocks, writes_that_meet_a_replaced_filter_are_made_once_and_in_order)
{
    struct redis engine = redis_start(NULL);
    struct test_server nodes[2];
    nodes_start(nodes, 2, engine.url,
                STRINGS("--fleet-max-lag", "30", "--fleet-wait-for", "engine"));
    struct wire wire = wire_open(&nodes[0]);
    static const char *const lines[] = {"CF.ADD counted x\nCF.ADD from x\nRENAME from to\n",
                                        "MULTI\nCF.ADD counted x\nCF.ADD from x\nRENAME from to\n"
                                        "EXEC\n"};
    for (int i = 0; i < 20; i++) {
        kill(nodes[0].pid, SIGSTOP);
        cr_assert_str_eq(ask(nodes[1].client, "CF.RESERVE from 100 SEED %d", i), "+OK");
        cr_assert(wire_send(&wire, bytes_of(lines[i % 2])));
        kill(nodes[0].pid, SIGCONT);
        for (int j = 0; j < (i % 2 == 0 ? 3 : 5); j++)
            cr_assert_neq(wire_read(&wire)[0], '-');
        EXPECT(nodes[0].client, "CF.EXISTS to x", "1");
        EXPECT(nodes[0].client, "EXISTS from", "0");
        cr_assert_eq(ask_integer(nodes[0].client, "CF.COUNT counted x"), i + 1);
    }
    nodes_expect_identical(nodes, 2);
    wire_close(&wire);
    nodes_stop(nodes, 2);
    redis_stop(&engine);
}

/* Appends a block of another node's to the log: it adds to `witness`, expires `s` if that has no
 * expiry, and adds to `s` for the seed 7. */
static void append_block(redisContext *log, uint8_t version, const char *witness)
{
    const struct filter_spec spec = {KIND_BLOOM, 77, .error_rate = 0.01, .capacity = 10};
    const struct change add = {CHANGE_WRITE,
                               .key = bytes_of(witness),
                               .effect = {OP_ADD, 0, &(uint64_t){1}, 1},
                               FAMILY_BLOOM,
                               HASH_XXH3,
                               spec.seed,
                               &spec};
    struct change changes[] = {
        add, {CHANGE_EXPIRE, CHANGE_IF_LASTING, bytes_of("s"), .expire_at_ms = 1}, add};
    changes[2].key = bytes_of("s");
    changes[2].seed = 7;

    struct buffer batch = {0};
    struct record_writer writer = {0};
    batch_begin(&batch, 1);
    batch_set_version(&batch, version);
    const size_t start = batch_begin_part(&batch, true, 1);
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        record_append(&writer, &changes[i], &batch);
    cr_assert_eq(batch_end_part(&batch, start), STATUS_OK);
    batch_end(&batch);
    engine_append(log, buffer_bytes(&batch));
    buffer_fini(&batch);
}

/* Release 1.0 applied such a block, and acknowledged its first add. */
Test(fleet_blocks, a_block_is_judged_by_the_rule_of_its_version)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, NULL);
    redisContext *const log = engine_client(&engine);
    EXPECT(node.client, "BF.RESERVE s 0.01 100 SEED 7", "+OK");
    append_block(log, 2, "skipped");
    append_block(log, 1, "applied");
    nodes_settle(&node, 1);
    EXPECT(node.client, "EXISTS skipped", "0");
    EXPECT(node.client, "BF.CARD applied", "1");
    redisFree(log);
    server_stop(&node);
    redis_stop(&engine);
}

static double count_entries_for(const struct test_server *node, struct wire *wire,
                                const char *lines)
{
    EXPECT(node->client, "FLUSHALL", "+OK");
    const double before = info_number(node->client, "fleet_position");
    expect_replies(wire, lines, "1\n...1\n");
    return info_number(node->client, "fleet_position") - before;
}

Test(fleet_blocks, a_pipeline_of_writes_is_one_entry_whatever_its_keys)
{
    struct redis engine = redis_start(NULL);
    struct test_server node = server_prepare();
    server_launch(&node, STRINGS("--fleet-url", engine.url),
                  STRINGS(scratch_text("LD_PRELOAD=%s", built("shims/coarse_clock.so"))));
    server_await(&node);
    struct wire wire = wire_open(&node);
    struct buffer lines = {0};
    for (int i = 0; i < 200; i++)
        buffer_printf(&lines, "%s.ADD %c:%d %d\n", i % 2 ? "BF" : "CF", i % 2 ? 'b' : 'c', i % 50,
                      i);
    buffer_printf(&lines, "EXPIRE b:1 1000\nBF.ADD b:1 last\n");

    /* A slice that runs out ends a run too, which happens if the clock steps during it. */
    EVENTUALLY(count_entries_for(&node, &wire, lines.data) == 1);
    buffer_fini(&lines);
    wire_close(&wire);
    server_stop(&node);
    redis_stop(&engine);
}

Test(fleet_blocks, a_huge_write_keeps_its_outcomes_in_order_over_many_entries)
{
    enum { N_ITEMS = 100000 };
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, STRINGS("--fleet-max-lag", "30"));
    EXPECT(node.client, "BF.RESERVE seen 0.000000001 100000", "+OK");
    struct buffer request = {0};
    buffer_printf(&request, "*%d\r\n$7\r\nBF.MADD\r\n$4\r\nseen\r\n", N_ITEMS + 2);
    for (int i = 0; i < N_ITEMS; i++)
        buffer_printf(&request, "$6\r\n%06d\r\n", i % 7 == 6 ? i / 14 * 7 : i);
    redisAppendFormattedCommand(node.client, request.data, request.size);
    void *reply = NULL;
    cr_assert_eq(redisGetReply(node.client, &reply), REDIS_OK);
    const redisReply *const outcomes = reply;
    cr_assert_eq(outcomes->elements, N_ITEMS);
    for (size_t i = 0; i < N_ITEMS; i++)
        cr_assert_eq(outcomes->element[i]->integer, i % 7 != 6, "item %zu", i);
    freeReplyObject(reply);
    buffer_fini(&request);
    server_stop(&node);
    redis_stop(&engine);
}

static size_t count_threads(pid_t pid)
{
    DIR *const tasks = opendir(scratch_text("/proc/%d/task", pid));
    cr_assert_not_null(tasks);
    size_t n = 0;
    while (readdir(tasks) != NULL)
        n++;
    closedir(tasks);
    return n;
}

Test(fleet_blocks, writers_that_wait_for_a_frozen_engine_hold_no_thread)
{
    enum { N_WRITERS = 300 };
    struct redis engine = redis_start(NULL);
    struct test_server node = node_start(engine.url, STRINGS("--fleet-max-lag", "1000"));
    EXPECT(node.client, "BF.RESERVE seen 0.000000001 1000", "+OK");
    const size_t n_threads = count_threads(node.pid);
    kill(engine.pid, SIGSTOP);
    static struct wire writers[N_WRITERS];
    for (int i = 0; i < N_WRITERS; i++) {
        writers[i] = wire_open(&node);
        const char *const lines = i % 2 ? scratch_text("BF.ADD seen %d\n", i)
                                        : scratch_text("MULTI\nBF.ADD seen %d\nEXEC\n", i);
        cr_assert(wire_send(&writers[i], bytes_of(lines)));
    }
    EVENTUALLY(info_number(node.client, "blocked_clients") == N_WRITERS);
    cr_assert_leq(count_threads(node.pid), n_threads + 5); /* Periodic jobs come and go. */
    EXPECT(node.client, "KEYS *", "[\"seen\"]");           /* It needs a pool thread. */

    wire_close(&writers[0]); /* Its write is made all the same. */
    kill(engine.pid, SIGCONT);
    for (int i = 1; i < N_WRITERS; i++) {
        for (int j = 0; i % 2 == 0 && j < 2; j++)
            wire_read(&writers[i]);
        EXPECT_WIRE(wire_read(&writers[i]), i % 2 ? "1" : "[1]");
        wire_close(&writers[i]);
    }
    EVENTUALLY(ask_integer(node.client, "BF.CARD seen") == N_WRITERS);
    server_stop(&node);
    redis_stop(&engine);
}
