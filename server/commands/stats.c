#include "server/commands/stats.h"

#include <stdlib.h>

struct stats *stats_create(size_t n_tallies)
{
    struct stats *const stats = calloc(1, sizeof *stats + n_tallies * sizeof stats->tallies[0]);
    if (stats != NULL)
        stats->n_tallies = n_tallies;
    return stats;
}

void stats_sum(struct stats *stats, struct tally *total)
{
    *total = (struct tally){0};
    for (struct tally *tally = stats->tallies; tally < stats->tallies + stats->n_tallies; tally++) {
        lock_acquire(&tally->lock);
        for (size_t i = 0; i < MAX_COMMANDS; i++) {
            total->commands[i].calls += tally->commands[i].calls;
            total->commands[i].ns += tally->commands[i].ns;
            total->commands[i].rejected += tally->commands[i].rejected;
        }
        lock_release(&tally->lock);
    }
}

void tally_calls(struct tally *tally, const struct listing *listing, uint64_t n_calls, uint64_t ns)
{
    lock_acquire(&tally->lock);
    tally->commands[listing->index].calls += n_calls;
    tally->commands[listing->index].ns += ns;
    lock_release(&tally->lock);
}

void tally_rejection(struct tally *tally, const struct listing *listing)
{
    lock_acquire(&tally->lock);
    tally->commands[listing->index].rejected++;
    lock_release(&tally->lock);
}
