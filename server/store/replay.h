#ifndef SERVER_STORE_REPLAY_H
#define SERVER_STORE_REPLAY_H

#include "server/keyspace/keyspace.h"

/* Commits a CHANGE_CLOSE for each open load, whose owners did not survive the restart. */
MUST_CHECK enum status replay_close_loads(struct keyspace *keyspace);

#endif
