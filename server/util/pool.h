/* Threads for work that may block or take long. One is started whenever all are busy, so a short
 * job does not queue behind a long one, and they end when left idle. */
#ifndef SERVER_UTIL_POOL_H
#define SERVER_UTIL_POOL_H

#include <stdbool.h>

#include "lib/base.h"
#include "server/util/list.h"

/* Embed it in the job's own struct. The pool does not touch it once `run` has been called. */
struct job {
    struct link link;
    void (*run)(struct job *job);
};

struct pool;

struct pool *pool_create(unsigned max_threads); /* NULL if out of memory. */
void pool_destroy(struct pool *pool);           /* Finishes every job first. Accepts NULL. */

/* Fails only if there is no thread and none can be started. Any thread may call. */
MUST_CHECK bool pool_submit(struct pool *pool, struct job *job);

#endif
