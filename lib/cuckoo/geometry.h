/* How large a Cuckoo filter's layers are, and where an item belongs in them. All of this is part of
 * the file format; see docs/formats/cuckoo.md.
 *
 * Invariant: two items that collide in a newer layer collide in every older one. A delete takes the
 * newest match, which may be another item's entry; that item then inherits the deleted item's own
 * entry, in a layer no newer, and so is still found. It holds because an item has one long
 * fingerprint and two long addresses, of which each layer keeps only the leading bits, and because
 * the addresses are tied together by the fingerprint bits that every layer keeps. */
#ifndef LIB_CUCKOO_GEOMETRY_H
#define LIB_CUCKOO_GEOMETRY_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/cuckoo/spec.h"
#include "lib/filter.h"
#include "lib/hash.h"

#define FINGERPRINT_MULTIPLIER 0x9e3779b97f4a7c15

/* An address is a bucket of the first layer, followed by this many bits for larger layers. */
enum { ADDRESS_SPARE_BITS = 40 };

enum {
    MAX_SHARD_BITS = 21,
    MAX_SLOT_BITS = 41, /* A layer has fewer than 2^41 slots. */
};

/* What all layers of all shards share. */
struct geometry {
    uint64_t n_addresses;
    uint64_t least_fingerprint; /* So that the bits which the first layer keeps are not all zero. */
    uint8_t base_width;         /* How many those are. */
    uint8_t shard_bits;
};

/* One layer of one shard. */
struct layer_plan {
    uint64_t n_buckets;
    uint64_t n_words;
    uint64_t limit;    /* The most entries it may hold. The error bound depends on this. */
    uint8_t width;     /* Of a fingerprint, in bits. */
    uint8_t doublings; /* Of the first layer's size. */
};

static inline uint32_t bucket_size_of(const struct filter_spec *spec)
{
    return (uint32_t)spec->parameters[CUCKOO_BUCKET_SIZE];
}

struct geometry cuckoo_geometry(const struct filter_spec *spec);

/* False if the filter can have no layer with that index. It always has layer 0. */
bool cuckoo_plan_layer(const struct filter_spec *spec, const struct geometry *geometry,
                       unsigned index, struct layer_plan *plan);

/* The chance that one entry of such a layer matches a given non-member in its shard. */
double cuckoo_entry_error(const struct geometry *geometry, uint64_t n_buckets, unsigned width);

/* An item, as every layer sees it. */
struct probe {
    uint64_t fingerprint;
    uint64_t addresses[2];
};

/* Invariant: applied twice with one fingerprint, this returns the starting address, and no bit of
 * the result depends on a later spare bit. The bucket is reflected about a pivot, which works for
 * any table size; the spare bits are XORed, which carries nothing into it. */
static inline uint64_t other_address(const struct geometry *geometry, uint64_t address,
                                     uint64_t fingerprint)
{
    const uint64_t spare = ((uint64_t)1 << ADDRESS_SPARE_BITS) - 1;
    const uint64_t base = fingerprint >> (64 - geometry->base_width);
    const uint64_t pivot = hash_reduce(hash_mix(base), geometry->n_addresses);
    const uint64_t difference = (pivot ^ (address & spare)) - (address & ~spare);
    return min_u64(difference, difference + geometry->n_addresses); /* One of them has wrapped. */
}

static inline struct probe probe_at(const struct geometry *geometry, uint64_t address,
                                    uint64_t fingerprint)
{
    return (struct probe){fingerprint, {address, other_address(geometry, address, fingerprint)}};
}

/* The shard and the address use up the hash from its top. The multiplication brings the rest up. */
static inline struct probe probe_of(const struct geometry *geometry, uint64_t hash)
{
    const uint64_t least = geometry->least_fingerprint;
    return probe_at(geometry, hash_reduce(hash << geometry->shard_bits, geometry->n_addresses),
                    least + hash_reduce(hash * FINGERPRINT_MULTIPLIER, -least));
}

#endif
