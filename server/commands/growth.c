#include "server/commands/growth.h"

#include <inttypes.h>

#include "server/commands/stats.h"
#include "server/util/clock.h"
#include "server/util/log.h"

enum { WARNING_INTERVAL_MS = 10 * 1000 };

static bool may_warn(struct stats *stats)
{
    const uint64_t now_ms = clock_steady_ms();
    uint64_t next_ms = stats->next_growth_warning_ms;
    return now_ms >= next_ms &&
           atomic_compare_exchange_strong(&stats->next_growth_warning_ms, &next_ms,
                                          now_ms + WARNING_INTERVAL_MS);
}

static void note_refusal(const struct call *call, struct bytes key, size_t n_items,
                         bool lacks_memory)
{
    const struct entry *const entry = keyspace_find_any(call->actor, key);
    if (entry == NULL || entry->filter == NULL)
        return;
    const struct filter_info about = filter_describe(entry->filter);
    if (!lacks_memory && about.spec.expansion == 0)
        return; /* It was made not to grow, and metrics/warnings.c has reported it. */

    struct stats *const stats = call->services->stats;
    stats->n_growth_refusals += n_items;
    if (may_warn(stats))
        log_message(LOG_WARNING,
                    "filter %s was refused room to grow, so writes to it fail: %s. It holds "
                    "%" PRIu64 " items in %" PRIu64 " bytes, and used_memory is %" PRIu64,
                    printable(key).text,
                    lacks_memory ? "there is not enough memory within maxmemory"
                                 : "it is as large as its parameters allow",
                    about.items, about.bytes,
                    (uint64_t)keyspace_budget(call->actor->keyspace)->used);
}

void growth_note_write(const struct call *call, struct bytes key, enum status status,
                       const uint8_t *outcomes, size_t n_items)
{
    size_t n_refused = status == STATUS_NOMEM ? n_items : 0;
    for (size_t i = 0; status == STATUS_OK && i < n_items; i++)
        n_refused += outcomes[i] > OUTCOME_YES;
    if (n_refused > 0)
        note_refusal(call, key, n_refused,
                     status == STATUS_NOMEM || memchr(outcomes, OUTCOME_NOMEM, n_items) != NULL);
}
