/* A command's one declaration, from which dispatch, permissions and COMMAND DOCS all follow. */
#ifndef SERVER_COMMANDS_COMMAND_H
#define SERVER_COMMANDS_COMMAND_H

#include <stdbool.h>
#include <stddef.h>

#include "lib/bytes.h"
#include "server/util/numbers.h"

struct call;
struct item_command;

enum command_flag {
    COMMAND_WRITES = 1 << 0,
    COMMAND_ADMIN = 1 << 1,      /* Like a write, it is denied to a user with +@read. */
    COMMAND_BLOCKS = 1 << 2,     /* It may take long, so it runs on the pool and not on a loop. */
    COMMAND_NO_AUTH = 1 << 3,    /* Allowed before AUTH. */
    COMMAND_NO_DATA = 1 << 4,    /* Allowed while loading. */
    COMMAND_NOT_QUEUED = 1 << 5, /* Runs at once even after MULTI. */
    COMMAND_NOT_IN_MULTI = 1 << 6,
    COMMAND_HAS_SECRETS = 1 << 7, /* Its arguments stay out of the slow log. */
    /* A write that does more than turn its arguments into changes, so that a fleet cannot defer it.
     * COMMAND_BLOCKS on a write implies it. */
    COMMAND_STATEFUL = 1 << 8,
    /* It alters what later commands do. A fleet's block fixes its writes before any of it runs. */
    COMMAND_NOT_IN_FLEET_MULTI = 1 << 9,
    COMMAND_OUTSIDE_GATE = 1 << 10, /* Its handler is called outside the gate. */
    COMMAND_RUNS_SCRIPT = 1 << 14,
    COMMAND_MAY_WRITE = 1 << 15, /* Whether it writes is known only once it has run. */
    /* It can reveal or alter keys that it does not name, so its user needs the pattern ~*. */
    COMMAND_REACHES_ALL_KEYS = 1 << 16,
    COMMAND_NOT_REPEATABLE = 1 << 17, /* It writes no filter, yet must not be run twice. */
};

/* A block with such a command cannot be run again from its start. */
#define COMMAND_RUNS_ONCE                                                                          \
    (COMMAND_WRITES | COMMAND_ADMIN | COMMAND_NOT_IN_FLEET_MULTI | COMMAND_NOT_REPEATABLE)

enum key_positions {
    KEYS_NONE,
    KEYS_FIRST,
    KEYS_FIRST_TWO,
    KEYS_ALL,
    KEYS_SECOND,  /* A subcommand's first argument. */
    KEYS_COUNTED, /* The second argument tells how many follow it. */
};

struct command {
    const char *name; /* In upper case. A subcommand's is "CONFIG GET". */
    /* In lower case an argument, in upper case a word to be typed; "x..." repeats, "[x]" is
     * optional, and "[x | y]" or "(x | y)" is a choice. */
    const char *syntax;
    const char *summary;
    size_t min_args, max_args; /* The name counts. A max_args of 0 sets no limit. */
    unsigned flags;
    enum key_positions keys;

    /* Dispatch has checked the number of arguments, the keys' sizes and the permissions, and is
     * inside the gate unless the flags say otherwise. A row with neither of these only groups
     * subcommands. */
    void (*handler)(const struct call *call);
    const struct item_command *items; /* Consecutive calls of such a command run as one batch. */
    const void *variant; /* For a handler that serves several commands: what sets this one apart. */
};

/* The commands of one file. */
struct command_group {
    const char *name;
    const struct command *commands;
    size_t n_commands;
};

static inline bool command_takes(const struct command *command, size_t n_args)
{
    return n_args >= command->min_args && (command->max_args == 0 || n_args <= command->max_args);
}

/* Whether the command only turns its arguments into changes. */
static inline bool command_is_plain_write(const struct command *command)
{
    return (command->flags & (COMMAND_WRITES | COMMAND_BLOCKS | COMMAND_STATEFUL)) ==
           COMMAND_WRITES;
}

struct key_range {
    size_t first, end; /* Positions among the arguments. */
};

/* For arguments that command_takes. A count that is not valid gives no keys, and the handler must
 * refuse it. */
static inline struct key_range command_keys(const struct command *command, const struct bytes *args,
                                            size_t n_args)
{
    if (command->keys <= KEYS_FIRST_TWO)
        return (struct key_range){1, 1 + (size_t)command->keys};
    if (command->keys == KEYS_ALL)
        return (struct key_range){1, n_args};
    if (command->keys == KEYS_SECOND)
        return (struct key_range){2, 3};
    uint64_t count = 0;
    return (struct key_range){3, parse_u64(args[2], &count) && count <= n_args - 3 ? 3 + count : 3};
}

#endif
