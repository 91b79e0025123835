/* One shard of an Xor table in the ribbon layout, after Dillinger and Walzer's "Ribbon filter:
 * practically smaller than Bloom and Xor" (2021).
 *
 * An item is an equation: the XOR of some of 96 consecutive slots must be its fingerprint. A system
 * of such equations has a solution with under 3% more slots than items, if it is small. So a shard
 * is cut into buckets of about 2,000 items, each solved by itself:
 *
 *     | directory: a struct bucket for each | bucket 0's chunks | bucket 1's chunks | ...
 *
 * A chunk is 32 slots, stored by column: word j holds bit j of every slot. An equation starts at a
 * chunk, so that a check needs no shifts. Some buckets have one column fewer than the others, which
 * gives the error rates between two powers of two.
 *
 * The inline functions are part of the file format. The sizing is not. */
#ifndef LIB_XOR_RIBBON_H
#define LIB_XOR_RIBBON_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/hash.h"

enum { CHUNK_SLOTS = 32, EQUATION_CHUNKS = 3 };
enum { RIBBON_PADDING = 32 }; /* A check may read this many bytes past the last chunk. */

struct ribbon {
    uint64_t salt; /* Odd. */
    uint32_t n_buckets;
    uint32_t n_words; /* Room for the chunks, in 32-bit words. */
};

struct bucket {
    uint32_t offset; /* Of its first chunk, in words from the end of the directory. */
    uint16_t n_chunks;
    uint8_t seed;
    uint8_t width;
};

struct equation {
    uint32_t first_chunk;
    uint32_t slots[EQUATION_CHUNKS]; /* For each chunk from that one on, the slots that count. */
};

/* Sizes a shard, leaving the salt zero. */
struct ribbon ribbon_for(uint64_t n_items, double error_rate);

/* The chunks that the first `n_buckets` take together, if they hold `n_items`. */
uint64_t ribbon_chunks_for(uint64_t n_items, uint32_t n_buckets);

/* How many leading buckets can be one bit narrower than the rest, within the error rate. */
uint32_t ribbon_narrow_buckets(uint32_t n_buckets, double error_rate);

/* Adds the shard's slots to *n_slots, and its error rate to *error_rate. Returns false if a bucket
 * lies outside the shard, or is of neither that width nor one less. */
MUST_CHECK bool ribbon_measure(struct ribbon ribbon, const uint8_t *data, unsigned width,
                               uint64_t *n_slots, double *error_rate);

/* What a check reads, and what it must come to. */
struct ribbon_probe {
    const uint32_t *columns; /* Of the equation's first chunk. */
    uint32_t slots[EQUATION_CHUNKS];
    uint32_t fingerprint;
    uint32_t width;
};

/* These give the same answers. The first uses vectors where the processor has them, and is given
 * the width of the widest bucket. */
void ribbon_check(const struct ribbon_probe *probes, size_t n_probes, unsigned width,
                  uint8_t *answers);
void ribbon_check_portable(const struct ribbon_probe *probes, size_t n_probes, uint8_t *answers);

static inline uint64_t ribbon_size(struct ribbon ribbon)
{
    return ribbon.n_buckets * sizeof(struct bucket) + ribbon.n_words * sizeof(uint32_t);
}

static inline uint32_t ribbon_bucket_of(struct ribbon ribbon, uint64_t key)
{
    return (uint32_t)hash_reduce(key, ribbon.n_buckets);
}

static inline uint64_t folded_product(uint64_t a, uint64_t b)
{
    const uint128 product = (uint128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The first and the last place to start get a double share of the equations, since fewer places
 * reach the slots at the ends. */
static ALWAYS_INLINE struct equation bucket_equation(struct bucket bucket, uint64_t key)
{
    const uint64_t mixed =
        folded_product(key ^ bucket.seed * 0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9);
    const uint64_t more = folded_product(mixed, 0x94d049bb133111eb);
    const uint64_t place = hash_reduce(mixed, bucket.n_chunks);
    return (struct equation){
        (uint32_t)min_u64(max_u64(place, 1) - 1, bucket.n_chunks - EQUATION_CHUNKS),
        {(uint32_t)mixed, (uint32_t)more, (uint32_t)(more >> 32)},
    };
}

#endif
