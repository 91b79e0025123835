#include "server/scripts/sandbox.h"

#include "server/scripts/libraries.h"
#include "server/scripts/script.h"
#include "server/scripts/values.h"

enum { REGISTRY_ENVIRONMENT = LUA_RIDX_LAST + 1 };

static int refuse_assignment(lua_State *lua)
{
    raise_message(lua, "Attempt to modify a readonly table");
}

static int refuse_missing_global(lua_State *lua)
{
    raise_message(lua, "Script attempted to access nonexistent global variable '%.100s'",
                  value_check_text(lua, 2).data);
}

/* Gives the value on top of the stack a metatable with one method. */
static void set_metamethod(lua_State *lua, const char *name, lua_CFunction method)
{
    lua_pushcfunction(lua, method);
    value_wrap(lua, name);
    lua_setmetatable(lua, -2);
}

/* Makes getmetatable answer false for the value on top of the stack. */
static void hide_metatable(lua_State *lua)
{
    lua_getmetatable(lua, -1);
    lua_pushboolean(lua, false);
    lua_setfield(lua, -2, "__metatable");
    lua_pop(lua, 1);
}

/* Replaces the table on top of the stack by a view of it. */
static void make_read_only(lua_State *lua)
{
    value_wrap(lua, "__index");
    lua_pushcfunction(lua, refuse_assignment);
    lua_setfield(lua, -2, "__newindex");
    lua_newuserdatauv(lua, 0, 0);
    lua_insert(lua, -2);
    lua_setmetatable(lua, -2);
    hide_metatable(lua);
}

/* The two halves of `a <<JOINER<< b`: see SCRIPT_JOINER. */

static void check_operand(lua_State *lua, int index)
{
    if (!lua_isstring(lua, index))
        raise_message(lua, "attempt to concatenate a %s value", luaL_typename(lua, index));
    value_number_to_text(lua, index);
}

static int begin_join(lua_State *lua)
{
    check_operand(lua, 1);
    lua_settop(lua, 1);
    return 1;
}

/* A string and the joiner come here too, since the left operand's metamethod is preferred. */
static int finish_join(lua_State *lua)
{
    if (lua_rawequal(lua, 2, lua_upvalueindex(1)))
        return begin_join(lua);
    check_operand(lua, 1);
    check_operand(lua, 2);
    lua_concat(lua, 2);
    return 1;
}

static void push_joiner(lua_State *lua)
{
    lua_newuserdatauv(lua, 0, 0);
    set_metamethod(lua, "__shl", begin_join);
    hide_metatable(lua);

    lua_pushliteral(lua, "");
    hide_metatable(lua);
    lua_getmetatable(lua, -1);
    lua_pushvalue(lua, -3);
    lua_pushcclosure(lua, finish_join, 1);
    lua_setfield(lua, -2, "__shl");
    lua_pop(lua, 2);
}

void sandbox_open(lua_State *lua)
{
    static const struct {
        const char *name;
        void (*push)(lua_State *lua);
    } libraries[] = {{"math", push_math_library},
                     {"redis", push_redis_library},
                     {"string", push_string_library},
                     {"table", push_table_library}};
    push_base_library(lua);
    const int globals = lua_gettop(lua);
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        libraries[i].push(lua);
        make_read_only(lua);
        lua_setfield(lua, globals, libraries[i].name);
    }
    lua_getfield(lua, globals, "table");
    lua_getfield(lua, -1, "unpack");
    lua_setfield(lua, globals, "unpack");
    push_joiner(lua);
    lua_setfield(lua, globals, SCRIPT_JOINER);

    lua_settop(lua, globals);
    set_metamethod(lua, "__index", refuse_missing_global);
    make_read_only(lua);
    lua_pushvalue(lua, -1);
    lua_setglobal(lua, "_G");
    lua_rawseti(lua, LUA_REGISTRYINDEX, REGISTRY_ENVIRONMENT);
}

static void set_array(lua_State *lua, const char *name, const struct bytes *texts, size_t n_texts)
{
    lua_createtable(lua, (int)n_texts, 0);
    for (size_t i = 0; i < n_texts; i++) {
        lua_pushlstring(lua, texts[i].data, texts[i].size);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    lua_setglobal(lua, name);
}

void sandbox_prepare(lua_State *lua, const struct script_arguments *arguments)
{
    set_array(lua, "KEYS", arguments->keys, arguments->n_keys);
    set_array(lua, "ARGV", arguments->others, arguments->n_others);
    /* The function's one upvalue is _ENV, to which its last run may have assigned. */
    lua_rawgeti(lua, LUA_REGISTRYINDEX, REGISTRY_ENVIRONMENT);
    lua_setupvalue(lua, -2, 1);
}
