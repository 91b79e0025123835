/* Two threads share a large build. One of low priority makes the table and holds nothing that
 * anyone waits for. The caller's, of normal priority, waits for it and then commits, because a
 * starved thread in a pause would stall the whole server. */
#include "server/loads/build.h"

#include <inttypes.h>
#include <unistd.h>

#include "server/loads/work.h"
#include "server/util/clock.h"
#include "server/util/log.h"
#include "server/util/spool.h"
#include "server/util/thread.h"

enum {
    MAX_WAITING = 1024,
    NICENESS = 10, /* A tenth of a contended core, so that a busy server still gets its builds. */
};

#define NO_THREAD "cannot start a thread for the build"

bool build_require_kept(const struct entry *entry, struct error *error)
{
    return entry_kept(entry) != NULL ||
           FAIL_AS(error, STATUS_UNSUPPORTED,
                   "a rebuild needs the set's hashes, and this filter %s; load it with KEEP",
                   filter_describe(entry->filter).spec.keep_hashes
                       ? "arrived without them (it was restored, imported or built elsewhere)"
                       : "does not keep them (NOKEEP)");
}

/* While a rebuild is open, the filter's table is the one that it began from. */
static bool find_source(struct build_work *work, const struct actor *actor)
{
    const struct entry *const entry = load_entry(work->load, actor);
    if (entry == NULL)
        return load_succeeded(STATUS_CANCELLED, work->error);
    if (work->load->is_rebuild) {
        if (!build_require_kept(entry, work->error))
            return false;
        work->old_kept = spool_retain(entry_kept(entry));
    } else if (work->load->keeps_adds) {
        work->recent_from = load_marks_recent_epoch(&entry->loads->marks, work->load->began_ms);
    } else {
        return true;
    }
    work->old = filter_retain(entry->filter);
    work->since = entry_find_load(entry, work->load->token)->epoch;
    return true;
}

/* Returns false if the load is cancelled first. */
static bool await_slot(const struct load *load)
{
    struct loads *const loads = load->loads;
    pthread_mutex_lock(&loads->mutex);
    while (loads->n_free_slots == 0 && !load->is_cancelled)
        pthread_cond_wait(&loads->may_go_ahead, &loads->mutex);
    const bool has_slot = !load->is_cancelled;
    loads->n_free_slots -= has_slot;
    pthread_mutex_unlock(&loads->mutex);
    return has_slot;
}

static void free_slot(struct loads *loads)
{
    pthread_mutex_lock(&loads->mutex);
    loads->n_free_slots++;
    pthread_cond_broadcast(&loads->may_go_ahead);
    pthread_mutex_unlock(&loads->mutex);
}

/* The thread is the build's own, since a worker could not raise its priority again. */
static void *work_at_low_priority(void *work)
{
    /* On Linux this affects only the calling thread. If it is forbidden, the build still runs. */
    const int niceness = nice(NICENESS);
    (void)niceness;
    build_work_run(work);
    return NULL;
}

static void work_on_own_thread(struct build_work *work)
{
    pthread_t thread;
    if (thread_start(&thread, "tamis-build", work_at_low_priority, work))
        pthread_join(thread, NULL);
    else
        error_set(work->error, STATUS_NOMEM, NO_THREAD);
}

static bool publish(struct build_work *work, struct actor *actor, uint64_t build_ms,
                    struct build_result *result)
{
    const struct load *const load = work->load;
    const struct entry *const entry = load_entry(load, actor);
    if (entry != NULL) {
        struct history *const history = history_lock(&load->loads->histories, entry);
        history->last_build_ms = build_ms;
        history->last_build_attempts = work->attempts;
        history_unlock(&load->loads->histories);
    }
    if (!work->has_succeeded)
        return false;
    if (entry == NULL || keyspace_is_stopping(actor->keyspace))
        return load_succeeded(STATUS_CANCELLED, work->error);
    const uint64_t n_items = filter_describe(work->built).items;
    if (load->refuses_shrink && !entry->is_placeholder &&
        !load_check_shrink(entry->filter, work->n_source_items - load->has_empty_item, work->error))
        return false;

    const struct change change = {.type = CHANGE_PUBLISH,
                                  .flags = load->keeps_adds ? CHANGE_KEEP_ADDS : 0,
                                  .key = load->key,
                                  .token = load->token,
                                  .began_ms = entry_n_marks(entry) > 0 ? load->began_ms : 0,
                                  .filter = work->built,
                                  .kept = work->kept};
    const uint64_t start_ms = clock_steady_ms();
    if (!load_succeeded(keyspace_commit(actor, &change, NULL), work->error))
        return false;
    *result = (struct build_result){n_items, work->cpu_ms + clock_steady_ms() - start_ms};
    log_message(
        load->is_fold ? LOG_VERBOSE : LOG_NOTICE, "%s %s with %" PRIu64 " items in %" PRIu64 " ms",
        load->is_rebuild ? "rebuilt" : "loaded", printable(load->key).text, n_items, build_ms);
    return true;
}

/* A small build neither queues behind large ones nor is worth a thread. */
static bool run(struct build_work *work, struct actor *actor, struct build_result *result)
{
    struct loads *const loads = work->load->loads;
    const bool is_small = build_work_is_small(work);
    registry_set_phase(work->load, PHASE_BUILDING);
    keyspace_leave(actor);
    loads->n_waiting++;
    const bool has_turn = is_small || await_slot(work->load);
    loads->n_running += has_turn;
    loads->n_waiting--;

    const uint64_t start_ms = clock_steady_ms();
    if (is_small) {
        build_work_run(work);
    } else if (has_turn) {
        work_on_own_thread(work);
        free_slot(loads);
    }
    const uint64_t build_ms = clock_steady_ms() - start_ms;
    keyspace_enter(actor);
    if (!has_turn)
        return load_succeeded(STATUS_CANCELLED, work->error);
    const bool is_published = publish(work, actor, build_ms, result);
    loads->n_done += is_published;
    loads->n_running--;
    return is_published;
}

bool build_now(struct load *load, struct actor *actor, struct build_result *result,
               struct error *error)
{
    struct build_work work = {.load = load, .error = error};
    const bool is_published = find_source(&work, actor) && run(&work, actor, result);
    keyspace_leave(actor);
    build_work_fini(&work);
    keyspace_enter(actor);
    if (is_published) {
        registry_end(load, actor);
        return true;
    }
    if (error->status == STATUS_CANCELLED && keyspace_is_stopping(actor->keyspace))
        error_set(error, STATUS_CANCELLED, "the load was cancelled: the server is stopping");
    load_abandon(load, actor, error);
    return false;
}

static void run_in_background(struct job *job)
{
    struct load *const load = CONTAINER_OF(job, struct load, job);
    struct loads *const loads = load->loads;
    struct actor actor = {.keyspace = loads->keyspace, .may_block = true};
    keyspace_enter(&actor);
    loads->n_waiting--;
    const bool is_published =
        build_now(load, &actor, &(struct build_result){0}, &(struct error){0});
    (void)is_published; /* An asynchronous load has no caller; its failure is in last_error. */
    keyspace_leave(&actor);
    registry_flush(loads);
}

bool build_later(struct load *load, struct actor *actor, struct error *error)
{
    struct loads *const loads = load->loads;
    load->job.run = run_in_background;
    if (loads->n_waiting++ >= MAX_WAITING)
        error_set(error, STATUS_RANGE, "at most %d builds may wait for their turn", MAX_WAITING);
    else if (!job_submit(&loads->async_builds, &load->job))
        error_set(error, STATUS_NOMEM, NO_THREAD);
    else
        return true;
    loads->n_waiting--;
    load_abandon(load, actor, error);
    return false;
}
