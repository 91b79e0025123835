/* Lua scripts sent by Criterion tests. A script is written with single quotes only. */
#ifndef TESTS_SUPPORT_SCRIPTS_H
#define TESTS_SUPPORT_SCRIPTS_H

#include "tests/support/server.h"

/* `arguments` begin with the number of keys. */
#define EVAL(script, arguments) "EVAL \"" script "\" " arguments
#define EXPECT_SCRIPT(client, script, pattern) EXPECT(client, EVAL(script, "0"), pattern)

#endif
