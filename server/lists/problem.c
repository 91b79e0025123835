#include "server/lists/problem.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

/* The size of the flag that the text begins with, or 0. */
static size_t flag_size(const char *text)
{
    return strncmp(text, "--", 2) == 0 && islower((unsigned char)text[2])
               ? 2 + strspn(text + 2, "abcdefghijklmnopqrstuvwxyz")
               : 0;
}

/* Causes are written with the command line's flags. This spells those as the user must, and leaves
 * alone what stands in double quotes, which is the list's own text. `out` has twice the room. */
static void respell_flags(const char *cause, enum list_syntax syntax, char *out)
{
    bool in_quotes = false;
    while (*cause != '\0') {
        const struct bytes flag = {cause, flag_size(cause)};
        if (flag.size == 0 || in_quotes || syntax == LIST_SYNTAX_FLAGS) {
            in_quotes ^= *cause == '"';
            *out++ = *cause++;
            continue;
        }
        for (size_t i = strlen("--"); i < flag.size; i++)
            *out++ = (char)(syntax == LIST_SYNTAX_COMMAND ? toupper(flag.data[i]) : flag.data[i]);
        if (syntax == LIST_SYNTAX_SETTING &&
            (bytes_is(flag, "--header") || bytes_is(flag, "--raw")))
            out = stpcpy(out, " yes");
        cause += flag.size;
    }
    *out = '\0';
}

bool list_fail(struct list_problem *problem, enum status status, const char *format, ...)
{
    if (problem->status != STATUS_OK)
        return false;
    char cause[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    const struct list_options *const options = problem->options;
    char respelled[2 * sizeof cause];
    respell_flags(cause, options->syntax, respelled);
    char *const text = problem->message.text;
    snprintf(text, sizeof problem->message.text, "%.200s%s%.800s",
             options->name != NULL ? options->name : "", options->name != NULL ? ": " : "",
             respelled);

    /* Names and cells come from outside, and the text goes to terminals, logs and replies. */
    for (char *c = text; *c != '\0'; c++) {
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
