#include "server/fleet/terms.h"

#include "server/fleet/batch.h"
#include "server/fleet/script_call.h"

/* clang-format off */

/* The results are those of enum claim_outcome. */
static const char script_claim[] =
    "local node, rank, ttl = unpack(ARGV)\n"
    LUA_KEYS
    "local holder, best = unpack(redis.call('HMGET', repair, 'node', 'rank'))\n"
    "if holder and holder ~= node and tonumber(best) >= tonumber(rank) then return {0} end\n"
    "redis.call('HSET', repair, 'node', node, 'rank', rank)\n"
    "redis.call('PEXPIRE', repair, ttl)\n"
    "return {holder == node and 2 or 1}\n";

static const char script_release_claim[] =
    "local node = unpack(ARGV)\n"
    LUA_KEYS
    "if redis.call('HGET', repair, 'node') == node then redis.call('DEL', repair) end\n"
    "return {}\n";

static const char script_put_back[] =
    "local node, position, token, previous, time, origin, ticket, batch = unpack(ARGV)\n"
    LUA_KEYS LUA_NOTE_ENTRY
    "if redis.call('HGET', repair, 'node') ~= node or\n"
    "    redis.call('HGET', state, 'token') ~= previous then\n"
    "  return redis.error_reply('ERR another node has taken the repair over')\n"
    "end\n"
    "redis.call('XADD', log, position .. '-0', 'token', token, 'previous', previous,\n"
    "  'time', time, 'batch', batch)\n"
    "redis.call('HSET', state, 'position', position, 'token', token, 'time', time)\n"
    "redis.call('HINCRBY', state, 'weight', #batch + 100)\n"
    "note_entry(origin, ticket, token, position)\n"
    "return {}\n";

/* Its first write deletes, so that an engine that is full can still be opened for checks. Nodes of
 * version 1 append to a closed fleet too, so theirs is opened wherever its head has got to. */
static const char script_begin_term[] =
    "local server, fleet, claimant, previous, term, position, token, id, size, chunks, seed,\n"
    "  timeline, batch = unpack(ARGV)\n"
    LUA_KEYS LUA_NEXT_TIME LUA_REQUIRE_BLOB
    "local old_fleet, old_term, head, head_token, old = unpack(redis.call('HMGET', state, 'id',\n"
    "  'term', 'position', 'token', 'checkpoint'))\n"
    "if old_fleet and not old_term and claimant == '0' then\n"
    "  position, previous = string.format('%d', head + 1), head_token\n"
    "end\n"
    "if (head_token or '0') ~= previous or (redis.call('HGET', repair, 'node') or '0') ~= claimant or\n"
    "    " LUA_IS_OPEN " then\n"
    "  return {0}\n"
    "end\n"
    "redis.call('DEL', repair, readers, renewals, visible)\n"
    "local time = next_time()\n"
    "redis.call('XADD', log, position .. '-0', 'token', token, 'previous', previous,\n"
    "  'time', time, 'batch', batch)\n"
    "redis.call('HSET', state, 'position', position, 'token', token, 'time', time)\n"
    "if id ~= '0' then\n"
    "  redis.call('PERSIST', blob(id))\n"
    "  redis.call('UNLINK', blob(old or 0))\n"
    "  redis.call('HDEL', state, 'reserved')\n"
    "  redis.call('HSET', state, 'id', fleet, 'seed', seed, 'weight', 0, 'checkpoint', id,\n"
    "    'checkpoint_size', size, 'base', position, 'base_token', token)\n"
    "  redis.call('HSETNX', state, 'seeded', 0)\n"
    "  if old_fleet and old_fleet ~= fleet then redis.call('HSET', state, 'seeded', 1) end\n"
    "end\n"
    "redis.call('HSET', state, 'server', server, 'term', term, 'timeline', timeline,\n"
    "  'visible', 0, 'acknowledged', 0)\n"
    "return {1}\n";

/* clang-format on */

bool terms_claim(struct engine_connection *connection, uint64_t node_id, uint64_t rank,
                 enum claim_outcome *outcome, struct error *error)
{
    uint64_t result = CLAIM_REFUSED;
    script_begin(connection, script_claim, 0, NUMBERS(node_id, rank, CLAIM_TTL_MS));
    const bool ok = script_finish(connection, &result, 1, error);
    *outcome = (enum claim_outcome)result;
    return ok;
}

bool terms_release_claim(struct engine_connection *connection, uint64_t node_id,
                         struct error *error)
{
    return script_run(connection, script_release_claim, NUMBERS(node_id), error);
}

void terms_begin_put_back(struct engine_connection *connection, uint64_t node_id,
                          const struct log_entry *entry)
{
    struct batch_reader batch = {0};
    struct batch_part first = {0};
    if (batch_open(entry->batch, &batch) != STATUS_OK || batch_next(&batch, &first) != STATUS_OK)
        batch.node_id = 0;
    script_begin(connection, script_put_back, 1,
                 NUMBERS(node_id, entry->id.position, entry->id.token, entry->previous_token,
                         entry->time_ms, batch.node_id, first.ticket));
    script_send_bytes(connection, entry->batch);
}

bool terms_begin(struct engine_connection *connection, const struct new_term *term, bool *has_begun,
                 struct error *error)
{
    script_begin(connection, script_begin_term, 2,
                 NUMBERS(connection->server_id, term->fleet_id, term->claimant, term->head_token,
                         timeline_last_term(&term->timeline), term->entry.position,
                         term->entry.token, term->checkpoint.id, term->checkpoint.size,
                         blob_n_chunks(term->checkpoint), term->default_seed));
    script_send_bytes(connection, timeline_bytes(&term->timeline));
    script_send_bytes(connection, term->batch);
    uint64_t begun = 0;
    const bool ok = script_finish(connection, &begun, 1, error);
    *has_begun = begun != 0;
    return ok;
}
