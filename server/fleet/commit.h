/* The fleet as the keyspace's sequencer. */
#ifndef SERVER_FLEET_COMMIT_H
#define SERVER_FLEET_COMMIT_H

#include "server/keyspace/keyspace.h"

/* Besides failing as the change does, it fails with STATUS_STALE if the change was not made, and
 * with STATUS_UNCERTAIN if that is not known. */
MUST_CHECK enum status fleet_commit(struct sequencer *sequencer, struct actor *actor,
                                    const struct change *change, struct change_result *result);

#endif
