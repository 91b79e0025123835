#include "server/fleet/visibility.h"

#include <stdlib.h>

#include "server/fleet/lease.h"
#include "server/util/clock.h"

/* A write that has waited this long has the readers looked at, and so on at this interval. */
enum { LOOK_INTERVAL_MS = 50 };

struct watched {
    struct renewal renewal;
    uint64_t first_seen_ms;
};

static int compare_renewals(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct renewal));
}

static struct buffer lapsed_renewals(const struct buffer *watched)
{
    struct buffer lapsed = {0};
    const struct watched *const all = (const void *)watched->data;
    const uint64_t now_ms = clock_steady_ms();
    for (size_t i = 0; i < watched->size / sizeof *all; i++) {
        if (now_ms - all[i].first_seen_ms > LEASE_LAPSE_MS)
            buffer_append(&lapsed, &all[i].renewal, sizeof all[i].renewal);
    }
    return lapsed;
}

/* A renewal that cannot be noted for want of memory is only evicted later. */
static void watch(struct buffer *watched, struct buffer *listed)
{
    struct renewal *const renewals = (void *)listed->data;
    const size_t n_listed = listed->size / sizeof *renewals;
    const size_t n_watched = watched->size / sizeof(struct watched);
    if (n_listed > 0)
        qsort(renewals, n_listed, sizeof *renewals, compare_renewals);
    struct buffer next = {0};
    for (size_t i = 0; i < n_listed; i++) {
        const struct watched fresh = {renewals[i], clock_steady_ms()};
        const struct watched *const known =
            n_watched > 0
                ? bsearch(&fresh, watched->data, n_watched, sizeof fresh, compare_renewals)
                : NULL;
        buffer_append(&next, known != NULL ? known : &fresh, sizeof fresh);
    }
    buffer_fini(watched);
    *watched = next;
}

static bool evict_lapsed(struct visibility *visibility, uint64_t position, struct error *error)
{
    struct buffer lapsed = lapsed_renewals(&visibility->watched);
    struct buffer listed = {0};
    const bool ok =
        lease_list_readers(visibility->connection, position, buffer_bytes(&lapsed), &listed, error);
    if (ok)
        watch(&visibility->watched, &listed);
    buffer_fini(&lapsed);
    buffer_fini(&listed);
    return ok;
}

/* Returns false if it learnt nothing, and did not wait either. */
static bool await_readers(struct visibility *visibility, uint64_t position)
{
    struct error error; /* The follower and the appender report the engine's troubles. */
    struct term_position visible = {0};
    if (!engine_connect(visibility->connection, &error) ||
        !lease_await_readers(visibility->connection, position, LOOK_INTERVAL_MS, &visible, &error))
        return false;
    return visible.term != 0 ? proposals_set_visible(visibility->proposals, visible)
                             : evict_lapsed(visibility, position, &error);
}

static uint64_t run(void *argument)
{
    struct visibility *const visibility = argument;
    for (uint64_t position; (position = proposals_first_unseen(visibility->proposals)) != 0;) {
        if (!await_readers(visibility, position))
            return LOOK_INTERVAL_MS;
    }
    if (*visibility->is_leader && clock_steady_ms() >= visibility->next_sweep_ms) {
        struct error error;
        if (engine_connect(visibility->connection, &error))
            evict_lapsed(visibility, INT64_MAX, &error);
        visibility->next_sweep_ms = clock_steady_ms() + IDLE_INTERVAL_MS / 2;
    }
    return TASK_IDLE;
}

void visibility_start(struct visibility *visibility)
{
    task_start(&visibility->task, run, visibility, TASK_IDLE);
}

void visibility_stop(struct visibility *visibility)
{
    task_stop(&visibility->task);
    buffer_fini(&visibility->watched);
}
