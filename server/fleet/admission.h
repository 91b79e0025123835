/* maxmemory in a fleet. Once a change is in the log every node must apply it, whatever that takes,
 * so it is judged beforehand, on its origin, by an estimate. */
#ifndef SERVER_FLEET_ADMISSION_H
#define SERVER_FLEET_ADMISSION_H

#include "server/keyspace/keyspace.h"

/* How a filter will grow. In doubles, since a few terms of the series can pass any integer. */
struct headroom {
    double n_free;   /* Items until the next layer. */
    double capacity; /* Of that layer; 0 if there will be none. */
    double size;     /* Likewise. */
    double expansion;
    double item_size; /* Of each item that is kept exactly. */
    bool keeps_deletes;
};

struct headroom headroom_of_filter(const struct filter *filter);
struct headroom headroom_of_spec(const struct filter_spec *spec); /* Which is valid. */

/* Uses up room for some items, and returns the memory that they are likely to take. */
double headroom_take(struct headroom *headroom, enum filter_op op, uint64_t n_items);

/* The memory that applying the change is likely to take, together with the `n_ahead` items that are
 * on their way to its key already. The actor is inside. */
double admission_estimate(const struct actor *actor, const struct change *change, uint64_t n_ahead);

/* Whether this node could have that much more. */
bool admission_allows(struct budget *budget, double estimate);

#endif
