/* An open load is part of every node's keyspace, but only the node that opened it can finish it. So
 * that node keeps vouching for it to the engine, and the holder of the lease closes, through the
 * log, any for which no one does. */
#ifndef SERVER_FLEET_HELD_LOADS_H
#define SERVER_FLEET_HELD_LOADS_H

#include <pthread.h>

#include "server/fleet/ledger.h"
#include "server/keyspace/keyspace.h"

/* Those of this node. Any thread may call. */
struct held_loads {
    pthread_mutex_t mutex;
    struct buffer names;
};

void held_loads_init(struct held_loads *held);
void held_loads_fini(struct held_loads *held);

/* Fails only for want of memory. */
MUST_CHECK bool held_loads_add(struct held_loads *held, struct bytes key, uint64_t token);
void held_loads_remove(struct held_loads *held, uint64_t token);

/* Forgets those that are no longer open. The actor is inside. */
void held_loads_prune(struct held_loads *held, const struct actor *actor);

/* An array of uint64_t, for the caller to free. */
struct buffer held_loads_tokens(struct held_loads *held);

/* Closes the loads that no one vouches for and that were `suspects` already, and makes the others
 * suspects: after an outage their owners need a moment to speak up. The actor is outside. Returns
 * whether it is certain that no load at all is open. */
bool held_loads_close_orphans(struct actor *actor, struct engine_connection *connection,
                              struct buffer *suspects);

#endif
