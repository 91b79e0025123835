/* CF.*. The odd wording of some errors is RedisBloom's, which clients match on. */
#include <inttypes.h>
#include <stdio.h>

#include "lib/cuckoo/spec.h"
#include "server/commands/groups.h"
#include "server/commands/items.h"
#include "server/keyspace/lazy_free.h"

#define NOT_FOUND "ERR not found"
#define CAPACITY_OPTION                                                                            \
    {                                                                                              \
        "CAPACITY", OPTION_NUMBER, 2, FILTER_MAX_CAPACITY, NULL, "Bad capacity",                   \
            CUCKOO_CAPACITY_RANGE                                                                  \
    }
#define RANGED_OPTION(name, min, max)                                                              \
    {                                                                                              \
        name, OPTION_NUMBER, min, max, "ERR wrong number of arguments for 'cf.reserve' command",   \
            "Couldn't parse " name, name ": value must be in the range [" #min ", " #max "]"       \
    }

static void reserve(const struct call *call)
{
    static const struct option capacity = CAPACITY_OPTION;
    static const struct option options[N_CREATION_OPTIONS] = {
        [OPT_BUCKETSIZE] = RANGED_OPTION("BUCKETSIZE", 1, 255),
        [OPT_MAXITERATIONS] = RANGED_OPTION("MAXITERATIONS", 1, 65535),
        [OPT_EXPANSION] = RANGED_OPTION("EXPANSION", 0, 32768),
        [OPT_ERROR] = {"ERROR", OPTION_RATE},
        [OPT_EX] = EX_OPTION,
        [OPT_SEED] = SEED_OPTION,
    };
    static const struct option_table table = {options, N_CREATION_OPTIONS, NULL};

    struct option_value values[N_CREATION_OPTIONS] = {{0}};
    if (option_parse_value(call, &capacity, call->args[2], &values[OPT_CAPACITY]) &&
        options_parse(call, &table, &(size_t){3}, values))
        creation_reserve(call, FAMILY_CUCKOO, values);
}

static void insert(const struct call *call)
{
    static const struct option options[N_CREATION_OPTIONS] = {
        [OPT_CAPACITY] = CAPACITY_OPTION,
        [OPT_ERROR] = {"ERROR", OPTION_RATE},
        [OPT_EX] = EX_OPTION,
        [OPT_NOCREATE] = {"NOCREATE", OPTION_FLAG},
        [OPT_ITEMS] = {"ITEMS", OPTION_LAST},
    };
    items_insert(call, call_variant(call), options);
}

/* A huge item is hashed outside the gate. */
static uint64_t count_item(struct actor *actor, struct filter *filter, struct bytes item)
{
    uint64_t hash[HASH_MAX_WORDS];
    if (item.size <= LOOP_MAX_BYTES) {
        filter_hash(filter, &item, 1, hash);
        return filter_count(filter, hash);
    }
    filter_retain(filter);
    keyspace_leave(actor);
    filter_hash(filter, &item, 1, hash);
    keyspace_enter(actor);
    const uint64_t n_times = filter_count(filter, hash);
    lazy_free_filter(actor->keyspace, filter);
    return n_times;
}

static void count(const struct call *call)
{
    const struct entry *entry = NULL;
    const enum status status = items_find(call, call->args[1], FAMILY_CUCKOO, &entry);
    bool answer = false;
    if (status == STATUS_OK) {
        reply_count(call->reply, count_item(call->actor, entry->filter, call->args[2]));
    } else if (items_answer_anyway(call, call->args[1], FAMILY_CUCKOO, status, &answer)) {
        reply_count(call->reply, answer);
    } else {
        call_fail(call, status);
    }
}

static void compact(const struct call *call)
{
    const struct entry *const entry =
        call_require(call, FAMILY_CUCKOO, "Cuckoo filter was not found");
    if (entry == NULL)
        return;
    struct filter *const filter = filter_retain(entry->filter);
    enum status status = STATUS_OK;
    uint64_t next = 0;
    do {
        const uint64_t cursor = next;
        status = call_maintain(call, call->args[1], filter,
                               (struct effect){OP_COMPACT, 0, &cursor, 1}, &next);
    } while (status == STATUS_OK && next != 0);
    lazy_free_filter(call->actor->keyspace, filter);
    /* A filter that cannot be compacted is as compact as it gets. */
    call_conclude(call, status == STATUS_UNSUPPORTED ? STATUS_OK : status);
}

/* Exactly these eight fields: some clients fail on any other. */
static void info(const struct call *call)
{
    const struct entry *const entry = call_require(call, FAMILY_CUCKOO, NOT_FOUND);
    if (entry == NULL)
        return;
    const struct filter_info about = filter_describe(entry->filter);
    const struct {
        const char *label;
        uint64_t value;
    } fields[] = {
        {"Size", about.bytes},
        {"Number of buckets", about.as.cuckoo.buckets},
        {"Number of filters", about.layers},
        {"Number of items inserted", about.items},
        {"Number of items deleted", about.deletes},
        {"Bucket size", about.spec.parameters[CUCKOO_BUCKET_SIZE]},
        {"Expansion rate", about.spec.expansion},
        {"Max iterations", about.spec.parameters[CUCKOO_MAX_ITERATIONS]},
    };
    reply_map(call->reply, COUNT_OF(fields));
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        reply_simple(call->reply, fields[i].label);
        reply_count(call->reply, fields[i].value);
    }
}

static void debug(const struct call *call)
{
    const struct entry *const entry = call_require(call, FAMILY_CUCKOO, NOT_FOUND);
    if (entry == NULL)
        return;
    const struct filter_info about = filter_describe(entry->filter);
    char text[256];
    snprintf(text, sizeof text,
             "bktsize:%" PRIu64 " buckets:%" PRIu64 " items:%" PRIu64 " deletes:%" PRIu64
             " filters:%" PRIu32 " max_iterations:%" PRIu64 " expansion:%" PRIu32,
             about.spec.parameters[CUCKOO_BUCKET_SIZE], about.as.cuckoo.buckets, about.items,
             about.deletes, about.layers, about.spec.parameters[CUCKOO_MAX_ITERATIONS],
             about.spec.expansion);
    reply_text(call->reply, text);
}

#define INSERT_SYNTAX "key [CAPACITY capacity] [ERROR rate] [NOCREATE] [EX seconds] ITEMS item..."

static const struct command commands[] = {
    {"CF.RESERVE",
     "key capacity [ERROR rate] [BUCKETSIZE size] [MAXITERATIONS count] [EXPANSION expansion] "
     "[EX seconds] [SEED seed]",
     "Creates a Cuckoo filter.", 3, 0, COMMAND_WRITES, KEYS_FIRST, .handler = reserve},
    {"CF.ADD", "key item", "Adds an item, even if it is there already.", 3, 3, COMMAND_WRITES,
     KEYS_FIRST, .items = ITEM_COMMAND(FAMILY_CUCKOO, OP_ADD, REPLY_ONE, .creates = true)},
    {"CF.ADDNX", "key item", "Adds an item unless it seems to be there.", 3, 3, COMMAND_WRITES,
     KEYS_FIRST, .items = ITEM_COMMAND(FAMILY_CUCKOO, OP_ADD_NEW, REPLY_ONE, .creates = true)},
    {"CF.INSERT", INSERT_SYNTAX,
     "Adds items, first creating the filter as described if it is missing.", 4, 0, COMMAND_WRITES,
     KEYS_FIRST, .handler = insert,
     .variant = ITEM_COMMAND(FAMILY_CUCKOO, OP_ADD, REPLY_ARRAY_OR_FULL, .missing = NOT_FOUND)},
    {"CF.INSERTNX", INSERT_SYNTAX, "As CF.INSERT, for the items that do not seem to be there.", 4,
     0, COMMAND_WRITES, KEYS_FIRST, .handler = insert,
     .variant = ITEM_COMMAND(FAMILY_CUCKOO, OP_ADD_NEW, REPLY_INTEGERS, .missing = NOT_FOUND)},
    {"CF.EXISTS", "key item", "Tells whether an item may be present.", 3, 3, 0, KEYS_FIRST,
     .items = ITEM_COMMAND(FAMILY_CUCKOO, .replies = REPLY_ONE)},
    {"CF.MEXISTS", "key item...", "Tells whether each item may be present.", 3, 0, 0, KEYS_FIRST,
     .items = ITEM_COMMAND(FAMILY_CUCKOO, .replies = REPLY_ARRAY)},
    {"CF.COUNT", "key item", "Tells how many times an item may be present.", 3, 3, 0, KEYS_FIRST,
     .handler = count},
    {"CF.DEL", "key item", "Takes back one add of an item. Delete only what was added.", 3, 3,
     COMMAND_WRITES, KEYS_FIRST,
     .items = ITEM_COMMAND(FAMILY_CUCKOO, OP_DELETE, REPLY_ONE, .missing = "Not found")},
    {"CF.MDEL", "key item...", "Takes back one add of each item. Delete only what was added.", 3, 0,
     COMMAND_WRITES, KEYS_FIRST,
     .items = ITEM_COMMAND(FAMILY_CUCKOO, OP_DELETE, .replies = REPLY_ARRAY)},
    {"CF.COMPACT", "key", "Gives back the memory of layers that deletes have emptied.", 2, 2,
     COMMAND_WRITES | COMMAND_BLOCKS, KEYS_FIRST, .handler = compact},
    {"CF.INFO", "key", "Describes a Cuckoo filter.", 2, 2, 0, KEYS_FIRST, .handler = info},
    {"CF.DEBUG", "key", "Describes a Cuckoo filter's geometry.", 2, 2, 0, KEYS_FIRST,
     .handler = debug},
};

const struct command_group cuckoo_commands = {"cf", commands, COUNT_OF(commands)};
