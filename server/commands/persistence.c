/* SAVE, BGSAVE and LASTSAVE. */
#include "server/commands/call.h"
#include "server/commands/groups.h"
#include "server/fleet/fleet.h"
#include "server/store/store.h"

static bool require_directory(const struct call *call)
{
    const bool keeps_data = store_keeps_data(call->services->store);
    if (call->services->fleet != NULL)
        reply_error(call->reply, "ERR a fleet's nodes keep no snapshots; SAVE writes a checkpoint "
                                 "to the engine");
    else if (!keeps_data)
        reply_error(call->reply, "ERR this server keeps no snapshots: it has no 'dir'");
    return keeps_data;
}

static void save(const struct call *call)
{
    struct fleet *const fleet = call->services->fleet;
    if (fleet == NULL && !require_directory(call))
        return;
    struct error error;
    const bool saved =
        fleet != NULL ? fleet_checkpoint(fleet, &error) : store_save(call->services->store, &error);
    if (saved)
        reply_ok(call->reply);
    else
        reply_error(call->reply, "IOERR %s", error.text);
}

static void save_in_background(const struct call *call)
{
    const bool may_queue = call->n_args == 2;
    if (may_queue && !bytes_is(call->args[1], "SCHEDULE")) {
        call_fail_usage(call, "unknown option '%.*s'", QUOTED(call->args[1]));
        return;
    }
    if (!require_directory(call))
        return;
    const bool is_busy = store_is_saving(call->services->store);
    if (is_busy && !may_queue) {
        reply_error(call->reply, "ERR Background save already in progress");
        return;
    }
    store_save_soon(call->services->store);
    reply_simple(call->reply,
                 is_busy ? "Background saving scheduled" : "Background saving started");
}

static void last_save(const struct call *call)
{
    reply_count(call->reply, store_last_save_s(call->services->store));
}

static const struct command commands[] = {
    {"SAVE", "", "Takes a snapshot, and waits for it.", 1, 1,
     COMMAND_ADMIN | COMMAND_BLOCKS | COMMAND_NOT_IN_MULTI | COMMAND_OUTSIDE_GATE, .handler = save},
    {"BGSAVE", "[SCHEDULE]", "Starts a snapshot.", 1, 2, COMMAND_ADMIN,
     .handler = save_in_background},
    {"LASTSAVE", "", "Tells the Unix time of the last snapshot.", 1, 1, COMMAND_NO_DATA,
     .handler = last_save},
};

const struct command_group persistence_commands = {"persistence", commands, COUNT_OF(commands)};
