/* The globals that scripts see. A script can reach no table that outlives it: the globals and each
 * library are behind a userdata, which rawset and setmetatable do not accept. */
#ifndef SERVER_SCRIPTS_SANDBOX_H
#define SERVER_SCRIPTS_SANDBOX_H

#include "server/scripts/meter.h"

/* Both may raise an error for want of memory. */
void sandbox_open(lua_State *lua);

/* Readies the sandbox and the function on top of the stack for a run. */
void sandbox_prepare(lua_State *lua, const struct script_arguments *arguments);

#endif
