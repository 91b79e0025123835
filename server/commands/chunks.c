/* SCANDUMP, LOADCHUNK and BACKUP: a file of any size, one chunk in each command. */
#include "server/commands/call.h"
#include "server/commands/clients.h"
#include "server/commands/groups.h"
#include "server/fleet/fleet.h"
#include "server/loads/chunk.h"
#include "server/loads/inbox.h"
#include "server/util/numbers.h"

/* RedisBloom words the same errors differently for each family, and clients match on the words. */
struct dialect {
    enum filter_family family; /* 0 for any. */
    const char *missing;
    const char *bad_scan_iterator;
    const char *bad_load_iterator;
    const char *bad_header;
};

static const struct dialect bloom = {
    FAMILY_BLOOM, "ERR not found", "Second argument must be numeric",
    "ERR Second argument must be numeric", "ERR received bad data"};
static const struct dialect cuckoo = {FAMILY_CUCKOO, "ERR not found", "Invalid position",
                                      "Invalid position", "Invalid header"};
static const struct dialect any = {0, "NOFILTER no such filter", "ERR the iterator is not a number",
                                   "ERR the iterator is not a number", "ERR received bad data"};

static void reply_chunk(const struct call *call, uint64_t iterator, struct bytes data)
{
    reply_array(call->reply, 2);
    reply_count(call->reply, iterator);
    reply_bulk(call->reply, data);
}

static void reply_end(const struct call *call, const struct dialect *dialect)
{
    reply_array(call->reply, 2);
    reply_count(call->reply, 0);
    if (dialect == &cuckoo)
        reply_null(call->reply);
    else
        reply_text(call->reply, "");
}

/* `entry` is NULL for a backup. */
static void open_dump(const struct call *call, const struct entry *entry)
{
    const bool is_backup = entry == NULL;
    const struct capture capture = is_backup ? (struct capture){0} : capture_take(entry->filter);
    struct chunk_header header = {.family = is_backup ? 0 : entry->filter->ops->family};
    uint64_t iterator = 0;
    struct error error;
    char room[CHUNK_MAX_HEADER_SIZE];
    keyspace_leave(call->actor);
    if (outbox_open(&call->services->loads->outbox, is_backup ? NULL : &call->args[1],
                    is_backup ? NULL : &capture, &iterator, &header.file_size, &error))
        reply_chunk(call, iterator, chunk_header_write(header, room));
    else if (error.status == STATUS_DECLINED || error.status == STATUS_CORRUPT)
        reply_error(call->reply, "ERR %s", error.text);
    else if (status_is_io(error.status))
        reply_error(call->reply, "IOERR cannot write a temporary file in 'dir': %s", error.text);
    else
        call_fail(call, error.status);
    filter_release(capture.filter);
    keyspace_enter(call->actor);
}

static void begin_dump(const struct call *call, const struct dialect *dialect)
{
    const struct entry *const entry = call_require(call, dialect->family, dialect->missing);
    if (entry != NULL && entry->is_suspect)
        call_fail(call, STATUS_SUSPECT);
    else if (entry != NULL && dialect == &cuckoo && filter_describe(entry->filter).items == 0)
        reply_end(call, dialect);
    else if (entry != NULL)
        open_dump(call, entry);
}

/* The backup must hold what the other nodes of a fleet have acknowledged, too. */
static void begin_backup(const struct call *call)
{
    const enum status status = fleet_catch_up(call->services->fleet, call->actor);
    if (status == STATUS_OK)
        open_dump(call, NULL);
    else
        call_fail(call, status);
}

/* `key` is NULL for a backup. */
static void continue_dump(const struct call *call, const struct dialect *dialect,
                          const struct bytes *key, uint64_t iterator)
{
    keyspace_leave(call->actor);
    struct buffer chunk = {.budget = &call->services->clients->buffers};
    const enum status status = outbox_read(&call->services->loads->outbox, key, iterator, &chunk);
    if (status == STATUS_MISSING)
        reply_error(call->reply, "ERR that iterator is not from an open %s; start again from 0",
                    key != NULL ? "dump of this key" : "backup");
    else if (chunk.failed)
        call_fail_buffers(call);
    else if (status != STATUS_OK)
        call_fail(call, status);
    else if (chunk.size == 0)
        reply_end(call, dialect);
    else
        reply_chunk(call, iterator + 1, buffer_bytes(&chunk));
    buffer_fini(&chunk);
    keyspace_enter(call->actor);
}

static void scan_dump(const struct call *call)
{
    const struct dialect *const dialect = call_variant(call);
    uint64_t iterator = 0;
    if (!parse_u64(call->args[2], &iterator))
        reply_error(call->reply, "%s", dialect->bad_scan_iterator);
    else if (iterator == 0)
        begin_dump(call, dialect);
    else
        continue_dump(call, dialect, &call->args[1], iterator);
}

static void back_up(const struct call *call)
{
    uint64_t iterator = 0;
    if (!parse_u64(call->args[1], &iterator))
        reply_error(call->reply, "%s", any.bad_scan_iterator);
    else if (iterator == 0)
        begin_backup(call);
    else
        continue_dump(call, &any, NULL, iterator);
}

static void fail_load(const struct call *call, const struct dialect *dialect,
                      const struct error *error)
{
    const enum status status = error->status;
    if (status == STATUS_CORRUPT)
        reply_error(call->reply, "ERR received bad data: %s", error->text);
    else if (status == STATUS_DECLINED)
        reply_error(call->reply, "ERR %s", error->text);
    else if (status == STATUS_MISSING)
        reply_error(call->reply, "%s", dialect->missing);
    else if (status == STATUS_LOADING)
        reply_error(call->reply, "LOADING a dump is already arriving for this key; DEL cancels it");
    else if (status == STATUS_EXISTS &&
             call_find(call, call->args[1], dialect->family, &(const struct entry *){NULL}) ==
                 STATUS_WRONG_TYPE)
        call_fail(call, STATUS_WRONG_TYPE);
    else
        call_fail(call, status);
}

static void load_chunk(const struct call *call)
{
    const struct dialect *const dialect = call_variant(call);
    struct chunk chunk = {.key = call->args[1], .family = dialect->family, .data = call->args[3]};
    if (!parse_u64(call->args[2], &chunk.iterator)) {
        reply_error(call->reply, "%s", dialect->bad_load_iterator);
        return;
    }

    struct loads *const loads = call->services->loads;
    const bool is_header = chunk_is_header(chunk.iterator);
    struct error error;
    if (is_header ? inbox_open(loads, call->actor, &chunk, &error)
                  : inbox_append(loads, call->actor, &chunk, &error))
        reply_ok(call->reply);
    else if (error.status == STATUS_CORRUPT && is_header && chunk.data.size < CHUNK_HEADER_SIZE)
        reply_error(call->reply, "%s", dialect->bad_header); /* No format's header is so short. */
    else if (error.status == STATUS_CORRUPT && is_header)
        reply_error(call->reply, "%s: %s", dialect->bad_header, error.text);
    else
        fail_load(call, dialect, &error);
}

#define LOADS (COMMAND_WRITES | COMMAND_BLOCKS)

static const struct command commands[] = {
    {"BF.SCANDUMP", "key iterator", "Returns the next chunk of a Bloom filter's dump.", 3, 3,
     COMMAND_BLOCKS, KEYS_FIRST, .handler = scan_dump, .variant = &bloom},
    {"BF.LOADCHUNK", "key iterator data", "Takes the next chunk of a Bloom filter's dump.", 4, 4,
     LOADS, KEYS_FIRST, .handler = load_chunk, .variant = &bloom},
    {"CF.SCANDUMP", "key iterator", "Returns the next chunk of a Cuckoo filter's dump.", 3, 3,
     COMMAND_BLOCKS, KEYS_FIRST, .handler = scan_dump, .variant = &cuckoo},
    {"CF.LOADCHUNK", "key iterator data", "Takes the next chunk of a Cuckoo filter's dump.", 4, 4,
     LOADS, KEYS_FIRST, .handler = load_chunk, .variant = &cuckoo},
    {"FILTER.SCANDUMP", "key iterator", "Returns the next chunk of any filter's dump.", 3, 3,
     COMMAND_BLOCKS, KEYS_FIRST, .handler = scan_dump, .variant = &any},
    {"FILTER.LOADCHUNK", "key iterator data", "Takes the next chunk of any filter's dump.", 4, 4,
     LOADS, KEYS_FIRST, .handler = load_chunk, .variant = &any},
    {"BACKUP", "iterator", "Returns the next chunk of a backup of every filter.", 2, 2,
     COMMAND_ADMIN | COMMAND_BLOCKS | COMMAND_NOT_IN_MULTI | COMMAND_REACHES_ALL_KEYS,
     .handler = back_up},
};

const struct command_group chunk_commands = {"dumps", commands, COUNT_OF(commands)};
