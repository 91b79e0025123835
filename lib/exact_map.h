/* An exact map from 64-bit hashes to 64-bit values, for the items that a filter must know for
 * certain. A zeroed map is empty and owns no memory. It grows by a few kilobytes at a time, so a
 * write takes microseconds however large the map is.
 *
 * One thread at a time may write, under the owner's lock. Any number may call exact_map_get, _count
 * and _bytes meanwhile, with no lock: no memory is freed until _trim or _fini. They are always
 * right unless entries are being removed. A get that overlaps a removal may miss any entry or give
 * another's value, so an owner that removes must validate its reads with a version. */
#ifndef LIB_EXACT_MAP_H
#define LIB_EXACT_MAP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/budget.h"
#include "lib/exact_entry.h"

struct exact_directory;
struct lock;

enum { EXACT_ENTRY_SIZE = 32 }; /* The typical memory of an entry, with its share of free slots. */

struct exact_map {
    struct exact_directory *_Atomic directory;
};

/* These two need exclusive access. Every call on one map must name the same budget. */
void exact_map_fini(struct exact_map *map, struct budget *budget); /* Leaves it empty. */
/* Frees what the map has outgrown, and the rest too if it is empty. A copy may be under way. */
void exact_map_trim(struct exact_map *map, struct budget *budget);

/* Makes an unused map a packed one, whose entries take half the memory. All its hashes must have
 * `prefix` as their top EXACT_PREFIX_BITS, and its values must be below EXACT_PACKED_VALUES. It is
 * slower to find a hash absent. It stays packed for as long as it is in use. */
MUST_CHECK bool exact_map_pack(struct exact_map *map, struct budget *budget, uint8_t prefix);

/* A map that owns no memory is empty, so a hot path can skip its look-ups. */
static inline bool exact_map_is_unused(const struct exact_map *map)
{
    return map->directory == NULL;
}

/* Starts fetching what a get or put of the hash will touch. As safe as a get. */
void exact_map_prefetch(const struct exact_map *map, uint64_t hash);

/* Leaves *value untouched if the hash is absent. */
bool exact_map_get(const struct exact_map *map, uint64_t hash, uint64_t *value);
uint64_t exact_map_count(const struct exact_map *map);
uint64_t exact_map_bytes(const struct exact_map *map); /* What it has outgrown is included. */

/* Sets the hash's value. Fails, with every entry as it was, if the hash is new and the budget
 * refuses room for it. */
MUST_CHECK bool exact_map_put(struct exact_map *map, struct budget *budget, uint64_t hash,
                              uint64_t value);

/* Sets the value of a hash if it is present, and returns whether it is. The map is in use. */
bool exact_map_update(struct exact_map *map, uint64_t hash, uint64_t value);

/* Returns whether the hash was there. */
bool exact_map_remove(struct exact_map *map, uint64_t hash);

/* Steps a zeroed cursor through the entries. Nobody may add or remove one in between. The order
 * would fill another map unevenly and slowly: for that, use a copy. */
struct exact_cursor {
    uint64_t leaf;
    uint64_t slot;
};

bool exact_map_next(const struct exact_map *map, struct exact_cursor *cursor,
                    struct exact_entry *entry);

/* Finds the entry with the least hash_mix(hash) that is at least `rank`. That order depends only on
 * the contents, and a walk in it can be resumed after writes. It must not overlap a write. */
bool exact_map_seek(const struct exact_map *map, uint64_t rank, struct exact_entry *entry);

/* A quicker walk in that order, which can be resumed likewise. It shows `visit` the hashes of the
 * one leaf that begins at `rank`, in any order, and returns the next leaf's rank, or 0 after the
 * last. The first begins at 0. The map is in use. */
uint64_t exact_map_visit_leaf(const struct exact_map *map, uint64_t rank,
                              void (*visit)(void *context, uint64_t hash), void *context);

/* The entries of one moment, collected while writes go on. A writer that is about to alter a part
 * of the map first adds that part to the copy. The copy is outside the budget: a full server must
 * still save. */
struct exact_copy {
    size_t n_entries; /* Set by exact_copy_begin. The other fields are the map's. */
    size_t n_copied;
    struct exact_entry *entries;
    struct exact_map *map;
    uint64_t number;
    struct exact_copy *next;
};

/* Marks the entries to be copied, and copies none yet. The caller holds the owner's lock. */
void exact_copy_begin(struct exact_copy *copy, struct exact_map *map);

/* It must follow exact_copy_begin, once the owner's lock is released; it takes that lock for
 * microseconds at a time. Returns the entries in order of hash, for the caller to free, or NULL if
 * there was no memory. */
MUST_CHECK struct exact_entry *exact_copy_finish(struct exact_copy *copy, struct lock *lock);

#endif
