/* DUMP, RESTORE and COPY: a whole filter in one command. */
#include <inttypes.h>

#include "server/commands/clients.h"
#include "server/commands/groups.h"
#include "server/commands/items.h"
#include "server/commands/options.h"
#include "server/config/settings.h"
#include "server/fleet/fleet.h"
#include "server/keyspace/lazy_free.h"
#include "server/loads/capture.h"
#include "server/util/numbers.h"

/* The payload must come back as one argument, and on its way out it is buffered twice. */
static uint64_t max_payload_size(const struct services *services)
{
    const uint64_t max_argument = services->settings->proto_max_bulk_len;
    const uint64_t cap = services->settings->maxmemory_clients;
    const uint64_t room = cap - min_u64(cap, services->clients->buffers.used);
    return cap == 0 ? max_argument : min_u64(max_argument, room / 2);
}

static void dump(const struct call *call)
{
    const struct entry *entry = NULL;
    enum status status = call_find(call, call->args[1], 0, &entry);
    if (status == STATUS_OK && entry->is_suspect)
        status = STATUS_SUSPECT; /* A filter file cannot say so, and would be restored as sound. */
    if (status == STATUS_MISSING)
        reply_null(call->reply);
    else if (status != STATUS_OK)
        call_fail(call, status);
    if (status != STATUS_OK)
        return;
    const struct capture capture = capture_take(entry->filter);
    keyspace_leave(call->actor);

    const uint64_t max_size = max_payload_size(call->services);
    struct buffer payload = {.budget = &call->services->clients->buffers};
    struct buffer_sink sink = buffer_sink_of(&payload);
    if (capture.size > max_size)
        status = STATUS_RANGE;
    else if (!buffer_reserve(&payload, capture.size))
        status = STATUS_NOMEM;
    else
        status = capture_write(call->actor->keyspace, capture, max_size, &sink.sink);

    if (status == STATUS_OK)
        reply_bulk(call->reply, buffer_bytes(&payload));
    else if (status == STATUS_RANGE)
        reply_error(call->reply,
                    "ERR the filter is larger than the %" PRIu64 " bytes that 'proto-max-bulk-len' "
                    "and 'maxmemory-clients' leave for DUMP; use 'tamis export'",
                    max_size);
    else if (payload.failed)
        call_fail_buffers(call);
    else
        call_fail(call, status);
    buffer_fini(&payload);
    filter_release(capture.filter);
    keyspace_enter(call->actor);
}

/* Commits a CHANGE_PUT if `made` says that its filter was made, and releases what the change holds.
 * A key that is taken is reported in preference to any other failure. */
static enum status put(const struct call *call, const struct change *change, enum status made)
{
    enum status status = made;
    if (made == STATUS_OK)
        status = keyspace_commit(call->actor, change, NULL);
    else if (!(change->flags & CHANGE_REPLACE) && keyspace_find(call->actor, change->key) != NULL)
        status = STATUS_EXISTS;
    lazy_free_filter(call->actor->keyspace, change->filter);
    lazy_free_spool(call->actor->keyspace, change->kept);
    return status;
}

/* Replies if it fails. */
static bool parse_restore(const struct call *call, struct change *change)
{
    enum { REPLACE, ABSTTL, N_OPTIONS };
    static const struct option options[N_OPTIONS] = {
        [REPLACE] = {.name = "REPLACE"}, [ABSTTL] = {.name = "ABSTTL"}};
    struct option_value values[N_OPTIONS] = {{0}};
    if (!options_parse(call, &(struct option_table){options, N_OPTIONS, NULL}, &(size_t){4},
                       values))
        return false;

    const uint64_t origin_ms = values[ABSTTL].given ? 0 : call->actor->now_ms;
    int64_t ttl_ms = 0;
    if (!parse_i64(call->args[2], &ttl_ms)) {
        reply_error(call->reply, "ERR value is not an integer or out of range");
    } else if (ttl_ms < 0) {
        reply_error(call->reply, "ERR Invalid TTL value, must be >= 0");
    } else if (origin_ms + (uint64_t)ttl_ms > INT64_MAX) {
        reply_error(call->reply, "ERR invalid expire time in 'restore' command");
    } else {
        change->flags = values[REPLACE].given ? CHANGE_REPLACE : 0;
        change->expire_at_ms = ttl_ms > 0 ? origin_ms + (uint64_t)ttl_ms : 0;
        return true;
    }
    return false;
}

static void restore(const struct call *call)
{
    struct change change = {.type = CHANGE_PUT, .key = call->args[1]};
    if (!parse_restore(call, &change))
        return;
    keyspace_leave(call->actor);
    struct memory_source payload = memory_source_of(call->args[3]);
    enum status status = capture_read(call->actor->keyspace, &payload.source, &change.filter);
    keyspace_enter(call->actor);
    status = put(call, &change, status);

    if (status == STATUS_EXISTS)
        reply_error(call->reply, "BUSYKEY Target key name already exists.");
    else if (capture_is_bad_data(status))
        reply_error(call->reply, "ERR DUMP payload version or checksum are wrong: %s",
                    status == STATUS_FOREIGN
                        ? "it is not from Tamis; 'tamis migrate' copies filters out of RedisBloom"
                        : status_text(status));
    else
        call_conclude(call, status);
}

/* A filter is copied the way it is stored, so no kind needs a second way to be walked. The caller
 * releases what the change holds even if this fails. */
static enum status make_copy(const struct call *call, struct capture capture,
                             const struct spool *kept, struct change *change)
{
    struct keyspace *const keyspace = call->actor->keyspace;
    const char *const dir = call->services->settings->dir;
    struct spool *const file = spool_create_for(dir, keyspace_budget(keyspace), capture.size);
    enum status status =
        file != NULL ? capture_write(keyspace, capture, UINT64_MAX, &file->sink) : STATUS_NOMEM;
    if (status == STATUS_OK)
        status = spool_finish(file);
    if (status == STATUS_OK) {
        struct spool_reader reader = spool_reader_open(file, 0);
        status = capture_read(keyspace, &reader.source, &change->filter);
        spool_reader_close(&reader);
    }
    spool_release(file);
    if (status != STATUS_OK || kept == NULL)
        return status;
    change->kept = spool_create_for(dir, keyspace_budget(keyspace), kept->size);
    status = change->kept != NULL ? capture_verify_kept(keyspace, kept, &change->kept->sink)
                                  : STATUS_NOMEM;
    return status == STATUS_OK ? spool_finish(change->kept) : status;
}

static enum status copy_entry(const struct call *call, const struct entry *entry, bool replace)
{
    struct change change = {.type = CHANGE_PUT,
                            .flags = replace ? CHANGE_REPLACE : 0,
                            .key = call->args[2],
                            .expire_at_ms = entry->expire_at_ms};
    const struct capture capture = capture_take(entry->filter);
    struct spool *const kept = entry_kept(entry) != NULL ? spool_retain(entry_kept(entry)) : NULL;
    keyspace_leave(call->actor);
    enum status status = make_copy(call, capture, kept, &change);
    spool_release(kept);
    filter_release(capture.filter);
    keyspace_enter(call->actor);
    return put(call, &change, status);
}

static void copy(const struct call *call)
{
    enum { REPLACE, DB, N_OPTIONS };
    static const struct option options[N_OPTIONS] = {
        [REPLACE] = {.name = "REPLACE"},
        [DB] = {"DB", OPTION_NUMBER, 0, 0, .out_of_range = "ERR DB index is out of range"}};
    struct option_value values[N_OPTIONS] = {{0}};
    if (!options_parse(call, &(struct option_table){options, N_OPTIONS, NULL}, &(size_t){3},
                       values))
        return;
    if (bytes_equal(call->args[1], call->args[2])) {
        reply_error(call->reply, "ERR source and destination objects are the same");
        return;
    }

    const struct entry *entry = NULL;
    enum status status = fleet_catch_up(call->services->fleet, call->actor);
    if (status == STATUS_OK)
        status = items_find(call, call->args[1], 0, &entry);
    if (status == STATUS_OK)
        status = copy_entry(call, entry, values[REPLACE].given);
    if (status == STATUS_OK || status == STATUS_MISSING || status == STATUS_EXISTS)
        reply_count(call->reply, status == STATUS_OK);
    else
        call_fail(call, status);
}

static const struct command commands[] = {
    {"DUMP", "key", "Returns a filter as a filter file.", 2, 2, COMMAND_BLOCKS, KEYS_FIRST,
     .handler = dump},
    {"RESTORE", "key ttl payload [REPLACE] [ABSTTL]", "Creates a key from a filter file.", 4, 0,
     COMMAND_WRITES | COMMAND_BLOCKS, KEYS_FIRST, .handler = restore},
    {"COPY", "source destination [DB index] [REPLACE]", "Copies a filter and its expiry.", 3, 0,
     COMMAND_WRITES | COMMAND_BLOCKS, KEYS_FIRST_TWO, .handler = copy},
};

const struct command_group dump_commands = {"generic", commands, COUNT_OF(commands)};
