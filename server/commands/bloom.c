/* BF.*. The odd wording of some errors is RedisBloom's, which clients match on. */
#include <inttypes.h>
#include <stdio.h>

#include "server/commands/groups.h"
#include "server/commands/items.h"

#define NOT_FOUND "ERR not found"

static void reserve(const struct call *call)
{
    static const struct option error = {
        "error_rate", OPTION_RATE, .malformed = "ERR bad error rate",
        .out_of_range = "ERR error rate must be in the range (0.000000, 1.000000)"};
    static const struct option capacity = {
        "capacity",
        OPTION_NUMBER,
        1,
        FILTER_MAX_CAPACITY,
        .malformed = "ERR bad capacity",
        .out_of_range = "ERR capacity must be in the range [1, 4398046511104]"};
    static const struct option options[N_CREATION_OPTIONS] = {
        [OPT_EXPANSION] = {"EXPANSION", OPTION_NUMBER, 0, FILTER_MAX_EXPANSION, "ERR no expansion",
                           "ERR bad expansion", "ERR expansion must be in the range [0, 32768]"},
        [OPT_NONSCALING] = {"NONSCALING", OPTION_FLAG},
        [OPT_EX] = EX_OPTION,
        [OPT_SEED] = SEED_OPTION,
        [OPT_WINDOW] = {"WINDOW", OPTION_NUMBER, 1, MAX_SECONDS},
        [OPT_COUNTING] = {"COUNTING", OPTION_FLAG},
    };

    struct option_value values[N_CREATION_OPTIONS] = {{0}};
    if (!option_parse_value(call, &error, call->args[2], &values[OPT_ERROR]) ||
        !option_parse_value(call, &capacity, call->args[3], &values[OPT_CAPACITY]) ||
        !options_parse(call, &(struct option_table){options, N_CREATION_OPTIONS, NULL},
                       &(size_t){4}, values))
        return;

    const bool expands = values[OPT_EXPANSION].number > 0;
    if (values[OPT_NONSCALING].given && expands)
        reply_error(call->reply, "Nonscaling filters cannot expand");
    else if (values[OPT_COUNTING].given && (expands || values[OPT_WINDOW].given))
        call_fail_usage(call, "a COUNTING filter is fixed, and has no WINDOW");
    else
        creation_reserve(call, FAMILY_BLOOM, values);
}

static void insert(const struct call *call)
{
    static const struct item_command adds = {FAMILY_BLOOM, OP_ADD, REPLY_ARRAY,
                                             .missing = NOT_FOUND};
    static const struct option options[N_CREATION_OPTIONS] = {
        [OPT_CAPACITY] = {"CAPACITY", OPTION_NUMBER, 1, FILTER_MAX_CAPACITY, NULL, "Bad capacity",
                          "Bad capacity"},
        [OPT_ERROR] = {"ERROR", OPTION_RATE, 0, 0, NULL, "Bad error rate", "Bad error rate"},
        [OPT_EXPANSION] = {"EXPANSION", OPTION_NUMBER, 0, FILTER_MAX_EXPANSION, NULL,
                           "Bad expansion", "Bad expansion"},
        [OPT_NONSCALING] = {"NONSCALING", OPTION_FLAG},
        [OPT_EX] = EX_OPTION,
        [OPT_NOCREATE] = {"NOCREATE", OPTION_FLAG},
        [OPT_ITEMS] = {"ITEMS", OPTION_LAST},
    };
    items_insert(call, &adds, options);
}

static void card(const struct call *call)
{
    const struct entry *entry = NULL;
    const enum status status = call_find(call, call->args[1], FAMILY_BLOOM, &entry);
    if (status == STATUS_OK || status == STATUS_MISSING)
        reply_count(call->reply, entry != NULL ? filter_describe(entry->filter).items : 0);
    else
        call_fail(call, status);
}

/* Exactly these five fields: some clients fail on any other. */
static void info(const struct call *call)
{
    const struct entry *const entry = call_require(call, FAMILY_BLOOM, NOT_FOUND);
    if (entry == NULL)
        return;
    const struct filter_info about = filter_describe(entry->filter);
    const struct {
        const char *word, *label;
        uint64_t value;
        bool is_null;
    } fields[] = {
        {"CAPACITY", "Capacity", about.capacity, false},
        {"SIZE", "Size", about.bytes, false},
        {"FILTERS", "Number of filters", about.layers, false},
        {"ITEMS", "Number of items inserted", about.items, false},
        {"EXPANSION", "Expansion rate", about.spec.expansion, about.spec.expansion == 0},
    };

    size_t first = 0;
    const bool just_one = call->n_args == 3;
    while (just_one && first < COUNT_OF(fields) && !bytes_is(call->args[2], fields[first].word))
        first++;
    if (first == COUNT_OF(fields)) {
        reply_error(call->reply, "Invalid information value");
        return;
    }
    const size_t n_fields = just_one ? 1 : COUNT_OF(fields);
    const bool labelled = !just_one || call->reply->resp3;
    (labelled ? reply_map : reply_array)(call->reply, n_fields);
    for (size_t i = first; i < first + n_fields; i++) {
        if (labelled)
            reply_simple(call->reply, fields[i].label);
        if (fields[i].is_null)
            reply_null(call->reply);
        else
            reply_count(call->reply, fields[i].value);
    }
}

static void debug(const struct call *call)
{
    const struct entry *const entry = call_require(call, FAMILY_BLOOM, NOT_FOUND);
    if (entry == NULL)
        return;
    const struct filter_info about = filter_describe(entry->filter);
    char text[256];
    reply_array(call->reply, 2);
    snprintf(text, sizeof text, "size:%" PRIu64, about.items);
    reply_text(call->reply, text);
    snprintf(text, sizeof text,
             "bytes:%" PRIu64 " bits:%" PRIu64 " hashes:%" PRIu32 " hashwidth:64 capacity:%" PRIu64
             " size:%" PRIu64 " ratio:%g",
             about.as.bloom.bits / 8, about.as.bloom.bits, about.as.bloom.hashes, about.capacity,
             about.items, about.spec.error_rate);
    reply_text(call->reply, text);
}

static const struct command commands[] = {
    {"BF.RESERVE",
     "key error_rate capacity [EXPANSION expansion] [NONSCALING] [WINDOW seconds | COUNTING] "
     "[EX seconds] [SEED seed]",
     "Creates a Bloom filter.", 4, 0, COMMAND_WRITES, KEYS_FIRST, .handler = reserve},
    {"BF.ADD", "key item", "Adds an item, and tells whether it was new.", 3, 3, COMMAND_WRITES,
     KEYS_FIRST, .items = ITEM_COMMAND(FAMILY_BLOOM, OP_ADD, REPLY_ONE, .creates = true)},
    {"BF.MADD", "key item...", "Adds items, and tells whether each was new.", 3, 0, COMMAND_WRITES,
     KEYS_FIRST, .items = ITEM_COMMAND(FAMILY_BLOOM, OP_ADD, REPLY_ARRAY, .creates = true)},
    {"BF.INSERT",
     "key [CAPACITY capacity] [ERROR rate] [EXPANSION expansion] [NONSCALING] [NOCREATE] "
     "[EX seconds] ITEMS item...",
     "Adds items, first creating the filter as described if it is missing.", 4, 0, COMMAND_WRITES,
     KEYS_FIRST, .handler = insert},
    {"BF.EXISTS", "key item", "Tells whether an item may have been added.", 3, 3, 0, KEYS_FIRST,
     .items = ITEM_COMMAND(FAMILY_BLOOM, .replies = REPLY_ONE)},
    {"BF.MEXISTS", "key item...", "Tells whether each item may have been added.", 3, 0, 0,
     KEYS_FIRST, .items = ITEM_COMMAND(FAMILY_BLOOM, .replies = REPLY_ARRAY)},
    {"BF.DEL", "key item", "Takes back one add of an item from a COUNTING filter.", 3, 3,
     COMMAND_WRITES, KEYS_FIRST,
     .items = ITEM_COMMAND(FAMILY_BLOOM, OP_DELETE, .replies = REPLY_ONE)},
    {"BF.MERGE", "destination source...", "Adds all that other filters of the same shape hold.", 3,
     0, COMMAND_WRITES | COMMAND_BLOCKS, KEYS_ALL, .handler = merge_filters},
    {"BF.CARD", "key", "Counts the items added.", 2, 2, 0, KEYS_FIRST, .handler = card},
    {"BF.INFO", "key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]", "Describes a Bloom filter.",
     2, 3, 0, KEYS_FIRST, .handler = info},
    {"BF.DEBUG", "key", "Describes a Bloom filter's geometry.", 2, 2, 0, KEYS_FIRST,
     .handler = debug},
};

const struct command_group bloom_commands = {"bf", commands, COUNT_OF(commands)};
