#include "tests/support/fleet_traffic.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROUNDS_TO_AWAIT = 24, ROUNDS_PER_LOAD = 8, PACE_US = 3000, BACKOFF_US = 20000 };

static void disconnect(struct fate_client *client)
{
    redisFree(client->context);
    client->context = NULL;
}

enum fate attempt(struct fate_client *client, bool *is_one, const char *format, ...)
{
    if (client->context == NULL)
        client->context = redisConnect("127.0.0.1", client->port);
    if (client->context == NULL || client->context->err != 0) {
        disconnect(client);
        return FATE_REFUSED;
    }
    va_list arguments;
    va_start(arguments, format);
    redisReply *const reply = redisvCommand(client->context, format, arguments);
    va_end(arguments);
    if (reply == NULL) {
        disconnect(client);
        return FATE_UNKNOWN;
    }
    const enum fate fate = reply->type != REDIS_REPLY_ERROR           ? FATE_ACKNOWLEDGED
                           : text_matches(reply->str, "UNCERTAIN...") ? FATE_UNKNOWN
                                                                      : FATE_REFUSED;
    if (is_one != NULL)
        *is_one = reply->type == REDIS_REPLY_INTEGER && reply->integer == 1;
    freeReplyObject(reply);
    return fate;
}

/* In a Cuckoo filter a write that is applied twice shows in the item's count. */
static void play_round(struct writer *writer, unsigned number, struct round *round)
{
    const unsigned me = (unsigned)writer->index;
    round->added = attempt(&writer->client, NULL, "CF.INSERT ids NOCREATE ITEMS %u:%u %u:%u", me,
                           number, me, number);
    if (round->added != FATE_ACKNOWLEDGED)
        return;
    round->deleted = attempt(&writer->client, NULL, "CF.DEL ids %u:%u", me, number);
    attempt(&writer->client, &round->was_first, "BF.ADD seen %u", number);
    attempt(&writer->client, NULL, "XF.ADD banned %u:%u", me, number);
    if (number % ROUNDS_PER_LOAD == me) {
        attempt(&writer->client, NULL, "XF.LOAD banned ITEMS a b %u", number);
        attempt(&writer->client, NULL, "BF.ADD brief:%u x", me);
        attempt(&writer->client, NULL, "PEXPIRE brief:%u %u", me, 1 + number % 50);
    }
    writer->n_acknowledged++;
}

static void *write_rounds(void *argument)
{
    struct writer *const writer = argument;
    while (!writer->traffic->stopping && writer->n_rounds < MAX_ROUNDS) {
        struct round *const round = &writer->rounds[writer->n_rounds];
        play_round(writer, (unsigned)writer->n_rounds++, round);
        usleep(round->added == FATE_ACKNOWLEDGED ? PACE_US : BACKOFF_US);
    }
    disconnect(&writer->client);
    return NULL;
}

struct traffic *traffic_start(struct test_server *nodes, size_t n_nodes)
{
    signal(SIGPIPE, SIG_IGN);
    EXPECT(nodes[0].client, "CF.RESERVE ids 64 ERROR 0.00000001", "+OK");
    EXPECT(nodes[0].client, "BF.RESERVE seen 0.01 16", "+OK");
    EXPECT(nodes[0].client, "XF.LOAD banned ITEMS a b", "2");
    struct traffic *const traffic = calloc(1, sizeof *traffic);
    if (traffic == NULL || n_nodes > MAX_WRITERS)
        abort();
    traffic->nodes = nodes;
    traffic->n_nodes = n_nodes;
    for (size_t i = 0; i < n_nodes; i++) {
        struct writer *const writer = &traffic->writers[i];
        writer->traffic = traffic;
        writer->index = i;
        writer->client.port = nodes[i].port;
        cr_assert_eq(pthread_create(&writer->thread, NULL, write_rounds, writer), 0);
    }
    traffic_await(traffic);
    return traffic;
}

void traffic_await_node(struct traffic *traffic, size_t index)
{
    const struct writer *const writer = &traffic->writers[index];
    const size_t goal = writer->n_acknowledged + ROUNDS_TO_AWAIT;
    EVENTUALLY(writer->n_acknowledged >= goal);
}

void traffic_await(struct traffic *traffic)
{
    for (size_t i = 0; i < traffic->n_nodes; i++)
        traffic_await_node(traffic, i);
}

static bool may_have(enum fate fate, bool happened)
{
    return fate == FATE_UNKNOWN || happened == (fate == FATE_ACKNOWLEDGED);
}

static void verify_counts(const struct writer *writer, redisContext *client)
{
    for (size_t i = 0; i < writer->n_rounds; i++) {
        const struct round round = writer->rounds[i];
        const long long count = ask_integer(client, "CF.COUNT ids %zu:%zu", writer->index, i);
        if (count > 2 || !may_have(round.added, count > 0) || !may_have(round.deleted, count == 1))
            cr_assert_fail("item %zu:%zu is there %lld times; its fates were %u and %u",
                           writer->index, i, count, round.added, round.deleted);
    }
}

static size_t count_double_firsts(const struct traffic *traffic)
{
    size_t n_doubles = 0;
    for (size_t number = 0; number < MAX_ROUNDS; number++) {
        unsigned n_firsts = 0;
        for (size_t i = 0; i < traffic->n_nodes; i++)
            n_firsts += traffic->writers[i].rounds[number].was_first;
        n_doubles += n_firsts > 1;
    }
    return n_doubles;
}

void traffic_verify(struct traffic *traffic)
{
    traffic->stopping = true;
    for (size_t i = 0; i < traffic->n_nodes; i++)
        pthread_join(traffic->writers[i].thread, NULL);
    nodes_settle(traffic->nodes, traffic->n_nodes);
    redisContext *const client = traffic->nodes[0].client;
    ask_integer(client, "DEL brief:0 brief:1 brief:2"); /* They could expire between two dumps. */
    nodes_expect_identical(traffic->nodes, traffic->n_nodes);
    for (size_t i = 0; i < traffic->n_nodes; i++)
        verify_counts(&traffic->writers[i], client);
    cr_assert_eq(count_double_firsts(traffic), 0);
    free(traffic);
}
