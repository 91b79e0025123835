#include "server/metrics/warnings.h"

#include <inttypes.h>

#include "server/commands/stats.h"
#include "server/config/settings.h"
#include "server/metrics/concerns.h"
#include "server/util/clock.h"
#include "server/util/log.h"

enum {
    REST_PER_WORK = 1000, /* So it takes a thousandth of a core, however many filters there are. */
    MAX_NAMED = 20,       /* In one round. */
};

struct finding {
    struct printable key;
    bool is_outgrown;
    uint64_t items;
    uint64_t reserved;
};

/* They are logged afterwards, for a write to the log may block, which is not allowed inside the
 * gate. */
struct findings {
    struct finding named[MAX_NAMED];
    uint64_t count;
};

static void examine(void *context, struct entry *entry, const struct filter_info *about)
{
    struct findings *const findings = context;
    const unsigned fresh =
        concerns_of(about) & (CONCERN_OUTGROWN | CONCERN_NEARLY_FULL) & ~(unsigned)entry->warned;
    if (fresh == 0)
        return;
    entry->warned |= (uint8_t)fresh;
    if (findings->count < MAX_NAMED)
        findings->named[findings->count] =
            (struct finding){printable(entry_key(entry)), (fresh & CONCERN_OUTGROWN) != 0,
                             about->items, about->spec.capacity};
    findings->count++;
}

static void log_findings(const struct findings *findings)
{
    for (size_t i = 0; i < min_u64(findings->count, MAX_NAMED); i++) {
        const struct finding *const finding = &findings->named[i];
        log_message(LOG_WARNING,
                    "filter %s %s: it holds %" PRIu64 " items, and was made for %" PRIu64,
                    finding->key.text,
                    finding->is_outgrown ? "has outgrown its reservation"
                                         : "is nearly full and cannot grow",
                    finding->items, finding->reserved);
    }
    if (findings->count > MAX_NAMED)
        log_message(LOG_WARNING,
                    "%" PRIu64 " more filters have outgrown their reservation or are nearly full",
                    findings->count - MAX_NAMED);
}

static uint64_t count_writes(const struct services *services)
{
    struct stats_shard total;
    stats_sum(services->stats, &total);
    uint64_t n_writes = 0;
    for (size_t i = 0; i < services->commands->n_descs; i++) {
        if (services->commands->descs[i].command->flags & COMMAND_WRITES)
            n_writes += total.commands[i].calls;
    }
    return n_writes;
}

static uint64_t warn_of_concerns(void *argument)
{
    struct warnings *const warnings = argument;
    const struct services *const services = warnings->services;
    if (keyspace_readiness(services->keyspace) == READINESS_LOADING)
        return TASK_IDLE;
    /* In a fleet, writes also come from other nodes, and no statistic counts those. */
    const uint64_t n_writes = count_writes(services);
    if (n_writes == warnings->n_writes_seen && services->settings->fleet_url[0] == '\0')
        return TASK_IDLE;
    warnings->n_writes_seen = n_writes;

    struct findings findings = {0};
    const uint64_t cpu_before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    concerns_scan(services->keyspace, examine, &findings);
    const uint64_t work_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
    log_findings(&findings);
    return max_u64(work_ns * REST_PER_WORK / 1000000, IDLE_INTERVAL_MS);
}

void warnings_start(struct warnings *warnings, const struct services *services)
{
    /* No count matches this one, so what was recovered is looked at once. */
    *warnings = (struct warnings){.services = services, .n_writes_seen = UINT64_MAX};
    task_start(&warnings->task, warn_of_concerns, warnings, IDLE_INTERVAL_MS);
}
