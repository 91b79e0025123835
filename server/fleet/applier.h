/* Applies the log's entries to this node's keyspace, and knows the last one that it applied. */
#ifndef SERVER_FLEET_APPLIER_H
#define SERVER_FLEET_APPLIER_H

#include "server/fleet/proposals.h"
#include "server/fleet/tail.h"

struct applier {
    struct keyspace *keyspace;
    struct proposals *proposals;
    _Atomic uint64_t time_ms; /* Every expiry and turn that was due by then has been applied. */

    /* The follower holds it, outside the gate, for the whole of each entry. */
    pthread_mutex_t mutex;
    struct entry_id last; /* Applied. Its position is 0 if the filters match no entry. */
    struct tail tail;
};

void applier_init(struct applier *applier, struct keyspace *keyspace, struct proposals *proposals);

struct entry_id applier_last(struct applier *applier);

/* Sets `last` after the keyspace has changed other than by an entry. It cancels any checkpoint that
 * is being written. */
void applier_set_last(struct applier *applier, struct entry_id last);

/* Applies the entry that follows `last`, on a thread that is exempt from the budget. A failure
 * clears `last`, unless only the connection failed and the keyspace is unchanged. */
MUST_CHECK bool applier_apply(struct applier *applier, const struct log_entry *entry,
                              struct engine_connection *connection, struct error *error);

#endif
