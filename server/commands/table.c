#include "server/commands/table.h"

#include <assert.h>
#include <ctype.h>

#include "lib/base.h"
#include "server/commands/groups.h"

static const struct command_group *const groups[] = {
    &bloom_commands,  &cuckoo_commands,      &filter_commands,     &key_commands,
    &expiry_commands, &transaction_commands, &connection_commands, &login_commands,
    &client_commands, &cluster_commands,     &server_commands,     &introspection_commands,
    &dump_commands,   &chunk_commands,       &xor_commands,        &persistence_commands,
    &fleet_commands,  &script_commands,
};

/* The first and last four bytes tell nearly all names apart. Setting the 0x20 bits folds letter
 * case. The names are fixed, so no client can cause collisions. */
static size_t first_slot(struct bytes name)
{
    uint32_t ends[2] = {name.size > 0 ? (unsigned char)name.data[0] : 0, 0};
    if (name.size >= 4) {
        memcpy(&ends[0], name.data, 4);
        memcpy(&ends[1], name.data + name.size - 4, 4);
    }
    const uint64_t folded = ((uint64_t)ends[0] << 32 | ends[1]) | 0x2020202020202020;
    return ((folded + name.size) * 0x9e3779b97f4a7c15 >> 32) % COMMAND_SLOTS;
}

static void add_command(struct command_table *table, const struct command *command,
                        const char *group, struct command_desc **parent)
{
    assert(table->n_descs < MAX_COMMANDS && strlen(command->name) <= MAX_COMMAND_NAME);
    struct command_desc *const desc = &table->descs[table->n_descs];
    *desc = (struct command_desc){.command = command, .group = group, .index = table->n_descs++};
    desc->name_size = strlen(command->name);
    for (size_t i = 0; i < desc->name_size; i++)
        desc->name[i] = (char)(command->name[i] == ' ' ? '|' : tolower(command->name[i]));

    if (*parent != NULL && strchr(command->name, ' ') != NULL) {
        desc->parent = *parent;
        (*parent)->n_subcommands++;
        return;
    }
    *parent = desc;
    size_t slot = first_slot(bytes_of(desc->name));
    while (table->slots[slot] != NULL)
        slot = (slot + 1) % COMMAND_SLOTS;
    table->slots[slot] = desc;
}

void command_table_init(struct command_table *table)
{
    *table = (struct command_table){0};
    struct command_desc *parent = NULL;
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        for (size_t j = 0; j < groups[i]->n_commands; j++)
            add_command(table, &groups[i]->commands[j], groups[i]->name, &parent);
    }
}

/* Clients nearly always write a name in upper case or in lower case, which is quick to compare. */
static bool is_named(const struct command_desc *desc, struct bytes name)
{
    return name.size == desc->name_size &&
           (bytes_equal(name, (struct bytes){desc->command->name, name.size}) ||
            bytes_equal(name, (struct bytes){desc->name, name.size}) || bytes_is(name, desc->name));
}

const struct command_desc *command_find(const struct command_table *table, struct bytes name)
{
    if (name.size > MAX_COMMAND_NAME)
        return NULL;
    size_t slot = first_slot(name);
    while (table->slots[slot] != NULL && !is_named(table->slots[slot], name))
        slot = (slot + 1) % COMMAND_SLOTS;
    return table->slots[slot];
}

const struct command_desc *command_find_sub(const struct command_desc *parent, struct bytes name)
{
    const size_t prefix_size = parent->name_size + 1;
    for (size_t i = 1; i <= parent->n_subcommands; i++) {
        if (bytes_is(name, parent[i].name + prefix_size))
            return &parent[i];
    }
    return NULL;
}
