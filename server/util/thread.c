#include "server/util/thread.h"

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
    pthread_t thread;
    uint64_t interval_ms;
    chore *tick;
    void *argument;

    pthread_mutex_t mutex; /* Guards the flags. */
    pthread_cond_t changed;
    bool woken;
    bool stopping;
};

static bool await_tick(struct ticker *ticker, enum pace pace)
{
    const uint64_t wait_ms = max_u64(ticker->interval_ms, pace == PACE_IDLE ? IDLE_INTERVAL_MS : 0);
    pthread_mutex_lock(&ticker->mutex);
    if (!ticker->woken && !ticker->stopping)
        thread_wait_ms(&ticker->changed, &ticker->mutex, wait_ms);
    ticker->woken = false;
    const bool stopping = ticker->stopping;
    pthread_mutex_unlock(&ticker->mutex);
    return !stopping;
}

static void *run_ticker(void *argument)
{
    struct ticker *const ticker = argument;
    for (enum pace pace = PACE_USUAL; await_tick(ticker, pace);)
        pace = ticker->tick(ticker->argument);
    return NULL;
}

struct ticker *ticker_start(const char *name, uint64_t interval_ms, chore *tick, void *argument)
{
    struct ticker *const ticker = malloc(sizeof *ticker);
    if (ticker == NULL)
        return NULL;
    *ticker = (struct ticker){.interval_ms = interval_ms,
                              .tick = tick,
                              .argument = argument,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    if (thread_start(&ticker->thread, name, run_ticker, ticker))
        return ticker;
    free(ticker);
    return NULL;
}

static void raise_flag(struct ticker *ticker, bool *flag)
{
    pthread_mutex_lock(&ticker->mutex);
    *flag = true;
    pthread_cond_signal(&ticker->changed);
    pthread_mutex_unlock(&ticker->mutex);
}

void ticker_wake(struct ticker *ticker)
{
    raise_flag(ticker, &ticker->woken);
}

void ticker_stop(struct ticker *ticker)
{
    if (ticker == NULL)
        return;
    raise_flag(ticker, &ticker->stopping);
    pthread_join(ticker->thread, NULL);
    free(ticker);
}
