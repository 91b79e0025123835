#include "server/scripts/interpreter.h"

#include <stdlib.h>

#include "server/scripts/sandbox.h"
#include "server/scripts/state.h"
#include "server/scripts/values.h"

/* Between calls, the Lua stack holds these two. */
enum { STACK_ERROR_HANDLER = 1, STACK_FUNCTIONS };

#define CHUNK_NAME "@user_script"
#define COMPILE_STEP_SIZE ((size_t)256)
#define MAX_KEPT_BUFFER (16 * KIB)

/* Notes the line of the script at which an error was raised. */
static int locate_error(lua_State *lua)
{
    lua_Debug frame = {.currentline = -1};
    for (int level = 1; frame.currentline < 0 && lua_getstack(lua, level, &frame); level++)
        lua_getinfo(lua, "l", &frame);
    interpreter_of(lua)->error_line = frame.currentline < 0 ? 1 : frame.currentline;
    return 1;
}

static int open_state(lua_State *lua)
{
    sandbox_open(lua);
    lua_pushcfunction(lua, locate_error);
    lua_newtable(lua);
    return 2;
}

struct interpreter *interpreter_create(struct budget *budget)
{
    struct interpreter *const interpreter = calloc(1, sizeof *interpreter);
    if (interpreter == NULL)
        return NULL;
    interpreter->command_args.budget = interpreter->command_reply.buffer.budget = budget;
    if (meter_init(&interpreter->meter, budget)) {
        lua_pushcfunction(interpreter->meter.lua, open_state);
        if (lua_pcall(interpreter->meter.lua, 0, 2, 0) == LUA_OK)
            return interpreter;
    }
    interpreter_destroy(interpreter);
    return NULL;
}

void interpreter_destroy(struct interpreter *interpreter)
{
    if (interpreter == NULL)
        return;
    meter_fini(&interpreter->meter);
    buffer_fini(&interpreter->command_args);
    buffer_fini(&interpreter->command_reply.buffer);
    free(interpreter);
}

bool interpreter_is_small(const struct interpreter *interpreter)
{
    return interpreter->meter.charged == 0;
}

void interpreter_keep_generation(struct interpreter *interpreter, uint64_t generation)
{
    if (interpreter->generation != generation)
        interpreter->n_compiled = 0;
    interpreter->generation = generation;
}

bool interpreter_select(struct interpreter *interpreter, const struct script_id *id)
{
    for (int i = 0; i < interpreter->n_compiled; i++) {
        if (memcmp(&interpreter->compiled[i].id, id, sizeof *id) == 0) {
            interpreter->selected = i;
            interpreter->seed = 0;
            return true;
        }
    }
    return false;
}

struct script_traits interpreter_traits(const struct interpreter *interpreter)
{
    return interpreter->compiled[interpreter->selected].traits;
}

/* Calls `body` with the table of functions and `context`. For SCRIPT_FAILED it leaves the error on
 * the stack. */
static enum script_end call_metered(struct interpreter *interpreter, struct script_host *host,
                                    lua_CFunction body, void *context)
{
    struct meter *const meter = &interpreter->meter;
    lua_settop(meter->lua, STACK_FUNCTIONS);
    meter_start(meter, host);
    lua_pushcfunction(meter->lua, body);
    lua_pushvalue(meter->lua, STACK_FUNCTIONS);
    lua_pushlightuserdata(meter->lua, context);
    const int status = lua_pcall(meter->lua, 2, 0, STACK_ERROR_HANDLER);
    meter->host = NULL;
    if (meter->stop != SCRIPT_SUCCEEDED || status == LUA_OK)
        return meter->stop;
    return status == LUA_ERRMEM ? SCRIPT_OUT_OF_MEMORY : SCRIPT_FAILED;
}

/* Compiling */

/* The hook does not fire in the compiler, so the text is given to it a little at a time. */
static const char *read_step(lua_State *lua, void *context, size_t *size)
{
    struct bytes *const rest = context;
    const char *const step = rest->data;
    meter_check(lua);
    *size = min_u64(rest->size, COMPILE_STEP_SIZE);
    if (*size > 0)
        *rest = (struct bytes){step + *size, rest->size - *size};
    return step;
}

static int compile(lua_State *lua)
{
    const int status = lua_load(lua, read_step, lua_touserdata(lua, 2), CHUNK_NAME, "t");
    if (status == LUA_ERRMEM)
        meter_stop(lua, SCRIPT_OUT_OF_MEMORY);
    if (status != LUA_OK)
        raise_value(lua);
    lua_rawseti(lua, 1, interpreter_of(lua)->n_compiled + 1);
    return 0;
}

enum script_end interpreter_compile(struct interpreter *interpreter, const struct script_id *id,
                                    struct bytes text, struct script_host *host,
                                    struct reply *reply)
{
    if (interpreter->n_compiled == MAX_COMPILED)
        interpreter->n_compiled = 0;
    struct buffer source = {.budget = interpreter->meter.budget};
    const struct script_traits traits = script_translate(text, &source);
    struct bytes rest = buffer_bytes(&source);
    const enum script_end end =
        source.failed ? SCRIPT_OUT_OF_MEMORY : call_metered(interpreter, host, compile, &rest);
    buffer_fini(&source);
    if (end == SCRIPT_FAILED)
        reply_error(reply, "ERR Error compiling script (new function): %s",
                    lua_tostring(interpreter->meter.lua, -1));
    if (end == SCRIPT_SUCCEEDED) {
        interpreter->selected = interpreter->n_compiled++;
        interpreter->compiled[interpreter->selected] = (struct compiled){*id, traits};
        interpreter->seed = 0;
    }
    return end;
}

/* Running */

struct run {
    const struct script_arguments *arguments;
    struct reply *reply;
};

static int run_selected(lua_State *lua)
{
    const struct interpreter *const interpreter = interpreter_of(lua);
    const struct run *const run = lua_touserdata(lua, 2);
    lua_rawgeti(lua, 1, interpreter->selected + 1);
    sandbox_prepare(lua, run->arguments);
    lua_call(lua, 0, 1);
    value_pop_reply(lua, interpreter->command_reply.resp3, run->reply);
    return 0;
}

/* Turns an error into the text of a reply, code included. */
static int describe_error(lua_State *lua)
{
    if (lua_istable(lua, 1)) {
        lua_pushliteral(lua, "err");
        if (lua_rawget(lua, 1) == LUA_TSTRING)
            return 1;
    }
    value_number_to_text(lua, 1);
    lua_pushfstring(lua, "ERR %s", lua_isstring(lua, 1) ? lua_tostring(lua, 1) : "unknown error");
    return 1;
}

static void reply_failure(const struct interpreter *interpreter, struct reply *reply)
{
    lua_State *const lua = interpreter->meter.lua;
    lua_pushcfunction(lua, describe_error);
    lua_insert(lua, -2);
    const bool is_described = lua_pcall(lua, 1, 1, 0) == LUA_OK;
    reply_error(reply, "%s%.400s script: %.*s, on " CHUNK_NAME ":%d.", is_described ? "" : "ERR ",
                lua_tostring(lua, -1), SCRIPT_ID_SIZE,
                interpreter->compiled[interpreter->selected].id.text, interpreter->error_line);
}

static void free_if_large(struct buffer *buffer)
{
    if (buffer->capacity > MAX_KEPT_BUFFER)
        buffer_fini(buffer);
}

enum script_end interpreter_run(struct interpreter *interpreter,
                                const struct script_arguments *arguments, struct script_host *host,
                                struct reply *reply)
{
    interpreter->random = 0;
    interpreter->command_reply.resp3 = false;
    const struct buffer before = reply->buffer;
    const enum script_end end =
        call_metered(interpreter, host, run_selected, &(struct run){arguments, reply});
    if (end != SCRIPT_SUCCEEDED) {
        reply->buffer.size = before.size;
        reply->buffer.failed = before.failed;
    }
    if (end == SCRIPT_FAILED)
        reply_failure(interpreter, reply);
    free_if_large(&interpreter->command_args);
    free_if_large(&interpreter->command_reply.buffer);
    return end;
}
