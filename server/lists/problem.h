/* Why a list cannot be read, as told by whichever stage of the reader found out. */
#ifndef SERVER_LISTS_PROBLEM_H
#define SERVER_LISTS_PROBLEM_H

#include "lib/base.h"
#include "lib/status.h"
#include "server/lists/list.h"

struct list_problem {
    const struct list_options *options;
    enum status status;
    struct list_message message;
};

/* Both return false, for the caller to pass on. The first failure is the one that is kept. Write
 * advice with the command line's flags, which are then spelled in the user's syntax. */
PRINTF_LIKE(3)
bool list_fail(struct list_problem *problem, enum status status, const char *format, ...);
bool list_fail_nomem(struct list_problem *problem);

#endif
