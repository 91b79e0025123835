/* Commands on keys as such: finding, renaming and deleting them. */
#include <inttypes.h>
#include <stdio.h>

#include "server/commands/clients.h"
#include "server/commands/groups.h"
#include "server/commands/key_writes.h"
#include "server/commands/options.h"
#include "server/keyspace/lazy_free.h"
#include "server/util/glob.h"
#include "server/util/numbers.h"

/* Matching costs up to the pattern's length times the key's. */
enum { MAX_PATTERN_SIZE = 512 };

static void delete_keys(const struct call *call)
{
    static const struct key_write_reply how = {.uncounted = STATUS_BIT(STATUS_MISSING)};
    write_keys(call, &(struct change){.type = CHANGE_DELETE}, call->args + 1, call->n_args - 1,
               &how);
}

static void exists(const struct call *call)
{
    uint64_t n_found = 0;
    for (size_t i = 1; i < call->n_args; i++) {
        n_found += keyspace_find(call->actor, call->args[i]) != NULL;
        if (i % KEYS_AT_ONCE == 0)
            keyspace_yield_if_due(call->actor);
    }
    reply_count(call->reply, n_found);
}

static void type(const struct call *call)
{
    const struct entry *const entry = keyspace_find(call->actor, call->args[1]);
    reply_simple(call->reply, entry != NULL ? filter_family_of(entry->filter)->type_name : "none");
}

struct rename_rule {
    unsigned flags;
    struct key_write_reply how;
};

#define NO_SUCH_KEY "ERR no such key"
static const struct rename_rule replacing = {CHANGE_REPLACE, {.missing = NO_SUCH_KEY}};
static const struct rename_rule if_free = {0, {STATUS_BIT(STATUS_EXISTS), NO_SUCH_KEY}};

static void rename_key(const struct call *call)
{
    const struct rename_rule *const rule = call_variant(call);
    const struct change change = {
        .type = CHANGE_RENAME, .flags = rule->flags, .key = call->args[1], .target = call->args[2]};
    write_key(call, &change, &rule->how);
}

struct search {
    const struct actor *actor;
    const struct user *user;
    struct option_value pattern, type;
    uint64_t n_seen;
    uint64_t n_found;
    struct reply found;
};

static void consider(void *context, struct entry *entry)
{
    struct search *const search = context;
    search->n_seen++;
    if (entry_is_visible(entry, search->actor->now_ms) &&
        user_may_access(search->user, entry_key(entry)) &&
        (!search->type.given ||
         bytes_is(search->type.text, filter_family_of(entry->filter)->type_name)) &&
        (!search->pattern.given || glob_matches(search->pattern.text, entry_key(entry)))) {
        reply_bulk(&search->found, entry_key(entry));
        search->n_found++;
    }
}

/* Looks at about `count` keys. Replies if it fails. */
static bool run_search(const struct call *call, struct search *search, uint64_t *cursor,
                       uint64_t count)
{
    if (search->pattern.text.size > MAX_PATTERN_SIZE) {
        reply_error(call->reply, "ERR a pattern may be at most %d bytes long", MAX_PATTERN_SIZE);
        return false;
    }
    search->actor = call->actor;
    search->user = call->session->user;
    search->found.buffer.budget = call->reply->buffer.budget;
    do {
        *cursor = keyspace_scan(call->actor, *cursor, 1, consider, search);
        keyspace_yield_if_due(call->actor);
    } while (*cursor != 0 && search->n_seen < count && !search->found.buffer.failed);
    if (!search->found.buffer.failed)
        return true;
    lazy_free_buffer(call->actor->keyspace, &search->found.buffer);
    call_fail_buffers(call);
    return false;
}

static void reply_found(const struct call *call, struct search *search)
{
    reply_array(call->reply, search->n_found);
    keyspace_leave(call->actor); /* The copy may be long. */
    reply_splice(call->reply, &search->found);
    keyspace_enter(call->actor);
}

static void keys(const struct call *call)
{
    struct search search = {.pattern = {.given = true, .text = call->args[1]}};
    if (run_search(call, &search, &(uint64_t){0}, UINT64_MAX))
        reply_found(call, &search);
}

static void scan(const struct call *call)
{
    enum { MATCH, COUNT, TYPE, N_OPTIONS };
    static const struct option options[N_OPTIONS] = {
        [MATCH] = {"MATCH", OPTION_TEXT},
        [COUNT] = {"COUNT", OPTION_NUMBER, 1, INT64_MAX},
        [TYPE] = {"TYPE", OPTION_TEXT},
    };
    uint64_t cursor = 0;
    if (!parse_u64(call->args[1], &cursor)) {
        reply_error(call->reply, "ERR invalid cursor");
        return;
    }
    struct option_value values[N_OPTIONS] = {{0}};
    if (!options_parse(call, &(struct option_table){options, N_OPTIONS, NULL}, &(size_t){2},
                       values))
        return;
    struct search search = {.pattern = values[MATCH], .type = values[TYPE]};
    if (!run_search(call, &search, &cursor, number_or(values[COUNT], 10)))
        return;

    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, cursor);
    reply_array(call->reply, 2);
    reply_text(call->reply, text);
    reply_found(call, &search);
}

static void count_keys(const struct call *call)
{
    reply_count(call->reply, keyspace_n_keys(call->actor));
}

static void flush(const struct call *call)
{
    if (call->n_args == 2 && !bytes_is(call->args[1], "ASYNC") && !bytes_is(call->args[1], "SYNC"))
        call_fail_usage(call, "unknown option '%.*s'", QUOTED(call->args[1]));
    else
        write_key(call, &(struct change){.type = CHANGE_FLUSH}, NULL);
}

static void memory_usage(const struct call *call)
{
    static const struct option samples = {"SAMPLES", OPTION_NUMBER, .max = INT64_MAX};
    if (!options_parse(call, &(struct option_table){&samples, 1, NULL}, &(size_t){3},
                       &(struct option_value){0}))
        return;
    const struct entry *const entry = keyspace_find(call->actor, call->args[2]);
    if (entry != NULL)
        reply_count(call->reply, entry_bytes(entry));
    else
        reply_null(call->reply);
}

static const struct command commands[] = {
    {"DEL", "key...", "Deletes filters, and cancels their loads.", 2, 0, COMMAND_WRITES, KEYS_ALL,
     .handler = delete_keys},
    {"UNLINK", "key...", "The same as DEL.", 2, 0, COMMAND_WRITES, KEYS_ALL,
     .handler = delete_keys},
    {"EXISTS", "key...", "Counts the keys that hold a filter.", 2, 0, 0, KEYS_ALL,
     .handler = exists},
    {"TYPE", "key", "Tells a filter's type.", 2, 2, 0, KEYS_FIRST, .handler = type},
    {"RENAME", "key newkey", "Renames a filter, replacing any under the new name.", 3, 3,
     COMMAND_WRITES, KEYS_FIRST_TWO, .handler = rename_key, .variant = &replacing},
    {"RENAMENX", "key newkey", "Renames a filter if the new name is free.", 3, 3, COMMAND_WRITES,
     KEYS_FIRST_TWO, .handler = rename_key, .variant = &if_free},
    {"KEYS", "pattern", "Lists the keys that match a pattern.", 2, 2, COMMAND_BLOCKS,
     .handler = keys},
    {"SCAN", "cursor [MATCH pattern] [COUNT count] [TYPE type]", "Lists keys a few at a time.", 2,
     0, COMMAND_BLOCKS, .handler = scan},
    {"DBSIZE", "", "Counts the filters.", 1, 1, .handler = count_keys},
    {"FLUSHALL", "[ASYNC | SYNC]", "Deletes every filter.", 1, 2,
     COMMAND_WRITES | COMMAND_REACHES_ALL_KEYS, .handler = flush},
    {"FLUSHDB", "[ASYNC | SYNC]", "The same as FLUSHALL.", 1, 2,
     COMMAND_WRITES | COMMAND_REACHES_ALL_KEYS, .handler = flush},
    {"MEMORY", "", "Commands about memory.", .min_args = 2},
    {"MEMORY USAGE", "key [SAMPLES count]", "Tells the bytes that a key and its filter take.", 3, 5,
     0, KEYS_SECOND, .handler = memory_usage},
};

const struct command_group key_commands = {"generic", commands, COUNT_OF(commands)};
