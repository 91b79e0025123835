/* Setting and reading the time at which a key expires. */
#include "server/commands/groups.h"
#include "server/commands/key_writes.h"
#include "server/commands/options.h"
#include "server/util/numbers.h"

/* How a command writes a time. */
struct time_format {
    int64_t unit_ms;
    bool is_from_now; /* Otherwise it is Unix time. */
};

static const struct time_format seconds = {1000, true}, milliseconds = {1, true},
                                unix_seconds = {1000, false}, unix_milliseconds = {1, false};

/* A time that is in the past by every clock, a fleet's included. 0 would mean no expiry. */
enum { LONG_AGO_MS = 1 };

static void commit_expiry(const struct call *call, uint64_t expire_at_ms, unsigned conditions)
{
    const struct change change = {.type = CHANGE_EXPIRE,
                                  .flags = conditions,
                                  .key = call->args[1],
                                  .expire_at_ms = expire_at_ms};
    static const struct key_write_reply how = {STATUS_BIT(STATUS_MISSING) |
                                               STATUS_BIT(STATUS_DECLINED)};
    write_key(call, &change, &how);
}

static bool parse_conditions(const struct call *call, unsigned *conditions)
{
    enum { NX, XX, GT, LT, N_OPTIONS };
    static const struct option options[N_OPTIONS] = {
        [NX] = {.name = "NX"}, [XX] = {.name = "XX"}, [GT] = {.name = "GT"}, [LT] = {.name = "LT"}};
    struct option_value values[N_OPTIONS] = {{0}};
    if (!options_parse(call, &(struct option_table){options, N_OPTIONS, NULL}, &(size_t){3},
                       values))
        return false;
    *conditions =
        (values[NX].given ? CHANGE_IF_LASTING : 0U) | (values[XX].given ? CHANGE_IF_EXPIRING : 0U) |
        (values[GT].given ? CHANGE_IF_LATER : 0U) | (values[LT].given ? CHANGE_IF_EARLIER : 0U);
    if ((values[NX].given && *conditions != CHANGE_IF_LASTING) ||
        (values[GT].given && values[LT].given)) {
        call_fail_usage(call, "those conditions exclude each other");
        return false;
    }
    return true;
}

static void set_expiry(const struct call *call)
{
    const struct time_format *const format = call_variant(call);
    const uint64_t origin_ms = format->is_from_now ? call->actor->now_ms : 0;
    int64_t at_ms = 0;
    unsigned conditions = 0;
    if (!parse_i64(call->args[2], &at_ms))
        reply_error(call->reply, "ERR value is not an integer or out of range");
    else if (__builtin_mul_overflow(at_ms, format->unit_ms, &at_ms) ||
             __builtin_add_overflow(at_ms, origin_ms, &at_ms))
        reply_error(call->reply, "ERR invalid expire time in '%s' command", call->desc->name);
    else if (parse_conditions(call, &conditions))
        commit_expiry(call, at_ms > (int64_t)call->actor->now_ms ? (uint64_t)at_ms : LONG_AGO_MS,
                      conditions);
}

static void persist(const struct call *call)
{
    commit_expiry(call, 0, CHANGE_IF_EXPIRING);
}

static void get_expiry(const struct call *call)
{
    const struct time_format *const format = call_variant(call);
    const uint64_t origin_ms = format->is_from_now ? call->actor->now_ms : 0;
    const uint64_t unit_ms = (uint64_t)format->unit_ms;
    const struct entry *const entry = keyspace_find(call->actor, call->args[1]);
    if (entry == NULL || entry->expire_at_ms == 0)
        reply_integer(call->reply, entry == NULL ? -2 : -1);
    else
        reply_count(call->reply, (entry->expire_at_ms - origin_ms + unit_ms / 2) / unit_ms);
}

#define CONDITION " [NX | XX | GT | LT]"

static const struct command commands[] = {
    {"EXPIRE", "key seconds" CONDITION, "Deletes a filter after some seconds.", 3, 0,
     COMMAND_WRITES, KEYS_FIRST, .handler = set_expiry, .variant = &seconds},
    {"PEXPIRE", "key milliseconds" CONDITION, "Deletes a filter after some milliseconds.", 3, 0,
     COMMAND_WRITES, KEYS_FIRST, .handler = set_expiry, .variant = &milliseconds},
    {"EXPIREAT", "key unix_seconds" CONDITION, "Deletes a filter at a given time.", 3, 0,
     COMMAND_WRITES, KEYS_FIRST, .handler = set_expiry, .variant = &unix_seconds},
    {"PEXPIREAT", "key unix_milliseconds" CONDITION, "Deletes a filter at a given millisecond.", 3,
     0, COMMAND_WRITES, KEYS_FIRST, .handler = set_expiry, .variant = &unix_milliseconds},
    {"PERSIST", "key", "Removes a filter's expiry.", 2, 2, COMMAND_WRITES, KEYS_FIRST,
     .handler = persist},
    {"TTL", "key", "Tells the seconds that a filter has left.", 2, 2, 0, KEYS_FIRST,
     .handler = get_expiry, .variant = &seconds},
    {"PTTL", "key", "Tells the milliseconds that a filter has left.", 2, 2, 0, KEYS_FIRST,
     .handler = get_expiry, .variant = &milliseconds},
    {"EXPIRETIME", "key", "Tells the Unix time at which a filter expires.", 2, 2, 0, KEYS_FIRST,
     .handler = get_expiry, .variant = &unix_seconds},
    {"PEXPIRETIME", "key", "Tells the Unix millisecond at which a filter expires.", 2, 2, 0,
     KEYS_FIRST, .handler = get_expiry, .variant = &unix_milliseconds},
};

const struct command_group expiry_commands = {"generic", commands, COUNT_OF(commands)};
