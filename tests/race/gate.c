/* Threads share the gate and pause it in turn. A plain variable, written only in a pause, shows up
 * any overlap: to TSan as a race, and without it as an odd value. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/keyspace/gate.h"

enum { N_THREADS = 4, N_ROUNDS = 4000, PAUSE_EVERY = 16 };

static struct gate gate = GATE_INITIALIZER;
static volatile uint64_t guarded;
static _Atomic uint64_t n_overlaps;

static void *contend(void *unused)
{
    for (unsigned round = 0; round < N_ROUNDS; round++) {
        if (round % PAUSE_EVERY == 0) {
            gate_pause(&gate);
            guarded++;
            sched_yield();
            guarded++;
            gate_resume(&gate);
        } else {
            gate_enter(&gate);
            n_overlaps += guarded % 2;
            gate_leave(&gate);
        }
    }
    return unused;
}

int main(void)
{
    pthread_t threads[N_THREADS];
    for (size_t i = 0; i < N_THREADS; i++) {
        if (pthread_create(&threads[i], NULL, contend, NULL) != 0)
            return EXIT_FAILURE;
    }
    for (size_t i = 0; i < N_THREADS; i++)
        pthread_join(threads[i], NULL);
    if (n_overlaps == 0 && guarded == (uint64_t)2 * N_THREADS * N_ROUNDS / PAUSE_EVERY)
        return EXIT_SUCCESS;
    fputs("a pause overlapped another thread's turn\n", stderr);
    return EXIT_FAILURE;
}
