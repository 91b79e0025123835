/* Named threads, and ones that do a chore at intervals. */
#ifndef SERVER_UTIL_THREAD_H
#define SERVER_UTIL_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "server/util/scheduler.h"

/* The name, at most 15 characters, shows in top and gdb. */
MUST_CHECK bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                             void *argument);

/* pthread_cond_wait on the steady clock. Returns false if the time ran out. */
bool thread_wait_ms(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t timeout_ms);

/* When a chore wants its next call: after its interval, or, so that an idle server hardly wakes, no
 * sooner than IDLE_INTERVAL_MS. */
enum pace { PACE_USUAL, PACE_IDLE };

typedef enum pace chore(void *argument);

struct ticker;

/* Calls `tick` as a task, `interval_ms` after its last call ended. NULL on failure. */
struct ticker *ticker_start(const char *name, uint64_t interval_ms, chore *tick, void *argument);
void ticker_wake(struct ticker *ticker); /* Brings the next call forward. Any thread may call. */
void ticker_stop(struct ticker *ticker); /* Waits for a call in progress. Accepts NULL. */

#endif
