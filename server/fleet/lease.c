#include "server/fleet/lease.h"

#include <inttypes.h>

#include "server/fleet/script_call.h"

/* Begins each script here. publish() tells the writers how far every reader has got, if that is
 * news. The HDEL deletes nothing: an engine that is full refuses a script only if its first write
 * needs memory, and checks must go on. */
#define PROLOGUE                                                                                   \
    LUA_KEYS                                                                                       \
    "if not " LUA_IS_OPEN " then return {0} end\n"                                                 \
    "redis.call('HDEL', renewals, '')\n"                                                           \
    "local head, term, told = unpack(redis.call('HMGET', state, 'position', 'term', 'visible'))\n" \
    "local function publish()\n"                                                                   \
    "  local least = redis.call('ZRANGE', readers, 0, 0, 'WITHSCORES')[2] or head\n"               \
    "  if tonumber(least) <= tonumber(told or 0) then return end\n"                                \
    "  redis.call('XADD', visible, 'MAXLEN', 1, least .. '-0', 'term', term)\n"                    \
    "  redis.call('HSET', state, 'visible', least)\n"                                              \
    "end\n"                                                                                        \
    "local function drop(node)\n"                                                                  \
    "  redis.call('ZREM', readers, node)\n"                                                        \
    "  redis.call('HDEL', renewals, node)\n"                                                       \
    "end\n"

/* clang-format off */

static const char script_renew[] =
    "local server, node, number, inspected_term, position = unpack(ARGV)\n"
    PROLOGUE
    "if term ~= inspected_term or tonumber(position) > tonumber(head) then return {0} end\n"
    "redis.call('ZADD', readers, position, node)\n"
    "redis.call('HSET', renewals, node, number)\n"
    "publish()\n"
    "return {head}\n";

static const char script_release[] =
    "local server, node, number = unpack(ARGV)\n"
    PROLOGUE
    "if tonumber(redis.call('HGET', renewals, node) or 0) <= tonumber(number) then drop(node) end\n"
    "publish()\n"
    "return {}\n";

static const char script_report[] =
    "local server, node, position = unpack(ARGV)\n"
    PROLOGUE
    "redis.call('ZADD', readers, 'XX', position, node)\n"
    "publish()\n"
    "return {}\n";

static const char script_list[] =
    "local server, position = unpack(ARGV, 1, 2)\n"
    PROLOGUE
    "for i = 3, #ARGV, 2 do\n"
    "  if redis.call('HGET', renewals, ARGV[i]) == ARGV[i + 1] then drop(ARGV[i]) end\n"
    "end\n"
    "publish()\n"
    "local behind = {}\n"
    "for _, node in ipairs(redis.call('ZRANGEBYSCORE', readers, 0, '(' .. position)) do\n"
    "  behind[#behind + 1] = node\n"
    "  behind[#behind + 1] = redis.call('HGET', renewals, node)\n"
    "end\n"
    "return behind\n";

/* clang-format on */

bool lease_renew(struct engine_connection *connection, struct renewal renewal,
                 struct term_position applied, uint64_t *head, struct error *error)
{
    script_begin(connection, script_renew, 0,
                 NUMBERS(connection->server_id, renewal.node_id, renewal.number, applied.term,
                         applied.position));
    *head = 0;
    return script_finish(connection, head, 1, error);
}

bool lease_release(struct engine_connection *connection, struct renewal last, struct error *error)
{
    return script_run(connection, script_release,
                      NUMBERS(connection->server_id, last.node_id, last.number), error);
}

void lease_begin_report(struct engine_connection *connection, uint64_t node_id, uint64_t position)
{
    script_begin(connection, script_report, 0, NUMBERS(connection->server_id, node_id, position));
}

bool lease_await_readers(struct engine_connection *connection, uint64_t position, unsigned wait_ms,
                         struct term_position *visible, struct error *error)
{
    redisReply *reply = NULL;
    client_appendf(connection->client, "XREAD BLOCK %u STREAMS %svisible %" PRIu64 "-0", wait_ms,
                   connection->engine->prefix, position - 1);
    if (!engine_expect(connection, CLIENT_ANY_REPLY, &reply, error))
        return false;
    const redisReply *const entries = reply_stream_entries(reply);
    const bool good = reply->type == REDIS_REPLY_NIL ||
                      (entries != NULL && entries->elements > 0 &&
                       reply_entry_position(entries->element[0], 1, &visible->position) &&
                       reply_number(entries->element[0]->element[1]->element[1], &visible->term));
    freeReplyObject(reply);
    return good || fail_foreign_key(connection, "visible", error);
}

bool lease_list_readers(struct engine_connection *connection, uint64_t position,
                        struct bytes lapsed, struct buffer *behind, struct error *error)
{
    const size_t n_numbers = lapsed.size / sizeof(uint64_t);
    script_begin(connection, script_list, n_numbers, NUMBERS(connection->server_id, position));
    script_send_numbers(connection, (const void *)lapsed.data, n_numbers);
    redisReply *reply = NULL;
    if (!engine_expect(connection, REDIS_REPLY_ARRAY, &reply, error))
        return false;
    bool good = true;
    for (size_t i = 0; good && i + 1 < reply->elements; i += 2) {
        struct renewal renewal = {0};
        good = reply_number(reply->element[i], &renewal.node_id) &&
               reply_number(reply->element[i + 1], &renewal.number);
        buffer_append(behind, &renewal, sizeof renewal);
    }
    freeReplyObject(reply);
    return good || fail_foreign_key(connection, "readers", error);
}
