/* A sentence that tells a person what went wrong, for failures that a status cannot explain. */
#ifndef SERVER_UTIL_PROBLEM_H
#define SERVER_UTIL_PROBLEM_H

#include <stdbool.h>

#include "lib/base.h"

struct problem {
    char text[512];
};

/* The arguments may include problem->text, to put something in front of it. */
PRINTF_LIKE(2) void problem_set(struct problem *problem, const char *format, ...);

/* Sets the problem, and is false: `return FAIL(problem, "...")`. */
#define FAIL(...) (problem_set(__VA_ARGS__), false)

#endif
