#include "server/lists/problem.h"

#include <stdarg.h>
#include <stdio.h>

bool list_fail(struct list_problem *problem, enum status status, const char *format, ...)
{
    char cause[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    const struct list_options *const options = problem->options;
    const bool needs_flags = options->flagless && strstr(cause, " --") != NULL;
    snprintf(problem->text, sizeof problem->text, "%.200s%s%s%s",
             options->name != NULL ? options->name : "", options->name != NULL ? ": " : "", cause,
             needs_flags ? " (only tamis load takes flags)" : "");

    /* Names and cells come from outside, and the text goes to terminals, logs and replies. */
    for (char *c = problem->text; *c != '\0'; c++) {
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = ' ';
    }
    problem->status = status;
    return false;
}

bool list_fail_nomem(struct list_problem *problem)
{
    return list_fail(problem, STATUS_NOMEM, "%s", status_text(STATUS_NOMEM));
}
