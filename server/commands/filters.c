/* FILTER.*: commands for a filter of any type. */

#include "server/commands/filter_info.h"
#include "server/commands/groups.h"
#include "server/commands/key_writes.h"
#include "server/commands/options.h"

static void info(const struct call *call)
{
    if (reply_if_unloaded(call))
        return;
    const struct entry *const entry = call_require(call, 0, NULL);
    if (entry != NULL)
        reply_filter_info(call, entry);
}

static void clear(const struct call *call)
{
    const struct change change = {.type = CHANGE_CLEAR, .key = call->args[1]};
    write_key(call, &change, NULL);
}

/* A statistic like the count of checks, so it is no change, and the read-only user may send it. */
static void feedback(const struct call *call)
{
    static const struct option count = {"count", OPTION_NUMBER, .max = UINT32_MAX};
    struct option_value value;
    if (!option_parse_value(call, &count, call->args[2], &value))
        return;
    const struct entry *const entry = call_require(call, 0, NULL);
    if (entry != NULL) {
        entry_stats(entry)->reported_false_positives += value.number;
        reply_ok(call->reply);
    }
}

static const struct command commands[] = {
    {"FILTER.INFO", "key", "Describes a filter of any type in full.", 2, 2, 0, KEYS_FIRST,
     .handler = info},
    {"FILTER.CLEAR", "key", "Empties a filter, and keeps its parameters and expiry.", 2, 2,
     COMMAND_WRITES, KEYS_FIRST, .handler = clear},
    {"FILTER.FEEDBACK", "key count", "Reports false positives that the database confirmed.", 3, 3,
     COMMAND_NOT_REPEATABLE, KEYS_FIRST, .handler = feedback},
};

const struct command_group filter_commands = {"filter", commands, COUNT_OF(commands)};
