/* What tamis-bench was asked to do. */
#ifndef LOADTEST_OPTIONS_H
#define LOADTEST_OPTIONS_H

#include "server/client/url.h"
#include "server/util/error.h"

enum target { TARGET_BLOOM, TARGET_CUCKOO, TARGET_XOR, TARGET_SET };

struct options {
    struct url url;

    enum target target;
    const char *key;
    uint64_t n_keys;
    uint64_t n_items;       /* Over all keys, and a multiple of their number. */
    const char *error_rate; /* As typed; NULL if it was not. */
    uint64_t overlay_percent;
    bool grow;
    bool keep;
    bool reuse;

    uint64_t n_connections;
    uint64_t pipeline;
    uint64_t batch;
    uint64_t write_percent;
    bool multi;
    bool script;
    uint64_t rate;  /* Commands a second; 0 is as fast as the server answers. */
    double seconds; /* 0 is until every item has been added. */
    uint64_t seed;

    bool json;
    bool help;
};

MUST_CHECK bool options_parse(int argc, char **argv, struct options *options, struct error *error);
void options_print_help(void);

/* Whether the run starts with empty keys and fills them. */
static inline bool options_only_add(const struct options *options)
{
    return options->write_percent == 100;
}

#endif
