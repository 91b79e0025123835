/* What a script is to the rest of the server: its name, its text, and what the text shows. */
#ifndef SERVER_SCRIPTS_SCRIPT_H
#define SERVER_SCRIPTS_SCRIPT_H

#include "lib/buffer.h"

#define SCRIPT_MAX_SIZE MIB

/* The SHA-1 of the text, in lower-case hexadecimal, with no terminator. */
enum { SCRIPT_ID_SIZE = 40 };
struct script_id {
    char text[SCRIPT_ID_SIZE];
};

struct script_id script_id_of(struct bytes text);
MUST_CHECK bool script_id_parse(struct bytes text, struct script_id *id); /* In any letter case. */

struct script_traits {
    bool is_read_only; /* It begins with "#!lua flags=no-writes". */
    bool calls_once;   /* It runs one command at most, whatever its arguments and the reply. */
};

/* Lua 5.4 joins 10/2 to a string as "5.0", where 5.1 gives "5", and a script that names a key or an
 * item that way would get a wrong answer. Lua has no hook for this, so each `a .. b` is compiled as
 * `a <<JOINER<< b`: that operator is next in precedence, and 5.1 lacks it. The global's metamethod
 * turns a into a string, and that of strings appends b.
 *
 * It also keeps scripts from __concat, after which Debian's Lua 5.4.4 may use a freed stack. */
#define SCRIPT_JOINER "_JOINER"

/* Appends the text that Lua is to compile, in which every line keeps its number. */
struct script_traits script_translate(struct bytes text, struct buffer *out);

#endif
