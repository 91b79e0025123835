/* The `redis` library, through which a script runs commands. */
#include "server/scripts/libraries.h"
#include "server/scripts/state.h"
#include "server/scripts/values.h"
#include "server/util/log.h"

static void empty(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
}

/* Returns what is wrong with the arguments, or NULL. */
static const char *gather_arguments(lua_State *lua, struct buffer *args)
{
    const int n_args = lua_gettop(lua);
    empty(args);
    for (int i = 1; i <= n_args; i++) {
        const struct bytes argument = value_to_argument(lua, i);
        if (argument.data == NULL)
            return "Lua redis lib command arguments must be strings or integers";
        meter_spend(lua, 16);
        buffer_append(args, &argument, sizeof argument);
    }
    return n_args > 0 ? NULL : "Please specify at least one argument for this redis lib call";
}

/* Pushes the reply, and returns whether it is no error. */
static bool run_command(lua_State *lua)
{
    struct interpreter *const interpreter = interpreter_of(lua);
    struct script_host *const host = interpreter->meter.host;
    struct buffer *const args = &interpreter->command_args;
    struct reply *const reply = &interpreter->command_reply;
    if (interpreter->meter.stop != SCRIPT_SUCCEEDED || host->now_ns >= host->deadline_ns)
        meter_check(lua);

    empty(&reply->buffer);
    const char *const complaint = gather_arguments(lua, args);
    if (complaint != NULL)
        reply_error(reply, "ERR %s", complaint);
    else if (!args->failed && !host->run_command(host, (const void *)args->data,
                                                 args->size / sizeof(struct bytes), reply))
        meter_stop(lua, SCRIPT_INTERRUPTED);
    if (args->failed || reply->buffer.failed)
        meter_stop(lua, SCRIPT_OUT_OF_MEMORY);
    value_push_reply(lua, buffer_bytes(&reply->buffer));
    return reply->buffer.data[0] != '-';
}

static int call(lua_State *lua)
{
    if (!run_command(lua))
        raise_value(lua);
    return 1;
}

static int protected_call(lua_State *lua)
{
    if (!run_command(lua))
        meter_of(lua)->host->has_caught_error = true;
    return 1;
}

/* A text of one word is given the code ERR. */
static int error_reply(lua_State *lua)
{
    const char *text = value_check_text(lua, 1).data;
    text += text[0] == '-';
    lua_pushfstring(lua, "%s%s", strchr(text, ' ') == NULL ? "ERR " : "", text);
    value_wrap(lua, "err");
    return 1;
}

static int status_reply(lua_State *lua)
{
    value_check_text(lua, 1);
    lua_settop(lua, 1);
    value_wrap(lua, "ok");
    return 1;
}

static int sha1_hex(lua_State *lua)
{
    const struct script_id digest = script_id_of(value_check_text(lua, 1));
    lua_pushlstring(lua, digest.text, sizeof digest.text);
    return 1;
}

static int set_protocol(lua_State *lua)
{
    const lua_Integer version = luaL_checkinteger(lua, 1);
    luaL_argcheck(lua, version == 2 || version == 3, 1, "RESP version must be 2 or 3");
    interpreter_of(lua)->command_reply.resp3 = version == 3;
    return 0;
}

static int write_log(lua_State *lua)
{
    const lua_Integer level = luaL_checkinteger(lua, 1);
    luaL_argcheck(lua, level >= LOG_DEBUG && level <= LOG_WARNING, 1, "invalid log level");
    luaL_Buffer message;
    luaL_buffinit(lua, &message);
    for (int i = 2, last = lua_gettop(lua) - 1; i <= last; i++) {
        const struct bytes part = value_check_text(lua, i);
        luaL_addlstring(&message, " ", i > 2);
        luaL_addlstring(&message, part.data, part.size);
    }
    const struct bytes text = {luaL_buffaddr(&message), luaL_bufflen(&message)};
    log_message((enum log_level)level, "a script says %s", printable(text).text);
    return 0;
}

/* Older scripts ask that their effects be logged in place of their text, which is always so. */
static int replicate_commands(lua_State *lua)
{
    lua_pushboolean(lua, true);
    return 1;
}

void push_redis_library(lua_State *lua)
{
    static const luaL_Reg functions[] = {{"call", call},
                                         {"pcall", protected_call},
                                         {"error_reply", error_reply},
                                         {"status_reply", status_reply},
                                         {"sha1hex", sha1_hex},
                                         {"setresp", set_protocol},
                                         {"log", write_log},
                                         {"replicate_commands", replicate_commands},
                                         {NULL, NULL}};
    static const char *const levels[] = {[LOG_DEBUG] = "LOG_DEBUG",
                                         [LOG_VERBOSE] = "LOG_VERBOSE",
                                         [LOG_NOTICE] = "LOG_NOTICE",
                                         [LOG_WARNING] = "LOG_WARNING"};
    lua_newtable(lua);
    luaL_setfuncs(lua, functions, 0);
    for (size_t level = 0; level < COUNT_OF(levels); level++) {
        lua_pushinteger(lua, (lua_Integer)level);
        lua_setfield(lua, -2, levels[level]);
    }
}
