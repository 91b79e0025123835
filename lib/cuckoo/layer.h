/* One table of a Cuckoo filter (Fan, Andersen, Kaminsky and Mitzenmacher, "Cuckoo Filter:
 * Practically Better Than Bloom"): buckets of fingerprints, packed with no gaps, 0 being a free
 * slot. It has one writer at a time. Readers may run beside it and validate with a version. */
#ifndef LIB_CUCKOO_LAYER_H
#define LIB_CUCKOO_LAYER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/cuckoo/geometry.h"
#include "lib/freeze.h"
#include "lib/version.h"

struct layer {
    _Atomic uint64_t *words;
    struct layer *older;
    /* A window is as many of a bucket's slots as fit a word. This marks each one's low bit. */
    uint64_t low_bits;
    uint16_t bucket_bits;
    uint8_t window_bits;
    uint8_t width;
    uint8_t address_shift;
    uint8_t index; /* 0 in the oldest. */

    _Atomic uint64_t count;
    uint64_t limit;
};

/* A change to a layer: which readers and encoders it must notify, how far it may search for a slot,
 * and what it did. */
struct edit {
    const struct geometry *geometry;
    struct version *version; /* Open while entries move or go. */
    struct freeze *freezes;
    uint32_t max_iterations;
    uint64_t n_relocations;
    uint64_t n_buckets_seen;
};

/* `words` are zeroed, and borrowed. */
void cuckoo_layer_init(struct layer *layer, const struct layer_plan *plan, uint32_t bucket_size,
                       _Atomic uint64_t *words, struct layer *older);

/* Sets the count from words that came from outside. False if no writer could have left them. */
MUST_CHECK bool cuckoo_layer_recount(struct layer *layer, const struct geometry *geometry);

uint32_t cuckoo_layer_copies(const struct layer *layer, const struct probe *probe);

/* Stores one more entry, relocating others if need be. A failure changes nothing. */
MUST_CHECK bool cuckoo_layer_place(struct layer *layer, const struct probe *probe,
                                   struct edit *edit);

/* Removes one matching entry, if there is one. */
bool cuckoo_layer_remove(struct layer *layer, const struct probe *probe, const struct edit *edit);

/* Rebuilds the probe of the entry in that slot, valid for this layer and older ones. False if the
 * slot is free. */
bool cuckoo_layer_entry(const struct layer *layer, const struct geometry *geometry, uint64_t slot,
                        struct probe *probe);

uint64_t cuckoo_layer_n_slots(const struct layer *layer, const struct geometry *geometry);
uint64_t cuckoo_layer_n_words(const struct layer *layer, const struct geometry *geometry);

/* The position of a bucket's first bit. */
static inline uint64_t bucket_at(const struct layer *layer, uint64_t address)
{
    return (address >> layer->address_shift) * layer->bucket_bits;
}

static inline uint64_t high_bits_of(const struct layer *layer)
{
    return layer->low_bits << (layer->width - 1);
}

static inline uint64_t entry_of(const struct layer *layer, const struct probe *probe)
{
    return probe->fingerprint >> (64 - layer->width);
}

/* The bits above `n_bits` are unspecified. It reads only words that hold some of the bits. */
static inline uint64_t load_bits(const struct layer *layer, uint64_t position, unsigned n_bits)
{
    const _Atomic uint64_t *const words = layer->words;
    const uint64_t first = words[position / 64];
    const uint64_t last = words[(position + n_bits - 1) / 64];
    return first >> (position % 64) | last << (-position % 64);
}

/* XORs a slot. Release: pairs with the loads above, as lib/version.h requires. */
static inline void flip_slot(struct layer *layer, uint64_t position, uint64_t bits)
{
    _Atomic uint64_t *const first = &layer->words[position / 64];
    _Atomic uint64_t *const last = &layer->words[(position + layer->width - 1) / 64];
    /* The two are usually one word. Loading it again after a store would teach the processor to
     * hold back every later insert's loads. */
    const uint64_t new_first = *first ^ bits << (position % 64);
    const uint64_t new_last = *last ^ bits >> 1 >> (63 - position % 64);
    atomic_store_explicit(last, new_last, memory_order_release);
    atomic_store_explicit(first, new_first, memory_order_release);
}

/* Compares all slots of a window at once, and returns the high bit of each that equals `entry`.
 * The sum carries into a slot's high bit exactly if one of its other bits differs. */
static inline uint64_t match_slots(const struct layer *layer, uint64_t window, uint64_t entry)
{
    const uint64_t other_bits = high_bits_of(layer) - layer->low_bits;
    const uint64_t difference = window ^ entry * layer->low_bits;
    return ~(((difference & other_bits) + other_bits) | difference) & high_bits_of(layer);
}

/* Whether a bucket is one window: with four slots, up to 16-bit fingerprints. */
static inline bool layer_is_narrow(const struct layer *layer)
{
    return layer->bucket_bits <= 64;
}

/* Cheaper than match_slots, and as good for asking only whether any slot is zero: a borrow reaches
 * a high bit that was clear only from a zero slot, or from one below it. */
static ALWAYS_INLINE bool narrow_layer_holds(const struct layer *layer, struct probe probe)
{
    const uint64_t a = bucket_at(layer, probe.addresses[0]);
    const uint64_t b = bucket_at(layer, probe.addresses[1]);
    const unsigned n_bits = layer->bucket_bits;
    const uint64_t low_bits = layer->low_bits;
    const uint64_t pattern = entry_of(layer, &probe) * low_bits;
    const uint64_t x = load_bits(layer, a, n_bits) ^ pattern;
    const uint64_t y = load_bits(layer, b, n_bits) ^ pattern;
    return ((((x - low_bits) & ~x) | ((y - low_bits) & ~y)) & high_bits_of(layer)) != 0;
}

static ALWAYS_INLINE bool layer_holds(const struct layer *layer, const struct probe *probe)
{
    return layer_is_narrow(layer) ? narrow_layer_holds(layer, *probe)
                                  : cuckoo_layer_copies(layer, probe) > 0;
}

/* The usual insert, with no unpredictable branch but one: does as cuckoo_layer_place would, but for
 * counting, if the item has no copy here yet and a slot is free. Otherwise returns false. */
static ALWAYS_INLINE bool narrow_layer_place(struct layer *layer, struct probe probe)
{
    const uint64_t entry = entry_of(layer, &probe);
    const uint64_t a = bucket_at(layer, probe.addresses[0]);
    const uint64_t b = bucket_at(layer, probe.addresses[1]);
    const uint64_t window_a = load_bits(layer, a, layer->bucket_bits);
    const uint64_t window_b = load_bits(layer, b, layer->bucket_bits);
    const uint64_t free_a = match_slots(layer, window_a, 0);
    const uint64_t free = free_a | match_slots(layer, window_b, 0);
    if (free == 0 || (match_slots(layer, window_a, entry) | match_slots(layer, window_b, entry)))
        return false;

    const unsigned high_bit = lowest_bit(free);
    const uint64_t bucket = b ^ ((a ^ b) & -(free_a >> high_bit & 1));
    flip_slot(layer, bucket + high_bit + 1 - layer->width, entry);
    return true;
}

static ALWAYS_INLINE void prefetch_bucket(const struct layer *layer, uint64_t address)
{
    const uint64_t position = bucket_at(layer, address);
    prefetch_line(&layer->words[position / 64]);
    prefetch_line(&layer->words[(position + layer->bucket_bits - 1) / 64]);
}

#endif
