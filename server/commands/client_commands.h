/* CLIENT and its subcommands: naming, describing and closing connections. */
#ifndef SERVER_COMMANDS_CLIENT_COMMANDS_H
#define SERVER_COMMANDS_CLIENT_COMMANDS_H

#include "server/commands/call.h"

/* Names the connection, as CLIENT SETNAME does. Replies only if it fails. */
MUST_CHECK bool client_set_name(const struct call *call, struct bytes name);

#endif
