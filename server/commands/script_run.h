/* Running a script for a client.
 *
 * The text does not say whether a script will write, or how long it will take. So a run starts as
 * cheaply as it can: on the loop, sharing the keyspace. A script that has not written has changed
 * nothing, so when it turns out to need more, it is abandoned and run again from its start:
 *
 * - on a worker, if it outgrows a loop's slice or calls a command that blocks;
 * - after a fence, if one of its checks has to wait for one;
 * - in a pause, if it writes after it has read. If it has not read, the pause just begins there.
 *   Inside MULTI it is the whole block that is run again.
 *
 * A fleet applies a write later, and cannot take it back. There, a script that writes must be shown
 * to run no other command. It is abandoned at its write, and once the fleet has settled that, it is
 * run again and given the reply. */
#ifndef SERVER_COMMANDS_SCRIPT_RUN_H
#define SERVER_COMMANDS_SCRIPT_RUN_H

#include "server/commands/call.h"
#include "server/scripts/host.h"
#include "server/scripts/script.h"

#define SCRIPT_MISSING "NOSCRIPT No matching script. Please use EVAL."

struct script_request {
    struct script_id id;
    struct bytes text; /* `data` is NULL if the script is to be found in the cache. */
    struct script_arguments arguments;
    bool is_read_only;
};

/* Replies, or sets the session's `must_repeat`. The actor is inside the gate. */
void script_evaluate(const struct call *call, const struct script_request *request);

/* Replies only if the text does not compile. The actor may block, and is outside the gate. */
MUST_CHECK bool script_check(const struct call *call, const struct script_request *request);

#endif
