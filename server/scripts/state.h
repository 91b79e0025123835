/* An interpreter's fields, which the files of this folder share. */
#ifndef SERVER_SCRIPTS_STATE_H
#define SERVER_SCRIPTS_STATE_H

#include "server/scripts/meter.h"
#include "server/scripts/script.h"

enum { MAX_COMPILED = 256 };

struct compiled {
    struct script_id id;
    struct script_traits traits;
};

struct interpreter {
    struct meter meter;
    uint64_t generation;

    /* Their functions are in a table on the Lua stack, in the same order. */
    struct compiled compiled[MAX_COMPILED];
    int n_compiled;
    int selected;
    uint64_t seed; /* Of math.random; 0 until the selected script first needs it. */

    /* These are for one run. */
    uint64_t random;            /* 0 until it is seeded. */
    struct buffer command_args; /* Of struct bytes. */
    struct reply command_reply; /* Its protocol is the one that redis.setresp chose. */
    int error_line;
};

static inline struct interpreter *interpreter_of(lua_State *lua)
{
    return CONTAINER_OF(meter_of(lua), struct interpreter, meter);
}

#endif
