/* A subcommand's flags, declared as a table of where their values go. */
#ifndef SERVER_CLI_FLAGS_H
#define SERVER_CLI_FLAGS_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "server/lists/options.h"

/* Set exactly one of the first five pointers. A flag that is not given leaves its value alone. */
struct flag {
    const char *name; /* Without the dashes. NULL ends the table. */
    bool *on;         /* Takes no value. */
    const char **text;
    uint64_t *number; /* At least `min`. */
    double *rate;     /* Between 0 and 1, exclusive. */
    unsigned *choice; /* An index into `choices`, which ends with NULL. */

    char letter; /* Optional: its short form. */
    uint64_t min;
    const char *const *choices; /* For a text, they are only offered as completions. */
    bool *given;                /* Optional: set when the flag is given. */
};

/* The arguments that are not flags, in order. They point into argv. */
struct operands {
    char **values;
    size_t count;
};

/* Flags may stand anywhere before "--", each at most once. `names` says what the operands are, as
 * in {"KEY", "[FILE]", NULL}: those in brackets may be left out, and one that ends in "...]" may
 * repeat. On failure it has complained, and the exit status is EXIT_USAGE. If the arguments ask
 * for completions, it prints them and exits, so call it before anything else is done. */
MUST_CHECK bool flags_parse(int argc, char **argv, const struct flag *flags,
                            const char *const *names, struct operands *operands);

/* conf/tamis.bash runs `tamis [COMMAND] --completions` to list the commands or a command's flags,
 * and `tamis COMMAND --completions --FLAG` to list a flag's values. */
bool wants_completions(int argc, char **argv);

/* Prints what such arguments ask to know of one flag. `choices` may be NULL. */
void print_completions(int argc, char **argv, const char *name, const char *const *choices);

/* The rows that fill a struct list_options. */
// clang-format off
#define LIST_FLAGS(options)                        \
    {"format", .text = &(options).format,          \
     .choices = list_format_names},                \
    {"column", .text = &(options).column},         \
    {"header", .on = &(options).header},           \
    {"delimiter", .text = &(options).delimiter},   \
    {"comment", .text = &(options).comment},       \
    {"encoding", .text = &(options).encoding},     \
    {"raw", .on = &(options).raw}
// clang-format on

#define LIST_FLAGS_HELP                                                                            \
    "A list may be compressed, or the one file in a zip or tar. Flags for reading it:\n"           \
    "  --format F        lines, csv, tsv, copy, hosts or json (by the file's extension)\n"         \
    "  --column NAME|N   Take this column of a table, from 1, or this member of JSON\n"            \
    "  --header          The first row holds column names, not an item\n"                          \
    "  --delimiter C     What separates columns (as the header has it; else , or tab)\n"           \
    "  --comment C       Skip lines that begin with C\n"                                           \
    "  --encoding NAME   The list's encoding, such as UTF-16 or CP1252 (UTF-8)\n"                  \
    "  --raw             Take each line's bytes as they are\n"

#endif
