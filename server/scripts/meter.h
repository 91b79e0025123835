/* Holds a Lua state to its host's limits on time and memory.
 *
 * A hook reads the clock between Lua's instructions. It never fires within a C function, so each
 * function that a script can call either does work in proportion to memory that the script holds,
 * or calls meter_spend as it goes. That is why this folder has its own patterns and table
 * functions.
 */
#ifndef SERVER_SCRIPTS_METER_H
#define SERVER_SCRIPTS_METER_H

#include <lua5.4/lauxlib.h>

#include "server/scripts/host.h"

struct meter {
    lua_State *lua;
    struct script_host *host; /* NULL between runs. */
    enum script_end stop;     /* Why the script must end; SCRIPT_SUCCEEDED while it may go on. */
    int64_t steps_left;       /* Until a C function next reads the clock. */

    struct budget *budget;
    size_t used;
    size_t charged; /* To the budget: the peak of `used` beyond SCRIPT_BASE_MEMORY. */
};

/* Makes an empty Lua state. The meter must not move afterwards. */
MUST_CHECK bool meter_init(struct meter *meter, struct budget *budget);
void meter_fini(struct meter *meter);

void meter_start(struct meter *meter, struct script_host *host);

static inline struct meter *meter_of(lua_State *lua)
{
    return *(struct meter **)lua_getextraspace(lua);
}

/* Raises an error that pcall passes on. */
_Noreturn void meter_stop(lua_State *lua, enum script_end why);

/* Raises the value on top of the stack, or a message with the script's position. Lua's own
 * functions for this are not declared to the compiler as never returning. */
_Noreturn void raise_value(lua_State *lua);
PRINTF_LIKE(2) _Noreturn void raise_message(lua_State *lua, const char *format, ...);

/* Stops the script if its time is up, or if it has been stopped before. */
void meter_check(lua_State *lua);

/* A step is a few nanoseconds of work. */
static inline void meter_spend(lua_State *lua, size_t n_steps)
{
    if ((meter_of(lua)->steps_left -= (int64_t)n_steps) < 0)
        meter_check(lua);
}

#endif
