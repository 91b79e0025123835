/* Threads that last. Other background work belongs in server/util/scheduler.h. */
#ifndef SERVER_UTIL_THREAD_H
#define SERVER_UTIL_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"

/* The name, at most 15 characters, shows in top and gdb. */
MUST_CHECK bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                             void *argument);

/* pthread_cond_wait on the steady clock. Returns false if the time ran out. */
bool thread_wait_ms(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t timeout_ms);

#endif
