/* A position that only moves forward, and the one way to wait for it: the journal's durable
 * position is one, and so is the end of a fleet's proposal. Any thread may call any of this. */
#ifndef SERVER_UTIL_PROGRESS_H
#define SERVER_UTIL_PROGRESS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "lib/base.h"
#include "server/util/list.h"

struct progress {
    _Atomic uint64_t position;
    pthread_mutex_t mutex; /* Guards the waiters, and changes of the position. */
    pthread_cond_t advanced;
    struct link waiters;
};

void progress_init(struct progress *progress);

/* Returns once no other thread is still advancing it, after which its memory may be freed. */
void progress_fini(struct progress *progress);

/* Moves the position forward, never back, and wakes those that waited for it. */
void progress_advance(struct progress *progress, uint64_t position);

/* Blocks the calling thread until the position is reached. */
void progress_await(struct progress *progress, uint64_t position);

/* A wait that holds no thread. */
struct waiter {
    struct link link;
    struct progress *progress;
    uint64_t position;
    /* Called once, on the thread that advances the position and under the progress's mutex. */
    void (*wake)(struct waiter *waiter);
};

/* Starts to wait. Returns false, and never calls `wake`, if the position is already reached. */
MUST_CHECK bool waiter_start(struct waiter *waiter, struct progress *progress, uint64_t position);

/* Ends a wait that has started. Returns false if `wake` has been called already. */
MUST_CHECK bool waiter_cancel(struct waiter *waiter);

#endif
