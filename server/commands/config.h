#ifndef SERVER_COMMANDS_CONFIG_H
#define SERVER_COMMANDS_CONFIG_H

#include "server/commands/call.h"

void config_get(const struct call *call);
void config_set(const struct call *call);

/* Passes settings on to the parts that keep their own copy. Call it in a pause once the filters
 * are loaded, which maxmemory must not hinder. */
void config_take_effect(const struct services *services);

#endif
