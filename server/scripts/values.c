#include "server/scripts/values.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_DEPTH = 100, STACK_PER_LEVEL = 4 };

static struct bytes text_at(lua_State *lua, int index)
{
    struct bytes text = {0};
    text.data = lua_tolstring(lua, index, &text.size);
    return text;
}

static void replace_by_text(lua_State *lua, int index, const char *text)
{
    index = lua_absindex(lua, index);
    lua_pushstring(lua, text);
    lua_replace(lua, index);
}

void value_number_to_text(lua_State *lua, int index)
{
    if (lua_type(lua, index) != LUA_TNUMBER)
        return;
    char text[32];
    snprintf(text, sizeof text, "%.14g", lua_tonumber(lua, index));
    replace_by_text(lua, index, text);
}

struct bytes value_check_text(lua_State *lua, int index)
{
    value_number_to_text(lua, index);
    luaL_checktype(lua, index, LUA_TSTRING);
    return text_at(lua, index);
}

struct bytes value_to_argument(lua_State *lua, int index)
{
    if (lua_type(lua, index) != LUA_TNUMBER)
        return text_at(lua, index);
    char text[32];
    int is_whole = 0;
    const lua_Integer whole = lua_tointegerx(lua, index, &is_whole);
    const double number = lua_tonumber(lua, index);
    if (is_whole)
        snprintf(text, sizeof text, "%lld", whole);
    for (int n_digits = 15; !is_whole && n_digits <= 17; n_digits++) {
        snprintf(text, sizeof text, "%.*g", n_digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    replace_by_text(lua, index, text);
    return text_at(lua, index);
}

void value_wrap(lua_State *lua, const char *field)
{
    lua_createtable(lua, 0, 1);
    lua_insert(lua, -2);
    lua_setfield(lua, -2, field);
}

/* From replies */

/* NOLINTBEGIN(misc-no-recursion): the server's replies are shallow, and MAX_DEPTH bounds a
 * script's. */
static void push_next(lua_State *lua, const char **at, const char *end);

static void push_aggregate(lua_State *lua, char type, long long size, const char **at,
                           const char *end)
{
    luaL_checkstack(lua, STACK_PER_LEVEL, NULL);
    lua_createtable(lua, type == '*' ? (int)size : 0, 0);
    for (long long i = 1; i <= size; i++) {
        if (type == '*')
            lua_pushinteger(lua, i);
        else
            push_next(lua, at, end);
        if (type == '~')
            lua_pushboolean(lua, true);
        else
            push_next(lua, at, end);
        lua_rawset(lua, -3);
    }
    if (type != '*')
        value_wrap(lua, type == '%' ? "map" : "set");
}

static void push_verbatim(lua_State *lua, const char *text, size_t size)
{
    const size_t format_size = strlen("txt");
    lua_pushlstring(lua, text, format_size);
    value_wrap(lua, "format");
    lua_pushlstring(lua, text + format_size + 1, size - format_size - 1);
    lua_setfield(lua, -2, "string");
    value_wrap(lua, "verbatim_string");
}

static void push_next(lua_State *lua, const char **at, const char *end)
{
    const char type = **at;
    const char *const line = *at + 1;
    const char *const line_end = memchr(line, '\r', (size_t)(end - line));
    const long long number = strtoll(line, NULL, 10);
    *at = line_end + 2;
    meter_spend(lua, 1);
    if (type == ':') {
        lua_pushinteger(lua, number);
    } else if (type == '+' || type == '-') {
        lua_pushlstring(lua, line, (size_t)(line_end - line));
        value_wrap(lua, type == '+' ? "ok" : "err");
    } else if (type == ',') {
        lua_pushnumber(lua, strtod(line, NULL));
        value_wrap(lua, "double");
    } else if (type == '_') {
        lua_pushnil(lua);
    } else if (type == '#' || number < 0) {
        lua_pushboolean(lua, *line == 't');
    } else if (type == '$' || type == '=') {
        if (type == '$')
            lua_pushlstring(lua, *at, (size_t)number);
        else
            push_verbatim(lua, *at, (size_t)number);
        *at += number + 2;
    } else {
        push_aggregate(lua, type, number, at, end);
    }
}

void value_push_reply(lua_State *lua, struct bytes reply)
{
    push_next(lua, &(const char *){reply.data}, reply.data + reply.size);
}

/* To replies. No metamethod is called. */

struct writer {
    lua_State *lua;
    struct reply *reply;
    size_t max_size; /* A table may hold another many times over, so a reply can be vast. */
    bool has_resp3_booleans;
};

static void write_value(const struct writer *writer, int depth);

/* If the table on top of the stack has that field with that type, the field takes its place. */
static bool unwrap(lua_State *lua, const char *field, int type)
{
    lua_pushstring(lua, field);
    const bool found = lua_rawget(lua, -2) == type;
    lua_remove(lua, found ? -2 : -1);
    return found;
}

static void write_status(const struct writer *writer, struct bytes text)
{
    struct buffer *const buffer = &writer->reply->buffer;
    meter_spend(writer->lua, text.size);
    buffer_append(buffer, "+", 1);
    for (const char *at = text.data; *at != '\0'; at++)
        buffer_append(buffer, *at == '\r' || *at == '\n' ? " " : at, 1);
    buffer_append(buffer, "\r\n", 2);
}

static void write_pairs(const struct writer *writer, bool is_map, int depth)
{
    lua_State *const lua = writer->lua;
    size_t n_pairs = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        n_pairs++;
    meter_check(lua); /* Even a table that is now empty may have taken long to scan. */
    (is_map ? reply_map : reply_set)(writer->reply, n_pairs);
    for (lua_pushnil(lua); lua_next(lua, -2);) {
        lua_pushvalue(lua, -2);
        write_value(writer, depth + 1);
        if (is_map)
            write_value(writer, depth + 1);
        else
            lua_pop(lua, 1);
    }
}

/* An array ends at its first nil. */
static void write_array(const struct writer *writer, int depth)
{
    lua_State *const lua = writer->lua;
    lua_Integer size = 0;
    for (; lua_rawgeti(lua, -1, size + 1) != LUA_TNIL; lua_pop(lua, 1))
        size++;
    lua_pop(lua, 1);
    reply_array(writer->reply, (size_t)size);
    for (lua_Integer i = 1; i <= size; i++) {
        lua_rawgeti(lua, -1, i);
        write_value(writer, depth + 1);
    }
}

static void write_table(const struct writer *writer, int depth)
{
    lua_State *const lua = writer->lua;
    if (depth == MAX_DEPTH)
        raise_message(lua, "the script's result is nested more than %d deep", MAX_DEPTH);
    luaL_checkstack(lua, STACK_PER_LEVEL, NULL);
    if (unwrap(lua, "err", LUA_TSTRING))
        reply_error(writer->reply, "%.512s", lua_tostring(lua, -1));
    else if (unwrap(lua, "ok", LUA_TSTRING))
        write_status(writer, text_at(lua, -1));
    else if (unwrap(lua, "double", LUA_TNUMBER))
        reply_double(writer->reply, lua_tonumber(lua, -1));
    else if (unwrap(lua, "map", LUA_TTABLE))
        write_pairs(writer, true, depth);
    else if (unwrap(lua, "set", LUA_TTABLE))
        write_pairs(writer, false, depth);
    else if (unwrap(lua, "verbatim_string", LUA_TTABLE) && unwrap(lua, "string", LUA_TSTRING))
        reply_verbatim(writer->reply, text_at(lua, -1));
    else
        write_array(writer, depth);
}

/* A fraction is dropped, and what is out of range becomes the least integer. */
static int64_t integer_at_top(lua_State *lua)
{
    if (lua_isinteger(lua, -1))
        return lua_tointeger(lua, -1);
    const double number = lua_tonumber(lua, -1);
    return number > -0x1p63 && number < 0x1p63 ? (int64_t)number : INT64_MIN;
}

static void write_value(const struct writer *writer, int depth)
{
    lua_State *const lua = writer->lua;
    struct reply *const reply = writer->reply;
    const int type = lua_type(lua, -1);
    meter_spend(lua, 16);
    if (type == LUA_TNUMBER)
        reply_integer(reply, integer_at_top(lua));
    else if (type == LUA_TSTRING)
        reply_bulk(reply, text_at(lua, -1));
    else if (type == LUA_TTABLE)
        write_table(writer, depth);
    else if (type == LUA_TBOOLEAN && writer->has_resp3_booleans)
        reply_bool(reply, lua_toboolean(lua, -1));
    else if (type == LUA_TBOOLEAN && lua_toboolean(lua, -1))
        reply_integer(reply, 1);
    else
        reply_null(reply);
    if (reply->buffer.failed || reply->buffer.size > writer->max_size)
        meter_stop(lua, SCRIPT_OUT_OF_MEMORY);
    lua_pop(lua, 1);
}
/* NOLINTEND(misc-no-recursion) */

void value_pop_reply(lua_State *lua, bool has_resp3_booleans, struct reply *reply)
{
    const size_t max_size = reply->buffer.size + meter_of(lua)->host->max_memory;
    write_value(&(struct writer){lua, reply, max_size, has_resp3_booleans}, 0);
}
