#include "server/util/thread.h"

#include "server/util/clock.h"

/* Requests are parsed into arrays on the stack. Pages that are never touched cost nothing. */
#define STACK_SIZE (2 * MIB - 64 * KIB) /* Too small to be given a huge page. */

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    const bool started = pthread_create(thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    if (started)
        pthread_setname_np(*thread, name);
    return started;
}

bool thread_wait_ms(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t timeout_ms)
{
    const uint64_t deadline_ns = clock_awake_ns() + timeout_ms * 1000000;
    const struct timespec deadline = {(time_t)(deadline_ns / 1000000000),
                                      (long)(deadline_ns % 1000000000)};
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline) == 0;
}
