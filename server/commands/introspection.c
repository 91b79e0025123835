/* COMMAND: the command table, as clients ask for it. */
#include "server/commands/call.h"
#include "server/commands/groups.h"
#include "server/commands/syntax.h"

static void reply_flags(struct reply *reply, const struct command *command)
{
    const struct {
        const char *name;
        bool applies;
    } flags[] = {
        {"write", command->flags & COMMAND_WRITES},
        {"readonly", command->keys != KEYS_NONE && !(command->flags & COMMAND_MAY_WRITE) &&
                         !(command->flags & COMMAND_WRITES)},
        {"admin", command->flags & COMMAND_ADMIN},
        {"loading", command->flags & COMMAND_NO_DATA},
        {"no_auth", command->flags & COMMAND_NO_AUTH},
        {"movablekeys", command->keys == KEYS_COUNTED},
        {"no_multi", command->flags & COMMAND_NOT_IN_MULTI},
    };
    size_t n_flags = 0;
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        n_flags += flags[i].applies;
    reply_set(reply, n_flags);
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (flags[i].applies)
            reply_simple(reply, flags[i].name);
    }
}

/* The first key, the last and the step. Where they are 0, a client asks COMMAND GETKEYS. */
static const int key_positions[KEYS_COUNTED + 1][3] = {[KEYS_FIRST] = {1, 1, 1},
                                                       [KEYS_FIRST_TWO] = {1, 2, 1},
                                                       [KEYS_ALL] = {1, -1, 1},
                                                       [KEYS_SECOND] = {2, 2, 1}};

/* Everything of a command's description up to its subcommands, which must follow. */
static void reply_info_head(struct reply *reply, const struct command_desc *desc)
{
    const struct command *const command = desc->command;
    const int64_t min_args = (int64_t)command->min_args;
    reply_array(reply, 10);
    reply_text(reply, desc->name);
    reply_integer(reply, command->min_args == command->max_args ? min_args : -min_args);
    reply_flags(reply, command);
    for (size_t i = 0; i < COUNT_OF(key_positions[0]); i++)
        reply_integer(reply, key_positions[command->keys][i]);
    reply_set(reply, 0);   /* ACL categories. */
    reply_set(reply, 0);   /* Tips. */
    reply_array(reply, 0); /* Key specifications. */
    reply_array(reply, desc->n_subcommands);
}

static void reply_info(struct reply *reply, const struct command_desc *desc)
{
    for (size_t i = 0; i <= desc->n_subcommands; i++)
        reply_info_head(reply, &desc[i]);
}

static void reply_docs_head(struct reply *reply, const struct command_desc *desc)
{
    const bool has_arguments = desc->command->syntax[0] != '\0';
    reply_text(reply, desc->name);
    reply_map(reply, (size_t)3 + has_arguments + (desc->n_subcommands > 0));
    reply_text(reply, "summary");
    reply_text(reply, desc->command->summary);
    reply_text(reply, "since");
    reply_text(reply, "1.0.0");
    reply_text(reply, "group");
    reply_text(reply, desc->group);
    if (has_arguments) {
        reply_text(reply, "arguments");
        syntax_reply(reply, desc->command->syntax);
    }
    if (desc->n_subcommands > 0) {
        reply_text(reply, "subcommands");
        reply_map(reply, desc->n_subcommands);
    }
}

static void reply_docs(struct reply *reply, const struct command_desc *desc)
{
    for (size_t i = 0; i <= desc->n_subcommands; i++)
        reply_docs_head(reply, &desc[i]);
}

static size_t count_commands(const struct command_table *table)
{
    size_t n_commands = 0;
    for (size_t i = 0; i < table->n_descs; i++)
        n_commands += table->descs[i].parent == NULL;
    return n_commands;
}

static void reply_all(const struct call *call, void (*header)(struct reply *, size_t),
                      void (*describe)(struct reply *, const struct command_desc *))
{
    const struct command_table *const table = call->services->commands;
    header(call->reply, count_commands(table));
    for (size_t i = 0; i < table->n_descs; i++) {
        if (table->descs[i].parent == NULL)
            describe(call->reply, &table->descs[i]);
    }
}

static void count(const struct call *call)
{
    reply_count(call->reply, count_commands(call->services->commands));
}

static void info(const struct call *call)
{
    if (call->n_args <= 2) {
        reply_all(call, reply_array, reply_info);
        return;
    }
    reply_array(call->reply, call->n_args - 2);
    for (size_t i = 2; i < call->n_args; i++) {
        const struct command_desc *const desc =
            command_find(call->services->commands, call->args[i]);
        if (desc != NULL)
            reply_info(call->reply, desc);
        else
            reply_null(call->reply);
    }
}

static void docs(const struct call *call)
{
    if (call->n_args == 2) {
        reply_all(call, reply_map, reply_docs);
        return;
    }
    struct reply found = {.resp3 = call->reply->resp3};
    size_t n_found = 0;
    for (size_t i = 2; i < call->n_args; i++) {
        const struct command_desc *const desc =
            command_find(call->services->commands, call->args[i]);
        if (desc != NULL) {
            reply_docs(&found, desc);
            n_found++;
        }
    }
    reply_map(call->reply, n_found);
    reply_splice(call->reply, &found);
}

static void get_keys(const struct call *call)
{
    const struct bytes *const args = call->args + 2;
    const size_t n_args = call->n_args - 2;
    const struct command_desc *desc = command_find(call->services->commands, args[0]);
    if (desc != NULL && desc->n_subcommands > 0 && n_args > 1)
        desc = command_find_sub(desc, args[1]);
    if (desc == NULL) {
        reply_error(call->reply, "ERR Invalid command specified");
    } else if (desc->command->keys == KEYS_NONE) {
        reply_error(call->reply, "ERR The command has no key arguments");
    } else if (!command_takes(desc->command, n_args)) {
        reply_error(call->reply, "ERR Invalid number of arguments specified for command");
    } else {
        const struct key_range keys = command_keys(desc->command, args, n_args);
        reply_array(call->reply, keys.end - keys.first);
        for (size_t i = keys.first; i < keys.end; i++)
            reply_bulk(call->reply, args[i]);
    }
}

static const struct command commands[] = {
    {"COMMAND", "", "Describes every command.", 1, 0, COMMAND_NO_DATA, .handler = info},
    {"COMMAND COUNT", "", "Counts the commands.", 2, 2, COMMAND_NO_DATA, .handler = count},
    {"COMMAND INFO", "[name...]", "Gives commands' arities, flags and keys.", 2, 2 + MAX_COMMANDS,
     COMMAND_NO_DATA, .handler = info},
    {"COMMAND DOCS", "[name...]", "Gives commands' summaries and arguments.", 2, 2 + MAX_COMMANDS,
     COMMAND_NO_DATA, .handler = docs},
    {"COMMAND GETKEYS", "command [argument...]", "Picks out the keys of a command.", 3, 0,
     COMMAND_NO_DATA | COMMAND_OUTSIDE_GATE, .handler = get_keys},
};

const struct command_group introspection_commands = {"server", commands, COUNT_OF(commands)};
