/* maxmemory in a fleet. Once a change is in the log every node must apply it, whatever that takes,
 * so it is judged beforehand, on its origin, by an estimate. The appender does that, one round of a
 * proposal at a time. */
#ifndef SERVER_FLEET_ADMISSION_H
#define SERVER_FLEET_ADMISSION_H

#include "server/keyspace/keyspace.h"

/* Zero it, and set the keyspace. */
struct admission {
    struct keyspace *keyspace;
    uint64_t round;
    double memory_needed; /* By what the present round has added. */

    /* The items that have been admitted and not yet applied, by a hash of their key. */
    struct admitted_items {
        _Atomic uint64_t count;
        uint64_t round; /* These two tell whether the round has paid for their growth yet. */
        const struct filter *filter;
    } items[1024];
};

void admission_start_round(struct admission *admission);

/* These add a new filter, or items on their way to `filter`, if this node is likely to have the
 * memory for that besides the rest of the round. `filter` is NULL if there is none yet. */
MUST_CHECK bool admission_add_filter(struct admission *admission, const struct filter_spec *spec);
MUST_CHECK bool admission_add_items(struct admission *admission, const struct change *write,
                                    const struct filter *filter, uint64_t n_items);

/* Whether there is likely to be the memory for a change whose items are hashed already, which no
 * round judges. Any thread may call, inside the gate. */
MUST_CHECK bool admission_allows_hashed(const struct actor *actor, const struct change *change);

/* Once those items have been applied or given up. Any thread may call. */
void admission_remove_items(struct admission *admission, const struct change *write,
                            uint64_t n_items);

#endif
