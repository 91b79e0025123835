/* One leaf of an exact map: a table of a fixed size, which is probed linearly. An entry's *rank* is
 * its mixed hash. The leaf's entries share the top `depth` bits of their ranks, and the next bits
 * choose an entry's home, so entries lie nearly in rank order.
 *
 * One thread may write while others get. Private to exact_map.c. */
#ifndef LIB_EXACT_LEAF_H
#define LIB_EXACT_LEAF_H

#include <stdatomic.h>
#include <stdbool.h>

#include "lib/base.h"
#include "lib/exact_entry.h"

/* What all the leaves of one map have in common. */
struct leaf_format {
    bool is_packed;
    uint8_t prefix; /* The top bits of every hash in a packed leaf. */
};

struct leaf {
    struct leaf *next_retired;
    uint64_t last_copy; /* Copies up to this number need nothing more from the leaf. */
    uint32_t count;
    uint32_t n_slots; /* A power of two. One more slot follows them, for hash 0. */
    _Atomic uint32_t depth;
    struct leaf_format format;
    _Atomic uint64_t words[]; /* The sketch, and then the slots. */
};

enum { LEAF_MIN_SLOTS = 4 };

/* The slots of a leaf that is split when it is full, and not doubled. A map keeps about two leaves'
 * worth of memory that it has outgrown, and an overlay is many maps, so packed leaves are small. */
static inline uint32_t leaf_usual_slots(struct leaf_format format)
{
    return format.is_packed ? 128 : 512;
}

/* The bytes of a leaf. Zeroed, and given its format and slots, it is empty. */
size_t leaf_size(struct leaf_format format, uint32_t n_slots);

void leaf_prefetch(struct leaf *leaf, uint64_t hash);

/* These two leave their result untouched if they return false. `index` is at most n_slots. */
bool leaf_get(struct leaf *leaf, uint64_t hash, uint64_t *value);
bool leaf_read_slot(struct leaf *leaf, uint64_t index, struct exact_entry *entry);

/* As exact_map_seek, for a rank that belongs to the leaf. */
bool leaf_seek(struct leaf *leaf, uint64_t rank, struct exact_entry *entry);

/* Returns false, and does nothing, if the hash is new and the leaf is full. */
bool leaf_put(struct leaf *leaf, struct exact_entry entry);

/* These two return whether the hash was there. */
bool leaf_update(struct leaf *leaf, struct exact_entry entry);
bool leaf_remove(struct leaf *leaf, uint64_t hash);

void leaf_clear(struct leaf *leaf);

#endif
