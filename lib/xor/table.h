/* The immutable part of an Xor filter: slots such that a member's own XOR to its fingerprint. It
 * has three of them (geometry.h), or dozens in the ribbon layout (ribbon.h). Shards split the
 * hashes by their top bits, and lie end to end in one block. */
#ifndef LIB_XOR_TABLE_H
#define LIB_XOR_TABLE_H

#include <stdatomic.h>
#include <string.h>

#include "lib/codec.h"
#include "lib/filter.h"
#include "lib/xor/geometry.h"
#include "lib/xor/ribbon.h"

enum { TABLE_MAX_SHARD_BITS = 10 };

/* Slots are numbered in 32 bits within a shard. */
#define TABLE_MAX_SHARD_SLOTS ((uint64_t)UINT32_MAX)

struct table_shard {
    union {
        struct geometry geometry;
        struct ribbon ribbon; /* In LAYOUT_RIBBON. */
    };
    uint64_t offset; /* In bytes. */
};

struct table {
    _Atomic uint32_t references;
    struct budget *budget;
    uint64_t n_items; /* Never zero: the empty set has no table. */
    enum xor_layout layout;
    unsigned width; /* Of a slot, in bits. */
    unsigned shard_bits;
    uint64_t n_slots;
    double error_rate;
    size_t data_size; /* The block is padded, so that a check can read more than it needs. */
    uint8_t *data;
    struct table_shard shards[];
};

unsigned table_shard_bits_for(uint64_t n_items);
/* Resolves LAYOUT_AUTO to the layout that takes the fewest bytes. */
enum xor_layout table_choose_layout(uint64_t n_items, enum xor_layout asked, double error_rate);
/* The bytes of a table whose shards come out even. */
uint64_t table_size_for(uint64_t n_items, enum xor_layout asked, double error_rate);

/* A table with one reference, and no slots until table_allocate. NULL if the budget refuses. */
MUST_CHECK struct table *table_create(uint64_t n_items, enum xor_layout layout, unsigned width,
                                      unsigned shard_bits, struct budget *budget);
/* Lays the shards out by their geometries. The first `n_kept` keep their contents, and the others
 * are zeroed. After a failure the table is only good for releasing. */
MUST_CHECK bool table_allocate(struct table *table, uint32_t n_kept);
/* Sets n_slots and error_rate, once the shards are filled. False if a directory is damaged. */
MUST_CHECK bool table_measure(struct table *table);

/* These all accept NULL, the empty set. */
struct table *table_retain(struct table *table);
void table_release(struct table *table);
uint64_t table_bytes(const struct table *table);
void table_prefetch(const struct table *table, const uint64_t *hashes, size_t n_items);
void table_check(const struct table *table, const uint64_t *hashes, size_t n_items,
                 uint8_t *answers);
void table_encode(const struct table *table, struct encoder *encoder);
/* The caller releases the result, which is partial or NULL if the decoder has failed. */
struct table *table_decode(struct decoder *decoder, unsigned width, struct budget *budget);

/* The first half of a check in LAYOUT_RIBBON. It prefetches what the probes will read. */
void table_locate_ribbon(const struct table *table, const uint64_t *hashes, size_t n_items,
                         struct ribbon_probe *probes);

/* At least `8 * n_bytes - 7` bits from that position on. */
static ALWAYS_INLINE uint64_t bits_load(const uint8_t *data, uint64_t position, size_t n_bytes)
{
    uint64_t word = 0;
    memcpy(&word, data + position / 8, n_bytes);
    return word >> position % 8;
}

/* The slot is the low `width` bits of the result; those above belong to its neighbours. */
static ALWAYS_INLINE uint64_t slot_load(const uint8_t *data, uint64_t slot, unsigned width)
{
    return width == 8 ? data[slot] : bits_load(data, slot * width, sizeof(uint64_t));
}

static ALWAYS_INLINE void slot_xor(uint8_t *data, uint64_t slot, unsigned width, uint32_t value)
{
    if (width == 8) {
        data[slot] ^= (uint8_t)value;
        return;
    }
    uint64_t word;
    memcpy(&word, data + slot * width / 8, sizeof word);
    word ^= (uint64_t)value << (slot * width % 8);
    memcpy(data + slot * width / 8, &word, sizeof word);
}

/* The XOR of a key's fingerprint and its three slots: zero for a member. */
static ALWAYS_INLINE uint32_t key_residue(const uint8_t *data, struct geometry geometry,
                                          unsigned width, uint64_t key)
{
    const struct triple triple = geometry_triple(geometry, key);
    const uint64_t sum = slot_load(data, triple.slots[0], width) ^
                         slot_load(data, triple.slots[1], width) ^
                         slot_load(data, triple.slots[2], width);
    return ((uint32_t)sum & (UINT32_MAX >> (32 - width))) ^ key_fingerprint(key, width);
}

#endif
