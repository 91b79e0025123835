#ifndef SERVER_COMMANDS_INFO_H
#define SERVER_COMMANDS_INFO_H

#include "server/commands/call.h"

/* INFO. */
void info_command(const struct call *call);

#endif
