/* Running the requests that a connection has sent, a slice at a time. */
#ifndef SERVER_COMMANDS_PIPELINE_H
#define SERVER_COMMANDS_PIPELINE_H

#include "server/commands/call.h"

enum pipeline_state {
    PIPELINE_NEEDS_INPUT, /* No whole request is left. */
    PIPELINE_YIELDED,     /* Its time slice or its reply allowance is used up. */
    PIPELINE_BLOCKED,     /* The next request needs an actor that may block. */
    PIPELINE_WAITING, /* Run it again once the session's deferred writes, or its fence, settle. */
    PIPELINE_CLOSED,  /* Send the replies and hang up. */
};

/* Runs requests off the front of *input, and appends their replies to the session's. It stops once
 * those reach `reply_allowance` bytes. Only `call`'s context is used. The actor is outside
 * the gate. */
enum pipeline_state pipeline_run(const struct call *call, struct bytes *input,
                                 size_t reply_allowance);

/* Runs all of a MULTI block's requests, for EXEC. The actor is inside the gate. */
void pipeline_run_block(const struct call *call, struct bytes requests);

#endif
