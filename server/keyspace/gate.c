#include "server/keyspace/gate.h"

/* The phase alternates, so that a waiting thread can tell its pause from the next one. */
enum { PHASE = 1, PAUSED = 2, PAUSE_BITS = PHASE | PAUSED, ONE_THREAD = 4 };

void gate_enter(struct gate *gate)
{
    const uint64_t pause = atomic_fetch_add(&gate->arrivals, ONE_THREAD) & PAUSE_BITS;
    if (pause == 0)
        return;
    pthread_mutex_lock(&gate->mutex);
    while ((gate->arrivals & PAUSE_BITS) == pause)
        pthread_cond_wait(&gate->changed, &gate->mutex);
    pthread_mutex_unlock(&gate->mutex);
}

void gate_leave(struct gate *gate)
{
    gate->departures += ONE_THREAD;
    if ((gate->arrivals & PAUSED) != 0) {
        pthread_mutex_lock(&gate->mutex);
        pthread_cond_broadcast(&gate->changed);
        pthread_mutex_unlock(&gate->mutex);
    }
}

void gate_pause(struct gate *gate)
{
    pthread_mutex_lock(&gate->mutex);
    const uint64_t ticket = gate->next_ticket++;
    while (gate->current_ticket != ticket)
        pthread_cond_wait(&gate->changed, &gate->mutex);
    const uint64_t arrivals = atomic_fetch_add(&gate->arrivals, PAUSED | (ticket & PHASE));
    while (gate->departures != arrivals)
        pthread_cond_wait(&gate->changed, &gate->mutex);
    pthread_mutex_unlock(&gate->mutex);
}

void gate_resume(struct gate *gate)
{
    pthread_mutex_lock(&gate->mutex);
    gate->arrivals &= ~(uint64_t)PAUSE_BITS;
    gate->current_ticket++;
    pthread_cond_broadcast(&gate->changed);
    pthread_mutex_unlock(&gate->mutex);
}
