#include "server/scripts/pattern.h"

#include <ctype.h>

enum { MAX_DEPTH = 200 };

/* Throughout, `p` is an offset in the pattern and `s` is one in the subject. Both texts are Lua
 * strings, so the byte after the end of each can be read, and is 0. */

static int pattern_byte(const struct matcher *matcher, size_t p)
{
    return (unsigned char)matcher->pattern.data[p];
}

static int subject_byte(const struct matcher *matcher, size_t s)
{
    return (unsigned char)matcher->subject.data[s];
}

/* Character classes */

/* Whether `byte` is in the class that % and `letter` stand for. */
static bool escape_has(int letter, int byte)
{
    static int (*const tests[])(int) = {
        ['a'] = isalpha, ['c'] = iscntrl, ['d'] = isdigit, ['g'] = isgraph, ['l'] = islower,
        ['p'] = ispunct, ['s'] = isspace, ['u'] = isupper, ['w'] = isalnum, ['x'] = isxdigit};
    const size_t lower = (size_t)tolower(letter);
    const bool is_complement = isupper(letter);
    if (lower == 'z')
        return (byte == 0) != is_complement;
    if (lower < COUNT_OF(tests) && tests[lower] != NULL)
        return (tests[lower](byte) != 0) != is_complement;
    return letter == byte;
}

/* A class is one byte, a dot, an escape, or a set in brackets. */
struct class
{
    size_t start, end;
};

static struct class class_at(const struct matcher *matcher, size_t start)
{
    size_t p = start + 1;
    if (pattern_byte(matcher, start) == '%' && p++ == matcher->pattern.size)
        raise_message(matcher->lua, "malformed pattern (ends with '%%')");
    if (pattern_byte(matcher, start) != '[')
        return (struct class){start, p};
    p += pattern_byte(matcher, p) == '^';
    for (const size_t first = p; p < matcher->pattern.size; p++) {
        if (pattern_byte(matcher, p) == ']' && p > first) {
            meter_spend(matcher->lua, p - start);
            return (struct class){start, p + 1};
        }
        p += pattern_byte(matcher, p) == '%';
    }
    raise_message(matcher->lua, "malformed pattern (missing ']')");
}

static bool set_has(const struct matcher *matcher, struct class set, int byte)
{
    const bool is_complement = pattern_byte(matcher, set.start + 1) == '^';
    bool found = false;
    for (size_t p = set.start + 1 + is_complement; !found && p < set.end - 1; p++) {
        const int first = pattern_byte(matcher, p);
        if (first == '%') {
            found = escape_has(pattern_byte(matcher, ++p), byte);
        } else if (pattern_byte(matcher, p + 1) == '-' && p + 2 < set.end - 1) {
            p += 2;
            found = first <= byte && byte <= pattern_byte(matcher, p);
        } else {
            found = first == byte;
        }
    }
    return found != is_complement;
}

static bool class_matches(const struct matcher *matcher, struct class class, size_t s)
{
    meter_spend(matcher->lua, class.end - class.start);
    if (s == matcher->subject.size)
        return false;
    const int first = pattern_byte(matcher, class.start);
    const int byte = subject_byte(matcher, s);
    if (first == '%')
        return escape_has(pattern_byte(matcher, class.start + 1), byte);
    return first == '[' ? set_has(matcher, class, byte) : first == '.' || first == byte;
}

/* Items that leave no choice. Each moves both offsets on if it matches. */

static bool take_balanced(const struct matcher *matcher, size_t *p, size_t *s)
{
    if (*p + 4 > matcher->pattern.size)
        raise_message(matcher->lua, "malformed pattern (missing arguments to '%%b')");
    const int opening = pattern_byte(matcher, *p + 2);
    const int closing = pattern_byte(matcher, *p + 3);
    *p += 4;
    if (*s == matcher->subject.size || subject_byte(matcher, (*s)++) != opening)
        return false;
    size_t n_open = 1;
    while (n_open > 0 && *s < matcher->subject.size) {
        meter_spend(matcher->lua, 1);
        const int byte = subject_byte(matcher, (*s)++);
        n_open = byte == closing ? n_open - 1 : n_open + (byte == opening);
    }
    return n_open == 0;
}

static bool take_frontier(const struct matcher *matcher, size_t *p, size_t s)
{
    if (pattern_byte(matcher, *p + 2) != '[')
        raise_message(matcher->lua, "missing '[' after '%%f' in pattern");
    const struct class set = class_at(matcher, *p + 2);
    *p = set.end;
    return !set_has(matcher, set, s > 0 ? subject_byte(matcher, s - 1) : 0) &&
           set_has(matcher, set, subject_byte(matcher, s));
}

static bool take_back_reference(const struct matcher *matcher, size_t *p, size_t *s)
{
    const int index = pattern_byte(matcher, *p + 1) - '1';
    if (index < 0 || index >= matcher->n_captures || matcher->captures[index].kind == CAPTURE_OPEN)
        raise_message(matcher->lua, "invalid capture index %%%d in pattern", index + 1);
    const struct capture capture = matcher->captures[index];
    const size_t size = capture.end - capture.start;
    const char *const here = matcher->subject.data + *s;
    meter_spend(matcher->lua, size);
    *p += 2;
    *s += size;
    return capture.kind == CAPTURE_TEXT && *s <= matcher->subject.size &&
           memcmp(here, matcher->subject.data + capture.start, size) == 0;
}

/* Items that may have to be taken back. Each matches the rest of the pattern too. */

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it. */
static bool match_rest(struct matcher *matcher, size_t p, size_t s);

static bool match_opening(struct matcher *matcher, size_t p, size_t s)
{
    if (matcher->n_captures == PATTERN_MAX_CAPTURES)
        raise_message(matcher->lua, "too many captures");
    const bool is_position = pattern_byte(matcher, p + 1) == ')';
    matcher->captures[matcher->n_captures++] =
        (struct capture){is_position ? CAPTURE_POSITION : CAPTURE_OPEN, s, s};
    const bool matches = match_rest(matcher, p + 1 + is_position, s);
    matcher->n_captures -= !matches;
    return matches;
}

static bool match_closing(struct matcher *matcher, size_t p, size_t s)
{
    for (int i = matcher->n_captures - 1; i >= 0; i--) {
        struct capture *const capture = &matcher->captures[i];
        if (capture->kind != CAPTURE_OPEN)
            continue;
        *capture = (struct capture){CAPTURE_TEXT, capture->start, s};
        const bool matches = match_rest(matcher, p + 1, s);
        capture->kind = matches ? CAPTURE_TEXT : CAPTURE_OPEN;
        return matches;
    }
    raise_message(matcher->lua, "invalid pattern capture");
}

static bool match_repetition(struct matcher *matcher, struct class class, size_t s)
{
    const int quantifier = pattern_byte(matcher, class.end);
    if (quantifier == '-') {
        while (!match_rest(matcher, class.end + 1, s)) {
            if (!class_matches(matcher, class, s++))
                return false;
        }
        return true;
    }
    size_t n = 0;
    while ((quantifier != '?' || n == 0) && class_matches(matcher, class, s + n))
        n++;
    for (; n > 0; n--) {
        if (match_rest(matcher, class.end + 1, s + n))
            return true;
    }
    return quantifier != '+' && match_rest(matcher, class.end + 1, s);
}

static bool match_items(struct matcher *matcher, size_t p, size_t s)
{
    for (bool matches = true; matches;) {
        meter_spend(matcher->lua, 1);
        const int first = pattern_byte(matcher, p);
        if (p == matcher->pattern.size || (first == '$' && p + 1 == matcher->pattern.size)) {
            matcher->end = s;
            return p == matcher->pattern.size || s == matcher->subject.size;
        }
        if (first == '(' || first == ')')
            return first == '(' ? match_opening(matcher, p, s) : match_closing(matcher, p, s);
        const int escaped = first == '%' ? pattern_byte(matcher, p + 1) : 0;
        if (escaped == 'b') {
            matches = take_balanced(matcher, &p, &s);
        } else if (escaped == 'f') {
            matches = take_frontier(matcher, &p, s);
        } else if (isdigit(escaped)) {
            matches = take_back_reference(matcher, &p, &s);
        } else {
            const struct class class = class_at(matcher, p);
            const int next = pattern_byte(matcher, class.end);
            if (next == '*' || next == '+' || next == '-' || next == '?')
                return match_repetition(matcher, class, s);
            matches = class_matches(matcher, class, s++);
            p = class.end;
        }
    }
    return false;
}

static bool match_rest(struct matcher *matcher, size_t p, size_t s)
{
    if (++matcher->depth > MAX_DEPTH)
        raise_message(matcher->lua, "pattern too complex");
    const bool matches = match_items(matcher, p, s);
    matcher->depth--;
    return matches;
}
/* NOLINTEND(misc-no-recursion) */

bool pattern_match_at(struct matcher *matcher, size_t offset)
{
    matcher->start = offset;
    matcher->n_captures = matcher->depth = 0;
    return match_rest(matcher, 0, offset);
}

void pattern_push_capture(const struct matcher *matcher, int index)
{
    struct capture capture = {CAPTURE_TEXT, matcher->start, matcher->end};
    if (index < matcher->n_captures)
        capture = matcher->captures[index];
    else if (index > 0)
        raise_message(matcher->lua, "invalid capture index %%%d", index + 1);
    if (capture.kind == CAPTURE_OPEN)
        raise_message(matcher->lua, "unfinished capture");
    meter_spend(matcher->lua, capture.end - capture.start);
    if (capture.kind == CAPTURE_POSITION)
        lua_pushinteger(matcher->lua, (lua_Integer)capture.start + 1);
    else
        lua_pushlstring(matcher->lua, matcher->subject.data + capture.start,
                        capture.end - capture.start);
}

int pattern_push_captures(const struct matcher *matcher)
{
    const int n = matcher->n_captures > 0 ? matcher->n_captures : 1;
    luaL_checkstack(matcher->lua, n, "too many captures");
    for (int i = 0; i < n; i++)
        pattern_push_capture(matcher, i);
    return n;
}
