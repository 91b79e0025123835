#ifndef SERVER_COMMANDS_FILTERS_H
#define SERVER_COMMANDS_FILTERS_H

#include "server/commands/call.h"

/* FILTER.INFO's map. */
void reply_filter_info(const struct call *call, const struct entry *entry);

#endif
