/* The filters that the server holds, and the changes to them. actor.h says how to reach them. */
#ifndef SERVER_KEYSPACE_KEYSPACE_H
#define SERVER_KEYSPACE_KEYSPACE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/buffer.h"
#include "lib/pages.h"
#include "server/keyspace/actor.h"
#include "server/keyspace/catalog.h"
#include "server/keyspace/change.h"
#include "server/keyspace/gate.h"
#include "server/util/progress.h"

struct pool;

/* Is told of every change that is applied, in order: the journal, and a checkpoint's tail. */
struct subscriber {
    /* Called after the change, under the pause or the shard lock that orders it, and cannot fail.
     * Only a CHANGE_TICK has a time, so applying the same changes again repeats the history. */
    void (*record)(struct subscriber *subscriber, const struct change *change);
    struct subscriber *next;
};

/* The one subscriber that changes depend on to be durable, and that may refuse them: the journal.
 */
struct recorder {
    struct subscriber subscriber;
    /* Before a change: fails if its records could not be kept. */
    enum status (*admit)(struct recorder *recorder, const struct change *change);
    /* Around the records of one MULTI block, within a pause. */
    void (*bracket)(struct recorder *recorder, bool opening);

    /* Makes change->filter and change->kept recoverable, and writes what will stand for them in
     * the record. It may block, so the gate is not held unless a MULTI block holds it. `unpack`
     * follows once the change has been tried. */
    enum status (*pack)(struct recorder *recorder, const struct change *change,
                        struct buffer *attachment);
    void (*unpack)(struct recorder *recorder, struct bytes attachment, bool applied);

    /* Hands every record so far to the kernel, and returns the position after them. A reply to a
     * write may be sent once `safe` has reached that. */
    uint64_t (*flush)(struct recorder *recorder);
    struct progress safe;
};

/* Puts changes in order with those of other servers, instead of applying them at once: the fleet.
 */
struct sequencer {
    /* As keyspace_commit. Only an actor that may block calls it. */
    enum status (*commit)(struct sequencer *sequencer, struct actor *actor,
                          const struct change *change, struct change_result *result);
};

/* Is told whenever a load is opened or ends, for whatever cause: server/loads/. */
struct load_observer {
    /* Called in the change's pause. `change` is NULL if it failed, though it may have expired its
     * key. */
    void (*observe)(struct load_observer *observer, const struct actor *actor,
                    const struct change *change, const struct change_result *result);
};

struct keyspace_stats {
    _Atomic uint64_t n_expired;   /* Since the loading ended. */
    _Atomic uint64_t fresh_bytes; /* Of all the filters ever created, emptied or turned. */
};

struct keyspace {
    struct gate gate;
    struct catalog *catalog; /* Guarded by the gate, as are the next five. */
    uint64_t default_seed;
    struct subscriber *subscribers;
    struct recorder *recorder;           /* Or NULL. It is among the subscribers. */
    struct sequencer *sequencer;         /* Or NULL. */
    struct load_observer *load_observer; /* Or NULL. */

    struct budget budget; /* maxmemory. */
    _Atomic enum readiness readiness;
    _Atomic uint64_t stale_at_ms; /* From then on it is stale, whatever `readiness` says. */
    _Atomic bool stopping;        /* Long jobs give up when they see it. */
    struct keyspace_stats stats;
    struct pool *disposers; /* Its own: see disposal.h. */
    _Atomic uint64_t n_disposals;
    struct pool *pool;             /* Moves large tables onto huge pages. */
    struct page_promoter promoter; /* Of every thread inside the gate. */
};

/* It starts out loading, with no limit on memory. NULL if out of memory. */
struct keyspace *keyspace_create(struct pool *pool);
void keyspace_destroy(struct keyspace *keyspace); /* After the pool. Accepts NULL. */

/* These six take a pause of their own, so call them outside the gate. */
void keyspace_subscribe(struct keyspace *keyspace, struct subscriber *subscriber);
void keyspace_unsubscribe(struct keyspace *keyspace, struct subscriber *subscriber);
void keyspace_set_recorder(struct keyspace *keyspace, struct recorder *recorder); /* Or NULL. */
void keyspace_set_sequencer(struct keyspace *keyspace, struct sequencer *sequencer);
void keyspace_set_default_seed(struct keyspace *keyspace, uint64_t seed);

/* Sets *entry to a new entry, which is the caller's even if this fails, or leaves it NULL at the
 * end. */
typedef enum status entry_reader(void *context, struct entry **entry);

/* Gathers all the entries that `read` gives, none if it is NULL, and then replaces every key with
 * them at once. Fails as `read` does, with STATUS_NOMEM, or with STATUS_CORRUPT for a repeated key.
 */
MUST_CHECK enum status keyspace_replace(struct keyspace *keyspace, uint64_t default_seed,
                                        entry_reader *read, void *context);

/* `observer` may be NULL. Call it while no other thread uses the keyspace. */
void keyspace_observe_loads(struct keyspace *keyspace, struct load_observer *observer);

/* Any thread may make the following calls, inside the gate or outside. */

struct budget *keyspace_budget(struct keyspace *keyspace);           /* Its limit is maxmemory. */
struct recorder *keyspace_recorder(const struct keyspace *keyspace); /* NULL if there is none. */

const struct keyspace_stats *keyspace_stats(const struct keyspace *keyspace);

/* Long jobs give up once the keyspace is stopping. */
void keyspace_stop(struct keyspace *keyspace);
bool keyspace_is_stopping(const struct keyspace *keyspace);
const _Atomic bool *keyspace_stop_flag(const struct keyspace *keyspace);

/* Ends the loading, and makes the keyspace ready until a time on the steady clock and stale from
 * then on. 0 makes it stale at once, and UINT64_MAX ready for good. */
void keyspace_trust_until(struct keyspace *keyspace, uint64_t steady_ms);
enum readiness keyspace_readiness(const struct keyspace *keyspace);

static inline enum readiness readiness_at(const struct keyspace *keyspace, uint64_t now_ms)
{
    const enum readiness readiness = keyspace->readiness;
    return now_ms >= keyspace->stale_at_ms ? READINESS_STALE : readiness;
}

void actor_invalidate_entries(void);

/* Makes a change on behalf of a client or a job, at the present time. The actor may be inside
 * the gate or outside. A change with a filter needs an actor that may block. */
MUST_CHECK enum status keyspace_commit(struct actor *actor, const struct change *change,
                                       struct change_result *result);

/* Commits a CHANGE_TICK for each entry that is due, and rests between its pauses. One pause takes
 * TICKS_PER_PAUSE entries, and as many more as were given an expiry during the rest before it, so
 * that expiry keeps up with any writers. The actor may block, and is inside the gate. */
enum { TICKS_PER_PAUSE = 64 };
void keyspace_tick(struct actor *actor);

/* The same for a node that follows a log: it applies the ticks that are due at an entry's time,
 * whether or not the keyspace is ready, and fails as the first one that fails. */
MUST_CHECK enum status keyspace_advance_time(struct actor *actor, uint64_t log_time_ms);

#endif
