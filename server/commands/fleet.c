/* The commands that only a fleet has. */
#include "server/fleet/fleet.h"

#include "server/commands/groups.h"
#include "server/commands/options.h"
#include "server/store/store.h"

static bool require_fleet(const struct call *call)
{
    if (call->services->fleet == NULL)
        reply_error(call->reply, "ERR this server has no fleet-url");
    return call->services->fleet != NULL;
}

static void seed(const struct call *call)
{
    enum { EMPTY, REPLACE, N_OPTIONS };
    static const struct option options[N_OPTIONS] = {
        [EMPTY] = {.name = "EMPTY"}, [REPLACE] = {.name = "REPLACE"}};
    struct option_value values[N_OPTIONS] = {{0}};
    if (!options_parse(call, &(struct option_table){options, N_OPTIONS, NULL}, &(size_t){1},
                       values))
        return;
    if (!require_fleet(call))
        return;
    const struct seeding seeding = {.replace = values[REPLACE].given,
                                    .empty = values[EMPTY].given,
                                    .retire_files = store_retire};
    struct error error;
    if (fleet_seed(call->services->fleet, seeding, &error))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR %s", error.text);
}

static void accept_loss(const struct call *call)
{
    if (!require_fleet(call))
        return;
    const struct change change = {.type = CHANGE_ACCEPT_LOSS, .key = bytes_of("")};
    const enum status status = keyspace_commit(call->actor, &change, NULL);
    if (status == STATUS_DECLINED)
        reply_error(call->reply, "ERR the fleet has no loss to accept");
    else
        call_conclude(call, status);
}

static void upgrade(const struct call *call)
{
    if (!require_fleet(call))
        return;
    struct error error;
    if (fleet_upgrade(call->services->fleet, &error))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR %s", error.text);
}

static const struct command commands[] = {
    {"FLEET.ACCEPTLOSS", "", "Lets filters that may lack lost writes answer checks again.", 1, 1,
     COMMAND_ADMIN | COMMAND_BLOCKS | COMMAND_NOT_IN_MULTI | COMMAND_REACHES_ALL_KEYS,
     .handler = accept_loss},
    {"FLEET.SEED", "[EMPTY] [REPLACE]", "Starts the fleet anew from this node's filters.", 1, 3,
     COMMAND_ADMIN | COMMAND_BLOCKS | COMMAND_NOT_IN_MULTI | COMMAND_OUTSIDE_GATE |
         COMMAND_REACHES_ALL_KEYS,
     .handler = seed},
    {"FLEET.UPGRADE", "",
     "Says that no node of release 1.0 is left, so new filters can be smaller.", 1, 1,
     COMMAND_ADMIN | COMMAND_BLOCKS | COMMAND_NOT_IN_MULTI | COMMAND_OUTSIDE_GATE |
         COMMAND_REACHES_ALL_KEYS,
     .handler = upgrade},
};

const struct command_group fleet_commands = {"fleet", commands, COUNT_OF(commands)};
