#include "server/util/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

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
    const uint64_t deadline_ns = clock_steady_ns() + timeout_ms * 1000000;
    const struct timespec deadline = {(time_t)(deadline_ns / 1000000000),
                                      (long)(deadline_ns % 1000000000)};
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline) == 0;
}

struct ticker {
    struct task task;
    uint64_t interval_ms;
    chore *tick;
    void *argument;
};

static uint64_t run_ticker(void *argument)
{
    const struct ticker *const ticker = argument;
    return ticker->tick(ticker->argument) == PACE_IDLE ? TASK_IDLE : ticker->interval_ms;
}

struct ticker *ticker_start(const char *name, uint64_t interval_ms, chore *tick, void *argument)
{
    (void)name;
    static _Atomic bool has_timer;
    if (!atomic_exchange(&has_timer, true) && !scheduler_start())
        return NULL;
    struct ticker *const ticker = malloc(sizeof *ticker);
    if (ticker == NULL)
        return NULL;
    *ticker = (struct ticker){.interval_ms = interval_ms, .tick = tick, .argument = argument};
    task_start(&ticker->task, run_ticker, ticker, interval_ms);
    return ticker;
}

void ticker_wake(struct ticker *ticker)
{
    task_wake(&ticker->task);
}

void ticker_stop(struct ticker *ticker)
{
    if (ticker != NULL)
        task_stop(&ticker->task);
    free(ticker);
}
