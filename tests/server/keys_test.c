#include <stdlib.h>

#include "server/util/glob.h"
#include "tests/support/random.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(keys);

/* Runs "<command> <prefix>N <tail>" for each N of a range, in one pipeline. */
static void for_range(redisContext *client, const char *command, const char *prefix, int first,
                      int end, const char *tail)
{
    for (int i = first; i < end; i++)
        redisAppendCommand(client, "%s %s%d %s", command, prefix, i, tail);
    int n_failed = 0;
    for (int i = first; i < end; i++) {
        redisReply *reply = NULL;
        n_failed +=
            redisGetReply(client, (void **)&reply) != REDIS_OK || reply->type == REDIS_REPLY_ERROR;
        freeReplyObject(reply);
    }
    cr_assert_eq(n_failed, 0);
}

Test(keys, a_scan_sees_each_lasting_key_once_while_the_table_grows_and_shrinks)
{
    enum { LASTING = 500, CHURN = 6000 };
    struct test_server server = server_start(NULL);
    for_range(server.client, "BF.ADD", "", 0, LASTING, "x");
    int n_seen[LASTING] = {0};
    char cursor[32] = "0";
    int n_calls = 0;
    do {
        if (n_calls == 5)
            for_range(server.client, "BF.ADD", "churn", 0, CHURN, "x");
        if (n_calls++ == 100)
            for_range(server.client, "DEL", "churn", 0, CHURN, "x");
        redisReply *const reply = redisCommand(server.client, "SCAN %s MATCH [0-9]*", cursor);
        snprintf(cursor, sizeof cursor, "%s", reply->element[0]->str);
        for (size_t i = 0; i < reply->element[1]->elements; i++)
            n_seen[strtol(reply->element[1]->element[i]->str, NULL, 10)]++;
        freeReplyObject(reply);
    } while (strcmp(cursor, "0") != 0);

    cr_assert_gt(n_calls, 101);
    int n_once = 0;
    for (int i = 0; i < LASTING; i++)
        n_once += n_seen[i] == 1;
    cr_assert_eq(n_once, LASTING);
    server_stop(&server);
}

Test(keys, expired_filters_go_with_no_one_asking_for_them)
{
    struct test_server server = server_start(NULL);
    for_range(server.client, "BF.ADD", "k", 0, 600, "x");
    const double full = info_number(server.client, "used_memory");
    uint64_t random = 7;
    for (int i = 0; i < 600; i++) {
        const int ms = (i % 3 == 0 ? 1000000 : 1) + (int)random_below(&random, 200);
        ask(server.client, "PEXPIRE k%d %d", i, ms);
    }
    EVENTUALLY(info_number(server.client, "expired_keys") == 400);
    EXPECT(server.client, "INFO keyspace", "...db0:keys=200,expires=200,...");
    EXPECT(server.client, "EXISTS k0 k1 k2 k3", "2");
    cr_assert_lt(info_number(server.client, "used_memory"), full / 2);
    server_stop(&server);
}

Test(keys, a_pipeline_across_many_filters_answers_each_in_order)
{
    struct test_server server = server_start(NULL);
    for_range(server.client, "BF.ADD", "k", 0, 100, "x");
    EXPECT(server.client, "CF.ADD k100 x", "1");
    for (int i = 0; i < 300; i++)
        redisAppendCommand(server.client, "BF.MEXISTS k%d x x", i / 2);
    for (int i = 0; i < 300; i++) {
        redisReply *reply = NULL;
        cr_assert_eq(redisGetReply(server.client, (void **)&reply), REDIS_OK);
        if (i / 2 == 100)
            cr_assert_eq(reply->type, REDIS_REPLY_ERROR);
        else
            cr_assert(reply->elements == 2 && reply->element[1]->integer == (i / 2 < 100), "%d", i);
        freeReplyObject(reply);
    }
    server_stop(&server);
}

Test(keys, compaction_gives_back_the_layers_that_deletes_emptied)
{
    struct test_server server = server_start(NULL);
    ask_range(server.client, "CF.INSERT c ITEMS", "", 0, 60000);
    const double grown = filter_number(server.client, "c", "bytes");
    cr_assert_eq(ask_range(server.client, "CF.MDEL c", "", 0, 59000), 59000);
    EXPECT(server.client, "CF.COMPACT c", "+OK");
    cr_assert_lt(filter_number(server.client, "c", "bytes"), grown / 8);
    cr_assert_eq(ask_range(server.client, "CF.MEXISTS c", "", 59000, 60000), 1000);
    server_stop(&server);
}

Test(keys, patterns_match_as_in_redis)
{
    static const struct {
        const char *pattern, *text;
        bool matches;
    } cases[] = {
        {"*", "", true},
        {"a*b*c", "aXbXbc", true},
        {"a*b", "abc", false},
        {"h?llo", "hello", true},
        {"?", "", false},
        {"[a-c]x", "bx", true},
        {"[^a-c]", "b", false},
        {"[!a]", "!", true},
        {"[c-a]", "b", true},
        {"\\*", "*", true},
        {"\\*", "a", false},
        {"[a\\]]", "]", true},
        {"[a", "a", true},
        {"a\\", "a\\", true},
        {"*a*a*a*a*a*a*b", "aaaaaaaaaaaaaaaaaaaa", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_expect_eq(glob_matches(bytes_of(cases[i].pattern), bytes_of(cases[i].text)),
                     cases[i].matches, "%s", cases[i].pattern);
    cr_assert(glob_matches((struct bytes){"a\0?", 3}, (struct bytes){"a\0b", 3}));
}
