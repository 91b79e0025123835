#include "server/fleet/engine_log.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/fleet/scripts.h"
#include "server/fleet/timing.h"
#include "server/util/numbers.h"

/* The two arguments of a call that takes an array of numbers. */
#define NUMBERS(...) (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__}))

uint64_t random_id(void)
{
    return max_u64(random_u64(), 1);
}

static uint64_t chunks_of(struct blob blob)
{
    return divide_up(blob.size, BLOB_CHUNK_SIZE);
}

static void send_text(struct engine_connection *connection, const char *text)
{
    client_arguments(connection->client, &(struct bytes){text, strlen(text)}, 1);
}

static void send_numbers(struct engine_connection *connection, const uint64_t *numbers, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        char text[24];
        snprintf(text, sizeof text, "%" PRIu64, numbers[i]);
        send_text(connection, text);
    }
}

/* The script's arguments are `numbers`, and `n_more` that the caller goes on to send. */
static void begin_script(struct engine_connection *connection, const char *script, size_t n_more,
                         const uint64_t *numbers, size_t n_numbers)
{
    static const char *const keys[] = {"log", "state", "lease", "parcels"};
    client_begin(connection->client, 3 + COUNT_OF(keys) + n_numbers + n_more);
    send_text(connection, "EVAL");
    send_text(connection, script);
    send_numbers(connection, NUMBERS(COUNT_OF(keys)));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char key[sizeof connection->engine->prefix + 8];
        snprintf(key, sizeof key, "%s%s", connection->engine->prefix, keys[i]);
        send_text(connection, key);
    }
    send_numbers(connection, numbers, n_numbers);
}

static struct bytes bytes_in(const redisReply *reply)
{
    return (struct bytes){reply->str, reply->type == REDIS_REPLY_STRING ? (size_t)reply->len : 0};
}

static bool read_number(const redisReply *reply, uint64_t *number)
{
    *number = (uint64_t)reply->integer;
    return reply->type == REDIS_REPLY_INTEGER || parse_u64(bytes_in(reply), number);
}

static bool fail_foreign(struct engine_connection *connection, const char *key, struct error *error)
{
    return ENGINE_FAIL(connection, error, STATUS_FOREIGN,
                       "%s%s holds something that Tamis did not write", connection->engine->prefix,
                       key);
}

/* Results that the script does not give are left as they are. */
static bool finish_script(struct engine_connection *connection, uint64_t *results, size_t n_results,
                          struct error *error)
{
    redisReply *reply = NULL;
    if (!engine_expect(connection, REDIS_REPLY_ARRAY, &reply, error))
        return false;
    bool good = true;
    for (size_t i = 0; good && i < n_results && i < reply->elements; i++)
        good = read_number(reply->element[i], &results[i]);
    freeReplyObject(reply);
    return good || fail_foreign(connection, "state", error);
}

static bool run_script(struct engine_connection *connection, const char *script,
                       const uint64_t *numbers, size_t n_numbers, struct error *error)
{
    begin_script(connection, script, 0, numbers, n_numbers);
    return finish_script(connection, NULL, 0, error);
}

bool engine_log_inspect(struct engine_connection *connection, uint64_t position,
                        struct log_state *state, struct error *error)
{
    uint64_t found[10] = {0};
    begin_script(connection, script_inspect, 0, NUMBERS(position));
    const bool ok = finish_script(connection, found, COUNT_OF(found), error);
    *state = (struct log_state){.condition = (enum log_condition)found[0],
                                .fleet_id = found[1],
                                .default_seed = found[2],
                                .was_seeded = found[3] != 0,
                                .head = found[4],
                                .token_found = found[5],
                                .base = {found[6], found[7]},
                                .checkpoint = {found[8], found[9]}};
    return ok;
}

bool engine_log_create(struct engine_connection *connection, uint64_t default_seed,
                       struct error *error)
{
    const uint64_t fleet_id = random_id();
    return run_script(connection, script_create, NUMBERS(fleet_id, default_seed), error);
}

bool engine_log_reserve(struct engine_connection *connection, struct error *error)
{
    return run_script(connection, script_reserve, NULL, 0, error);
}

bool engine_log_seed(struct engine_connection *connection, uint64_t fleet_id, uint64_t default_seed,
                     struct blob checkpoint, bool replace, struct error *error)
{
    return run_script(connection, script_seed,
                      NUMBERS(fleet_id, default_seed, checkpoint.id, checkpoint.size,
                              chunks_of(checkpoint), replace),
                      error);
}

/* Each attempt has a token of its own. Were a lost entry appended again, at the same position and
 * with the same token, a node that had applied the lost history could not tell the difference. */
bool engine_log_append(struct engine_connection *connection, struct membership who,
                       uint64_t sequence, struct bytes batch, struct blob attachment,
                       uint64_t *token, struct error *error)
{
    const uint64_t new_token = random_id();
    begin_script(connection, script_append, 1,
                 NUMBERS(who.fleet_id, who.node_id, sequence, new_token, attachment.id,
                         attachment.size, chunks_of(attachment)));
    client_arguments(connection->client, &batch, 1);
    return finish_script(connection, token, 1, error);
}

static bool is_array_of(const redisReply *reply, size_t n_elements)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements == n_elements;
}

/* [position-0, [token, T, previous, P, time, M, batch, B]] */
static bool parse_entry(const redisReply *reply, struct log_entry *entry)
{
    if (!is_array_of(reply, 2) || !is_array_of(reply->element[1], 8))
        return false;
    const struct bytes id = bytes_in(reply->element[0]);
    redisReply *const *const fields = reply->element[1]->element;
    entry->batch = bytes_in(fields[7]);
    return id.size > 2 && parse_u64((struct bytes){id.data, id.size - 2}, &entry->id.position) &&
           read_number(fields[1], &entry->id.token) &&
           read_number(fields[3], &entry->previous_token) &&
           read_number(fields[5], &entry->time_ms);
}

/* [[key, [entry...]]] */
static bool parse_page(struct log_page *page)
{
    if (!is_array_of(page->reply, 1) || !is_array_of(page->reply->element[0], 2))
        return false;
    const redisReply *const entries = page->reply->element[0]->element[1];
    for (; page->n_entries < min_u64(entries->elements, LOG_PAGE_SIZE); page->n_entries++) {
        if (!parse_entry(entries->element[page->n_entries], &page->entries[page->n_entries]))
            return false;
    }
    return true;
}

bool engine_log_read(struct engine_connection *connection, uint64_t position, unsigned wait_ms,
                     struct log_page *page, struct error *error)
{
    page->n_entries = 0;
    page->reply = NULL;
    client_appendf(connection->client, "XREAD COUNT %d BLOCK %u STREAMS %slog %" PRIu64 "-0",
                   LOG_PAGE_SIZE, wait_ms, connection->engine->prefix, position);
    return engine_expect(connection, CLIENT_ANY_REPLY, &page->reply, error) &&
           (page->reply->type == REDIS_REPLY_NIL || parse_page(page) ||
            fail_foreign(connection, "log", error));
}

bool engine_log_heartbeat(struct engine_connection *connection, struct membership who,
                          bool may_lead, const uint64_t *loads, size_t n_loads,
                          struct leadership *leadership, struct error *error)
{
    const struct settings *const settings = connection->engine->settings;
    uint64_t found[2] = {0};
    begin_script(connection, script_heartbeat, n_loads,
                 NUMBERS(who.fleet_id, who.node_id, may_lead, fleet_ownership_ms(settings),
                         settings->fleet_checkpoint_after));
    send_numbers(connection, loads, n_loads);
    const bool ok = finish_script(connection, found, COUNT_OF(found), error);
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
    return run_script(connection, script_begin_checkpoint,
                      NUMBERS(who.fleet_id, who.node_id, blob_id, take_over,
                              fleet_ownership_ms(connection->engine->settings)),
                      error);
}

bool engine_log_commit_checkpoint(struct engine_connection *connection, struct membership who,
                                  struct blob checkpoint, uint64_t from, struct entry_id to,
                                  struct error *error)
{
    return run_script(connection, script_commit_checkpoint,
                      NUMBERS(who.fleet_id, who.node_id, checkpoint.id, checkpoint.size,
                              chunks_of(checkpoint), from, to.position, to.token),
                      error);
}

bool engine_log_put_chunk(struct engine_connection *connection, uint64_t blob_id, uint64_t index,
                          struct bytes chunk, struct error *error)
{
    begin_script(connection, script_put_chunk, 1, NUMBERS(blob_id, index));
    client_arguments(connection->client, &chunk, 1);
    return finish_script(connection, NULL, 0, error);
}

bool engine_log_get_chunk(struct engine_connection *connection, uint64_t blob_id, uint64_t index,
                          redisReply **chunk, struct error *error)
{
    const char *const prefix = connection->engine->prefix;
    client_appendf(connection->client, "HGET %sblob:%" PRIu64 " %" PRIu64, prefix, blob_id, index);
    if (!engine_expect(connection, CLIENT_ANY_REPLY, chunk, error))
        return false;
    if (bytes_in(*chunk).size > 0)
        return true;
    freeReplyObject(*chunk);
    *chunk = NULL;
    return ENGINE_FAIL(connection, error, STATUS_MISSING, "a chunk of %sblob:%" PRIu64 " is gone",
                       prefix, blob_id);
}
