/* maxmemory in a fleet. Once a change is in the log every node must apply it, whatever that takes,
 * so it is judged beforehand, on its origin, by an estimate. */
#ifndef SERVER_FLEET_ADMISSION_H
#define SERVER_FLEET_ADMISSION_H

#include "server/keyspace/keyspace.h"

/* The memory that applying the change is likely to take. The actor is inside. */
uint64_t admission_estimate(const struct actor *actor, const struct change *change);

/* Whether this node could have that much more. */
bool admission_allows(struct budget *budget, uint64_t size);

#endif
