/* Letting go of things in a pause. Whatever would take long to free is freed on the pool. */
#ifndef SERVER_KEYSPACE_DISPOSAL_H
#define SERVER_KEYSPACE_DISPOSAL_H

#include "server/keyspace/keyspace.h"

/* Each takes over the caller's reference, and accepts NULL. */
void dispose_filter(struct keyspace *keyspace, struct filter *filter);
void dispose_spool(struct keyspace *keyspace, struct spool *spool);
void dispose_entry(struct keyspace *keyspace, struct entry *entry);
void dispose_catalog(struct keyspace *keyspace, struct catalog *catalog);

#endif
