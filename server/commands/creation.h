/* Making Bloom and Cuckoo filters: the defaults, and what RESERVE and INSERT have in common. */
#ifndef SERVER_COMMANDS_CREATION_H
#define SERVER_COMMANDS_CREATION_H

#include "server/commands/options.h"

struct creation {
    struct filter_spec spec;
    uint64_t expire_at_ms;
    unsigned flags; /* Of the change. */
};

/* The options of RESERVE and INSERT in both families, as indexes of their option tables. */
enum {
    OPT_ERROR,
    OPT_CAPACITY,
    OPT_EXPANSION,
    OPT_EX,
    OPT_SEED,
    OPT_NOCREATE,
    OPT_ITEMS,
    OPT_NONSCALING,
    OPT_WINDOW,
    OPT_COUNTING,
    OPT_BUCKETSIZE,
    OPT_MAXITERATIONS,
    N_CREATION_OPTIONS
};

#define CUCKOO_CAPACITY_RANGE "Capacity must be in the range [2 * BUCKETSIZE, 4398046511104]"
#define MAX_SECONDS (FILTER_MAX_WINDOW_MS / 1000)
#define EX_OPTION                                                                                  \
    {                                                                                              \
        "EX", OPTION_NUMBER, .min = 1, .max = MAX_SECONDS                                          \
    }
#define SEED_OPTION                                                                                \
    {                                                                                              \
        "SEED", OPTION_NUMBER, .max = UINT64_MAX                                                   \
    }

/* What the settings ask for. */
struct creation creation_defaults(const struct call *call, enum filter_family family);

struct key_pattern;

/* The defaults, overridden by the pattern, and that by an INSERT's options, which may be NULL. */
struct creation creation_of_pattern(const struct call *call, const struct key_pattern *pattern,
                                    const struct option_value *values);

/* The defaults, overridden by the options. Replies with an error if that cannot be built. */
MUST_CHECK bool creation_plan(const struct call *call, enum filter_family family,
                              const struct option_value values[static N_CREATION_OPTIONS],
                              struct creation *creation);

/* Creates such a filter under the first argument's key, and replies. */
void creation_reserve(const struct call *call, enum filter_family family,
                      const struct option_value values[static N_CREATION_OPTIONS]);

#endif
