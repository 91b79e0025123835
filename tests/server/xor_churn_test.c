/* Xor filters that are reloaded and rebuilt while they take writes and checks. */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "tests/support/suite.h"
#include "tests/support/xors.h"

SUITE(xor_churn);

enum { N_ROUNDS = 50, N_TAGS = 1100, N_LIVE = 200 };

/* The database holds the rows [first, end). It changes first, and then the filter is told. */
struct churn {
    const struct test_server *server;
    _Atomic uint64_t first, end;
    _Atomic uint64_t told_first, told_end;
    _Atomic bool is_over;
    _Atomic uint64_t n_checks, n_errors, n_lost, n_revived, n_mixed;
};

struct worker {
    pthread_t thread;
    struct churn *churn;
    redisContext *client;
    void (*step)(struct churn *churn, redisContext *client);
};

static long long take_integer(struct churn *churn, redisReply *reply)
{
    const bool is_integer = reply != NULL && reply->type == REDIS_REPLY_INTEGER;
    const long long value = is_integer ? reply->integer : -1;
    churn->n_errors += !is_integer;
    freeReplyObject(reply);
    return value;
}

static void write_rows(struct churn *churn, redisContext *client)
{
    take_integer(churn, redisCommand(client, "XF.ADD k row%" PRIu64, churn->end++));
    churn->told_end++;
    take_integer(churn, redisCommand(client, "XF.DEL k row%" PRIu64, churn->first++));
    churn->told_first++;
}

static void check_rows(struct churn *churn, redisContext *client)
{
    const uint64_t back = 1 + churn->n_checks++ % N_LIVE;
    const uint64_t added = churn->told_end - back;
    if (take_integer(churn, redisCommand(client, "XF.EXISTS k row%" PRIu64, added)) == 0)
        churn->n_lost += added >= churn->first;
    const uint64_t deleted = churn->told_first - back;
    churn->n_revived +=
        take_integer(churn, redisCommand(client, "XF.EXISTS k row%" PRIu64, deleted)) == 1;
}

/* Each load holds all of the tags a0, a1... or all of b0, b1..., and none of the others. */
static void check_tags(struct churn *churn, redisContext *client)
{
    static char tags[2 * N_TAGS][16];
    static unsigned n_calls;
    const char *argv[2 + 2 * N_TAGS] = {"XF.MEXISTS", "k"};
    const unsigned n_items = n_calls++ % 2 == 0 ? 2 * N_TAGS : 100;
    for (unsigned i = 0; i < n_items; i++) {
        snprintf(tags[i], sizeof tags[i], "%c%u", "ab"[i % 2], i / 2);
        argv[2 + i] = tags[i];
    }
    redisReply *const reply = redisCommandArgv(client, 2 + (int)n_items, argv, NULL);
    const bool answered = reply != NULL && reply->elements == n_items;
    churn->n_errors += !answered;
    for (unsigned i = 1; answered && i < n_items; i++)
        churn->n_mixed += reply->element[i]->integer == reply->element[i - 1]->integer;
    freeReplyObject(reply);
}

static void *work(void *argument)
{
    const struct worker *const worker = argument;
    while (!worker->churn->is_over)
        worker->step(worker->churn, worker->client);
    return NULL;
}

static void reload(struct churn *churn, unsigned round)
{
    redisContext *const client = churn->server->client;
    EXPECT(client, "XF.BEGIN k u", "+OK");
    const uint64_t first = churn->first;
    append_range(client, "k", "u", "row", first, churn->end);
    append_range(client, "k", "u", "filler", 0, soak_or(50000, round % 25 == 1 ? 50000 : 0));
    if (round % 3 == 1)
        ask_integer(client, "XF.REBUILD k");
    const uint64_t n_items = append_range(client, "k", "u", round % 2 == 0 ? "a" : "b", 0, N_TAGS);
    cr_assert_eq(ask_integer(client, "XF.LOAD k BITS 32 UPLOAD u %" PRIu64, n_items),
                 (long long)n_items);
}

Test(xor_churn, reloads_and_rebuilds_lose_nothing_and_mix_nothing)
{
    struct test_server server = server_start(NULL);
    struct churn churn = {&server, 1000, 1000 + N_LIVE, 1000, 1000 + N_LIVE};
    reload(&churn, 0);
    struct worker workers[] = {{.step = write_rows}, {.step = check_rows}, {.step = check_tags}};
    for (struct worker *worker = workers; worker < workers + COUNT_OF(workers); worker++) {
        worker->churn = &churn;
        worker->client = server_connect(&server);
        cr_assert_eq(pthread_create(&worker->thread, NULL, work, worker), 0);
    }
    for (unsigned round = 1; round <= N_ROUNDS; round++) {
        const uint64_t n_checks = churn.n_checks;
        const uint64_t end = churn.end;
        reload(&churn, round);
        ask_integer(server.client, "XF.REBUILD k");
        EVENTUALLY(churn.n_checks > n_checks && churn.end > end);
    }
    churn.is_over = true;
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        pthread_join(workers[i].thread, NULL);
        redisFree(workers[i].client);
    }

    cr_assert_eq(churn.n_errors, 0);
    cr_assert_eq(churn.n_lost, 0);
    cr_assert_eq(churn.n_revived, 0);
    cr_assert_eq(churn.n_mixed, 0);
    cr_assert_eq(ask_range(server.client, "XF.MEXISTS k", "row", churn.first, churn.end), N_LIVE);
    cr_assert_eq(ask_range(server.client, "XF.MEXISTS k", "row", 0, churn.first), 0);
    server_stop(&server);
}

Test(xor_churn, a_large_overlay_is_folded_in_unasked)
{
    const uint64_t n_items = soak_or(10000000, 200000);
    const uint64_t n_adds = n_items / 10;
    struct test_server server = server_start(STRINGS("--import-dir", scratch_dir()));
    redisContext *const client = server.client;
    write_list("ids", "", n_items);
    cr_assert_eq(ask_integer(client, "XF.LOAD k FILE ids"), (long long)n_items);
    ask_range(client, "XF.MADD k", "new", 0, n_adds);
    const double large = (double)max_u64(4096, (n_items + n_adds) / 1024);
    EVENTUALLY(filter_number(client, "k", "pending_adds") < large);
    /* A fold that began among the adds leaves a small overlay, which may rest for a long time. */
    if (filter_number(client, "k", "pending_adds") > 0)
        ask(client, "XF.REBUILD k");
    EVENTUALLY(8 * info_number(client, "used_memory") < 10 * (double)(n_items + n_adds));
    cr_assert_eq(ask_range(client, "XF.MEXISTS k", "new", 0, n_adds), n_adds);
    cr_assert_eq(ask_range(client, "XF.MEXISTS k", "", 0, n_adds), n_adds);
    server_stop(&server);
}

Test(xor_churn, a_quiet_overlay_is_folded_in_and_a_failed_fold_is_tried_again)
{
    struct test_server server = server_start(NULL);
    redisContext *const client = server.client;
    EXPECT(client, "XF.LOAD quiet BITS 32 ITEMS a b", "2");
    EXPECT(client, "XF.LOAD unkept NOKEEP ITEMS a", "1");
    EXPECT(client, "XF.ADD unkept c", "...");
    EXPECT(client, "XF.ADD quiet c", "1");
    EXPECT(client, "XF.DEL quiet a", "1");
    EXPECT(client, "RENAME quiet renamed", "+OK");

    EXPECT(client, "XF.LOAD starved ITEMS a", "1");
    ask_range(client, "XF.MADD starved", "", 0, 4000);
    ask(client, "CONFIG SET maxmemory %.0f", info_number(client, "used_memory") + 60000);
    ask_range(client, "XF.MADD starved", "", 4000, 4100);
    EVENTUALLY(
        text_matches(ask(client, "XF.INFO starved"), "...\"last_error\", \"not enough memory..."));
    cr_assert_gt(info_number(client, "builds_failed"), 0);
    EXPECT(client, "CONFIG SET maxmemory 0", "+OK");

    EVENTUALLY(filter_number(client, "renamed", "generation") == 2);
    EVENTUALLY(filter_number(client, "starved", "generation") == 2);
    EXPECT(client, "XF.MEXISTS renamed a b c", "[0, 1, 1]");
    EXPECT(client, "XF.INFO starved", "...\"pending_adds\", 0...\"last_error\", \"\"]");
    cr_assert_eq(filter_number(client, "unkept", "pending_adds"), 1);
    server_stop(&server);
}
