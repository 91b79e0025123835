#include "server/fleet/scripts.h"

#include "server/fleet/script_call.h"

#define REQUIRE_FLEET                                                                              \
    "if redis.call('HGET', state, 'id') ~= fleet then\n"                                           \
    "  return redis.error_reply('ERR the engine no longer holds this fleet')\n"                    \
    "end\n"

#define BEGIN_LOG                                                                                  \
    "redis.call('XADD', log, '1-0', 'token', fleet, 'previous', 0, 'time', 0, 'batch', '')\n"      \
    "redis.call('HSET', state, 'id', fleet, 'seed', seed, 'position', 1, 'token', fleet,\n"        \
    "  'time', 0, 'weight', 0, 'base', 1, 'base_token', fleet,\n"                                  \
    "  'checkpoint', 0, 'checkpoint_size', 0, 'seeded', 0, 'term', fleet, 'version', 2)\n"

#define DROP_ATTACHMENTS                                                                           \
    "local function drop_attachments(up_to)\n"                                                     \
    "  for _, id in ipairs(redis.call('ZRANGEBYSCORE', attachments, 0, up_to)) do\n"               \
    "    redis.call('UNLINK', blob(id))\n"                                                         \
    "  end\n"                                                                                      \
    "  redis.call('ZREMRANGEBYSCORE', attachments, 0, up_to)\n"                                    \
    "end\n"

#define REQUIRE_LEADER                                                                             \
    "if redis.call('GET', leader) ~= node then\n"                                                  \
    "  return redis.error_reply('ERR this node is no longer the leader')\n"                        \
    "end\n"

/* clang-format off */

/* Nodes tell each other here which entries have been acknowledged. `first` is looked up only for a
 * node whose last entry is not in the log. */
const char script_inspect[] =
    "local server, position, token, acknowledged_term, acknowledged = unpack(ARGV)\n"
    LUA_KEYS LUA_TOKEN_AT
    "local id, seed, seeded, head, head_token, base, base_token, checkpoint, size, term, known,\n"
    "  timeline = unpack(redis.call('HMGET', state, 'id', 'seed', 'seeded', 'position', 'token',\n"
    "  'base', 'base_token', 'checkpoint', 'checkpoint_size', 'term', 'acknowledged',\n"
    "  'timeline'))\n"
    "local has_log = redis.call('XLEN', log) > 0\n"
    "local repairer = redis.call('HGET', repair, 'node') or 0\n"
    "if not id and not has_log then return {redis.call('EXISTS', state), repairer} end\n"
    "if not id or not has_log then return {2, repairer} end\n"
    "local is_open = " LUA_IS_OPEN "\n"
    "if is_open and acknowledged_term == term and tonumber(acknowledged) > tonumber(known or 0) then\n"
    "  redis.pcall('HSET', state, 'acknowledged', acknowledged)\n"
    "end\n"
    "local found, first = position == head and head_token or token_at(position), 0\n"
    "if found ~= token or position == '0' then\n"
    "  first = string.match(redis.call('XRANGE', log, '-', '+', 'COUNT', 1)[1][1], '%d+')\n"
    "end\n"
    "return {3, repairer, id, seed, seeded, head, head_token, found, first, base, base_token,\n"
    "  checkpoint, size, is_open and 1 or 0, known or 0,\n"
    "  redis.call('HGET', state, 'version') or 1, timeline or ''}\n";

const char script_create[] =
    "local server, fleet, seed = unpack(ARGV)\n"
    LUA_KEYS
    "if redis.call('EXISTS', log, state, repair) > 0 then return {} end\n"
    "redis.call('DEL', readers, renewals, visible)\n"
    BEGIN_LOG
    "redis.call('HSET', state, 'server', server)\n"
    "return {}\n";

/* An engine that is full refuses the write, which must not stop a follower. */
const char script_upgrade[] =
    "local fleet = unpack(ARGV)\n"
    LUA_KEYS
    "if redis.call('HGET', state, 'id') ~= fleet then return {0} end\n"
    "redis.pcall('HSETNX', state, 'version', 2)\n"
    "return {redis.call('HEXISTS', state, 'version')}\n";

const char script_reserve[] =
    LUA_KEYS
    "if redis.call('EXISTS', log, state) == 0 then redis.call('HSET', state, 'reserved', 1) end\n"
    "return {}\n";

/* A fleet that replaces another is left closed, since nodes of that one may still hold leases. */
const char script_seed[] =
    "local server, fleet, seed, id, size, chunks, replace, timeline = unpack(ARGV)\n"
    LUA_KEYS DROP_ATTACHMENTS LUA_REQUIRE_BLOB
    "local old, checkpoint = unpack(redis.call('HMGET', state, 'id', 'checkpoint'))\n"
    "if replace == '0' and old and redis.call('XLEN', log) > 0 then\n"
    "  return redis.error_reply('ERR the engine holds a fleet of this name; REPLACE deletes it')\n"
    "end\n"
    "drop_attachments('+inf')\n"
    "redis.call('UNLINK', log, state, leader, blob(checkpoint or 0))\n"
    "redis.call('DEL', repair, readers, renewals, visible)\n"
    BEGIN_LOG
    "redis.call('HSET', state, 'checkpoint', id, 'checkpoint_size', size, 'seeded', 1,\n"
    "  'timeline', timeline)\n"
    "if not old then redis.call('HSET', state, 'server', server) end\n"
    "redis.call('PERSIST', blob(id))\n"
    "return {}\n";

/* The node's note is written even for a repeat, since WAIT waits only for the writes of the
 * connection that sends it. The results are those of enum append_outcome. */
const char script_append[] =
    "local server, fleet, node, ticket, token, id, size, chunks, may_append, batch = unpack(ARGV)\n"
    LUA_KEYS LUA_NEXT_TIME LUA_NOTE_ENTRY
    "if redis.call('HGET', state, 'id') ~= fleet or not " LUA_IS_OPEN " then return {0} end\n"
    "local head, previous, term = unpack(redis.call('HMGET', state, 'position', 'token', 'term'))\n"
    "local last, last_token, last_position = unpack(redis.call('HMGET', prefix .. 'node:' .. node,\n"
    "  'ticket', 'token', 'position'))\n"
    "if last and tonumber(last) >= tonumber(ticket) then\n"
    "  note_entry(node, last, last_token, last_position)\n"
    "  return {1, last_token, last_position, term}\n"
    "end\n"
    "if may_append == '0' then return {2} end\n"
    LUA_REQUIRE_BLOB
    "local position, time = string.format('%d', head + 1), next_time()\n"
    "if not redis.call('XADD', log, 'NOMKSTREAM', position .. '-0', 'token', token,\n"
    "    'previous', previous, 'time', time, 'batch', batch) then\n"
    "  return redis.error_reply('ERR the engine has lost the log')\n"
    "end\n"
    "redis.call('HSET', state, 'position', position, 'token', token, 'time', time)\n"
    "redis.call('HINCRBY', state, 'weight', string.format('%d', #batch + size + 100))\n"
    "note_entry(node, ticket, token, position)\n"
    "if id ~= '0' then\n"
    "  redis.call('PERSIST', blob(id))\n"
    "  redis.call('ZADD', attachments, position, id)\n"
    "end\n"
    "return {1, token, position, term}\n";

/* A checkpoint is due once the log has grown by as much as the last one took, so that writing
 * checkpoints never costs more than writing the log. */
const char script_heartbeat[] =
    "local fleet, node, may_lead, ttl, threshold = unpack(ARGV, 1, 5)\n"
    LUA_KEYS
    "if redis.call('HGET', state, 'id') ~= fleet then return {0, 0} end\n"
    "for i = 6, #ARGV do redis.call('SET', prefix .. 'load:' .. ARGV[i], node, 'PX', ttl) end\n"
    "if may_lead == '0' or (redis.call('GET', leader) or node) ~= node then return {0, 0} end\n"
    "redis.call('SET', leader, node, 'PX', ttl)\n"
    "local weight, size = unpack(redis.call('HMGET', state, 'weight', 'checkpoint_size'))\n"
    "return {1, tonumber(weight) >= math.max(size, threshold) and 1 or 0}\n";

const char script_begin_checkpoint[] =
    "local fleet, node, id, take_over, ttl = unpack(ARGV)\n"
    LUA_KEYS REQUIRE_FLEET
    "if take_over == '1' then redis.call('SET', leader, node, 'PX', ttl) end\n"
    REQUIRE_LEADER
    "local draft, weight = unpack(redis.call('HMGET', state, 'draft', 'weight'))\n"
    "if draft then redis.call('UNLINK', blob(draft)) end\n"
    "redis.call('HSET', state, 'draft', id, 'draft_weight', weight)\n"
    "return {}\n";

/* The log is kept from the checkpoint before, so that a node that is a little behind need not
 * reload. That also keeps the attachments which this one refers to, since they all come after `from`. */
const char script_commit_checkpoint[] =
    "local fleet, node, id, size, chunks, from, position, token = unpack(ARGV)\n"
    LUA_KEYS LUA_TOKEN_AT DROP_ATTACHMENTS REQUIRE_FLEET REQUIRE_LEADER LUA_REQUIRE_BLOB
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
    "local id, index, claim_ttl, chunk = unpack(ARGV)\n"
    LUA_KEYS
    "if redis.call('HLEN', blob(id)) ~= tonumber(index) then\n"
    "  return redis.error_reply('ERR the chunks that were sent have been dropped')\n"
    "end\n"
    "redis.call('HSET', blob(id), index, chunk)\n"
    "redis.call('EXPIRE', blob(id), 300)\n"
    "redis.call('PEXPIRE', repair, claim_ttl)\n"
    "return {}\n";

/* clang-format on */
