/* Every command, by name. Immutable once made. */
#ifndef SERVER_COMMANDS_TABLE_H
#define SERVER_COMMANDS_TABLE_H

#include <stdint.h>

#include "server/commands/command.h"

enum { MAX_COMMANDS = 128, MAX_COMMAND_NAME = 23, COMMAND_SLOTS = 512 };

struct listing {
    const struct command *command;
    const char *group;
    char name[MAX_COMMAND_NAME + 1]; /* As Redis reports it: "bf.add", "config|get". */
    const struct listing *parent;    /* Of a subcommand. */
    size_t n_subcommands;            /* They follow this listing. */
    size_t index;
};

struct command_table {
    struct listing listings[MAX_COMMANDS];
    size_t n_listings;
    const struct listing *slots[COMMAND_SLOTS];
};

void command_table_init(struct command_table *table);

/* Both ignore letter case, and return NULL for an unknown name. */
const struct listing *command_find(const struct command_table *table, struct bytes name);
const struct listing *command_find_sub(const struct listing *parent, struct bytes name);

#endif
