#include "server/metrics/concerns.h"

enum { FILTERS_PER_SLICE = 64 };

/* Estimates wander, and an Xor filter's lies a hair above its rate. */
#define ERROR_RATE_MARGIN 1.1

unsigned concerns_of(const struct filter_info *about)
{
    const bool errs = about->estimated_error_rate > about->spec.error_rate * ERROR_RATE_MARGIN;
    const bool is_nearly_full = about->is_fixed && about->items * 10 >= about->capacity * 9;
    return (about->has_grown ? CONCERN_OUTGROWN : 0U) |
           (is_nearly_full ? CONCERN_NEARLY_FULL : 0U) | (errs ? CONCERN_ERROR_RATE : 0U);
}

struct scan {
    struct actor actor;
    filter_visitor *visit;
    void *context;
};

static void visit_entry(void *context, struct entry *entry)
{
    const struct scan *const scan = context;
    if (entry->filter == NULL || !entry_is_visible(entry, scan->actor.now_ms))
        return;
    const struct filter_info about = filter_describe(entry->filter);
    scan->visit(scan->context, entry, &about);
}

void concerns_scan(struct keyspace *keyspace, filter_visitor *visit, void *context)
{
    struct scan scan = {{.keyspace = keyspace, .may_block = true}, visit, context};
    uint64_t cursor = 0;
    do {
        keyspace_enter(&scan.actor);
        if (scan.actor.readiness != READINESS_LOADING)
            cursor = keyspace_scan(&scan.actor, cursor, FILTERS_PER_SLICE, visit_entry, &scan);
        keyspace_leave(&scan.actor);
    } while (cursor != 0 && !keyspace_is_stopping(keyspace));
}
