/* A Cuckoo filter is a fixed set of shards, each a filter of its own that grows by its own load: a
 * list of layers, and an exact overflow for repeats and for items that found no slot. */
#ifndef LIB_CUCKOO_SHARD_H
#define LIB_CUCKOO_SHARD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/cuckoo/geometry.h"
#include "lib/cuckoo/layer.h"
#include "lib/cuckoo/overflow.h"
#include "lib/filter.h"
#include "lib/lock.h"
#include "lib/shards.h"
#include "lib/version.h"

/* An insert that moves nothing writes only the second cache line.
 * Everything is changed under `lock`. */
struct shard {
    struct version version; /* Open while an entry moves or goes, in a layer or the overflow. */
    struct layer *_Atomic newest;
    struct overflow overflow;
    struct layer first;

    struct lock lock;
    struct freeze *freezes; /* Files that are being written. */
    uint64_t sequence;      /* Items and compaction steps that have changed the shard. */
    _Atomic uint64_t deletes;
    _Atomic uint64_t relocations;
    _Atomic uint64_t failed_searches;
};

_Static_assert(offsetof(struct shard, first.count) >= CACHE_LINE,
               "inserts do not write the first line");
_Static_assert(sizeof(struct shard) % CACHE_LINE == 0, "shards share no line");

struct cuckoo {
    struct filter filter;
    struct geometry geometry;
    struct shard *shards; /* One block with all first layers, so that it can have huge pages. */
    uint64_t first_words; /* Of each first layer. */
    _Atomic uint64_t n_later_layers; /* In all shards. Counts one before it takes an entry. */
    struct filter_spec spec;
    _Atomic uint64_t fixed_items; /* Counted only in a fixed filter. */
    _Atomic uint64_t refusals;
};

static inline size_t cuckoo_n_shards(const struct cuckoo *cuckoo)
{
    return (size_t)1 << cuckoo->geometry.shard_bits;
}

static inline struct shard *cuckoo_shard_of(const struct cuckoo *cuckoo, uint64_t hash)
{
    return &cuckoo->shards[shard_of(hash, cuckoo->geometry.shard_bits)];
}

/* These need no lock, but a "no" is valid only if the shard's version held. */
bool shard_holds(const struct shard *shard, const struct probe *probe, uint64_t hash);
uint64_t shard_items(const struct shard *shard);
uint64_t shard_bytes(const struct cuckoo *cuckoo, const struct shard *shard); /* Past the block. */

/* The rest need the lock, or exclusive access. */

uint64_t shard_count(const struct shard *shard, const struct probe *probe, uint64_t hash);

/* An item op under way. */
struct write_batch {
    enum filter_op op;
    bool replaying; /* A fixed filter then takes more than its capacity. */
    const uint64_t *hashes;
    struct probe probes[FILTER_BATCH];
    uint8_t outcomes[FILTER_BATCH];
};

/* Applies items `begin` to `end`, which are this shard's, and advances its sequence by those that
 * say yes. */
void shard_write(struct cuckoo *cuckoo, struct shard *shard, struct write_batch *batch,
                 size_t begin, size_t end);

struct edit shard_edit(const struct cuckoo *cuckoo, struct shard *shard);

/* Adds an empty layer; NULL if there is no memory for it. */
struct layer *shard_grow(struct cuckoo *cuckoo, struct shard *shard);

/* Frees the newest layer, which is empty and not the first. No reader may be running. */
void shard_shrink(struct cuckoo *cuckoo, struct shard *shard);

/* In file.c. These two take the locks that they need. */
void cuckoo_encode(struct filter *filter, uint64_t mark, struct encoder *encoder);
struct filter *cuckoo_decode(struct decoder *decoder, struct filter_spec spec,
                             struct budget *budget);

/* In compact.c. The shard that the step at `cursor` works on; NULL for a cursor that is invalid. */
struct shard *compact_shard_at(const struct cuckoo *cuckoo, uint64_t cursor);

/* Does that step, and advances the shard's sequence by one if it changed anything that is stored.
 * Returns the next cursor, or 0 at the end. Needs the shard's lock, and no reader running. */
uint64_t compact_step(struct cuckoo *cuckoo, uint64_t cursor);

#endif
