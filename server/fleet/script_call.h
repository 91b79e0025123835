/* Calling a Lua script in the engine. Every write that a fleet makes there is one script.
 *
 * Lua's numbers are doubles, so ids, tokens and seeds stay strings throughout. A script that fails
 * half-way is not undone, so each makes all its checks before its first write. Its first line names
 * its arguments, and it returns an array. */
#ifndef SERVER_FLEET_SCRIPT_CALL_H
#define SERVER_FLEET_SCRIPT_CALL_H

#include "server/fleet/engine.h"

/* Follows the first line of every script. docs/formats/fleet.md describes the keys. */
#define LUA_KEYS                                                                                   \
    "local log, state, leader, attachments = unpack(KEYS)\n"                                       \
    "local prefix = string.sub(log, 1, -4)\n"                                                      \
    "local readers, renewals = prefix .. 'readers', prefix .. 'renewals'\n"                        \
    "local visible, repair = prefix .. 'visible', prefix .. 'repair'\n"                            \
    "local function blob(id) return prefix .. 'blob:' .. id end\n"

/* Whether the present term is that of the `server` that runs the script, and no repair is claimed.
 * Only then are entries appended and leases granted. */
#define LUA_IS_OPEN                                                                                \
    "(redis.call('HGET', state, 'server') == server and redis.call('EXISTS', repair) == 0)"

/* The token of the log's entry at a position, or '0' if it has none. */
#define LUA_TOKEN_AT                                                                               \
    "local function token_at(position)\n"                                                          \
    "  local entry = redis.call('XRANGE', log, position, position)[1]\n"                           \
    "  return entry and entry[2][2] or '0'\n"                                                      \
    "end\n"

/* Stops unless the blob `id` has all its `chunks`. */
#define LUA_REQUIRE_BLOB                                                                           \
    "if redis.call('HLEN', blob(id)) ~= tonumber(chunks) then\n"                                   \
    "  return redis.error_reply('ERR chunks that were sent have been lost')\n"                     \
    "end\n"

/* The engine's time, or the last entry's if that is later. */
#define LUA_NEXT_TIME                                                                              \
    "local function next_time()\n"                                                                 \
    "  local now = redis.call('TIME')\n"                                                           \
    "  return string.format('%d', math.max(redis.call('HGET', state, 'time') or 0,\n"              \
    "    now[1] * 1000 + math.floor(now[2] / 1000)))\n"                                            \
    "end\n"

/* Notes a node's last entry, by which a repeat of it is known. The note outlasts any retry. */
#define LUA_NOTE_ENTRY                                                                             \
    "local function note_entry(node, ticket, token, position)\n"                                   \
    "  redis.call('HSET', prefix .. 'node:' .. node, 'ticket', ticket, 'token', token,\n"          \
    "    'position', position)\n"                                                                  \
    "  redis.call('EXPIRE', prefix .. 'node:' .. node, 3600)\n"                                    \
    "end\n"

/* The two arguments of a call that takes an array of numbers. */
#define NUMBERS(...) (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__}))

/* Queues a call. Its arguments are `numbers`, and `n_more` that the caller goes on to send. */
void script_begin(struct engine_connection *connection, const char *script, size_t n_more,
                  const uint64_t *numbers, size_t n_numbers);
void script_send_numbers(struct engine_connection *connection, const uint64_t *numbers, size_t n);
void script_send_bytes(struct engine_connection *connection, struct bytes bytes);

/* Reads the reply to a call. Results that the script does not give are left as they are. */
MUST_CHECK bool script_finish(struct engine_connection *connection, uint64_t *results,
                              size_t n_results, struct error *error);

/* script_begin and script_finish, for a call without results. */
MUST_CHECK bool script_run(struct engine_connection *connection, const char *script,
                           const uint64_t *numbers, size_t n_numbers, struct error *error);

/* For replies that hold more than numbers. The first is empty unless the reply is a string. */
struct bytes reply_bytes(const redisReply *reply);
MUST_CHECK bool reply_number(const redisReply *reply, uint64_t *number);
bool reply_is_array_of(const redisReply *reply, size_t n_elements);

/* The entries in the reply to an XREAD of one stream, or NULL; and the position in an entry's id.
 */
const redisReply *reply_stream_entries(const redisReply *reply);
MUST_CHECK bool reply_entry_position(const redisReply *entry, size_t n_fields, uint64_t *position);

/* Closes the connection, and says that the key was not written by Tamis. Returns false. */
bool fail_foreign_key(struct engine_connection *connection, const char *key, struct error *error);

#endif
