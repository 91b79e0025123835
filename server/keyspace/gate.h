/* The lock around the keyspace. Threads share it for a slice of work, a millisecond at most; one
 * that must change the structure pauses the rest.
 *
 * It is phase-fair (Brandenburg and Anderson's PF-T): a pause waits for one slice of each thread,
 * and a thread waits for one pause, however many are queued. pthread_rwlock starves one side. */
#ifndef SERVER_KEYSPACE_GATE_H
#define SERVER_KEYSPACE_GATE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "lib/base.h"

struct gate {
    _Atomic uint64_t arrivals; /* Counted in the high bits; the low two tell of a pause. */
    _Atomic uint64_t departures;

    pthread_mutex_t mutex; /* Guards the tickets, and is what waiters sleep with. */
    pthread_cond_t changed;
    uint64_t next_ticket;
    uint64_t current_ticket;
};

#define GATE_INITIALIZER                                                                           \
    {                                                                                              \
        .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER                    \
    }

void gate_enter(struct gate *gate);
void gate_leave(struct gate *gate);

/* The caller is not inside. */
void gate_pause(struct gate *gate);
void gate_resume(struct gate *gate);

#endif
