/* The geometry of a blocked Bloom table: how large it is, where an item's cells lie, and how often
 * it errs. A cell is a bit, or a counter. An item's cells are confined to a few cache lines, after
 * Putze, Sanders and Singler, "Cache-, Hash- and Space-Efficient Bloom Filters".
 *
 * Where cells lie is part of the file format: see docs/formats/bloom.md. */
#ifndef LIB_BLOOM_SHAPE_H
#define LIB_BLOOM_SHAPE_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/codec.h"
#include "lib/hash.h"

enum {
    LINE_WORDS = CACHE_LINE / sizeof(uint64_t),
    SHAPE_MAX_PROBES = 16,
    SHAPE_MAX_PICKS = 7, /* As many nine-bit cell numbers as one mixed word holds. */
};

/* The bits in a cell's number within its line: there are 512 bits, or 128 counters. */
enum cell_kind { CELLS_BITS = 9, CELLS_COUNTERS = 7 };

struct shape {
    uint64_t n_lines;   /* The same whole number in each shard. */
    uint8_t cell_bits;  /* An enum cell_kind. */
    uint8_t shard_bits; /* All of an item's lines lie in its shard. */
    uint8_t n_probes;   /* Lines per item. */
    uint8_t n_picks;    /* Cells per item in each of those lines. */
};

/* The table that errs at no more than `error_rate` with `capacity` items in it, and has the fewest
 * probes that keep it within 5% of the textbook size. Every machine gets the same answer. */
struct shape shape_for(enum cell_kind cells, uint64_t capacity, double error_rate);

/* What is to be expected once `n_items` distinct items have been added. */
double shape_error_rate(const struct shape *shape, double n_items);
double shape_fill_ratio(const struct shape *shape, double n_items);

/* The likeliest number of distinct items, given how many cells are not zero. */
uint64_t shape_items_for(const struct shape *shape, uint64_t n_occupied);

bool shape_equal(const struct shape *a, const struct shape *b);
void shape_encode(const struct shape *shape, struct encoder *encoder);

/* Fails the decoder unless the shape is valid, could hold `capacity`, and its lines can follow. */
struct shape shape_decode(struct decoder *decoder, enum cell_kind cells, uint64_t capacity);

static inline uint64_t shape_bytes(const struct shape *shape)
{
    return shape->n_lines * CACHE_LINE;
}

static inline uint64_t shape_cells(const struct shape *shape)
{
    return shape->n_lines << shape->cell_bits;
}

static inline uint32_t shape_shards(const struct shape *shape)
{
    return (uint32_t)1 << shape->shard_bits;
}

/* Each probe has a key: the first is the item's hash, and this gives the next. The multiplier is
 * from Steele and Vigna, "Computationally Easy, Spectrally Good Multipliers", so that the high
 * bits of successive keys, which choose the lines, are as good as independent. */
static inline uint64_t probe_next(uint64_t key)
{
    return key * 0xf1357aea2e62a9c5;
}

/* The index of the first word of a probe's line. The hash's own top bits, which name its shard,
 * replace the key's. */
static inline uint64_t probe_line(const struct shape *shape, uint64_t hash, uint64_t key)
{
    const uint64_t within_shard = UINT64_MAX >> shape->shard_bits;
    return hash_reduce(hash ^ ((hash ^ key) & within_shard), shape->n_lines) * LINE_WORDS;
}

/* The same for the first probe, whose key is the hash. */
static inline uint64_t first_probe_line(uint64_t n_lines, uint64_t hash)
{
    return hash_reduce(hash, n_lines) * LINE_WORDS;
}

/* The numbers of a probe's cells within its line, `cell_bits` bits each, from the low end. They are
 * fresh bits: double hashing has too few patterns for a small table with a low error rate. */
static inline uint64_t probe_picks(uint64_t key)
{
    return hash_mix(key);
}

/* Starts fetching each item's first `n_probes` lines. */
void shape_prefetch(const struct shape *shape, const _Atomic uint64_t *words, unsigned n_probes,
                    const uint64_t *hashes, size_t n_items);

#endif
