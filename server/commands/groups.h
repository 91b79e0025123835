/* Each file of handlers gives the command table one group. */
#ifndef SERVER_COMMANDS_GROUPS_H
#define SERVER_COMMANDS_GROUPS_H

#include "server/commands/command.h"

struct entry;
struct reply;

extern const struct command_group bloom_commands;
extern const struct command_group chunk_commands;
extern const struct command_group client_commands;
extern const struct command_group cluster_commands;
extern const struct command_group connection_commands;
extern const struct command_group cuckoo_commands;
extern const struct command_group dump_commands;
extern const struct command_group expiry_commands;
extern const struct command_group filter_commands;
extern const struct command_group fleet_commands;
extern const struct command_group introspection_commands;
extern const struct command_group key_commands;
extern const struct command_group login_commands;
extern const struct command_group persistence_commands;
extern const struct command_group script_commands;
extern const struct command_group server_commands;
extern const struct command_group transaction_commands;
extern const struct command_group xor_commands;

/* Handlers that are long enough to have a file of their own. */
void info_command(const struct call *call);
void merge_filters(const struct call *call); /* BF.MERGE. It needs an actor that may block. */

/* MODULE LIST's array, which HELLO gives too. */
void reply_modules(struct reply *reply);

#endif
