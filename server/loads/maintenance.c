#include "server/loads/maintenance.h"

#include <stdlib.h>

#include "lib/overlay.h"
#include "server/loads/build.h"
#include "server/util/clock.h"

/* An entry in the overlay takes 30 times the memory of one in the table, and any overlay slows
 * every check. But a rebuild costs as much as a load, however little it folds in. So each fold is
 * followed by a delay, which is a multiple of what it cost. */
enum {
    FILTERS_PER_VISIT = 512,

    /* A large overlay may keep the filter rebuilding for a tenth of the time. */
    LARGE_ENTRIES = 4096,
    LARGE_DIVISOR = 1024, /* An overlay of 1/1024 of the items costs half a bit an item. */
    LARGE_DELAY_FACTOR = 9,

    /* A smaller one is folded once it has stopped growing, for a fiftieth of the time. */
    QUIET_MS = 5000,
    QUIET_DELAY_FACTOR = 49,

    FIRST_BACKOFF_MS = 5000,
    MAX_BACKOFF_MS = 3600 * 1000,
};

/* A new table starts with no history, whoever built it. */
static struct fold_history *lock_folds(struct loads *loads, const struct entry *entry)
{
    const uint64_t generation = entry->filter->ops->overlay->generation(entry->filter);
    struct fold_history *const history = &history_lock(&loads->histories, entry)->folds;
    if (history->generation != generation)
        *history = (struct fold_history){.generation = generation};
    return history;
}

static bool needs_folding(struct loads *loads, const struct entry *entry, uint64_t now_ms)
{
    const struct filter_info about = filter_describe(entry->filter);
    const uint64_t n_pending = about.pending_adds + about.pending_deletes;
    struct fold_history *const stored = lock_folds(loads, entry);
    if (stored->changed_ms == 0 || n_pending != stored->n_pending) {
        stored->n_pending = n_pending;
        stored->changed_ms = now_ms;
    }
    const struct fold_history history = *stored;
    history_unlock(&loads->histories);

    /* An open load keeps writes in the overlay even once they are folded in. If it is being built,
     * it is about to replace the table anyway. */
    if (entry_n_open_loads(entry) > 0 &&
        (n_pending == 0 || loads->n_running + loads->n_waiting > 0))
        return false;

    const uint64_t elapsed_ms = now_ms - history.ended_ms;
    if (elapsed_ms < history.backoff_ms)
        return false;
    if (n_pending >= max_u64(LARGE_ENTRIES, about.capacity / LARGE_DIVISOR))
        return elapsed_ms >= history.cost_ms * LARGE_DELAY_FACTOR;
    return now_ms - history.changed_ms >= QUIET_MS &&
           elapsed_ms >= history.cost_ms * QUIET_DELAY_FACTOR;
}

static void fold(struct loads *loads, struct actor *actor, const struct entry *chosen)
{
    char key_data[MAX_KEY_SIZE]; /* The entry may go while the rebuild runs. */
    const struct bytes key = {memcpy(key_data, chosen->key, chosen->key_size), chosen->key_size};
    struct build_result result = {0};
    struct error error;
    struct load *const load = load_begin(loads, actor, key, true, &error);
    if (load != NULL)
        load->is_fold = true;
    const bool is_folded = load != NULL && build_now(load, actor, &result, &error);

    const struct entry *const entry = keyspace_find(actor, key);
    if (entry != NULL && entry_kept(entry) != NULL &&
        (is_folded || error.status != STATUS_CANCELLED)) {
        struct fold_history *const history = lock_folds(loads, entry);
        history->ended_ms = clock_steady_ms();
        history->cost_ms = result.cost_ms;
        if (!is_folded)
            history->backoff_ms =
                min_u64(max_u64(2 * history->backoff_ms, FIRST_BACKOFF_MS), MAX_BACKOFF_MS);
        history_unlock(&loads->histories);
    }
    keyspace_leave(actor);
    registry_flush(loads);
    keyspace_enter(actor);
}

/* An overlay with no pending writes is still worth a fold, which frees it, unless it is remembered.
 */
static bool can_fold(const struct entry *entry)
{
    if (entry_n_marks(entry) == 0)
        return entry->filter->ops->overlay->bytes(entry->filter) > 0;
    const struct filter_info about = filter_describe(entry->filter);
    return about.pending_adds + about.pending_deletes > 0;
}

bool maintenance_fold(struct loads *loads)
{
    struct keyspace *const keyspace = loads->keyspace;
    if (keyspace_readiness(keyspace) != READINESS_READY)
        return true;
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    keyspace_enter(&actor);
    const uint64_t n_filters = keyspace_n_rebuildable(&actor);
    bool has_work = n_filters > FILTERS_PER_VISIT;
    for (uint64_t i = 0;
         i < min_u64(n_filters, FILTERS_PER_VISIT) && !keyspace_is_stopping(keyspace); i++) {
        const struct entry *const entry = keyspace_next_rebuildable(&actor);
        if (entry == NULL || !entry_is_visible(entry, actor.now_ms) || !can_fold(entry))
            continue;
        has_work = true;
        if (needs_folding(loads, entry, clock_steady_ms()))
            fold(loads, &actor, entry);
    }
    keyspace_leave(&actor);
    return has_work;
}

struct merging {
    struct job job;
    struct keyspace *keyspace;
    size_t key_size;
    char key[];
};

/* NULL unless there is an entry, and its filter has an overlay. */
static const struct overlay_ops *overlay_of(const struct entry *entry)
{
    return entry != NULL && entry->filter != NULL ? entry->filter->ops->overlay : NULL;
}

/* Merges one pair outside the gate, and swaps it in during a pause. Returns whether it did. */
static bool merge_pair(struct keyspace *keyspace, struct bytes key)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    struct overlay_merge merge;
    keyspace_enter(&actor);
    const struct entry *entry = keyspace_find_any(&actor, key);
    const struct overlay_ops *const ops = overlay_of(entry);
    const bool is_planned =
        ops != NULL && ops->merge_init(&merge, entry->filter, entry_oldest_epoch(entry),
                                       entry_last_mark(entry).epoch);
    keyspace_leave(&actor);
    if (!is_planned)
        return false;

    struct filter *merged = NULL;
    if (ops->merge_run(&merge, keyspace_stop_flag(keyspace)) == STATUS_OK) {
        keyspace_pause(&actor);
        entry = keyspace_find_any(&actor, key);
        if (overlay_of(entry) == ops &&
            ops->merge_apply(&merge, entry->filter, &merged) == STATUS_OK)
            keyspace_swap_filter(&actor, key, merged);
        keyspace_resume(&actor);
    }
    ops->merge_fini(&merge);
    return merged != NULL;
}

static void run_merging(struct job *job)
{
    struct merging *const merging = CONTAINER_OF(job, struct merging, job);
    while (merge_pair(merging->keyspace, (struct bytes){merging->key, merging->key_size}))
        continue;
    free(merging);
}

void maintenance_merge(struct loads *loads, const struct entry *entry)
{
    const struct overlay_ops *const ops = overlay_of(entry);
    if (ops == NULL ||
        !ops->needs_merge(entry->filter, entry_oldest_epoch(entry), entry_last_mark(entry).epoch))
        return;
    struct merging *const merging = malloc(sizeof *merging + entry->key_size);
    if (merging == NULL)
        return;
    *merging = (struct merging){{.run = run_merging}, loads->keyspace, entry->key_size};
    memcpy(merging->key, entry->key, entry->key_size);
    if (!job_submit(&loads->merges, &merging->job))
        free(merging);
}
