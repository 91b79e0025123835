#include "server/util/pool.h"

#include <stdlib.h>

struct pool {
    struct job_queue queue;
};

struct pool *pool_create(unsigned max_threads)
{
    struct pool *const pool = malloc(sizeof *pool);
    if (pool != NULL)
        pool->queue = (struct job_queue){.max_running = max_threads};
    return pool;
}

bool pool_submit(struct pool *pool, struct job *job)
{
    return job_submit(&pool->queue, job);
}

void pool_destroy(struct pool *pool)
{
    if (pool != NULL)
        job_queue_drain(&pool->queue);
    free(pool);
}
