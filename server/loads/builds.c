#include "server/loads/builds.h"

#include <stdlib.h>

#include "server/loads/folding.h"
#include "server/loads/state.h"
#include "server/loads/uploads.h"
#include "server/util/pool.h"
#include "server/util/thread.h"

enum { TICK_MS = 250, MAX_SLOTS = 4, MAX_BACKGROUND_THREADS = 64 };

static enum pace keep_house(void *argument)
{
    struct builds *const builds = argument;
    struct actor actor = {.keyspace = builds->keyspace, .may_block = true};
    uploads_sweep(builds, &actor);
    load_retry_closes(builds, &actor);
    if (actor.committed)
        load_flush(builds->keyspace);

    pthread_mutex_lock(&builds->mutex);
    const bool is_idle = list_is_empty(&builds->uploads) && list_is_empty(&builds->unclosed);
    pthread_mutex_unlock(&builds->mutex);
    return is_idle ? PACE_IDLE : PACE_USUAL;
}

static enum pace fold(void *builds)
{
    return folding_tick(builds) ? PACE_USUAL : PACE_IDLE;
}

struct builds *builds_start(const struct settings *settings, struct keyspace *keyspace)
{
    struct builds *const builds = malloc(sizeof *builds);
    if (builds == NULL)
        return NULL;
    *builds = (struct builds){
        .settings = settings,
        .keyspace = keyspace,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .slot_freed = PTHREAD_COND_INITIALIZER,
        .n_free_slots = (unsigned)min_u64(max_u64(settings->threads / 2, 2), MAX_SLOTS),
        .pool = pool_create(MAX_BACKGROUND_THREADS),
    };
    list_init(&builds->uploads);
    list_init(&builds->unclosed);
    builds->housekeeper = ticker_start("tamis-uploads", TICK_MS, keep_house, builds);
    builds->folder = ticker_start("tamis-folder", TICK_MS, fold, builds);
    if (builds->pool != NULL && builds->housekeeper != NULL && builds->folder != NULL)
        return builds;
    builds_stop(builds);
    builds_destroy(builds);
    return NULL;
}

void builds_stop(struct builds *builds)
{
    if (builds == NULL)
        return;
    ticker_stop(builds->folder);
    ticker_stop(builds->housekeeper);
    pthread_mutex_lock(&builds->mutex);
    struct pool *const pool = builds->pool;
    builds->pool = NULL;
    pthread_mutex_unlock(&builds->mutex);
    pool_destroy(pool);
    keep_house(builds);
}

void builds_destroy(struct builds *builds)
{
    if (builds == NULL)
        return;
    while (!list_is_empty(&builds->unclosed))
        load_destroy(CONTAINER_OF(list_pop(&builds->unclosed), struct load, link));
    free(builds);
}

void builds_report(const struct builds *builds, struct report *report)
{
    report->section(report, "Builds");
    report_gauge(report, "builds_running", "Xor builds in progress.", builds->n_running);
    report_gauge(report, "builds_waiting", "Xor builds waiting for their turn.", builds->n_waiting);
    report_counter(report, "builds_done", "Xor loads and rebuilds published.", builds->n_done);
    report_counter(report, "builds_failed", "Xor loads and rebuilds that failed or lapsed.",
                   builds->n_failed);
    report_counter(report, "builds_cancelled",
                   "Xor loads and rebuilds that were aborted or overtaken, or lost their key.",
                   builds->n_cancelled);
    report_gauge(report, "uploads_open", "Uploads begun and not yet loaded.", builds->n_uploads);
    report_counter(report, "preloads_done", "Files loaded by preload.", builds->n_preloads);
    report_counter(report, "preloads_failed", "Files that preload could not load.",
                   builds->n_failed_preloads);
}
