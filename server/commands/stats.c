#include "server/commands/stats.h"

#include <stdlib.h>

struct stats *stats_create(size_t n_tallies)
{
    struct stats *const stats = calloc(1, sizeof *stats + n_tallies * sizeof stats->tallies[0]);
    if (stats != NULL)
        stats->n_tallies = n_tallies;
    return stats;
}

static void add_count(struct command_count *total, const struct command_count *part)
{
    total->calls += part->calls;
    total->ns += part->ns;
    total->rejected += part->rejected;
    for (size_t i = 0; part->calls > 0 && i < LATENCY_BUCKETS; i++)
        total->latencies[i] += part->latencies[i];
}

void stats_sum(struct stats *stats, struct tally *total)
{
    *total = (struct tally){0};
    for (struct tally *tally = stats->tallies; tally < stats->tallies + stats->n_tallies; tally++) {
        total->bytes_read += tally->bytes_read;
        total->bytes_written += tally->bytes_written;
        lock_acquire(&tally->lock);
        for (size_t i = 0; i < MAX_COMMANDS; i++)
            add_count(&total->commands[i], &tally->commands[i]);
        lock_release(&tally->lock);
    }
}

void tally_calls(struct tally *tally, const struct listing *listing, uint64_t n_calls, uint64_t ns)
{
    size_t bucket = 0;
    while (bucket < LATENCY_BUCKETS - 1 && ns > latency_bound_ns(bucket) * n_calls)
        bucket++;
    struct command_count *const count = &tally->commands[listing->index];
    lock_acquire(&tally->lock);
    count->calls += n_calls;
    count->ns += ns;
    count->latencies[bucket] += n_calls;
    lock_release(&tally->lock);
}

void tally_rejection(struct tally *tally, const struct listing *listing)
{
    lock_acquire(&tally->lock);
    tally->commands[listing->index].rejected++;
    lock_release(&tally->lock);
}
