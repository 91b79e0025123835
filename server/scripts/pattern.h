/* Lua's patterns, as section 6.4.1 of its manual defines them. Lua's own matcher can backtrack for
 * hours within one call, and cannot be interrupted; this one keeps to the script's time limit. */
#ifndef SERVER_SCRIPTS_PATTERN_H
#define SERVER_SCRIPTS_PATTERN_H

#include "server/scripts/meter.h"

enum { PATTERN_MAX_CAPTURES = 32 };

struct capture {
    enum { CAPTURE_OPEN, CAPTURE_TEXT, CAPTURE_POSITION } kind;
    size_t start, end;
};

/* Set the first three fields. The pattern has no leading ^, which is for the caller to honour. */
struct matcher {
    lua_State *lua;
    struct bytes subject;
    struct bytes pattern;

    size_t start, end; /* Of the match. */
    struct capture captures[PATTERN_MAX_CAPTURES];
    int n_captures;
    int depth;
};

/* Whether the pattern matches at exactly that offset. A malformed pattern raises an error. */
bool pattern_match_at(struct matcher *matcher, size_t offset);

/* A pattern with no captures has the whole match as its one capture. The second call returns how
 * many values it pushed. */
void pattern_push_capture(const struct matcher *matcher, int index);
int pattern_push_captures(const struct matcher *matcher);

#endif
