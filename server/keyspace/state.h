/* The inside of a keyspace, for this folder alone. */
#ifndef SERVER_KEYSPACE_STATE_H
#define SERVER_KEYSPACE_STATE_H

#include "lib/pages.h"
#include "server/keyspace/catalog.h"
#include "server/keyspace/gate.h"
#include "server/keyspace/readiness.h"
#include "server/util/scheduler.h"

struct keyspace {
    struct gate gate;
    struct catalog *catalog; /* Guarded by the gate, as are the next six. */
    struct listing *listings;
    uint64_t default_seed;
    struct subscriber *subscribers;
    struct recorder *recorder;           /* Or NULL. It is among the subscribers. */
    struct sequencer *sequencer;         /* Or NULL. */
    struct load_observer *load_observer; /* Or NULL. */

    struct budget budget; /* maxmemory. */
    struct trust trust;
    _Atomic enum suspicion suspicion; /* It changes only in a pause. */
    _Atomic bool stopping;            /* Long jobs give up when they see it. */
    _Atomic uint64_t n_expired;
    _Atomic uint64_t fresh_bytes;
    struct job_queue frees; /* See lazy_free.h. */
    _Atomic uint64_t n_pending_frees;
    struct job_queue *promotions;  /* Moves large tables onto huge pages; or NULL. */
    struct page_promoter promoter; /* Every thread inside the gate uses it. */
};

#endif
