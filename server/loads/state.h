/* What the files of this folder share. */
#ifndef SERVER_LOADS_STATE_H
#define SERVER_LOADS_STATE_H

#include <pthread.h>

#include "server/loads/builds.h"
#include "server/util/list.h"
#include "server/util/problem.h"

/* A key whose first load fails is left with no entry to hold the reason. */
struct first_failure {
    uint64_t key_hash;
    struct problem problem; /* Empty in a free place. */
};

struct builds {
    const struct settings *settings;
    struct keyspace *keyspace;
    struct ticker *housekeeper;
    struct ticker *folder;

    /* Guards the fields down to the counters. It is taken inside the gate, never the reverse. */
    pthread_mutex_t mutex;
    pthread_cond_t slot_freed;
    unsigned n_free_slots;
    struct pool *pool; /* Sees background builds through. NULL once stopped. */
    struct link uploads;
    struct link unclosed; /* Loads that have ended, but whose CHANGE_CLOSE was refused. */
    struct first_failure first_failures[64];
    size_t n_first_failures; /* Ever: the oldest is overwritten. */

    _Atomic uint64_t n_uploads;
    _Atomic uint64_t n_waiting;
    _Atomic uint64_t n_running;
    _Atomic uint64_t n_done;
    _Atomic uint64_t n_failed;
    _Atomic uint64_t n_cancelled;
    _Atomic uint64_t n_preloads;
    _Atomic uint64_t n_failed_preloads;
};

#endif
