/* How often each command ran, and for how long. Each loop counts in a shard of its own, once for a
 * whole run of requests, and readers add the shards up. */
#ifndef SERVER_COMMANDS_STATS_H
#define SERVER_COMMANDS_STATS_H

#include <stdatomic.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/lock.h"
#include "server/commands/error_stats.h"
#include "server/commands/table.h"

/* From a microsecond to four seconds by factors of four, and one for the rest. They are coarse
 * because every command has them in every shard, and each becomes a Prometheus series. */
enum { LATENCY_BUCKETS = 13 };

static inline uint64_t latency_bound_ns(size_t bucket)
{
    return (uint64_t)1000 << 2 * bucket;
}

struct command_count {
    uint64_t calls;
    uint64_t ns;
    uint64_t rejected;                   /* Before they ran. */
    uint64_t failed;                     /* They ran, and their reply holds an error. */
    uint64_t latencies[LATENCY_BUCKETS]; /* The calls of a run share its time evenly. */
};

struct stats_shard {
    _Atomic uint64_t bytes_read; /* Only the shard's loop writes these two. */
    _Atomic uint64_t bytes_written;
    struct lock lock; /* Guards the rest. Hardly ever contended. */
    struct command_count commands[MAX_COMMANDS];
};

struct stats {
    _Atomic uint64_t n_failed_handshakes;
    _Atomic uint64_t certificate_expiry_s; /* Unix time. */
    _Atomic uint64_t n_growth_refusals;
    _Atomic uint64_t next_growth_warning_ms; /* On the steady clock. */
    struct error_stats errors;

    /* These counters cannot be reset by another thread, so their values at a reset are kept. */
    _Atomic uint64_t bytes_read_at_reset;
    _Atomic uint64_t bytes_written_at_reset;
    _Atomic uint64_t n_expired_at_reset;

    size_t n_shards;
    struct stats_shard shards[];
};

struct stats *stats_create(size_t n_shards); /* Free it with free. NULL if out of memory. */
void stats_sum(struct stats *stats, struct stats_shard *total);
void stats_reset(struct stats *stats);

void stats_count_calls(struct stats_shard *shard, const struct command_desc *desc, uint64_t n_calls,
                       uint64_t ns);
void stats_count_failures(struct stats_shard *shard, const struct command_desc *desc,
                          uint64_t n_calls);
void stats_count_rejection(struct stats_shard *shard, const struct command_desc *desc);

#endif
