/* An actor is one thread's hold on the keyspace's gate, and the look-ups that the hold allows.
 *
 * An actor is outside the gate, or inside it. Inside, it shares the keyspace with other threads
 * unless it has paused them. The contract has two rules:
 *
 * 1. Calls are balanced. Every function returns with the actor as it found it, and entering twice
 *    or leaving twice fails an assertion. To do something slow, leave and enter again around it.
 * 2. Only a call that is given a non-const actor may let other threads run. An entry is therefore
 *    valid until the next such call. To use its filter for longer, retain the filter.
 *
 * Sanitizer builds enforce the second rule: they hand out copies of entries, and free the copies
 * in each such call. */
#ifndef SERVER_KEYSPACE_ACTOR_H
#define SERVER_KEYSPACE_ACTOR_H

#include "server/keyspace/entry.h"
#include "server/keyspace/readiness.h"

/* Start with {.keyspace = ..., .may_block = ...}, which is outside the gate. */
struct actor {
    struct keyspace *keyspace;
    bool may_block; /* False on an event loop. */
    bool committed; /* It has tried a change, so its replies must wait for the log. */

    /* Both are read each time the actor takes the gate, and hold for all that it does there. */
    uint64_t now_ms;
    enum readiness readiness;

    /* Only actor.c sets these. An actor may hold more than it has asked for: see keyspace_pause. */
    bool is_inside;
    enum hold { HOLD_NONE, HOLD_SHARED, HOLD_PAUSED } hold;
    uint32_t pauses; /* A stack with two bits for each open pause, which say where it began. */
};

void keyspace_enter(struct actor *actor);
void keyspace_leave(struct actor *actor);

/* Gives the actor the keyspace to itself. It may be inside the gate or outside, and the matching
 * keyspace_resume puts it back there. Others may run before the pause begins, but not until it
 * ends, even if the actor leaves: so pauses nest, and any handler can run within a block's pause.
 *
 * An actor that resumes inside keeps others out until it next leaves or yields. A run of
 * structural changes thus waits for the other threads only once. */
void keyspace_pause(struct actor *actor);
void keyspace_resume(struct actor *actor);

static inline bool actor_is_pausing(const struct actor *actor)
{
    return actor->pauses != 0;
}

/* Between the steps of a long job inside the gate. The first leaves and enters again, and the
 * second does so only once in each millisecond. */
void keyspace_yield(struct actor *actor);
void keyspace_yield_if_due(struct actor *actor);

/* Marks a call that may let others run, whether or not it does. For this folder alone. */
void actor_invalidate_entries(void);

/* The actor is inside the gate for all the calls below. */

/* The entry that clients see under `key`, or NULL. */
const struct entry *keyspace_find(const struct actor *actor, struct bytes key);

/* As keyspace_find, but it also finds a placeholder, or a key that is waiting to be expired. */
const struct entry *keyspace_find_any(const struct actor *actor, struct bytes key);

/* The entries that have open loads, one after another. `previous` is NULL at first. */
const struct entry *keyspace_next_loading(const struct actor *actor, const struct entry *previous);

/* Gives each entry that has kept hashes in turn, without end, or NULL. Only one thread calls it. */
const struct entry *keyspace_next_rebuildable(const struct actor *actor);
uint64_t keyspace_n_rebuildable(const struct actor *actor);

/* In a pause: gives an existing key a filter that answers as its present one does. That is no
 * change, and so is not logged. It takes over the caller's reference. */
void keyspace_swap_filter(struct actor *actor, struct bytes key, struct filter *filter);

/* Starts fetching what a look-up of each key, and a first use of its filter, will read. It takes up
 * to KEYSPACE_MAX_PREFETCH keys. */
void keyspace_prefetch(const struct actor *actor, const struct bytes *keys, size_t n_keys);

uint64_t keyspace_n_keys(const struct actor *actor); /* Placeholders are left out. */
uint64_t keyspace_n_expiring(const struct actor *actor);
uint64_t keyspace_default_seed(const struct actor *actor);

/* Visits about `count` entries from `cursor`, which starts at 0, and returns the next cursor, 0 at
 * the end. An entry that is there throughout a scan is visited exactly once. */
uint64_t keyspace_scan(const struct actor *actor, uint64_t cursor, uint64_t count,
                       entry_visitor *visit, void *context);

/* Visits every entry without yielding, several times as fast as a scan. */
void keyspace_visit_all(const struct actor *actor, entry_visitor *visit, void *context);

#endif
