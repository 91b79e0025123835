#ifndef SERVER_COMMANDS_MERGE_H
#define SERVER_COMMANDS_MERGE_H

#include "server/commands/call.h"

/* BF.MERGE. It needs an actor that may block. */
void merge_filters(const struct call *call);

#endif
