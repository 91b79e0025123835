/* Two threads share a large build. One of low priority makes the table and holds nothing that
 * anyone waits for. The caller's, of normal priority, watches for cancellation and then commits:
 * a starved thread in a pause would stall the whole server. */
#include "server/loads/build.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/xor/xor.h"
#include "server/loads/state.h"
#include "server/loads/work.h"
#include "server/util/clock.h"
#include "server/util/log.h"
#include "server/util/pool.h"
#include "server/util/spool.h"
#include "server/util/thread.h"

enum {
    POLL_MS = 20,
    MAX_WAITING = 1024,
    NICENESS = 10, /* A tenth of a contended core, so that a busy server still gets its builds. */
};

enum status build_explain_unkept(const struct filter *filter, struct problem *problem)
{
    problem_set(problem, "a rebuild needs the set's hashes, and this filter %s; load it with KEEP",
                filter_describe(filter).spec.keep_hashes
                    ? "arrived without them (it was restored, imported or built elsewhere)"
                    : "does not keep them (NOKEEP)");
    return STATUS_UNSUPPORTED;
}

/* While a rebuild is open, the filter's table is the one that it began from. */
static enum status find_source(struct build_work *work, const struct actor *actor)
{
    const struct entry *const entry = load_entry(work->load, actor);
    if (entry == NULL)
        return load_explain(STATUS_CANCELLED, &work->problem);
    if (!work->load->is_rebuild)
        return STATUS_OK;
    if (entry->loads->kept == NULL)
        return build_explain_unkept(entry->filter, &work->problem);
    work->old = filter_retain(entry->filter);
    work->old_kept = spool_retain(entry->loads->kept);
    work->since = entry_find_load(entry, work->load->token)->epoch;
    return STATUS_OK;
}

static bool is_wanted(const struct load *load, struct actor *actor)
{
    actor_enter(actor);
    const bool wanted = !actor->keyspace->stopping && load_entry(load, actor) != NULL;
    actor_leave(actor);
    return wanted;
}

static bool take_slot(struct builds *builds)
{
    pthread_mutex_lock(&builds->mutex);
    if (builds->n_free_slots == 0)
        thread_wait_ms(&builds->slot_freed, &builds->mutex, POLL_MS);
    const bool taken = builds->n_free_slots > 0;
    builds->n_free_slots -= taken;
    pthread_mutex_unlock(&builds->mutex);
    return taken;
}

static void free_slot(struct builds *builds)
{
    pthread_mutex_lock(&builds->mutex);
    builds->n_free_slots++;
    pthread_cond_signal(&builds->slot_freed);
    pthread_mutex_unlock(&builds->mutex);
}

static bool await_slot(const struct load *load, struct actor *actor)
{
    while (is_wanted(load, actor)) {
        if (take_slot(load->builds))
            return true;
    }
    return false;
}

static void *work_gently(void *work)
{
    /* On Linux this is the thread's alone. Where it is forbidden the build is no less right. */
    const int niceness = nice(NICENESS);
    (void)niceness;
    build_work_run(work);
    return NULL;
}

static bool join_soon(pthread_t thread)
{
    const uint64_t deadline_ms = clock_wall_ms() + POLL_MS;
    const struct timespec deadline = {(time_t)(deadline_ms / 1000),
                                      (long)(deadline_ms % 1000 * 1000000)};
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

static void supervise(struct build_work *work, struct actor *actor)
{
    pthread_t thread;
    if (!thread_start(&thread, "tamis-build", work_gently, work)) {
        work->status = STATUS_NOMEM;
        problem_set(&work->problem, "cannot start a thread for the build");
        return;
    }
    while (!join_soon(thread)) {
        if (!is_wanted(work->load, actor))
            work->cancel = true;
    }
}

static enum status publish(struct build_work *work, struct actor *actor, uint64_t build_ms,
                           struct build_result *result)
{
    const struct load *const load = work->load;
    actor_pause(actor);
    const struct entry *const entry = load_entry(load, actor);
    if (entry != NULL) {
        entry->loads->last_build_ms = build_ms;
        entry->loads->last_build_attempts = work->attempts;
        if (work->status == STATUS_OK && load->refuses_shrink && !entry->is_placeholder) {
            const uint64_t n_new = filter_describe(work->built).items - load->has_empty_item;
            work->status = load_check_shrink(entry->filter, n_new, &work->problem);
        }
    }
    const bool wanted = entry != NULL && !actor->keyspace->stopping;
    actor_yield(actor);
    if (work->status != STATUS_OK)
        return work->status;

    const struct change change = {.type = CHANGE_PUBLISH,
                                  .key = load->key,
                                  .token = load->token,
                                  .filter = work->built,
                                  .kept = work->kept};
    const uint64_t start_ms = clock_steady_ms();
    const enum status status = wanted ? keyspace_commit(actor, &change, NULL) : STATUS_CANCELLED;
    if (status != STATUS_OK)
        return load_explain(status, &work->problem);
    result->n_items = filter_describe(work->built).items;
    result->cost_ms = work->cpu_ms + clock_steady_ms() - start_ms;
    log_message(load->is_automatic ? LOG_VERBOSE : LOG_NOTICE,
                "%s %s with %" PRIu64 " items in %" PRIu64 " ms",
                load->is_rebuild ? "rebuilt" : "loaded", printable(load->key).text, result->n_items,
                build_ms);
    return STATUS_OK;
}

/* A small build neither queues behind large ones nor is worth a thread. */
static enum status run(struct build_work *work, struct actor *actor, struct build_result *result)
{
    struct builds *const builds = work->load->builds;
    const bool is_small = build_work_is_small(work);
    actor_leave(actor);
    builds->n_waiting++;
    const bool has_turn = is_small || await_slot(work->load, actor);
    builds->n_running += has_turn;
    builds->n_waiting--;
    if (!has_turn)
        return load_explain(STATUS_CANCELLED, &work->problem);

    const uint64_t start_ms = clock_steady_ms();
    if (is_small) {
        build_work_run(work);
    } else {
        supervise(work, actor);
        free_slot(builds);
    }
    const enum status status = publish(work, actor, clock_steady_ms() - start_ms, result);
    builds->n_done += status == STATUS_OK;
    builds->n_running--;
    return status;
}

enum status build_now(struct load *load, struct actor *actor, struct build_result *result)
{
    struct build_work work = {.load = load};
    enum status status = find_source(&work, actor);
    if (status == STATUS_OK)
        status = run(&work, actor, result);
    actor_leave(actor);
    build_work_fini(&work);
    actor_enter(actor);
    if (status == STATUS_OK) {
        load_destroy(load);
        return STATUS_OK;
    }
    result->problem = work.problem;
    if (status == STATUS_CANCELLED && actor->keyspace->stopping)
        problem_set(&result->problem, "the load was cancelled: the server is stopping");
    load_abandon(load, actor, status, &result->problem);
    return status;
}

struct background {
    struct job job;
    struct load *load;
};

static void run_in_background(struct job *job)
{
    struct background *const background = CONTAINER_OF(job, struct background, job);
    struct load *const load = background->load;
    free(background);
    struct actor actor = {.keyspace = load->builds->keyspace, .may_block = true};
    struct build_result result;
    actor_enter(&actor);
    load->builds->n_waiting--;
    const enum status status = build_now(load, &actor, &result);
    (void)status; /* Nobody is listening, and build_now has left word. */
    actor_leave(&actor);
    load_flush(actor.keyspace);
}

static enum status submit(struct builds *builds, struct job *job, struct problem *problem)
{
    enum status status = STATUS_OK;
    pthread_mutex_lock(&builds->mutex);
    if (builds->n_waiting++ >= MAX_WAITING) {
        status = STATUS_RANGE;
        problem_set(problem, "at most %d builds may wait for their turn", MAX_WAITING);
    } else if (builds->pool == NULL || !pool_submit(builds->pool, job)) {
        status = STATUS_NOMEM;
        problem_set(problem, "cannot start a thread for the build");
    }
    builds->n_waiting -= status != STATUS_OK;
    pthread_mutex_unlock(&builds->mutex);
    return status;
}

enum status build_later(struct load *load, struct actor *actor, struct problem *problem)
{
    struct background *const background = malloc(sizeof *background);
    enum status status = STATUS_NOMEM;
    if (background != NULL) {
        *background = (struct background){.job.run = run_in_background, .load = load};
        status = submit(load->builds, &background->job, problem);
    } else {
        load_explain(status, problem);
    }
    if (status != STATUS_OK) {
        free(background);
        load_abandon(load, actor, status, problem);
    }
    return status;
}
