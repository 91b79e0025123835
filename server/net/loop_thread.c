#include "server/net/loop_thread.h"

#include <stdlib.h>

#include "server/keyspace/keyspace.h"
#include "server/net/connection.h"
#include "server/util/thread.h"

enum { SWEEP_MS = 1000, STOPPING_SWEEP_MS = 10, GRACE_MS = 1000 };

static struct connection *pop_queued(struct link *list)
{
    return CONTAINER_OF(list_pop(list), struct connection, queue_link);
}

/* `visit` may close the connection, which stays listed until a later callback frees it. */
static void for_each_connection(struct loop *loop, void (*visit)(struct connection *))
{
    for (struct link *link = loop->connections.next; link != &loop->connections; link = link->next)
        visit(CONTAINER_OF(link, struct connection, loop_link));
}

/* One flush of the journal covers every connection that wrote in this turn. */
static void flush_journal(struct loop *loop)
{
    if (list_is_empty(&loop->unflushed))
        return;
    struct recorder *const recorder = keyspace_recorder(loop->services->keyspace);
    const uint64_t position = recorder->flush(recorder);
    while (!list_is_empty(&loop->unflushed))
        connection_flushed(CONTAINER_OF(list_pop(&loop->unflushed), struct connection, flush_link),
                           position);
}

/* Those that need a later sync list themselves again. */
static void release_synced(struct loop *loop)
{
    struct link unsynced;
    list_take(&unsynced, &loop->unsynced);
    loop->awaits_sync = false;
    while (!list_is_empty(&unsynced))
        connection_synced(CONTAINER_OF(list_pop(&unsynced), struct connection, sync_link));
}

static void close_handles(struct loop *loop)
{
    if (loop->awaits_sync && waiter_cancel(&loop->sync_waiter))
        loop->awaits_sync = false;
    pthread_mutex_lock(&loop->mutex);
    loop->closed = true;
    pthread_mutex_unlock(&loop->mutex);
    uv_close((uv_handle_t *)&loop->wake, NULL);
    uv_close((uv_handle_t *)&loop->turn_end, NULL);
    uv_close((uv_handle_t *)&loop->busy, NULL);
    uv_close((uv_handle_t *)&loop->sweep, NULL);
}

static void on_turn_end(uv_check_t *check)
{
    struct loop *const loop = CONTAINER_OF(check, struct loop, turn_end);
    struct link runnable;
    list_take(&runnable, &loop->runnable);
    loop->turn++;
    while (!list_is_empty(&runnable))
        connection_resume(pop_queued(&runnable));
    flush_journal(loop);

    if (loop->stopping && list_is_empty(&loop->connections))
        close_handles(loop);
    else if (list_is_empty(&loop->runnable))
        uv_idle_stop(&loop->busy);
}

static void on_sweep(uv_timer_t *timer)
{
    struct loop *const loop = CONTAINER_OF(timer, struct loop, sweep);
    if (!loop->stopping)
        for_each_connection(loop, connection_enforce_limits);
    else if (uv_now(&loop->uv) < loop->grace_end_ms)
        for_each_connection(loop, connection_advance); /* No event tells of an acknowledgement. */
    else
        for_each_connection(loop, connection_close);
}

static void on_wake(uv_async_t *async)
{
    struct loop *const loop = CONTAINER_OF(async, struct loop, wake);
    struct link arrivals;
    pthread_mutex_lock(&loop->mutex);
    list_take(&arrivals, &loop->arrivals);
    const bool asked_to_stop = loop->asked_to_stop;
    const bool has_killed = loop->has_killed;
    const bool has_synced = loop->has_synced;
    loop->has_killed = loop->has_synced = false;
    pthread_mutex_unlock(&loop->mutex);
    if (has_synced)
        release_synced(loop);
    while (!list_is_empty(&arrivals))
        connection_arrive(pop_queued(&arrivals));
    if (has_killed)
        for_each_connection(loop, connection_close_if_killed);

    if (asked_to_stop && !loop->stopping) {
        loop->stopping = true;
        loop->grace_end_ms = uv_now(&loop->uv) + GRACE_MS;
        uv_timer_start(&loop->sweep, on_sweep, STOPPING_SWEEP_MS, STOPPING_SWEEP_MS);
        for_each_connection(loop, connection_advance);
    }
}

static void *run(void *argument)
{
    struct loop *const loop = argument;
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    return NULL;
}

static void close_and_destroy(struct loop *loop)
{
    close_handles(loop);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    loop_destroy(loop);
}

struct loop *loop_start(const struct services *services, struct stats_shard *stats,
                        struct stats_shard *worker_stats)
{
    struct loop *const loop = calloc(1, sizeof *loop);
    if (loop == NULL || uv_loop_init(&loop->uv) != 0) {
        free(loop);
        return NULL;
    }
    if (uv_async_init(&loop->uv, &loop->wake, on_wake) != 0) {
        loop_destroy(loop);
        return NULL;
    }
    loop->services = services;
    loop->stats = stats;
    loop->worker_stats = worker_stats;
    loop->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    list_init(&loop->connections);
    list_init(&loop->runnable);
    list_init(&loop->unflushed);
    list_init(&loop->unsynced);
    list_init(&loop->sync_waiter.link);
    list_init(&loop->arrivals);
    uv_check_init(&loop->uv, &loop->turn_end);
    uv_check_start(&loop->turn_end, on_turn_end);
    uv_idle_init(&loop->uv, &loop->busy);
    uv_timer_init(&loop->uv, &loop->sweep);
    uv_timer_start(&loop->sweep, on_sweep, SWEEP_MS, SWEEP_MS);

    if (thread_start(&loop->thread, "tamis-loop", run, loop))
        return loop;
    close_and_destroy(loop);
    return NULL;
}

void loop_join(struct loop *loop)
{
    pthread_join(loop->thread, NULL);
}

void loop_destroy(struct loop *loop)
{
    while (loop->n_spares > 0)
        buffer_fini(&loop->spares[--loop->n_spares]);
    uv_loop_close(&loop->uv);
    free(loop);
}
