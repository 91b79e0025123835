/* How often each command ran, and for how long. Each loop counts in a tally of its own, once for a
 * whole run of requests, and readers add the tallies up. */
#ifndef SERVER_COMMANDS_STATS_H
#define SERVER_COMMANDS_STATS_H

#include <stdint.h>

#include "lib/lock.h"
#include "server/commands/table.h"

struct command_count {
    uint64_t calls;
    uint64_t ns;
    uint64_t rejected; /* Before they ran. */
};

struct tally {
    struct lock lock; /* Hardly ever contended. */
    struct command_count commands[MAX_COMMANDS];
};

struct stats {
    size_t n_tallies;
    struct tally tallies[];
};

struct stats *stats_create(size_t n_tallies); /* Free it with free. NULL if out of memory. */
void stats_sum(struct stats *stats, struct tally *total);

void tally_calls(struct tally *tally, const struct listing *listing, uint64_t n_calls, uint64_t ns);
void tally_rejection(struct tally *tally, const struct listing *listing);

#endif
