/* The table library of Lua 5.1, which calls no metamethods. A table of forty elements can have a
 * length of 2^40, so each loop is metered. */
#include <lua5.4/lualib.h>

#include "server/scripts/libraries.h"
#include "server/scripts/values.h"

static lua_Integer check_length(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TTABLE);
    const lua_Unsigned length = lua_rawlen(lua, 1);
    luaL_argcheck(lua, length < INT32_MAX, 1, "array too big");
    return (lua_Integer)length;
}

static void copy_element(lua_State *lua, lua_Integer from, lua_Integer to)
{
    meter_spend(lua, 4);
    lua_rawgeti(lua, 1, from);
    lua_rawseti(lua, 1, to);
}

static int length_of(lua_State *lua)
{
    lua_pushinteger(lua, check_length(lua));
    return 1;
}

static int insert(lua_State *lua)
{
    const lua_Integer end = check_length(lua) + 1;
    if (lua_gettop(lua) != 2 && lua_gettop(lua) != 3)
        raise_message(lua, "wrong number of arguments to 'insert'");
    const lua_Integer position = lua_gettop(lua) == 3 ? luaL_checkinteger(lua, 2) : end;
    for (lua_Integer i = end; i > position; i--)
        copy_element(lua, i - 1, i);
    lua_rawseti(lua, 1, position);
    return 0;
}

static int remove_element(lua_State *lua)
{
    const lua_Integer length = check_length(lua);
    const lua_Integer position = luaL_optinteger(lua, 2, length);
    if (position < 1 || position > length)
        return 0;
    lua_rawgeti(lua, 1, position);
    for (lua_Integer i = position; i <= length; i++)
        copy_element(lua, i + 1, i);
    return 1;
}

static int concat(lua_State *lua)
{
    const lua_Integer last = luaL_optinteger(lua, 4, check_length(lua));
    const lua_Integer first = luaL_optinteger(lua, 3, 1);
    const struct bytes separator =
        lua_isnoneornil(lua, 2) ? bytes_of("") : value_check_text(lua, 2);
    luaL_Buffer out;
    luaL_buffinit(lua, &out);
    for (lua_Integer i = first; i <= last; i++) {
        meter_spend(lua, 16);
        lua_rawgeti(lua, 1, i);
        if (!lua_isstring(lua, -1))
            raise_message(lua, "invalid value (at index %lld) in table for 'concat'", i);
        value_number_to_text(lua, -1);
        luaL_addvalue(&out);
        if (i == last)
            break;
        luaL_addlstring(&out, separator.data, separator.size);
    }
    luaL_pushresult(&out);
    return 1;
}

static int unpack(lua_State *lua)
{
    const lua_Integer last = luaL_optinteger(lua, 3, check_length(lua));
    const lua_Integer first = luaL_optinteger(lua, 2, 1);
    if (first > last)
        return 0;
    const int n = (int)min_u64((uint64_t)last - (uint64_t)first, LUAI_MAXSTACK) + 1;
    if (n >= LUAI_MAXSTACK - LUA_MINSTACK)
        raise_message(lua, "too many results to unpack");
    if (!lua_checkstack(lua, n))
        meter_stop(lua, SCRIPT_OUT_OF_MEMORY);
    for (int i = 0; i < n; i++)
        lua_rawgeti(lua, 1, first + i);
    return n;
}

/* Its upvalue is the script's order function, or nil. */
static int compare(lua_State *lua)
{
    meter_check(lua);
    if (lua_isnil(lua, lua_upvalueindex(1))) {
        lua_pushboolean(lua, lua_compare(lua, 1, 2, LUA_OPLT));
    } else {
        lua_pushvalue(lua, lua_upvalueindex(1));
        lua_insert(lua, 1);
        lua_call(lua, 2, 1);
    }
    return 1;
}

static int sort(lua_State *lua)
{
    check_length(lua);
    lua_settop(lua, 2);
    lua_pushcclosure(lua, compare, 1);
    return call_wrapped(lua);
}

void push_table_library(lua_State *lua)
{
    static const luaL_Reg replacements[] = {{"getn", length_of},        {"insert", insert},
                                            {"remove", remove_element}, {"concat", concat},
                                            {"unpack", unpack},         {NULL, NULL}};
    luaopen_table(lua);
    luaL_setfuncs(lua, replacements, 0);
    wrap_function(lua, "sort", sort);
    remove_function(lua, "move");
}
