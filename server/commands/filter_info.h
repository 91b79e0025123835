/* The reply of FILTER.INFO and XF.INFO. */
#ifndef SERVER_COMMANDS_FILTER_INFO_H
#define SERVER_COMMANDS_FILTER_INFO_H

#include "server/commands/call.h"

void reply_filter_info(const struct call *call, const struct entry *entry);

/* Describes the first argument's key if it is declared and has not been loaded, and returns whether
 * it replied. */
bool reply_if_unloaded(const struct call *call);

#endif
