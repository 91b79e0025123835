/* Every command, by name. Immutable once made. */
#ifndef SERVER_COMMANDS_TABLE_H
#define SERVER_COMMANDS_TABLE_H

#include <stdint.h>

#include "server/commands/command.h"

enum { MAX_COMMANDS = 192, MAX_COMMAND_NAME = 23, COMMAND_SLOTS = 512 };

/* A command's row, with what the table derives from it. */
struct command_desc {
    const struct command *command;
    const char *group;
    char name[MAX_COMMAND_NAME + 1]; /* As Redis reports it: "bf.add", "config|get". */
    size_t name_size;
    const struct command_desc *parent; /* Of a subcommand. */
    size_t n_subcommands;              /* They follow this one. */
    size_t index;
};

struct command_table {
    struct command_desc descs[MAX_COMMANDS];
    size_t n_descs;
    const struct command_desc *slots[COMMAND_SLOTS];
};

void command_table_init(struct command_table *table);

/* Both ignore letter case, and return NULL for an unknown name. */
const struct command_desc *command_find(const struct command_table *table, struct bytes name);
const struct command_desc *command_find_sub(const struct command_desc *parent, struct bytes name);

#endif
