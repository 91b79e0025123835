#include "server/fleet/script_call.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/util/numbers.h"

void script_send_bytes(struct engine_connection *connection, struct bytes bytes)
{
    client_arguments(connection->client, &bytes, 1);
}

void script_send_numbers(struct engine_connection *connection, const uint64_t *numbers, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        char text[24];
        snprintf(text, sizeof text, "%" PRIu64, numbers[i]);
        script_send_bytes(connection, bytes_of(text));
    }
}

void script_begin(struct engine_connection *connection, const char *script, size_t n_more,
                  const uint64_t *numbers, size_t n_numbers)
{
    static const char *const keys[] = {"log", "state", "lease", "parcels", ENGINE_ABSENT_KEY};
    client_begin(connection->client, 3 + COUNT_OF(keys) + n_numbers + n_more);
    script_send_bytes(connection, bytes_of("EVAL"));
    script_send_bytes(connection, bytes_of(script));
    script_send_numbers(connection, NUMBERS(COUNT_OF(keys)));
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char key[sizeof connection->engine->prefix + 8];
        snprintf(key, sizeof key, "%s%s", connection->engine->prefix, keys[i]);
        script_send_bytes(connection, bytes_of(key));
    }
    script_send_numbers(connection, numbers, n_numbers);
}

bool script_finish(struct engine_connection *connection, uint64_t *results, size_t n_results,
                   struct error *error)
{
    redisReply *reply = NULL;
    if (!engine_expect(connection, REDIS_REPLY_ARRAY, &reply, error))
        return false;
    bool good = true;
    for (size_t i = 0; good && i < n_results && i < reply->elements; i++)
        good = reply_number(reply->element[i], &results[i]);
    freeReplyObject(reply);
    return good || fail_foreign_key(connection, "state", error);
}

bool script_run(struct engine_connection *connection, const char *script, const uint64_t *numbers,
                size_t n_numbers, struct error *error)
{
    script_begin(connection, script, 0, numbers, n_numbers);
    return script_finish(connection, NULL, 0, error);
}

struct bytes reply_bytes(const redisReply *reply)
{
    return (struct bytes){reply->str, reply->type == REDIS_REPLY_STRING ? (size_t)reply->len : 0};
}

bool reply_number(const redisReply *reply, uint64_t *number)
{
    *number = (uint64_t)reply->integer;
    return reply->type == REDIS_REPLY_INTEGER || parse_u64(reply_bytes(reply), number);
}

bool reply_is_array_of(const redisReply *reply, size_t n_elements)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements == n_elements;
}

/* [[key, [entry...]]] */
const redisReply *reply_stream_entries(const redisReply *reply)
{
    return reply_is_array_of(reply, 1) && reply_is_array_of(reply->element[0], 2)
               ? reply->element[0]->element[1]
               : NULL;
}

/* [position-0, [name, value...]] */
bool reply_entry_position(const redisReply *entry, size_t n_fields, uint64_t *position)
{
    if (!reply_is_array_of(entry, 2) || !reply_is_array_of(entry->element[1], 2 * n_fields))
        return false;
    const struct bytes id = reply_bytes(entry->element[0]);
    return id.size > 2 && parse_u64((struct bytes){id.data, id.size - 2}, position);
}

bool fail_foreign_key(struct engine_connection *connection, const char *key, struct error *error)
{
    return ENGINE_FAIL(connection, error, STATUS_FOREIGN,
                       "%s%s holds something that Tamis did not write", connection->engine->prefix,
                       key);
}
