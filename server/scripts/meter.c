#include "server/scripts/meter.h"

#include <stdio.h>
#include <stdlib.h>

#include "server/util/clock.h"

/* One instruction can compare, copy or scan a whole string or table. So once a script has a large
 * one, the clock is read far more often. */
enum { HOOK_INTERVAL = 128, LARGE_BLOCK_HOOK_INTERVAL = 4, STEPS_PER_CHECK = 4096 };
#define LARGE_BLOCK_SIZE (32 * KIB)
#define CHARGE_STEP (256 * KIB)

void raise_value(lua_State *lua)
{
    lua_error(lua);
    abort();
}

void raise_message(lua_State *lua, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    luaL_error(lua, "%s", text);
    abort();
}

static void on_instructions(lua_State *lua, lua_Debug *event)
{
    (void)event;
    meter_check(lua);
}

/* No further instruction may run. Otherwise a __close method, which Lua calls as the error unwinds,
 * could make another variable to be closed, and so on without end. */
void meter_stop(lua_State *lua, enum script_end why)
{
    struct meter *const meter = meter_of(lua);
    if (meter->stop == SCRIPT_SUCCEEDED)
        meter->stop = why;
    lua_sethook(lua, on_instructions, LUA_MASKCOUNT, 1);
    lua_pushnil(lua);
    raise_value(lua);
}

void meter_check(lua_State *lua)
{
    struct meter *const meter = meter_of(lua);
    meter->steps_left = STEPS_PER_CHECK;
    meter->host->now_ns = clock_steady_ns();
    if (meter->stop != SCRIPT_SUCCEEDED || meter->host->now_ns >= meter->host->deadline_ns)
        meter_stop(lua, SCRIPT_OUT_OF_TIME);
}

static bool may_use(struct meter *meter, size_t size)
{
    if (meter->host != NULL && size > meter->host->max_memory)
        return false;
    if (size <= SCRIPT_BASE_MEMORY + meter->charged)
        return true;
    const size_t charge = size - SCRIPT_BASE_MEMORY + CHARGE_STEP;
    if (!budget_charge_growth(meter->budget, meter->charged, charge))
        return false;
    meter->charged = charge;
    return true;
}

/* After a refusal Lua collects its garbage and asks again, and only then raises an error. */
static void *reallocate(void *context, void *block, size_t old_size, size_t new_size)
{
    struct meter *const meter = context;
    const size_t others = meter->used - (block != NULL ? old_size : 0);
    if (new_size == 0) {
        free(block);
        meter->used = others;
        return NULL;
    }
    if (others + new_size > meter->used && !may_use(meter, others + new_size))
        return NULL;
    void *const moved = realloc(block, new_size);
    if (moved != NULL)
        meter->used = others + new_size;
    if (new_size >= LARGE_BLOCK_SIZE && meter->host != NULL &&
        lua_gethookcount(meter->lua) > LARGE_BLOCK_HOOK_INTERVAL)
        lua_sethook(meter->lua, on_instructions, LUA_MASKCOUNT, LARGE_BLOCK_HOOK_INTERVAL);
    return moved;
}

bool meter_init(struct meter *meter, struct budget *budget)
{
    *meter = (struct meter){.budget = budget};
    meter->lua = lua_newstate(reallocate, meter);
    if (meter->lua != NULL)
        *(struct meter **)lua_getextraspace(meter->lua) = meter;
    return meter->lua != NULL;
}

void meter_fini(struct meter *meter)
{
    if (meter->lua != NULL)
        lua_close(meter->lua);
    budget_refund(meter->budget, meter->charged);
}

void meter_start(struct meter *meter, struct script_host *host)
{
    meter->host = host;
    meter->stop = SCRIPT_SUCCEEDED;
    meter->steps_left = STEPS_PER_CHECK;
    host->has_caught_error = false;
    lua_sethook(meter->lua, on_instructions, LUA_MASKCOUNT, HOOK_INTERVAL);
}
