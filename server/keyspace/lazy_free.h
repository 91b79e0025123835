/* Freeing inside the gate or on a loop. Whatever would take long is freed by jobs that wait for
 * nothing, and so may be waited for anywhere. */
#ifndef SERVER_KEYSPACE_LAZY_FREE_H
#define SERVER_KEYSPACE_LAZY_FREE_H

#include "lib/buffer.h"
#include "server/keyspace/entry.h"

struct catalog;
struct keyspace;

/* Each takes over the caller's reference, and accepts NULL. */
void lazy_free_filter(struct keyspace *keyspace, struct filter *filter);
void lazy_free_spool(struct keyspace *keyspace, struct spool *spool);
void lazy_free_entry(struct keyspace *keyspace, struct entry *entry);
void lazy_free_catalog(struct keyspace *keyspace, struct catalog *catalog);

void lazy_free_buffer(struct keyspace *keyspace, struct buffer *buffer); /* As buffer_fini. */

/* The `await_refunds` and `wake` of a keyspace's budget, so that what has been deleted is never the
 * reason for a refusal. */
bool lazy_free_await(struct budget *budget, uint64_t max_used);
void lazy_free_wake(struct budget *budget);

#endif
