/* An exact map from 64-bit hashes to 64-bit values, for the few items that a filter must know for
 * certain. A zeroed map is empty and owns no memory.
 *
 * One thread at a time may write, under the owner's lock. Any number may call exact_map_get, _count
 * and _bytes meanwhile, with no lock: an outgrown table is kept until _trim or _fini. They are
 * always right unless entries are being removed. A get that overlaps a removal may miss any entry
 * or give another's value, so an owner that removes must validate its reads with a version. */
#ifndef LIB_EXACT_MAP_H
#define LIB_EXACT_MAP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/budget.h"

struct exact_table;

struct exact_map {
    struct exact_table *_Atomic table;
};

struct exact_entry {
    uint64_t hash;
    uint64_t value;
};

/* These two need the map to themselves. Every call on one map must name the same budget. */
void exact_map_fini(struct exact_map *map, struct budget *budget); /* Leaves it empty. */
/* Frees the outgrown tables, and the present one too if it is empty. */
void exact_map_trim(struct exact_map *map, struct budget *budget);

/* True only of an empty map; a hot path's way to skip its look-ups. */
static inline bool exact_map_is_unused(const struct exact_map *map)
{
    return map->table == NULL;
}

/* Starts fetching what a get or put of the hash will touch first. As safe as a get. */
void exact_map_prefetch(const struct exact_map *map, uint64_t hash);

/* A one-bit Bloom filter of every hash that the map's present table has held. It admits at most 5%
 * of strangers if nothing was removed, and is as safe to take and to read as a get. */
struct exact_sketch {
    const _Atomic uint64_t *words;
    uint64_t mask; /* Of a bit's number. */
};

struct exact_sketch exact_map_sketch(const struct exact_map *map);

static inline bool exact_sketch_admits(struct exact_sketch sketch, uint64_t hash)
{
    return (sketch.words[(hash & sketch.mask) / 64] >> hash % 64 & 1) != 0;
}

/* Leaves *value untouched if the hash is absent. */
bool exact_map_get(const struct exact_map *map, uint64_t hash, uint64_t *value);
uint64_t exact_map_count(const struct exact_map *map);
uint64_t exact_map_bytes(const struct exact_map *map); /* Outgrown tables included. */

/* Makes room for `n_more` entries beyond the present ones. A refusal changes nothing. */
MUST_CHECK bool exact_map_reserve(struct exact_map *map, struct budget *budget, uint64_t n_more);

/* Sets the hash's value. Room must have been reserved, unless the hash is there already. */
void exact_map_put(struct exact_map *map, uint64_t hash, uint64_t value);

/* Returns whether the hash was there. */
bool exact_map_remove(struct exact_map *map, uint64_t hash);

/* Steps a cursor that starts at 0 through the entries, in an order that depends on the map's
 * history. Nobody may add or remove an entry in between. */
bool exact_map_next(const struct exact_map *map, uint64_t *cursor, struct exact_entry *entry);

/* Returns all the entries, for the caller to free; NULL if there is no memory. Needs the owner's
 * lock, which the sort does not. The copy is outside the budget: a full server must still save. */
MUST_CHECK struct exact_entry *exact_map_copy(const struct exact_map *map, size_t *n_entries);
void exact_entries_sort(struct exact_entry *entries, size_t n_entries); /* By hash. */

/* Finds the entry with the least hash_mix(hash) that is at least `rank`. That order depends only on
 * the contents, and a walk in it can be resumed after writes. Not during one. */
bool exact_map_seek(const struct exact_map *map, uint64_t rank, struct exact_entry *entry);

#endif
