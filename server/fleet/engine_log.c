#include "server/fleet/engine_log.h"

#include <inttypes.h>

#include "server/fleet/script_call.h"
#include "server/fleet/scripts.h"
#include "server/fleet/timing.h"
#include "server/util/numbers.h"

uint64_t random_id(void)
{
    return max_u64(random_u64(), 1);
}

static bool parse_state(const redisReply *reply, struct log_state *state)
{
    uint64_t found[16] = {0};
    for (size_t i = 0; i < min_u64(reply->elements, COUNT_OF(found)); i++) {
        if (!reply_number(reply->element[i], &found[i]))
            return false;
    }
    *state = (struct log_state){.condition = (enum log_condition)found[0],
                                .repairer = found[1],
                                .fleet_id = found[2],
                                .default_seed = found[3],
                                .was_seeded = found[4] != 0,
                                .head = {found[5], found[6]},
                                .token_found = found[7],
                                .first = found[8],
                                .base = {found[9], found[10]},
                                .checkpoint = {found[11], found[12]},
                                .is_open = found[13] != 0,
                                .acknowledged = found[14],
                                .is_upgraded = found[15] > 1};
    return state->condition != LOG_INTACT ||
           (reply->elements > COUNT_OF(found) &&
            timeline_decode(reply_bytes(reply->element[COUNT_OF(found)]), state->fleet_id,
                            state->head.position, &state->timeline));
}

bool engine_log_inspect(struct engine_connection *connection, struct entry_id wanted,
                        struct term_position acknowledged, struct log_state *state,
                        struct error *error)
{
    script_begin(connection, script_inspect, 0,
                 NUMBERS(connection->server_id, wanted.position, wanted.token, acknowledged.term,
                         acknowledged.position));
    redisReply *reply = NULL;
    if (!engine_expect(connection, REDIS_REPLY_ARRAY, &reply, error))
        return false;
    const bool good = parse_state(reply, state);
    freeReplyObject(reply);
    return good || fail_foreign_key(connection, "state", error);
}

bool engine_log_create(struct engine_connection *connection, uint64_t default_seed,
                       struct error *error)
{
    const uint64_t fleet_id = random_id();
    return script_run(connection, script_create,
                      NUMBERS(connection->server_id, fleet_id, default_seed), error);
}

bool engine_log_upgrade(struct engine_connection *connection, uint64_t fleet_id, bool *is_upgraded,
                        struct error *error)
{
    uint64_t result = 0;
    script_begin(connection, script_upgrade, 0, NUMBERS(fleet_id));
    const bool ok = script_finish(connection, &result, 1, error);
    *is_upgraded = result != 0;
    return ok;
}

bool engine_log_reserve(struct engine_connection *connection, struct error *error)
{
    return script_run(connection, script_reserve, NULL, 0, error);
}

bool engine_log_seed(struct engine_connection *connection, uint64_t fleet_id, uint64_t default_seed,
                     struct blob checkpoint, bool replace, const struct timeline *timeline,
                     struct error *error)
{
    script_begin(connection, script_seed, 1,
                 NUMBERS(connection->server_id, fleet_id, default_seed, checkpoint.id,
                         checkpoint.size, blob_n_chunks(checkpoint), replace));
    script_send_bytes(connection, timeline_bytes(timeline));
    return script_finish(connection, NULL, 0, error);
}

/* Each attempt has a token of its own. Were a lost entry appended again, at the same position and
 * with the same token, a node that had applied the lost history could not tell the difference. */
bool engine_log_append(struct engine_connection *connection, struct membership who,
                       const struct outgoing_batch *batch, bool may_append,
                       struct append_result *result, struct error *error)
{
    const uint64_t token = random_id();
    const struct blob attachment = batch->attachment;
    script_begin(connection, script_append, 1,
                 NUMBERS(connection->server_id, who.fleet_id, who.node_id, batch->ticket, token,
                         attachment.id, attachment.size, blob_n_chunks(attachment), may_append));
    script_send_bytes(connection, buffer_bytes(&batch->bytes));
    uint64_t found[4] = {0};
    const bool ok = script_finish(connection, found, COUNT_OF(found), error);
    *result = (struct append_result){(enum append_outcome)found[0], found[1], {found[3], found[2]}};
    return ok;
}

/* Its fields are token, previous, time and batch. */
static bool parse_entry(const redisReply *reply, struct log_entry *entry)
{
    if (!reply_entry_position(reply, 4, &entry->id.position))
        return false;
    redisReply *const *const fields = reply->element[1]->element;
    entry->batch = reply_bytes(fields[7]);
    return reply_number(fields[1], &entry->id.token) &&
           reply_number(fields[3], &entry->previous_token) &&
           reply_number(fields[5], &entry->time_ms);
}

static bool parse_page(struct log_page *page)
{
    const redisReply *const entries = reply_stream_entries(page->reply);
    if (entries == NULL)
        return false;
    for (; page->n_entries < min_u64(entries->elements, LOG_PAGE_SIZE); page->n_entries++) {
        if (!parse_entry(entries->element[page->n_entries], &page->entries[page->n_entries]))
            return false;
    }
    return true;
}

void engine_log_begin_read(struct engine_connection *connection, uint64_t position,
                           unsigned wait_ms)
{
    client_appendf(connection->client, "XREAD COUNT %d BLOCK %u STREAMS %slog %" PRIu64 "-0",
                   LOG_PAGE_SIZE, wait_ms > 0 ? wait_ms : 1, connection->engine->prefix, position);
}

bool engine_log_finish_read(struct engine_connection *connection, struct log_page *page,
                            struct error *error)
{
    return engine_expect(connection, CLIENT_ANY_REPLY, &page->reply, error) &&
           (page->reply->type == REDIS_REPLY_NIL || parse_page(page) ||
            fail_foreign_key(connection, "log", error));
}

bool engine_log_heartbeat(struct engine_connection *connection, struct membership who,
                          bool may_lead, const uint64_t *loads, size_t n_loads,
                          struct leadership *leadership, struct error *error)
{
    const struct settings *const settings = connection->engine->settings;
    uint64_t found[2] = {0};
    script_begin(connection, script_heartbeat, n_loads,
                 NUMBERS(who.fleet_id, who.node_id, may_lead, fleet_ownership_ms(settings),
                         settings->fleet_checkpoint_after));
    script_send_numbers(connection, loads, n_loads);
    const bool ok = script_finish(connection, found, COUNT_OF(found), error);
    *leadership = (struct leadership){found[0] != 0, found[1] != 0};
    return ok;
}

bool engine_log_is_load_renewed(struct engine_connection *connection, uint64_t load,
                                bool *is_renewed, struct error *error)
{
    redisReply *count = NULL;
    client_appendf(connection->client, "EXISTS %sload:%" PRIu64, connection->engine->prefix, load);
    const bool ok = engine_expect(connection, REDIS_REPLY_INTEGER, &count, error);
    *is_renewed = !ok || count->integer > 0;
    freeReplyObject(count);
    return ok;
}

bool engine_log_begin_checkpoint(struct engine_connection *connection, struct membership who,
                                 uint64_t blob_id, bool take_over, struct error *error)
{
    return script_run(connection, script_begin_checkpoint,
                      NUMBERS(who.fleet_id, who.node_id, blob_id, take_over,
                              fleet_ownership_ms(connection->engine->settings)),
                      error);
}

bool engine_log_commit_checkpoint(struct engine_connection *connection, struct membership who,
                                  struct blob checkpoint, uint64_t from, struct entry_id to,
                                  struct error *error)
{
    return script_run(connection, script_commit_checkpoint,
                      NUMBERS(who.fleet_id, who.node_id, checkpoint.id, checkpoint.size,
                              blob_n_chunks(checkpoint), from, to.position, to.token),
                      error);
}

bool engine_log_put_chunk(struct engine_connection *connection, uint64_t blob_id, uint64_t index,
                          struct bytes chunk, struct error *error)
{
    script_begin(connection, script_put_chunk, 1, NUMBERS(blob_id, index, CLAIM_TTL_MS));
    script_send_bytes(connection, chunk);
    return script_finish(connection, NULL, 0, error);
}

bool engine_log_get_chunk(struct engine_connection *connection, uint64_t blob_id, uint64_t index,
                          redisReply **chunk, struct error *error)
{
    const char *const prefix = connection->engine->prefix;
    client_appendf(connection->client, "HGET %sblob:%" PRIu64 " %" PRIu64, prefix, blob_id, index);
    if (!engine_expect(connection, CLIENT_ANY_REPLY, chunk, error))
        return false;
    if (reply_bytes(*chunk).size > 0)
        return true;
    freeReplyObject(*chunk);
    *chunk = NULL;
    return ENGINE_FAIL(connection, error, STATUS_MISSING, "a chunk of %sblob:%" PRIu64 " is gone",
                       prefix, blob_id);
}
