/* Making Bloom and Cuckoo filters: the defaults, and what RESERVE and INSERT have in common. */
#ifndef SERVER_COMMANDS_CREATION_H
#define SERVER_COMMANDS_CREATION_H

#include "server/commands/options.h"

struct creation {
    struct filter_spec spec;
    uint64_t expire_at_ms;
};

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

/* Applies EX, and replies with an error if the filter cannot be built. */
MUST_CHECK bool creation_finish(const struct call *call, struct creation *creation,
                                struct option_value ex);

/* Creates the first argument's key, and replies. */
void creation_reserve(const struct call *call, const struct creation *creation);

#endif
