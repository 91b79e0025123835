/* Setting and reading the time at which a key goes. */
#include "server/commands/groups.h"
#include "server/commands/key_writes.h"
#include "server/commands/options.h"
#include "server/util/numbers.h"

enum { MILLISECONDS = 1, SECONDS = 1000 };

/* Stands for any time that has passed, and has passed by a fleet's clock too. 0 would be never. */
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

static void expire_from(const struct call *call, uint64_t origin_ms, int64_t unit_ms)
{
    int64_t at_ms = 0;
    unsigned conditions = 0;
    if (!parse_i64(call->args[2], &at_ms))
        reply_error(call->reply, "ERR value is not an integer or out of range");
    else if (__builtin_mul_overflow(at_ms, unit_ms, &at_ms) ||
             __builtin_add_overflow(at_ms, origin_ms, &at_ms))
        reply_error(call->reply, "ERR invalid expire time in '%s' command", call->listing->name);
    else if (parse_conditions(call, &conditions))
        commit_expiry(call, at_ms > (int64_t)call->actor->now_ms ? (uint64_t)at_ms : LONG_AGO_MS,
                      conditions);
}

static void expire(const struct call *call)
{
    expire_from(call, call->actor->now_ms, SECONDS);
}

static void pexpire(const struct call *call)
{
    expire_from(call, call->actor->now_ms, MILLISECONDS);
}

static void expire_at(const struct call *call)
{
    expire_from(call, 0, SECONDS);
}

static void pexpire_at(const struct call *call)
{
    expire_from(call, 0, MILLISECONDS);
}

static void persist(const struct call *call)
{
    commit_expiry(call, 0, CHANGE_IF_EXPIRING);
}

static void reply_expiry(const struct call *call, uint64_t origin_ms, uint64_t unit_ms)
{
    const struct entry *const entry = keyspace_find(call->actor, call->args[1]);
    if (entry == NULL || entry->expire_at_ms == 0)
        reply_integer(call->reply, entry == NULL ? -2 : -1);
    else
        reply_count(call->reply, (entry->expire_at_ms - origin_ms + unit_ms / 2) / unit_ms);
}

static void ttl(const struct call *call)
{
    reply_expiry(call, call->actor->now_ms, SECONDS);
}

static void pttl(const struct call *call)
{
    reply_expiry(call, call->actor->now_ms, MILLISECONDS);
}

static void expire_time(const struct call *call)
{
    reply_expiry(call, 0, SECONDS);
}

static void pexpire_time(const struct call *call)
{
    reply_expiry(call, 0, MILLISECONDS);
}

#define CONDITION " [NX | XX | GT | LT]"

static const struct command commands[] = {
    {"EXPIRE", "key seconds" CONDITION, "Deletes a filter after some seconds.", 3, 0,
     COMMAND_WRITES, KEYS_FIRST, .handler = expire},
    {"PEXPIRE", "key milliseconds" CONDITION, "Deletes a filter after some milliseconds.", 3, 0,
     COMMAND_WRITES, KEYS_FIRST, .handler = pexpire},
    {"EXPIREAT", "key unix_seconds" CONDITION, "Deletes a filter at a given time.", 3, 0,
     COMMAND_WRITES, KEYS_FIRST, .handler = expire_at},
    {"PEXPIREAT", "key unix_milliseconds" CONDITION, "Deletes a filter at a given millisecond.", 3,
     0, COMMAND_WRITES, KEYS_FIRST, .handler = pexpire_at},
    {"PERSIST", "key", "Removes a filter's expiry.", 2, 2, COMMAND_WRITES, KEYS_FIRST,
     .handler = persist},
    {"TTL", "key", "Tells the seconds that a filter has left.", 2, 2, 0, KEYS_FIRST,
     .handler = ttl},
    {"PTTL", "key", "Tells the milliseconds that a filter has left.", 2, 2, 0, KEYS_FIRST,
     .handler = pttl},
    {"EXPIRETIME", "key", "Tells the Unix time at which a filter expires.", 2, 2, 0, KEYS_FIRST,
     .handler = expire_time},
    {"PEXPIRETIME", "key", "Tells the Unix millisecond at which a filter expires.", 2, 2, 0,
     KEYS_FIRST, .handler = pexpire_time},
};

const struct command_group expiry_commands = {"generic", commands, COUNT_OF(commands)};
