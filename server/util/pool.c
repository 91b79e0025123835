#include "server/util/pool.h"

#include <pthread.h>
#include <stdlib.h>

#include "server/util/thread.h"

enum { IDLE_MS = 5000 };

struct pool {
    pthread_mutex_t mutex; /* Guards all below. */
    pthread_cond_t work_waiting;
    pthread_cond_t thread_ended;
    struct link jobs;
    unsigned n_jobs;
    unsigned n_idle;
    unsigned n_threads;
    unsigned max_threads;
    bool stopping;

    /* Each thread that ends joins the one that ended before it, so at most one is left unjoined. */
    bool has_ended;
    pthread_t last_ended;
};

struct pool *pool_create(unsigned max_threads)
{
    struct pool *const pool = malloc(sizeof *pool);
    if (pool == NULL)
        return NULL;
    *pool = (struct pool){.mutex = PTHREAD_MUTEX_INITIALIZER,
                          .work_waiting = PTHREAD_COND_INITIALIZER,
                          .thread_ended = PTHREAD_COND_INITIALIZER,
                          .max_threads = max_threads};
    list_init(&pool->jobs);
    return pool;
}

static bool await_job(struct pool *pool)
{
    pool->n_idle++;
    bool woken = true;
    while (pool->n_jobs == 0 && !pool->stopping && woken)
        woken = thread_wait_ms(&pool->work_waiting, &pool->mutex, IDLE_MS);
    pool->n_idle--;
    return pool->n_jobs > 0;
}

static void *work(void *argument)
{
    struct pool *const pool = argument;
    pthread_mutex_lock(&pool->mutex);
    while (await_job(pool)) {
        struct job *const job = CONTAINER_OF(list_pop(&pool->jobs), struct job, link);
        pool->n_jobs--;
        pthread_mutex_unlock(&pool->mutex);
        job->run(job);
        pthread_mutex_lock(&pool->mutex);
    }

    const bool must_join = pool->has_ended;
    const pthread_t predecessor = pool->last_ended;
    pool->has_ended = true;
    pool->last_ended = pthread_self();
    pool->n_threads--;
    pthread_cond_signal(&pool->thread_ended);
    pthread_mutex_unlock(&pool->mutex);
    if (must_join)
        pthread_join(predecessor, NULL);
    return NULL;
}

bool pool_submit(struct pool *pool, struct job *job)
{
    pthread_mutex_lock(&pool->mutex);
    pthread_t thread;
    if (pool->n_jobs >= pool->n_idle && pool->n_threads < pool->max_threads &&
        thread_start(&thread, "tamis-worker", work, pool))
        pool->n_threads++;
    const bool accepted = pool->n_threads > 0;
    if (accepted) {
        list_append(&pool->jobs, &job->link);
        pool->n_jobs++;
        pthread_cond_signal(&pool->work_waiting);
    }
    pthread_mutex_unlock(&pool->mutex);
    return accepted;
}

void pool_destroy(struct pool *pool)
{
    if (pool == NULL)
        return;
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work_waiting);
    while (pool->n_threads > 0)
        pthread_cond_wait(&pool->thread_ended, &pool->mutex);
    pthread_mutex_unlock(&pool->mutex);
    if (pool->has_ended)
        pthread_join(pool->last_ended, NULL);
    free(pool);
}
