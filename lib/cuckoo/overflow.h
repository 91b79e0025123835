/* The exact counts of items that a Cuckoo filter's tables have no place for: repeats, and the rare
 * insert that finds no path. It ranks as the newest layer of all. A zeroed one is empty.
 *
 * It has one writer at a time. Readers may run beside it, and validate with a version. */
#ifndef LIB_CUCKOO_OVERFLOW_H
#define LIB_CUCKOO_OVERFLOW_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/codec.h"
#include "lib/exact_map.h"
#include "lib/filter.h"
#include "lib/version.h"

/* A table holds this many copies of one entry; further repeats overflow. */
enum { MAX_COPIES = 3 };

struct overflow {
    struct exact_map counts;
    _Atomic uint64_t n_items; /* Their sum. */
};

static inline uint64_t overflow_count(const struct overflow *overflow, uint64_t hash)
{
    uint64_t count = 0;
    exact_map_get(&overflow->counts, hash, &count);
    return count;
}

/* OUTCOME_YES, or OUTCOME_NOMEM with nothing changed. */
enum outcome overflow_add(struct overflow *overflow, struct budget *budget, uint64_t hash);

/* Removes one copy of the hash, if there is any, with `version` open. */
bool overflow_take(struct overflow *overflow, struct version *version, uint64_t hash);

/* The `growth` of both Cuckoo kinds: new layers, and an entry for each add once the overflow is in
 * use. */
double overflow_growth(const struct filter *filter, uint64_t n_adds);

/* Finishes a copy of `counts`, as exact_copy_finish does, and writes its entries. */
void overflow_encode(struct exact_copy *copy, struct lock *lock, struct encoder *encoder);

/* Reads that many into an empty overflow. Their hashes must all belong to the given shard. */
void overflow_decode(struct overflow *overflow, struct budget *budget, uint64_t n_entries,
                     uint32_t shard, unsigned shard_bits, struct decoder *decoder);

#endif
