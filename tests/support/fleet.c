#include "tests/support/fleet.h"

enum { MAX_FLAGS = 24 };

void node_launch(struct test_server *node, const char *url, const char *const flags[])
{
    const char *all[MAX_FLAGS] = {"--fleet-url", url, "--fleet-max-lag", "2"};
    for (size_t i = 0; flags != NULL && flags[i] != NULL; i++) {
        cr_assert_lt(4 + i + 1, MAX_FLAGS);
        all[4 + i] = flags[i];
    }
    server_launch(node, all, NULL);
}

void node_restart(struct test_server *node, const char *url, const char *const flags[])
{
    node_launch(node, url, flags);
    server_await(node);
}

struct test_server node_start(const char *url, const char *const flags[])
{
    struct test_server node = server_prepare();
    node_restart(&node, url, flags);
    return node;
}

void node_restart_aside(struct test_server *node, const char *url, const char *complaint)
{
    node_launch(node, url, NULL);
    EVENTUALLY(server_logged(node, complaint));
    node->client = server_connect(node);
}

void nodes_start(struct test_server *nodes, size_t n_nodes, const char *url,
                 const char *const flags[])
{
    for (size_t i = 0; i < n_nodes; i++) {
        nodes[i] = server_prepare();
        node_launch(&nodes[i], url, flags);
    }
    for (size_t i = 0; i < n_nodes; i++)
        server_await(&nodes[i]);
}

void nodes_stop(struct test_server *nodes, size_t n_nodes)
{
    for (size_t i = 0; i < n_nodes; i++)
        server_stop(&nodes[i]);
}

/* A write is answered once its node has applied it, and so all that came before it. */
void nodes_settle(struct test_server *nodes, size_t n_nodes)
{
    for (size_t i = 0; i < n_nodes; i++)
        EVENTUALLY(strcmp(ask(nodes[i].client, "DEL no-such-key"), "0") == 0);
}

static void expect_same_dump(struct test_server *nodes, size_t n_nodes, const char *key)
{
    redisReply *const model = redisCommand(nodes[0].client, "DUMP %s", key);
    cr_assert_eq(model->type, REDIS_REPLY_STRING, "cannot dump %s", key);
    for (size_t i = 1; i < n_nodes; i++) {
        redisReply *const dump = redisCommand(nodes[i].client, "DUMP %s", key);
        cr_assert(dump->len == model->len && memcmp(dump->str, model->str, (size_t)dump->len) == 0,
                  "%s differs between nodes 0 and %zu", key, i);
        freeReplyObject(dump);
    }
    freeReplyObject(model);
}

void nodes_expect_identical(struct test_server *nodes, size_t n_nodes)
{
    nodes_settle(nodes, n_nodes);
    redisReply *const keys = redisCommand(nodes[0].client, "KEYS *");
    cr_assert_gt(keys->elements, 0);
    for (size_t i = 0; i < n_nodes; i++)
        cr_assert_eq(ask_integer(nodes[i].client, "DBSIZE"), (long long)keys->elements);
    for (size_t i = 0; i < keys->elements; i++)
        expect_same_dump(nodes, n_nodes, keys->element[i]->str);
    freeReplyObject(keys);
}

redisContext *engine_client(const struct redis *engine)
{
    redisContext *const client = redisConnect("127.0.0.1", engine->port);
    cr_assert(client != NULL && client->err == 0, "cannot connect to port %u", engine->port);
    return client;
}

void engine_append(redisContext *engine, struct bytes batch)
{
    static const char script[] =
        "local previous = redis.call('HGET', KEYS[2], 'token') "
        "local position = redis.call('HINCRBY', KEYS[2], 'position', 1) "
        "redis.call('HSET', KEYS[2], 'token', position) "
        "return redis.call('XADD', KEYS[1], position .. '-0', 'token', position, "
        "'previous', previous, 'time', redis.call('HGET', KEYS[2], 'time'), 'batch', ARGV[1])";
    redisReply *const id = redisCommand(engine, "EVAL %s 2 " FLEET_LOG " " FLEET_STATE " %b",
                                        script, batch.data, batch.size);
    cr_assert_eq(id->type, REDIS_REPLY_STRING, "%s", id->str);
    freeReplyObject(id);
}

const char *ask_engine(const struct redis *engine, const char *command)
{
    redisContext *const client = engine_client(engine);
    const char *const answer = ask(client, "%s", command);
    redisFree(client);
    return answer;
}
