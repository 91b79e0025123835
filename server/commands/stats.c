#include "server/commands/stats.h"

#include <stdlib.h>

struct stats *stats_create(size_t n_shards)
{
    struct stats *const stats = calloc(1, sizeof *stats + n_shards * sizeof stats->shards[0]);
    if (stats != NULL) {
        stats->n_shards = n_shards;
        error_stats_init(&stats->errors);
    }
    return stats;
}

static void add_count(struct command_count *total, const struct command_count *part)
{
    total->calls += part->calls;
    total->ns += part->ns;
    total->failed += part->failed;
    total->rejected += part->rejected;
    for (size_t i = 0; part->calls > 0 && i < LATENCY_BUCKETS; i++)
        total->latencies[i] += part->latencies[i];
}

void stats_sum(struct stats *stats, struct stats_shard *total)
{
    *total = (struct stats_shard){.bytes_read = -stats->bytes_read_at_reset,
                                  .bytes_written = -stats->bytes_written_at_reset};
    for (struct stats_shard *shard = stats->shards; shard < stats->shards + stats->n_shards;
         shard++) {
        total->bytes_read += shard->bytes_read;
        total->bytes_written += shard->bytes_written;
        lock_acquire(&shard->lock);
        for (size_t i = 0; i < MAX_COMMANDS; i++)
            add_count(&total->commands[i], &shard->commands[i]);
        lock_release(&shard->lock);
    }
}

void stats_reset(struct stats *stats)
{
    uint64_t bytes_read = 0;
    uint64_t bytes_written = 0;
    for (struct stats_shard *shard = stats->shards; shard < stats->shards + stats->n_shards;
         shard++) {
        bytes_read += shard->bytes_read;
        bytes_written += shard->bytes_written;
        lock_acquire(&shard->lock);
        memset(shard->commands, 0, sizeof shard->commands);
        lock_release(&shard->lock);
    }
    stats->bytes_read_at_reset = bytes_read;
    stats->bytes_written_at_reset = bytes_written;
    stats->n_failed_handshakes = 0;
    stats->n_growth_refusals = 0;
    error_stats_reset(&stats->errors);
}

void stats_count_calls(struct stats_shard *shard, const struct command_desc *desc, uint64_t n_calls,
                       uint64_t ns)
{
    size_t bucket = 0;
    while (bucket < LATENCY_BUCKETS - 1 && ns > latency_bound_ns(bucket) * n_calls)
        bucket++;
    struct command_count *const count = &shard->commands[desc->index];
    lock_acquire(&shard->lock);
    count->calls += n_calls;
    count->ns += ns;
    count->latencies[bucket] += n_calls;
    lock_release(&shard->lock);
}

void stats_count_failures(struct stats_shard *shard, const struct command_desc *desc,
                          uint64_t n_calls)
{
    lock_acquire(&shard->lock);
    shard->commands[desc->index].failed += n_calls;
    lock_release(&shard->lock);
}

void stats_count_rejection(struct stats_shard *shard, const struct command_desc *desc)
{
    lock_acquire(&shard->lock);
    shard->commands[desc->index].rejected++;
    lock_release(&shard->lock);
}
