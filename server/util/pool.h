/* The former interface of server/util/scheduler.h's job queues, for the files that still use it. */
#ifndef SERVER_UTIL_POOL_H
#define SERVER_UTIL_POOL_H

#include "server/util/scheduler.h"

struct pool;

struct pool *pool_create(unsigned max_threads); /* NULL if out of memory. */
void pool_destroy(struct pool *pool);           /* Finishes every job first. Accepts NULL. */
MUST_CHECK bool pool_submit(struct pool *pool, struct job *job);

#endif
