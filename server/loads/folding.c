/* An entry in the overlay takes 30 times the memory of one in the table, and any overlay slows
 * every check. But a rebuild costs as much as a load, however little it folds in. So a filter rests
 * after each, for a multiple of what it cost. */
#include "server/loads/folding.h"

#include "lib/xor/xor.h"
#include "server/loads/build.h"
#include "server/loads/state.h"
#include "server/util/clock.h"

enum {
    VISITS_PER_TICK = 512,

    /* A large overlay may keep the filter rebuilding for a tenth of the time. */
    LARGE_ENTRIES = 4096,
    LARGE_DIVISOR = 1024, /* Of the table's items: half a bit for each. */
    LARGE_REST_FACTOR = 9,

    /* Any other, once it has stopped growing, for a fiftieth. */
    QUIET_MS = 5000,
    QUIET_REST_FACTOR = 49,

    FIRST_BACKOFF_MS = 5000,
    MAX_BACKOFF_MS = 3600 * 1000,
};

static bool needs_folding(const struct builds *builds, const struct entry *entry, uint64_t now_ms)
{
    struct fold_history *const history = &entry->loads->folds;
    const struct filter_info about = filter_describe(entry->filter);
    const uint64_t n_pending = about.pending_adds + about.pending_deletes;
    if (history->changed_ms == 0 || n_pending != history->n_pending) {
        history->n_pending = n_pending;
        history->changed_ms = now_ms;
    }
    /* An open load holds on to writes that are already folded in. If it is being built, and is not
     * just an upload, it is about to replace the table anyway. */
    if (entry->loads->n_open > 0 && (n_pending == 0 || builds->n_running + builds->n_waiting > 0))
        return false;

    const uint64_t rested_ms = now_ms - history->ended_ms;
    if (rested_ms < history->backoff_ms)
        return false;
    if (n_pending >= max_u64(LARGE_ENTRIES, about.capacity / LARGE_DIVISOR))
        return rested_ms >= history->cost_ms * LARGE_REST_FACTOR;
    return now_ms - history->changed_ms >= QUIET_MS &&
           rested_ms >= history->cost_ms * QUIET_REST_FACTOR;
}

static void fold(struct builds *builds, struct actor *actor, const struct entry *chosen)
{
    char key_data[MAX_KEY_SIZE]; /* The entry may go while the rebuild runs. */
    const struct bytes key = {memcpy(key_data, chosen->key, chosen->key_size), chosen->key_size};
    struct load *load = NULL;
    struct build_result result = {0};
    enum status status = load_open(builds, actor, key, true, &load, &result.problem);
    if (status == STATUS_OK) {
        load->is_automatic = true;
        status = build_now(load, actor, &result);
    }

    const struct entry *const entry = keyspace_find(actor, key);
    if (entry != NULL && entry->loads != NULL && status != STATUS_CANCELLED) {
        struct fold_history *const history = &entry->loads->folds;
        history->ended_ms = clock_steady_ms();
        history->cost_ms = result.cost_ms;
        if (status != STATUS_OK)
            history->backoff_ms =
                min_u64(max_u64(2 * history->backoff_ms, FIRST_BACKOFF_MS), MAX_BACKOFF_MS);
    }
    actor_leave(actor);
    load_flush(actor->keyspace);
    actor_enter(actor);
}

bool folding_tick(struct builds *builds)
{
    struct keyspace *const keyspace = builds->keyspace;
    if (keyspace->readiness != READINESS_READY)
        return true;
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    actor_enter(&actor);
    const uint64_t n_filters = catalog_counts(keyspace->catalog).rebuildable;
    bool has_work = n_filters > VISITS_PER_TICK;
    for (uint64_t i = 0; i < min_u64(n_filters, VISITS_PER_TICK) && !keyspace->stopping; i++) {
        const struct entry *const entry = catalog_next_rebuildable(keyspace->catalog);
        if (entry == NULL || !entry_is_visible(entry, actor.now_ms) ||
            xor_overlay_bytes(entry->filter) == 0)
            continue;
        has_work = true;
        if (needs_folding(builds, entry, clock_steady_ms()))
            fold(builds, &actor, entry);
    }
    actor_leave(&actor);
    return has_work;
}
