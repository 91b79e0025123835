/* This node's filters as a function of the log: the keyspace, and the entry that it has got to. */
#ifndef SERVER_FLEET_MIRROR_H
#define SERVER_FLEET_MIRROR_H

#include "server/fleet/proposals.h"
#include "server/fleet/tail.h"

struct mirror {
    struct keyspace *keyspace;
    struct proposals *proposals;
    _Atomic uint64_t time_ms; /* Nothing that was due by then is left undone. */

    /* Held, outside the gate, while an entry is applied: to hold it is to be between entries. */
    pthread_mutex_t mutex;
    struct place place; /* At position 0 if the filters are as no entry left them. */
    struct tail tail;
};

void mirror_init(struct mirror *mirror, struct keyspace *keyspace, struct proposals *proposals);

struct place mirror_place(struct mirror *mirror);

/* Says where the filters are after a change that is no entry's, which also cancels any checkpoint
 * that is being written. */
void mirror_set_place(struct mirror *mirror, struct place place);

/* Applies the entry that follows the mirror's place, on a thread that is exempt from the budget. If
 * it fails the place is lost, unless it was only `connection` that failed and nothing was done. */
MUST_CHECK bool mirror_apply(struct mirror *mirror, const struct log_entry *entry,
                             struct engine_connection *connection, struct error *error);

#endif
