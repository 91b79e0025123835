/* The filters that the server holds, by key. actor.h says how to read them, and this file how to
 * change them. Other folders include only this file, dry_run.h, lazy_free.h and listing.h. */
#ifndef SERVER_KEYSPACE_KEYSPACE_H
#define SERVER_KEYSPACE_KEYSPACE_H

#include "server/keyspace/change.h"
#include "server/keyspace/hooks.h"

struct job_queue;

/* It starts out loading, with no limit on memory. `promotions` moves large tables onto huge pages,
 * and is NULL where nothing is served. NULL if out of memory. */
struct keyspace *keyspace_create(struct job_queue *promotions);
void keyspace_destroy(struct keyspace *keyspace); /* Waits for its jobs. Accepts NULL. */

/* These five take a pause of their own, so call them outside the gate. */
void keyspace_subscribe(struct keyspace *keyspace, struct subscriber *subscriber);
void keyspace_unsubscribe(struct keyspace *keyspace, struct subscriber *subscriber);
void keyspace_set_recorder(struct keyspace *keyspace, struct recorder *recorder); /* Or NULL. */
void keyspace_set_default_seed(struct keyspace *keyspace, uint64_t seed);

/* Sets *entry to a new entry, which is the caller's even if this fails, or leaves it NULL at the
 * end. */
typedef enum status entry_reader(void *context, struct entry **entry);

/* Gathers all the entries that `read` gives, none if it is NULL, and then replaces every key with
 * them at once. Fails as `read` does, with STATUS_NOMEM, or with STATUS_CORRUPT for a repeated key.
 */
MUST_CHECK enum status keyspace_replace(struct keyspace *keyspace, uint64_t default_seed,
                                        enum suspicion suspicion, entry_reader *read,
                                        void *context);

/* Call these two while no other thread uses the keyspace. `observer` may be NULL. */
void keyspace_set_sequencer(struct keyspace *keyspace, struct sequencer *sequencer);
void keyspace_observe_loads(struct keyspace *keyspace, struct load_observer *observer);

/* Any thread may make the following calls, inside the gate or outside. */

struct budget *keyspace_budget(struct keyspace *keyspace);           /* Its limit is maxmemory. */
struct recorder *keyspace_recorder(const struct keyspace *keyspace); /* NULL if there is none. */
uint64_t keyspace_n_expired(const struct keyspace *keyspace);        /* Since the loading ended. */

/* The size of all the filters that were ever created, emptied or turned. */
uint64_t keyspace_fresh_bytes(const struct keyspace *keyspace);

/* Long jobs give up once the keyspace is stopping. */
void keyspace_stop(struct keyspace *keyspace);
bool keyspace_is_stopping(const struct keyspace *keyspace);
const _Atomic bool *keyspace_stop_flag(const struct keyspace *keyspace);

/* Ends the loading, and makes the keyspace ready until a time on the steady clock and stale from
 * then on. 0 makes it stale at once, and UINT64_MAX ready for good. */
void keyspace_trust_until(struct keyspace *keyspace, uint64_t steady_ms);
enum readiness keyspace_readiness(const struct keyspace *keyspace);
enum suspicion keyspace_suspicion(const struct keyspace *keyspace);

/* Makes a change on behalf of a client or a job, at the present time. The actor may be inside
 * the gate or outside. A change with a filter needs an actor that may block. */
MUST_CHECK enum status keyspace_commit(struct actor *actor, const struct change *change,
                                       struct change_result *result);

/* Commits a CHANGE_TICK for each entry that is due, and rests between its pauses. One pause takes
 * TICKS_PER_PAUSE entries, and as many more as were given an expiry during the rest before it, so
 * that expiry keeps up with any writers. Call it outside the gate. Returns whether an entry will be
 * due within `soon_ms`. */
enum { TICKS_PER_PAUSE = 64 };
bool keyspace_tick(struct keyspace *keyspace, uint64_t soon_ms);

/* The same for a node that follows a log: it applies the ticks that are due at an entry's time,
 * whether or not the keyspace is ready, and fails as the first one that fails. The actor is inside.
 */
MUST_CHECK enum status keyspace_advance_time(struct actor *actor, uint64_t log_time_ms);

#endif
