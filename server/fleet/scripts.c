/* Lua's numbers are doubles, so ids, tokens and seeds stay strings throughout. A script that fails
 * half-way is not undone, so each makes all its checks before its first write. */
#include "server/fleet/scripts.h"

#define KEYS                                                                                       \
    "local log, state, lease, attachments = unpack(KEYS)\n"                                        \
    "local prefix = string.sub(log, 1, -4)\n"                                                      \
    "local function blob(id) return prefix .. 'blob:' .. id end\n"

#define REQUIRE_FLEET                                                                              \
    "if redis.call('HGET', state, 'id') ~= fleet then\n"                                           \
    "  return redis.error_reply('ERR the engine no longer holds this fleet')\n"                    \
    "end\n"

#define TOKEN_AT                                                                                   \
    "local function token_at(position)\n"                                                          \
    "  local entry = redis.call('XRANGE', log, position, position)[1]\n"                           \
    "  return entry and entry[2][2] or '0'\n"                                                      \
    "end\n"

#define BEGIN_LOG                                                                                  \
    "redis.call('XADD', log, '1-0', 'token', fleet, 'previous', 0, 'time', 0, 'batch', '')\n"      \
    "redis.call('HSET', state, 'id', fleet, 'seed', seed, 'position', 1, 'token', fleet,\n"        \
    "  'time', 0, 'weight', 0, 'base', 1, 'base_token', fleet,\n"                                  \
    "  'checkpoint', 0, 'checkpoint_size', 0, 'seeded', 0)\n"

#define DROP_ATTACHMENTS                                                                           \
    "local function drop_attachments(up_to)\n"                                                     \
    "  for _, id in ipairs(redis.call('ZRANGEBYSCORE', attachments, 0, up_to)) do\n"               \
    "    redis.call('UNLINK', blob(id))\n"                                                         \
    "  end\n"                                                                                      \
    "  redis.call('ZREMRANGEBYSCORE', attachments, 0, up_to)\n"                                    \
    "end\n"

#define REQUIRE_BLOB                                                                               \
    "if redis.call('HLEN', blob(id)) ~= tonumber(chunks) then\n"                                   \
    "  return redis.error_reply('ERR chunks that were sent have been lost')\n"                     \
    "end\n"

#define REQUIRE_LEASE                                                                              \
    "if redis.call('GET', lease) ~= node then\n"                                                   \
    "  return redis.error_reply('ERR this node no longer holds the lease')\n"                      \
    "end\n"

/* clang-format off */

const char script_inspect[] =
    "local position = unpack(ARGV)\n"
    KEYS TOKEN_AT
    "local id, seed, seeded, head, token, base, base_token, checkpoint, size = unpack(\n"
    "  redis.call('HMGET', state, 'id', 'seed', 'seeded', 'position', 'token', 'base',\n"
    "    'base_token', 'checkpoint', 'checkpoint_size'))\n"
    "local has_log = redis.call('XLEN', log) > 0\n"
    "if not id and not has_log then return {redis.call('EXISTS', state)} end\n"
    "if not id or not has_log then return {2} end\n"
    "if position ~= head then token = token_at(position) end\n"
    "return {3, id, seed, seeded, head, token, base, base_token, checkpoint, size}\n";

const char script_create[] =
    "local fleet, seed = unpack(ARGV)\n"
    KEYS
    "if redis.call('EXISTS', log, state) > 0 then return {} end\n"
    BEGIN_LOG
    "return {}\n";

const char script_reserve[] =
    KEYS
    "if redis.call('EXISTS', log, state) == 0 then redis.call('HSET', state, 'reserved', 1) end\n"
    "return {}\n";

const char script_seed[] =
    "local fleet, seed, id, size, chunks, replace = unpack(ARGV)\n"
    KEYS DROP_ATTACHMENTS REQUIRE_BLOB
    "local old, checkpoint = unpack(redis.call('HMGET', state, 'id', 'checkpoint'))\n"
    "if replace == '0' and old and redis.call('XLEN', log) > 0 then\n"
    "  return redis.error_reply('ERR the engine holds a fleet of this name; REPLACE deletes it')\n"
    "end\n"
    "drop_attachments('+inf')\n"
    "redis.call('UNLINK', log, state, lease, blob(checkpoint or 0))\n"
    BEGIN_LOG
    "redis.call('HSET', state, 'checkpoint', id, 'checkpoint_size', size, 'seeded', 1)\n"
    "redis.call('PERSIST', blob(id))\n"
    "return {}\n";

/* The node's record is written even for a repeat, since WAIT waits only for the writes of the
 * connection that sends it. It is kept far longer than a node goes on repeating. */
const char script_append[] =
    "local fleet, node, sequence, token, id, size, chunks, batch = unpack(ARGV)\n"
    KEYS REQUIRE_FLEET
    "local record = prefix .. 'node:' .. node\n"
    "local last, last_token = unpack(redis.call('HMGET', record, 'sequence', 'token'))\n"
    "if last and tonumber(last) >= tonumber(sequence) then\n"
    "  redis.call('EXPIRE', record, 3600)\n"
    "  return {last_token}\n"
    "end\n"
    REQUIRE_BLOB
    "local head, previous, time = unpack(redis.call('HMGET', state, 'position', 'token', 'time'))\n"
    "local now = redis.call('TIME')\n"
    "local position = string.format('%d', head + 1)\n"
    "time = string.format('%d', math.max(time, now[1] * 1000 + math.floor(now[2] / 1000)))\n"
    "if not redis.call('XADD', log, 'NOMKSTREAM', position .. '-0', 'token', token,\n"
    "    'previous', previous, 'time', time, 'batch', batch) then\n"
    "  return redis.error_reply('ERR the engine has lost the log')\n"
    "end\n"
    "redis.call('HSET', state, 'position', position, 'token', token, 'time', time)\n"
    "redis.call('HINCRBY', state, 'weight', string.format('%d', #batch + size + 100))\n"
    "redis.call('HSET', record, 'sequence', sequence, 'token', token)\n"
    "redis.call('EXPIRE', record, 3600)\n"
    "if id ~= '0' then\n"
    "  redis.call('PERSIST', blob(id))\n"
    "  redis.call('ZADD', attachments, position, id)\n"
    "end\n"
    "return {token}\n";

/* A checkpoint is due once the log has grown by as much as the last one took, so that writing
 * checkpoints never costs more than writing the log. */
const char script_heartbeat[] =
    "local fleet, node, may_lead, ttl, threshold = unpack(ARGV, 1, 5)\n"
    KEYS REQUIRE_FLEET
    "for i = 6, #ARGV do redis.call('SET', prefix .. 'load:' .. ARGV[i], node, 'PX', ttl) end\n"
    "if may_lead == '0' or (redis.call('GET', lease) or node) ~= node then return {0, 0} end\n"
    "redis.call('SET', lease, node, 'PX', ttl)\n"
    "local weight, size = unpack(redis.call('HMGET', state, 'weight', 'checkpoint_size'))\n"
    "return {1, tonumber(weight) >= math.max(size, threshold) and 1 or 0}\n";

const char script_begin_checkpoint[] =
    "local fleet, node, id, take_over, ttl = unpack(ARGV)\n"
    KEYS REQUIRE_FLEET
    "if take_over == '1' then redis.call('SET', lease, node, 'PX', ttl) end\n"
    REQUIRE_LEASE
    "local draft, weight = unpack(redis.call('HMGET', state, 'draft', 'weight'))\n"
    "if draft then redis.call('UNLINK', blob(draft)) end\n"
    "redis.call('HSET', state, 'draft', id, 'draft_weight', weight)\n"
    "return {}\n";

/* The log is kept from the checkpoint before, so that a node that is a little behind need not
 * reload. That also keeps the attachments which this one refers to, since they all come after `from`. */
const char script_commit_checkpoint[] =
    "local fleet, node, id, size, chunks, from, position, token = unpack(ARGV)\n"
    KEYS TOKEN_AT DROP_ATTACHMENTS REQUIRE_FLEET REQUIRE_LEASE REQUIRE_BLOB
    "local draft, covered, base, old, weight = unpack(redis.call('HMGET', state, 'draft',\n"
    "  'draft_weight', 'base', 'checkpoint', 'weight'))\n"
    "if draft ~= id or tonumber(from) < tonumber(base) or token_at(position) ~= token then\n"
    "  return redis.error_reply('ERR the checkpoint has been overtaken')\n"
    "end\n"
    "redis.call('HSET', state, 'checkpoint', id, 'checkpoint_size', size, 'base', position,\n"
    "  'base_token', token, 'weight', string.format('%d', weight - covered))\n"
    "redis.call('HDEL', state, 'draft', 'draft_weight')\n"
    "redis.call('PERSIST', blob(id))\n"
    "redis.call('UNLINK', blob(old))\n"
    "redis.call('XTRIM', log, 'MINID', base)\n"
    "drop_attachments(base)\n"
    "return {}\n";

const char script_put_chunk[] =
    "local id, index, chunk = unpack(ARGV)\n"
    KEYS
    "if redis.call('HLEN', blob(id)) ~= tonumber(index) then\n"
    "  return redis.error_reply('ERR the chunks that were sent have been dropped')\n"
    "end\n"
    "redis.call('HSET', blob(id), index, chunk)\n"
    "redis.call('EXPIRE', blob(id), 300)\n"
    "return {}\n";

/* clang-format on */
