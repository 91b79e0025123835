/* Turning items into hashes, and hashes into further independent bits. Everything here is part of
 * the file format: changing a constant makes stored filters answer wrongly. */
#ifndef LIB_HASH_H
#define LIB_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/bytes.h"

enum { HASH_MAX_WORDS = 2 };

/* Stored in files. */
enum hash_id { HASH_XXH3 = 1, HASH_MURMUR = 2, HASH_MURMUR_PAIR = 3 };

struct hash_function {
    enum hash_id id;
    unsigned n_words; /* An item's hash is this many consecutive words. */
    void (*hash)(uint64_t seed, const struct bytes *items, size_t n_items, uint64_t *hashes);
};

/* Seeded XXH3-64, which every native filter uses. */
extern const struct hash_function hash_xxh3;

/* XXH3-64 of one run of bytes, for tables and checksums. */
uint64_t hash_bytes(uint64_t seed, const void *data, size_t size);

/* A bijection in which every output bit depends on every input bit (Stafford's Mix13). */
static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

__extension__ typedef unsigned __int128 uint128;

/* Maps a hash evenly onto [0, range) by its high bits, keeping order and without dividing. */
static inline uint64_t hash_reduce(uint64_t hash, uint64_t range)
{
    return (uint64_t)(((uint128)hash * range) >> 64);
}

/* Distinct items share a 64-bit hash at this rate, which no filter can go below. */
static inline double hash_collision_rate(uint64_t n_items)
{
    return (double)n_items * 0x1p-64;
}

#endif
