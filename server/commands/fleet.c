/* The one command that only a fleet has. */
#include "server/fleet/fleet.h"

#include "server/commands/groups.h"
#include "server/commands/options.h"
#include "server/store/store.h"

static void seed(const struct call *call)
{
    enum { EMPTY, REPLACE, N_OPTIONS };
    static const struct option options[N_OPTIONS] = {
        [EMPTY] = {.name = "EMPTY"}, [REPLACE] = {.name = "REPLACE"}};
    struct option_value values[N_OPTIONS] = {{0}};
    if (!options_parse(call, &(struct option_table){options, N_OPTIONS, NULL}, &(size_t){1},
                       values))
        return;
    if (call->services->fleet == NULL) {
        reply_error(call->reply, "ERR this server has no fleet-url");
        return;
    }
    const struct seeding seeding = {.replace = values[REPLACE].given,
                                    .empty = values[EMPTY].given,
                                    .retire_files = store_retire};
    struct error error;
    if (fleet_seed(call->services->fleet, seeding, &error))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR %s", error.text);
}

static const struct command commands[] = {
    {"FLEET.SEED", "[EMPTY] [REPLACE]", "Starts the fleet anew from this node's filters.", 1, 3,
     COMMAND_ADMIN | COMMAND_BLOCKS | COMMAND_NOT_IN_MULTI | COMMAND_OUTSIDE_GATE, .handler = seed},
};

const struct command_group fleet_commands = {"fleet", commands, COUNT_OF(commands)};
