#include "server/net/loop.h"

static void on_busy(uv_idle_t *idle)
{
    (void)idle;
}

void loop_keep_turning(struct loop *loop)
{
    uv_idle_start(&loop->busy, on_busy);
}

/* The mutex keeps the handle open while it is being signalled. */
static void wake_and_unlock(struct loop *loop)
{
    if (!loop->closed)
        uv_async_send(&loop->wake);
    pthread_mutex_unlock(&loop->mutex);
}

void loop_post(struct loop *loop, struct link *connection)
{
    pthread_mutex_lock(&loop->mutex);
    list_append(&loop->arrivals, connection);
    wake_and_unlock(loop);
}

static void report_sync(struct waiter *waiter)
{
    struct loop *const loop = CONTAINER_OF(waiter, struct loop, sync_waiter);
    pthread_mutex_lock(&loop->mutex);
    loop->has_synced = true;
    wake_and_unlock(loop);
}

void loop_await_sync(struct loop *loop, struct link *connection, struct progress *safe,
                     uint64_t position)
{
    list_append(&loop->unsynced, connection);
    if (loop->awaits_sync)
        return;
    loop->awaits_sync = true;
    loop->sync_waiter.wake = report_sync;
    if (!waiter_start(&loop->sync_waiter, safe, position + 1))
        report_sync(&loop->sync_waiter);
}

void loop_report_kill(struct loop *loop)
{
    pthread_mutex_lock(&loop->mutex);
    loop->has_killed = true;
    wake_and_unlock(loop);
}

void loop_stop(struct loop *loop)
{
    pthread_mutex_lock(&loop->mutex);
    loop->asked_to_stop = true;
    wake_and_unlock(loop);
}
