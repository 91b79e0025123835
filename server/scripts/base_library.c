/* Lua's basic functions, without those that reach files, the compiler or the collector. */
#include <lua5.4/lualib.h>

#include "server/scripts/libraries.h"
#include "server/scripts/values.h"

/* Calls the function at `index` with all that follows it. Its results or its error take their
 * place. An error that stops the script is raised again. */
static bool try_call(lua_State *lua, int index)
{
    const int status = lua_pcall(lua, lua_gettop(lua) - index, LUA_MULTRET, 0);
    if (status == LUA_OK)
        return true;
    if (status == LUA_ERRMEM)
        meter_stop(lua, SCRIPT_OUT_OF_MEMORY);
    meter_check(lua);
    meter_of(lua)->host->has_caught_error = true;
    return false;
}

/* As in Redis, a command's error is caught as its text. */
static int protected_call(lua_State *lua)
{
    luaL_checkany(lua, 1);
    lua_pushboolean(lua, true);
    lua_insert(lua, 1);
    if (try_call(lua, 2))
        return lua_gettop(lua);
    lua_pushboolean(lua, false);
    if (!lua_istable(lua, 2) || lua_getfield(lua, 2, "err") != LUA_TSTRING) {
        lua_settop(lua, 3);
        lua_pushvalue(lua, 2);
    }
    return 2;
}

/* The handler is called once the stack has unwound. Lua's own xpcall calls it where the error was
 * raised, and if that is in the hook, nothing could stop it. */
static int handled_call(lua_State *lua)
{
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    lua_pushvalue(lua, 2);
    lua_insert(lua, 1);
    lua_remove(lua, 3);
    const bool succeeded = try_call(lua, 2);
    if (!succeeded) {
        lua_pushvalue(lua, 1);
        lua_insert(lua, 2);
        try_call(lua, 2);
        lua_settop(lua, 2);
    }
    lua_pushboolean(lua, succeeded);
    lua_replace(lua, 1);
    return lua_gettop(lua);
}

/* A finalizer would run during some later script, and with no hook. */
static int set_metatable(lua_State *lua)
{
    if (lua_istable(lua, 2)) {
        lua_pushliteral(lua, "__gc");
        luaL_argcheck(lua, lua_rawget(lua, 2) == LUA_TNIL, 2, "__gc is not allowed");
        lua_pop(lua, 1);
    }
    return call_wrapped(lua);
}

static int to_string(lua_State *lua)
{
    value_number_to_text(lua, 1);
    return call_wrapped(lua);
}

void push_base_library(lua_State *lua)
{
    static const luaL_Reg replacements[] = {
        {"pcall", protected_call}, {"xpcall", handled_call}, {NULL, NULL}};
    static const char *const removed[] = {"collectgarbage", "dofile", "load",
                                          "loadfile",       "print",  "warn"};
    luaopen_base(lua);
    luaL_setfuncs(lua, replacements, 0);
    wrap_function(lua, "setmetatable", set_metatable);
    wrap_function(lua, "tostring", to_string);
    for (size_t i = 0; i < COUNT_OF(removed); i++)
        remove_function(lua, removed[i]);
}
