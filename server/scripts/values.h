/* Conversions between Lua's values, text and replies, by the rules of Redis and its Lua 5.1. */
#ifndef SERVER_SCRIPTS_VALUES_H
#define SERVER_SCRIPTS_VALUES_H

#include "server/scripts/meter.h"

/* If the value is a number, replaces it by the text that Lua 5.1 gives it, which has no ".0". */
void value_number_to_text(lua_State *lua, int index);

/* A function's argument, which must be a string or a number. */
struct bytes value_check_text(lua_State *lua, int index);

/* A command's argument, for which a number keeps all its digits. `data` is NULL for other types. */
struct bytes value_to_argument(lua_State *lua, int index);

/* Replaces the value on top of the stack by a table that has it as its one field. */
void value_wrap(lua_State *lua, const char *field);

/* Pushes the value of one whole reply that this server has made. */
void value_push_reply(lua_State *lua, struct bytes reply);

/* Pops a script's result, and appends it as a reply. */
void value_pop_reply(lua_State *lua, bool has_resp3_booleans, struct reply *reply);

#endif
