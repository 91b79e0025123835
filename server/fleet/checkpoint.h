/* A checkpoint is a blob that holds an image of the keyspace and then its tail. Writing one stalls
 * neither checks nor the log, and copies no filter in memory.
 *
 * These take an open connection. */
#ifndef SERVER_FLEET_CHECKPOINT_H
#define SERVER_FLEET_CHECKPOINT_H

#include "server/fleet/applier.h"

/* Writes the fleet's next checkpoint as the leader, or else to `take_over`. One call at a time. */
MUST_CHECK bool checkpoint_write(struct applier *applier, struct engine_connection *connection,
                                 struct membership who, bool take_over, struct error *error);

/* Writes a checkpoint to seed or repair a fleet with. Nothing changes the keyspace meanwhile. */
MUST_CHECK bool checkpoint_write_first(struct keyspace *keyspace,
                                       struct engine_connection *connection,
                                       struct blob *checkpoint, uint64_t *default_seed,
                                       struct error *error);

/* Puts the applier at the state's base. The node is stale. If it fails, applier->is_whole is
 * cleared unless the old filters are still there. */
MUST_CHECK bool checkpoint_restore(struct applier *applier, struct engine_connection *connection,
                                   const struct log_state *state, struct error *error);

#endif
