/* One fixed table of a scalable Bloom filter, and the list that such tables form.
 *
 * Bits are only ever set, by a load and a store under their shard's lock, and are read with no
 * lock. Those accesses are relaxed: whoever learns that an add has ended learns it through
 * something that orders memory, and until then either answer is right. */
#ifndef LIB_BLOOM_LAYER_H
#define LIB_BLOOM_LAYER_H

#include "lib/bloom/shape.h"
#include "lib/filter.h"
#include "lib/lock.h"

struct layer {
    struct shape shape;
    _Atomic uint64_t *words; /* The lines; then, if there are several shards, a line per lock. */
    struct layer *older;
    uint64_t capacity;
    uint64_t items_before; /* In all older layers. */

    /* The quota. A writer claims places before it adds, and settles the claim once its effects are
     * logged. So when `used` reaches the capacity, no add is under way and none will follow. */
    _Atomic uint64_t claimed; /* `used`, and the claims not yet settled. */
    _Atomic uint64_t used;    /* Above the capacity only after a merge. */

    struct lock only_lock; /* Of a layer with one shard. */
};

/* The memory that layer_init allocates. */
uint64_t layer_table_bytes(const struct shape *shape);

/* Makes a zeroed struct an empty layer on top of `older`, which is full or NULL. */
MUST_CHECK bool layer_init(struct layer *layer, const struct shape *shape, uint64_t capacity,
                           struct layer *older, struct budget *budget);
void layer_fini(struct layer *layer, struct budget *budget);

static inline bool layer_is_full(const struct layer *layer)
{
    return layer->used >= layer->capacity;
}

/* Needs exclusive access. */
static inline void layer_set_count(struct layer *layer, uint64_t n_items)
{
    layer->claimed = n_items;
    layer->used = n_items;
}

/* These two cover `layer` and all older ones. */
void layers_prefetch(const struct layer *layer, const uint64_t *hashes, size_t n_items);
void layers_check(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers);

/* Adds items in order until the layer is full, and returns how many it dealt with. Each of those is
 * answered 1 and logged if it was absent from this layer, and answered 0 otherwise. */
size_t layer_add(struct layer *layer, const uint64_t *hashes, size_t n_items, uint8_t *answers,
                 struct effect_log *log);

/* Sets and counts the items, present or not. Needs exclusive access. */
void layer_force(struct layer *layer, const uint64_t *hashes, size_t n_items);

/* The inner loops, in probe.c. */
struct prober {
    /* Answers for `layer` and all older ones. */
    void (*check)(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers);
    /* Sets each item's bits in turn, and answers whether any was clear. Needs the shard's lock. */
    void (*add)(struct layer *layer, const uint64_t *hashes, size_t n_items, uint8_t *answers);
};

extern const struct prober prober_portable;

/* The fastest for this processor. All give the same answers and set the same bits. */
const struct prober *prober_best(void);

#endif
