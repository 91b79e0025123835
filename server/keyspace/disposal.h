/* Letting go of things inside the gate or on a loop. Whatever would take long to free is freed on
 * the keyspace's disposers, which wait for nobody and so may be waited for anywhere. */
#ifndef SERVER_KEYSPACE_DISPOSAL_H
#define SERVER_KEYSPACE_DISPOSAL_H

#include "server/keyspace/keyspace.h"

/* Each takes over the caller's reference, and accepts NULL. */
void dispose_filter(struct keyspace *keyspace, struct filter *filter);
void dispose_spool(struct keyspace *keyspace, struct spool *spool);
void dispose_entry(struct keyspace *keyspace, struct entry *entry);
void dispose_catalog(struct keyspace *keyspace, struct catalog *catalog);

void dispose_buffer(struct keyspace *keyspace, struct buffer *buffer); /* As buffer_fini. */

/* The `await_refunds` of a keyspace's budget, so that what has been deleted is never the reason for
 * a refusal. */
bool disposal_await(struct budget *budget);

#endif
