/* From a parsed request to its handler: finding the command, admitting it, and counting it. */
#ifndef SERVER_COMMANDS_DISPATCH_H
#define SERVER_COMMANDS_DISPATCH_H

#include "proto/request.h"
#include "server/commands/call.h"

/* Runs the first request, and with it any that follow and can share its batch. Returns how many it
 * ran; 0 means that the first needs an actor that may block, or must follow the session's deferred
 * writes. `call` gives the context, and has its command, arguments and reply overwritten. *clock_ns
 * is the steady time, and is moved on. */
size_t dispatch(struct call *call, const struct request *requests, size_t n_requests,
                uint64_t *clock_ns);

/* The two halves of that, for a script's command. `call` has the command and its arguments. The
 * first replies with the reason if the command may not run. */
MUST_CHECK bool dispatch_admit(const struct call *call);
size_t dispatch_run(struct call *call, const struct request *requests, size_t n_requests,
                    uint64_t *clock_ns);

#endif
