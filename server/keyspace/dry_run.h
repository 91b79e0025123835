/* Finds out which filter each write of a series will meet, without changing the keyspace. It
 * applies the series, by change_apply and without its items, to a private copy of the keys that the
 * series names. The copy shares their filters, and never alters them. */
#ifndef SERVER_KEYSPACE_DRY_RUN_H
#define SERVER_KEYSPACE_DRY_RUN_H

#include "server/keyspace/keyspace.h"

struct dry_run;

/* The series happens at `now_ms`. The actor is inside the gate for every call, and every call
 * may yield it. NULL if out of memory. */
struct dry_run *dry_run_create(struct actor *actor, uint64_t now_ms);
void dry_run_destroy(struct dry_run *dry_run); /* Accepts NULL. */

/* Whether a series may hold the change. Those that open, close or bring a filter may not. */
static inline bool dry_run_takes(const struct change *change)
{
    return change->type != CHANGE_EFFECT && change->type != CHANGE_PUT &&
           change->type < CHANGE_TICK;
}

/* Give every change of the series to the first of these, and then each in turn to the second. They
 * fail only with STATUS_NOMEM. */
MUST_CHECK enum status dry_run_copy_keys(struct dry_run *dry_run, const struct change *change);
MUST_CHECK enum status dry_run_apply(struct dry_run *dry_run, const struct change *change);

/* The filter that the key holds after the changes so far, or NULL. It lasts until the next call. */
const struct filter *dry_run_find(struct dry_run *dry_run, struct bytes key);

#endif
