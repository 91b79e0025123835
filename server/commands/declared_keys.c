#include "server/commands/declared_keys.h"

#include "server/loads/load.h"

#define OTHER_TYPE "WRONGTYPE the configuration declares this key as another type of filter"

static const struct filter_source *source_of(const struct call *call, struct bytes key)
{
    return declared_find(&call->services->loads->declared, key);
}

bool declared_answers_maybe(const struct call *call, struct bytes key, enum filter_family family,
                            enum status status)
{
    const struct filter_source *const source = source_of(call, key);
    if (source == NULL)
        return false;
    const enum source_kind kind = source->declaration->kind;
    if (status == STATUS_WRONG_TYPE) /* The key's first load will replace that filter. */
        return kind == SOURCE_DATABASE && family != FAMILY_CUCKOO;
    /* A file is often a list of what to block, so missing-filter decides for a stale node. */
    return kind != SOURCE_FILE || status == STATUS_MISSING;
}

struct item_task declared_write_task(const struct item_task *task, struct bytes key,
                                     struct creation *room)
{
    const struct call *const call = task->call;
    const struct item_command *const command = task->command;
    const struct filter_source *const source = source_of(call, key);
    if (source != NULL) {
        if (command->family == FAMILY_CUCKOO ||
            (command->family == FAMILY_BLOOM && command->op != OP_ADD))
            return (struct item_task){call, command, NULL,
                                      source->declaration->kind != SOURCE_FILE ? OTHER_TYPE : NULL};
        *room = (struct creation){load_placeholder_spec(call->actor), .flags = CHANGE_DECLARED};
        return (struct item_task){call, command, room};
    }
    const bool may_create =
        task->options != NULL ? !task->options[OPT_NOCREATE].given : command->creates;
    const struct key_pattern *const pattern =
        may_create ? declarations_match(&call->services->loads->declared.declarations, key) : NULL;
    if (pattern == NULL)
        return *task;
    if (pattern->family != command->family)
        return (struct item_task){call, command, NULL, OTHER_TYPE};
    *room = creation_of_pattern(call, pattern, task->options);
    return (struct item_task){call, command, room};
}

bool declared_refuses_followed(const struct call *call, struct bytes key)
{
    const struct filter_source *const source = source_of(call, key);
    if (source == NULL || source->declaration->kind != SOURCE_DATABASE)
        return false;
    reply_error(call->reply, "ERR %s cannot change a filter that follows a table",
                call->desc->command->name);
    return true;
}

static bool is_named(const struct command *command, const char *name)
{
    return strcmp(command->name, name) == 0;
}

/* A followed key takes only the writes that are known to deny no row: adds, and its deletion, after
 * which it answers "maybe". A RESERVE finds that it exists. */
bool declared_refuses_command(const struct call *call)
{
    static const char *const harmless[] = {"BF.INSERT", "BF.RESERVE", "CF.RESERVE", "PERSIST"};
    const struct command *const command = call->desc->command;
    if ((command->flags & COMMAND_WRITES) == 0 || command->items != NULL ||
        call->services->loads->declared.n_sources == 0)
        return false;
    if (is_named(command, "BF.MERGE") && source_of(call, call->args[1]) != NULL &&
        declared_loaded_entry(source_of(call, call->args[1]), call->actor) == NULL) {
        reply_error(call->reply, OTHER_TYPE);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(harmless); i++) {
        if (is_named(command, harmless[i]))
            return false;
    }
    if (command->keys == KEYS_FIRST_TWO)
        return declared_refuses_followed(call, call->args[2]);
    return command->keys == KEYS_FIRST && declared_refuses_followed(call, call->args[1]);
}
