/* The libraries that scripts have. Each function pushes a table of one. */
#ifndef SERVER_SCRIPTS_LIBRARIES_H
#define SERVER_SCRIPTS_LIBRARIES_H

#include "server/scripts/meter.h"

void push_base_library(lua_State *lua); /* The table of globals. */
void push_math_library(lua_State *lua);
void push_redis_library(lua_State *lua);
void push_string_library(lua_State *lua);
void push_table_library(lua_State *lua);

/* Puts `wrapper` in the place of a function of the table on top of the stack. */
static inline void wrap_function(lua_State *lua, const char *name, lua_CFunction wrapper)
{
    lua_getfield(lua, -1, name);
    lua_pushcclosure(lua, wrapper, 1);
    lua_setfield(lua, -2, name);
}

/* Ends a wrapper: the function that it replaced runs on the wrapper's arguments as they now are. */
static inline int call_wrapped(lua_State *lua)
{
    return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

static inline void remove_function(lua_State *lua, const char *name)
{
    lua_pushnil(lua);
    lua_setfield(lua, -2, name);
}

#endif
