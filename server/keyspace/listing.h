/* A listing shows a visitor every entry once, as it was at the moment when the listing began,
 * while other threads go on changing the keyspace.
 *
 * The keys are divided by hash into slices of a few keys each. The listing's owner visits the
 * slices in order, inside the gate and a step at a time. A change to a key whose slice has not been
 * visited takes a pause, and visits that slice first. So the visitor sees no later change, nobody
 * writes to a filter while it is being visited, and no pause grows with the number of keys. */
#ifndef SERVER_KEYSPACE_LISTING_H
#define SERVER_KEYSPACE_LISTING_H

#include "server/keyspace/actor.h"

struct catalog;
struct listing;

/* A slice holds at most this many keys on average, and a step visits at most this many slices. */
enum { LISTING_KEYS_PER_SLICE = 4, LISTING_SLICES_PER_STEP = 256 };

/* The actor is pausing. `visit` is called on any thread that is inside the gate, but never on two
 * at once. NULL if out of memory. */
struct listing *listing_begin(const struct actor *actor, entry_visitor *visit, void *context);

/* Visits the next slices, and returns false once all have been visited. Only the owner calls it,
 * from outside the gate. */
bool listing_step(struct listing *listing);

/* Frees the listing, whether or not it is complete. Call it outside the gate. Accepts NULL. */
void listing_end(struct listing *listing);

/* The rest is for this folder alone. */

/* Whether a listing has yet to visit the key's slice. The caller is inside the gate. */
bool listings_await(const struct keyspace *keyspace, struct bytes key);

/* In a pause, before the key is created, changed or written to; and before every key is. */
void listings_visit_key(const struct keyspace *keyspace, struct bytes key);
void listings_visit_all(const struct keyspace *keyspace);

/* In a pause: makes `catalog` the keyspace's. Returns the old one for the caller to free, or NULL
 * if listings still read it, in which case the last of them frees it. */
struct catalog *listings_replace_catalog(struct keyspace *keyspace, struct catalog *catalog);

#endif
