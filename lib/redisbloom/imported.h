/* What the two imported kinds share: a list of byte tables under one lock, its journalling, and its
 * file. Checks take no lock. */
#ifndef LIB_REDISBLOOM_IMPORTED_H
#define LIB_REDISBLOOM_IMPORTED_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/codec.h"
#include "lib/cuckoo/overflow.h"
#include "lib/filter.h"
#include "lib/freeze.h"
#include "lib/lock.h"
#include "lib/version.h"

#define IMPORTED_MAX_BYTES ((uint64_t)1 << 42) /* In one table. */
enum {
    IMPORTED_MAX_DUMPED_TABLES = 1024,
    IMPORTED_MAX_TABLES = IMPORTED_MAX_DUMPED_TABLES + FILTER_MAX_LAYERS,
    IMPORTED_MAX_HASHES = 2048,
};

/* These two are stored as they are. */
struct imported_options {
    uint32_t expansion;      /* 0 in a fixed filter. */
    uint16_t bucket_size;    /* Cuckoo. */
    uint16_t max_iterations; /* Cuckoo. */
};

struct table_shape {
    uint64_t n_bytes;
    uint64_t n_cells; /* Bloom: bits. Cuckoo: buckets, and the rest is zero. */
    uint64_t n_hashes;
    uint64_t capacity;
    double error_rate;
    double bits_per_item;
};

struct table {
    struct table *older, *newer; /* A reader goes only towards older ones. */
    struct table_shape shape;
    uint32_t index;
    _Atomic uint64_t n_items; /* Bloom. */
    _Atomic uint64_t n_used;  /* Bits that are set, or slots that are taken. */
    _Atomic uint8_t bytes[];
};

/* Everything is changed under `lock`. */
struct imported {
    struct filter filter;
    struct imported_options options;
    struct table *oldest;
    struct table *_Atomic newest;
    struct lock lock;
    struct lock *shared_lock; /* Points at it, for checks, which see the filter as const. */
    uint64_t sequence;        /* Items that have changed the filter. */
    struct freeze *freezes;   /* Files that are being written. */

    /* Cuckoo; as in a shard of the native kind. */
    struct version version;
    struct overflow overflow;
    _Atomic uint64_t deletes;
    _Atomic uint64_t refusals;
};

static inline struct imported *imported_of(struct filter *filter)
{
    return (struct imported *)filter;
}

static inline const struct imported *const_imported_of(const struct filter *filter)
{
    return (const struct imported *)filter;
}

/* NULL if a filter of that family can have such options, or such a table after `older` (NULL for
 * the first). Otherwise a static phrase. */
const char *imported_options_problem(enum filter_family family,
                                     const struct imported_options *options);
const char *imported_shape_problem(enum filter_family family,
                                   const struct imported_options *options,
                                   const struct table_shape *older,
                                   const struct table_shape *shape);

/* Makes a filter with no table yet. Fails the decoder, and returns NULL, if there is no memory. */
struct imported *imported_create(const struct filter_ops *ops, struct imported_options options,
                                 uint64_t seed, struct budget *budget, struct decoder *decoder);
void imported_destroy(struct filter *filter);

/* Adds an empty table; NULL if there is no room for it. */
struct table *imported_grow(struct imported *imported, const struct table_shape *shape);

/* Adds a table whose bytes come from the decoder; NULL exactly when that has failed. */
struct table *imported_read_table(struct imported *imported, const struct table_shape *shape,
                                  uint64_t n_items, struct decoder *decoder);

/* The next table's size over the newest's. */
uint32_t imported_expansion(const struct imported *imported);

/* Applies one item under the lock. When `replaying`, it is known to have changed the filter. */
typedef enum outcome imported_apply(struct imported *imported, enum filter_op op,
                                    const uint64_t *hash, bool replaying);
imported_apply redis_bloom_apply, redis_cuckoo_apply;

void imported_write(struct filter *filter, enum filter_op op, const uint64_t *hashes,
                    size_t n_items, uint8_t *outcomes, struct effect_log *log);
enum status imported_replay(struct filter *filter, const struct effect *effect);

/* Fills in what does not depend on the kind, given a spec with its capacity and error rate. */
void imported_describe(const struct imported *imported, struct filter_info *info);

/* In file.c. */
void imported_encode(struct filter *filter, uint64_t mark, struct encoder *encoder);
struct filter *imported_decode(struct decoder *decoder, struct filter_spec spec,
                               struct budget *budget);

/* In murmur.c. Both ignore the filter's seed. */
extern const struct hash_function hash_murmur;      /* For Cuckoo filters. */
extern const struct hash_function hash_murmur_pair; /* For Bloom filters: a start and a step. */

#endif
