/* Lua's math library, with the names that 5.1 had, and a generator that belongs to one run. */
#include <lua5.4/lualib.h>
#include <math.h>

#include "lib/hash.h"
#include "server/scripts/libraries.h"
#include "server/scripts/state.h"
#include "server/util/numbers.h"

#define GOLDEN_GAMMA 0x9e3779b97f4a7c15 /* SplitMix64's increment. */

static uint64_t next_random(struct interpreter *interpreter)
{
    if (interpreter->random == 0) {
        if (interpreter->seed == 0)
            interpreter->seed = random_u64();
        interpreter->random = interpreter->seed;
    }
    return hash_mix(interpreter->random += GOLDEN_GAMMA);
}

static int draw(lua_State *lua)
{
    const uint64_t random = next_random(interpreter_of(lua));
    const int n_args = lua_gettop(lua);
    if (n_args == 0) {
        lua_pushnumber(lua, (double)(random >> 11) * 0x1p-53);
        return 1;
    }
    const lua_Integer low = n_args > 1 ? luaL_checkinteger(lua, 1) : 1;
    const lua_Integer high = luaL_checkinteger(lua, n_args);
    luaL_argcheck(lua, low <= high, n_args, "interval is empty");
    const uint64_t drawn = (uint64_t)low + hash_reduce(random, (uint64_t)high - (uint64_t)low + 1);
    lua_pushinteger(lua, (lua_Integer)drawn);
    return 1;
}

static int set_seed(lua_State *lua)
{
    interpreter_of(lua)->random = (uint64_t)llrint(luaL_checknumber(lua, 1)) << 1 | 1;
    return 0;
}

static int power(lua_State *lua)
{
    lua_pushnumber(lua, pow(luaL_checknumber(lua, 1), luaL_checknumber(lua, 2)));
    return 1;
}

static int common_logarithm(lua_State *lua)
{
    lua_pushnumber(lua, log10(luaL_checknumber(lua, 1)));
    return 1;
}

void push_math_library(lua_State *lua)
{
    static const luaL_Reg replacements[] = {{"random", draw},
                                            {"randomseed", set_seed},
                                            {"pow", power},
                                            {"log10", common_logarithm},
                                            {NULL, NULL}};
    luaopen_math(lua);
    luaL_setfuncs(lua, replacements, 0);
}
