/* Lua's string library, with the functions that could run without end replaced. */
#include <ctype.h>
#include <lua5.4/lualib.h>

#include "server/scripts/libraries.h"
#include "server/scripts/pattern.h"
#include "server/scripts/values.h"

/* Of the first two arguments. Returns whether the pattern is anchored. */
static bool matcher_init(struct matcher *matcher, lua_State *lua)
{
    matcher->lua = lua;
    matcher->subject = value_check_text(lua, 1);
    const struct bytes pattern = value_check_text(lua, 2);
    const bool is_anchored = pattern.data[0] == '^';
    matcher->pattern = (struct bytes){pattern.data + is_anchored, pattern.size - is_anchored};
    return is_anchored;
}

static bool search(struct matcher *matcher, size_t offset, bool is_anchored)
{
    for (; offset <= matcher->subject.size; offset++) {
        const bool matches = pattern_match_at(matcher, offset);
        if (matches || is_anchored)
            return matches;
    }
    return false;
}

/* Where the next search begins. After an empty match it is a byte further on. */
static size_t offset_after(const struct matcher *matcher)
{
    return matcher->end + (matcher->end == matcher->start);
}

/* The third argument counts from 1, or from the end if it is negative. */
static size_t first_offset(lua_State *lua, size_t size)
{
    const lua_Integer position = luaL_optinteger(lua, 3, 1);
    if (position < 0)
        return size - min_u64(size, -(uint64_t)position);
    return min_u64(size, position > 0 ? (uint64_t)position - 1 : 0);
}

static bool search_plainly(struct matcher *matcher, size_t offset)
{
    const struct bytes subject = matcher->subject;
    const struct bytes wanted = value_check_text(matcher->lua, 2);
    const char *const found =
        memmem(subject.data + offset, subject.size - offset, wanted.data, wanted.size);
    matcher->start = found != NULL ? (size_t)(found - subject.data) : 0;
    matcher->end = matcher->start + wanted.size;
    matcher->n_captures = 0;
    return found != NULL;
}

static int find(lua_State *lua)
{
    struct matcher matcher;
    const bool is_anchored = matcher_init(&matcher, lua);
    const size_t offset = first_offset(lua, matcher.subject.size);
    const bool is_plain =
        lua_toboolean(lua, 4) || strpbrk(lua_tostring(lua, 2), "^$*+?.([%-") == NULL;
    if (is_plain ? !search_plainly(&matcher, offset) : !search(&matcher, offset, is_anchored)) {
        lua_pushnil(lua);
        return 1;
    }
    lua_pushinteger(lua, (lua_Integer)matcher.start + 1);
    lua_pushinteger(lua, (lua_Integer)matcher.end);
    return 2 + (matcher.n_captures > 0 ? pattern_push_captures(&matcher) : 0);
}

static int match(lua_State *lua)
{
    struct matcher matcher;
    const bool is_anchored = matcher_init(&matcher, lua);
    if (search(&matcher, first_offset(lua, matcher.subject.size), is_anchored))
        return pattern_push_captures(&matcher);
    lua_pushnil(lua);
    return 1;
}

/* Its upvalues are the subject, the pattern and an offset. */
static int next_match(lua_State *lua)
{
    struct matcher matcher = {lua, value_check_text(lua, lua_upvalueindex(1)),
                              value_check_text(lua, lua_upvalueindex(2))};
    if (!search(&matcher, (size_t)lua_tointeger(lua, lua_upvalueindex(3)), false))
        return 0;
    lua_pushinteger(lua, (lua_Integer)offset_after(&matcher));
    lua_replace(lua, lua_upvalueindex(3));
    return pattern_push_captures(&matcher);
}

static int gmatch(lua_State *lua)
{
    value_check_text(lua, 1);
    value_check_text(lua, 2);
    lua_settop(lua, 2);
    lua_pushinteger(lua, 0);
    lua_pushcclosure(lua, next_match, 3);
    return 1;
}

static void add_part(luaL_Buffer *out, struct bytes text, size_t start, size_t end)
{
    luaL_addlstring(out, text.data + start, end - start);
}

static void add_template(luaL_Buffer *out, const struct matcher *matcher, struct bytes template)
{
    meter_spend(matcher->lua, template.size);
    for (size_t i = 0; i < template.size; i++) {
        const bool is_escape = template.data[i] == '%';
        i += is_escape;
        const char byte = template.data[i];
        if (!is_escape || !isdigit((unsigned char)byte)) {
            luaL_addlstring(out, &byte, 1);
        } else if (byte == '0') {
            add_part(out, matcher->subject, matcher->start, matcher->end);
        } else {
            pattern_push_capture(matcher, byte - '1');
            luaL_addvalue(out);
        }
    }
}

/* The third argument is a template, a function or a table. */
static void add_replacement(luaL_Buffer *out, const struct matcher *matcher)
{
    lua_State *const lua = matcher->lua;
    if (lua_isfunction(lua, 3)) {
        lua_pushvalue(lua, 3);
        lua_call(lua, pattern_push_captures(matcher), 1);
    } else if (lua_istable(lua, 3)) {
        pattern_push_capture(matcher, 0);
        lua_gettable(lua, 3);
    } else {
        add_template(out, matcher, value_check_text(lua, 3));
        return;
    }
    meter_check(lua); /* That may have been a call of a slow C function. */
    if (!lua_toboolean(lua, -1)) {
        lua_pop(lua, 1);
        add_part(out, matcher->subject, matcher->start, matcher->end);
    } else if (lua_isstring(lua, -1)) {
        value_number_to_text(lua, -1);
        luaL_addvalue(out);
    } else {
        raise_message(lua, "invalid replacement value (a %s)", luaL_typename(lua, -1));
    }
}

static int gsub(lua_State *lua)
{
    struct matcher matcher;
    const bool is_anchored = matcher_init(&matcher, lua);
    luaL_checkany(lua, 3);
    const lua_Integer most = luaL_optinteger(lua, 4, LUA_MAXINTEGER);
    luaL_Buffer out;
    luaL_buffinit(lua, &out);
    lua_Integer n = 0;
    size_t copied = 0;
    for (size_t offset = 0;
         n < most && !(is_anchored && n > 0) && search(&matcher, offset, is_anchored); n++) {
        add_part(&out, matcher.subject, copied, matcher.start);
        add_replacement(&out, &matcher);
        copied = matcher.end;
        offset = offset_after(&matcher);
    }
    add_part(&out, matcher.subject, copied, matcher.subject.size);
    luaL_pushresult(&out);
    lua_pushinteger(lua, n);
    return 2;
}

/* The limit on memory bounds every repetition except that of an empty string. */
static int repeat(lua_State *lua)
{
    const bool is_empty = value_check_text(lua, 1).size == 0;
    lua_settop(lua, is_empty ? 1 : 2);
    return is_empty ? 1 : call_wrapped(lua);
}

/* Lua 5.1 drops the fraction for a conversion such as %d, where 5.4 raises an error. */
static int format(lua_State *lua)
{
    const char *at = value_check_text(lua, 1).data;
    for (int index = 2; index <= lua_gettop(lua) && (at = strchr(at, '%')) != NULL;) {
        at += 1 + strspn(at + 1, "-+ #.0123456789");
        const char conversion = *at;
        at += conversion != '\0';
        const double number = lua_tonumber(lua, index);
        if (conversion == 's' || conversion == 'q') {
            if (!lua_isstring(lua, index))
                value_check_text(lua, index);
            value_number_to_text(lua, index);
        } else if (strchr("cdiouxX", conversion) != NULL && !lua_isinteger(lua, index) &&
                   lua_isnumber(lua, index) && number > -0x1p63 && number < 0x1p63) {
            lua_pushinteger(lua, (lua_Integer)number);
            lua_replace(lua, index);
        }
        meter_spend(lua, 64 + lua_rawlen(lua, index));
        index += conversion != '%';
    }
    return call_wrapped(lua);
}

/* For the functions whose only fault is that they would read the number 10/2 as "5.0". */
static int convert_subject(lua_State *lua)
{
    value_check_text(lua, 1);
    return call_wrapped(lua);
}

void push_string_library(lua_State *lua)
{
    static const luaL_Reg replacements[] = {
        {"find", find}, {"match", match}, {"gmatch", gmatch}, {"gsub", gsub}, {NULL, NULL}};
    static const char *const converting[] = {"byte", "len", "lower", "reverse", "sub", "upper"};
    static const char *const removed[] = {"dump", "pack", "packsize", "unpack"};
    luaopen_string(lua);
    luaL_setfuncs(lua, replacements, 0);
    wrap_function(lua, "rep", repeat);
    wrap_function(lua, "format", format);
    for (size_t i = 0; i < COUNT_OF(converting); i++)
        wrap_function(lua, converting[i], convert_subject);
    for (size_t i = 0; i < COUNT_OF(removed); i++)
        remove_function(lua, removed[i]);
}
