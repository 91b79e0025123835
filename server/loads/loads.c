#include "server/loads/loads.h"

#include <stdlib.h>

#include "server/loads/maintenance.h"

enum { INTERVAL_MS = 250, MAX_SLOTS = 4, MAX_ASYNC_THREADS = 64 };

/* It looks for cancelled builds too, since no change tells of a keyspace that is replaced whole. */
static uint64_t sweep(void *argument)
{
    struct loads *const loads = argument;
    outbox_sweep(&loads->outbox, loads->settings->xf_upload_timeout_s * 1000);
    struct actor actor = {.keyspace = loads->keyspace, .may_block = true};
    keyspace_enter(&actor);
    registry_cancel_builds(loads, &actor);
    registry_sweep(loads, &actor, LOAD_ANY);
    keyspace_leave(&actor);
    if (actor.committed)
        registry_flush(loads);

    pthread_mutex_lock(&loads->mutex);
    const bool is_idle = list_is_empty(&loads->list);
    pthread_mutex_unlock(&loads->mutex);
    return is_idle ? TASK_IDLE : INTERVAL_MS;
}

static uint64_t fold(void *loads)
{
    return maintenance_fold(loads) ? INTERVAL_MS : TASK_IDLE;
}

static void observe(struct load_observer *observer, const struct actor *actor,
                    const struct change *change, const struct change_result *result)
{
    struct loads *const loads = CONTAINER_OF(observer, struct loads, observer);
    if (change != NULL && change->type == CHANGE_PUBLISH)
        history_note_publish(&loads->histories, keyspace_find_any(actor, change->key),
                             result->was_rebuild);
    if (change != NULL && change->type == CHANGE_PUBLISH && !result->was_rebuild)
        declared_note_success(declared_find(&loads->declared, change->key));
    if (change != NULL && change->type == CHANGE_OPEN)
        maintenance_merge(loads, keyspace_find_any(actor, change->key));
    registry_cancel_builds(loads, actor);
}

struct loads *loads_create(const struct settings *settings, struct keyspace *keyspace,
                           struct error *error)
{
    struct loads *const loads = malloc(sizeof *loads);
    if (loads == NULL) {
        succeeded(STATUS_NOMEM, error);
        return NULL;
    }
    *loads = (struct loads){
        .settings = settings,
        .keyspace = keyspace,
        .observer = {observe},
        .histories = {.mutex = PTHREAD_MUTEX_INITIALIZER, .budget = keyspace_budget(keyspace)},
        .async_builds = {.max_running = MAX_ASYNC_THREADS},
        .merges = {.max_running = 1},
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .n_free_slots = (unsigned)min_u64(max_u64(settings->threads / 2, 2), MAX_SLOTS),
        .may_go_ahead = PTHREAD_COND_INITIALIZER,
    };
    if (!declared_init(&loads->declared, loads, settings, error)) {
        declared_fini(&loads->declared);
        free(loads);
        return NULL;
    }
    list_init(&loads->list);
    outbox_init(&loads->outbox, keyspace, settings->dir);
    keyspace_observe_loads(keyspace, &loads->observer);
    task_start(&loads->sweeper, sweep, loads, TASK_IDLE);
    task_start(&loads->folder, fold, loads, INTERVAL_MS);
    return loads;
}

void loads_interrupt(struct loads *loads)
{
    if (loads != NULL)
        registry_cancel_builds(loads, NULL);
}

void loads_destroy(struct loads *loads)
{
    if (loads == NULL)
        return;
    task_stop(&loads->folder);
    task_stop(&loads->sweeper);
    job_queue_drain(&loads->async_builds);
    job_queue_drain(&loads->merges);
    sweep(loads);
    keyspace_observe_loads(loads->keyspace, NULL);
    outbox_fini(&loads->outbox);
    declared_fini(&loads->declared);
    free(loads);
}

void loads_report(struct loads *loads, struct report *report)
{
    uint64_t dump_bytes = 0;
    pthread_mutex_lock(&loads->mutex);
    const uint64_t n_uploads = registry_count(loads, LOAD_UPLOAD, NULL);
    const uint64_t n_dumps = registry_count(loads, LOAD_DUMP, &dump_bytes);
    pthread_mutex_unlock(&loads->mutex);

    report->section(report, "Builds");
    report_gauge(report, "builds_running", "Xor builds in progress.", loads->n_running);
    report_gauge(report, "builds_waiting", "Xor builds waiting for their turn.", loads->n_waiting);
    report_counter(report, "builds_done", "Xor loads and rebuilds published.", loads->n_done);
    report_counter(report, "builds_failed", "Xor loads and rebuilds that failed or lapsed.",
                   loads->n_failed);
    report_counter(report, "builds_cancelled",
                   "Xor loads and rebuilds that were aborted or overtaken, or lost their key.",
                   loads->n_cancelled);
    report_gauge(report, "uploads_open", "Uploads begun and not yet loaded.", n_uploads);
    report_counter(report, "preloads_done", "Files loaded by preload.", loads->n_preloads);
    report_counter(report, "preloads_failed", "Files that preload could not load.",
                   loads->n_failed_preloads);

    report->section(report, "Dumps");
    report_gauge(report, "incoming_dumps", "Dumps that LOADCHUNK has begun and not ended.",
                 n_dumps);
    report_gauge(report, "incoming_dump_bytes", "The size that those dumps announced.", dump_bytes);
    report_gauge(report, "outgoing_dumps", "Dumps that SCANDUMP has begun and not ended.",
                 loads->outbox.n_open);
    report_gauge(report, "outgoing_dump_bytes", "The size of those dumps.", loads->outbox.bytes);
}
