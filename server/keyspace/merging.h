/* Merges the overlay segments that abandoned loads leave in an Xor filter, in the background.
 * A merge changes no answer, so it is no `struct change`: each server does its own. */
#ifndef SERVER_KEYSPACE_MERGING_H
#define SERVER_KEYSPACE_MERGING_H

#include "server/keyspace/keyspace.h"

/* Starts merging if the entry's Xor filter has too many segments. The caller holds a pause.
 * Without the memory or a thread for it, the segments stay until the next call. */
void merging_request(struct keyspace *keyspace, const struct entry *entry);

#endif
