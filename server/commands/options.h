/* Named options, parsed strictly from a table: "EXPANSION 4", "NOCREATE". */
#ifndef SERVER_COMMANDS_OPTIONS_H
#define SERVER_COMMANDS_OPTIONS_H

#include "server/commands/call.h"

enum option_type {
    OPTION_FLAG,
    OPTION_NUMBER, /* From min to max. */
    OPTION_RATE,   /* Between 0 and 1. */
    OPTION_TEXT,
    OPTION_LAST, /* A flag after which the rest is not options: ITEMS. */
};

struct option {
    const char *name; /* A table may have gaps, which are NULL. */
    enum option_type type;
    uint64_t min, max;

    /* Whole error replies, where they must be RedisBloom's. Otherwise the usage is shown. */
    const char *no_value;
    const char *malformed;
    const char *out_of_range;
};

struct option_value {
    bool given;
    uint64_t number;
    double rate;
    struct bytes text;
};

struct option_table {
    const struct option *options;
    size_t n_options;
    const char *unknown; /* As for the messages above. */
};

/* Both reply with an error when they fail. */

MUST_CHECK bool option_parse_value(const struct call *call, const struct option *option,
                                   struct bytes text, struct option_value *value);

/* Parses from *position to the end, or to just past an OPTION_LAST, and leaves *position there.
 * `values` is zeroed and matches the table. */
MUST_CHECK bool options_parse(const struct call *call, const struct option_table *table,
                              size_t *position, struct option_value *values);

static inline uint64_t number_or(struct option_value value, uint64_t otherwise)
{
    return value.given ? value.number : otherwise;
}

#endif
