/* There are two ways to fail. A function returns an enum status where that says enough. Where there
 * is a cause to tell a person, it returns false and fills in a struct error, its last parameter. */
#ifndef SERVER_UTIL_ERROR_H
#define SERVER_UTIL_ERROR_H

#include <stdbool.h>

#include "lib/base.h"
#include "lib/status.h"

struct error {
    char text[1024];    /* In lower case and without a full stop, so that it can follow a colon. */
    enum status status; /* For a caller that treats some failures differently. */
};

/* The arguments may include error->text. */
PRINTF_LIKE(3) void error_set(struct error *error, enum status status, const char *format, ...);

/* These three set the error and are false, as in `return FAIL(error, "no such file")`. FAIL gives
 * STATUS_DECLINED. FAIL_WHILE keeps the status, and puts its text and a colon before the cause. */
#define FAIL(error, ...) FAIL_AS(error, STATUS_DECLINED, __VA_ARGS__)
#define FAIL_AS(error, status, ...) (error_set(error, status, __VA_ARGS__), false)
#define FAIL_WHILE(error, ...) (error_prefix(error, __VA_ARGS__), false)
PRINTF_LIKE(2) void error_prefix(struct error *error, const char *format, ...);

/* Replaces control characters by spaces, in a text that quotes something from outside. */
void error_make_one_line(struct error *error);

/* Joins the two ways: true for STATUS_OK, and otherwise a failure in the words of status_text. */
static inline bool succeeded(enum status status, struct error *error)
{
    return status == STATUS_OK || FAIL_AS(error, status, "%s", status_text(status));
}

#endif
