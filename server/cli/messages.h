/* What a subcommand tells its user: errors, progress and the closing line, all on stderr. */
#ifndef SERVER_CLI_MESSAGES_H
#define SERVER_CLI_MESSAGES_H

#include <stdbool.h>
#include <stdint.h>

#include "server/util/error.h"

/* Names the subcommand that later messages come from. */
void messages_begin(const char *subcommand);

/* Both erase any progress bar and write one line, with control characters escaped. An error begins
 * "tamis load: ". Pass keys and items through printable(). */
PRINTF_LIKE(1) void tell(const char *format, ...);
PRINTF_LIKE(1) void complain(const char *format, ...);
const char *last_complaint(void); /* Or "". */

/* Complains, and is false: `return COMPLAIN("...")`. */
#define COMPLAIN(...) (complain(__VA_ARGS__), false)

/* Returns `ok`, and complains of the error if that is false. */
static inline bool went_well(bool ok, const struct error *error)
{
    return ok || COMPLAIN("%s", error->text);
}

/* Complains, refers to --help, and is false. */
#define MISUSE(...) (complain(__VA_ARGS__), refer_to_help(), false)
void refer_to_help(void);

/* Draws "label [###   ] 45% 1,234 unit" if stderr is a terminal, ten times a second at most. The
 * bar is left out when `total` is 0. Cheap enough to call for every batch. */
void progress_show(const char *label, uint64_t done, uint64_t total, uint64_t count,
                   const char *unit);
/* Draws "label 1,234 units" at once, before a long wait. */
void progress_show_now(const char *label, uint64_t count, const char *unit);
void progress_erase(void);

/* Complains if anything written to stdout so far was lost. */
MUST_CHECK bool flush_results(void);

struct amount {
    char text[64];
};

struct amount amount_of(uint64_t count, const char *noun); /* "1 item"; with NULL, "1,234". */
struct amount amount_of_bytes(uint64_t size);              /* "512 bytes", "11.3 MB". */

#endif
