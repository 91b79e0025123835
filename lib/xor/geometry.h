/* Where an item's three slots lie in one shard of an Xor table, and how many slots a set needs.
 *
 * The slots are cut into bands of equal length. An item picks a first band, and one slot in that
 * and in each of the next two:
 *
 *     | band 0 | band 1 | band 2 | band 3 | band 4 |      n_starts = 3
 *                  ^         ^     ^
 *
 * With one band to start from, this is the classic filter of Graf and Lemire's "Xor Filters"
 * (2020). With many it is their "Binary Fuse Filters" (2022), which peels from the thinly used ends
 * inwards and so bears a higher load. Its bands are a power of two long.
 *
 * The inline functions are part of the file format. The sizing is not. */
#ifndef LIB_XOR_GEOMETRY_H
#define LIB_XOR_GEOMETRY_H

#include <stdint.h>

#include "lib/filter.h"
#include "lib/hash.h"
#include "lib/xor/spec.h"

enum { XOR_ARITY = 3 };

struct geometry {
    uint64_t salt; /* Odd. */
    uint32_t n_starts;
    uint32_t band_length;
};

struct triple {
    uint64_t slots[XOR_ARITY];
};

/* Sizes a shard of `n_items` in LAYOUT_XOR or LAYOUT_FUSE, leaving the salt zero. Each step of
 * `extra_room` adds about 3%. */
struct geometry geometry_for(uint64_t n_items, enum xor_layout layout, unsigned extra_room);

/* The salt to try at each attempt, counted from 0. */
uint64_t geometry_salt(uint64_t seed, uint32_t attempt);

/* The narrowest fingerprint that errs no more often than this. */
unsigned fingerprint_width_for(double error_rate);

static inline uint64_t geometry_n_slots(struct geometry geometry)
{
    return ((uint64_t)geometry.n_starts + XOR_ARITY - 1) * geometry.band_length;
}

/* Distinct hashes have distinct keys, and each salt gives another graph. Hashes are random already,
 * so one multiplication is enough; the shift carries its effect down to the low bits. */
static inline uint64_t salted_key(uint64_t salt, uint64_t hash)
{
    const uint64_t product = hash * salt;
    return product ^ product >> 32;
}

/* Any key gives three different slots, all below geometry_n_slots. The first rises with the key. */
static ALWAYS_INLINE struct triple geometry_triple(struct geometry geometry, uint64_t key)
{
    const uint64_t length = geometry.band_length;
    if (geometry.n_starts == 1) {
        return (struct triple){{
            hash_reduce(key, length),
            hash_reduce(key << 21 | key >> 43, length) + length,
            hash_reduce(key << 42 | key >> 22, length) + 2 * length,
        }};
    }
    const uint64_t first = hash_reduce(key, geometry.n_starts * length);
    return (struct triple){{
        first,
        (first + length) ^ (key >> 18 & (length - 1)),
        (first + 2 * length) ^ (key & (length - 1)),
    }};
}

/* Zero is a fingerprint like any other: slots are never empty or full, only XORed. */
static inline uint32_t key_fingerprint(uint64_t key, unsigned width)
{
    return (uint32_t)(key * 0x9e3779b97f4a7c15 >> (64 - width));
}

#endif
