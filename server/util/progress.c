#include "server/util/progress.h"

void progress_init(struct progress *progress)
{
    *progress =
        (struct progress){.mutex = PTHREAD_MUTEX_INITIALIZER, .advanced = PTHREAD_COND_INITIALIZER};
    list_init(&progress->waiters);
}

void progress_fini(struct progress *progress)
{
    pthread_mutex_lock(&progress->mutex);
    pthread_mutex_unlock(&progress->mutex);
    pthread_mutex_destroy(&progress->mutex);
}

void progress_advance(struct progress *progress, uint64_t position)
{
    pthread_mutex_lock(&progress->mutex);
    progress->position = max_u64(progress->position, position);
    for (struct link *link = progress->waiters.next; link != &progress->waiters;) {
        struct waiter *const waiter = CONTAINER_OF(link, struct waiter, link);
        link = link->next;
        if (waiter->position <= position) {
            list_remove(&waiter->link);
            waiter->wake(waiter);
        }
    }
    pthread_cond_broadcast(&progress->advanced);
    pthread_mutex_unlock(&progress->mutex);
}

void progress_await(struct progress *progress, uint64_t position)
{
    pthread_mutex_lock(&progress->mutex);
    while (progress->position < position)
        pthread_cond_wait(&progress->advanced, &progress->mutex);
    pthread_mutex_unlock(&progress->mutex);
}

bool waiter_start(struct waiter *waiter, struct progress *progress, uint64_t position)
{
    waiter->progress = progress;
    if (progress->position >= position)
        return false;
    waiter->position = position;
    pthread_mutex_lock(&progress->mutex);
    const bool must_wait = progress->position < position;
    if (must_wait)
        list_append(&progress->waiters, &waiter->link);
    pthread_mutex_unlock(&progress->mutex);
    return must_wait;
}

bool waiter_cancel(struct waiter *waiter)
{
    pthread_mutex_lock(&waiter->progress->mutex);
    const bool was_waiting = !list_is_empty(&waiter->link);
    list_remove(&waiter->link);
    pthread_mutex_unlock(&waiter->progress->mutex);
    return was_waiting;
}
