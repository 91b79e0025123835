/* A slot begins with its key, which is 0 if the slot is free.
 *
 * In an ordinary leaf the key is the hash, or 1 for hash 0, and the next word is the value. Before
 * the slots lies a sketch: a one-bit Bloom filter of every hash that the leaf has held.
 *
 * In a packed leaf the key is the whole slot: the hash without its prefix, a set bit, and the
 * value. There is no sketch. */
#include "lib/exact_leaf.h"

#include <assert.h>

#include "lib/hash.h"

enum { SKETCH_BITS_PER_SLOT = 16, PACKED_IN_USE = EXACT_PACKED_VALUES };

_Static_assert(SKETCH_BITS_PER_SLOT >= 64 / LEAF_MIN_SLOTS, "a sketch is whole words");
_Static_assert(2 * PACKED_IN_USE == 1 << EXACT_PREFIX_BITS, "the value takes the prefix's room");

/* Release: pairs with the readers' loads. It orders a value before the key that reveals it, and the
 * map's note that a leaf was replaced before any write to that leaf. */
static void store_release(_Atomic uint64_t *word, uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
}

static size_t sketch_words(struct leaf_format format, uint32_t n_slots)
{
    return format.is_packed ? 0 : (size_t)n_slots * SKETCH_BITS_PER_SLOT / 64;
}

static size_t slot_words(struct leaf_format format)
{
    return format.is_packed ? 1 : 2;
}

static size_t n_words(struct leaf_format format, uint32_t n_slots)
{
    return sketch_words(format, n_slots) + ((size_t)n_slots + 1) * slot_words(format);
}

size_t leaf_size(struct leaf_format format, uint32_t n_slots)
{
    return sizeof(struct leaf) + n_words(format, n_slots) * sizeof(uint64_t);
}

static _Atomic uint64_t *slot_at(struct leaf *leaf, uint64_t index)
{
    return &leaf->words[sketch_words(leaf->format, leaf->n_slots) +
                        index * slot_words(leaf->format)];
}

static _Atomic uint64_t *sketch_word(struct leaf *leaf, uint64_t hash)
{
    return &leaf->words[hash / 64 & (sketch_words(leaf->format, leaf->n_slots) - 1)];
}

static uint64_t home_of(const struct leaf *leaf, uint64_t rank)
{
    return hash_reduce(rank << leaf->depth, leaf->n_slots);
}

/* Sets *index to the hash's slot, or to the free one where it would go. */
static bool find(struct leaf *leaf, uint64_t hash, uint64_t *index)
{
    if (hash == 0) {
        *index = leaf->n_slots;
        return *slot_at(leaf, *index) != 0;
    }
    const _Atomic uint64_t *const slots = slot_at(leaf, 0);
    const size_t stride = slot_words(leaf->format);
    const unsigned shift = leaf->format.is_packed ? EXACT_PREFIX_BITS : 0;
    const uint64_t mask = leaf->n_slots - 1;
    for (uint64_t i = home_of(leaf, hash_mix(hash));; i = (i + 1) & mask) {
        const uint64_t key = slots[i * stride];
        if (key == 0 || (key ^ hash << shift) >> shift == 0) {
            *index = i;
            return key != 0;
        }
    }
}

static bool find_present(struct leaf *leaf, uint64_t hash, uint64_t *index)
{
    return (leaf->format.is_packed || (*sketch_word(leaf, hash) >> hash % 64 & 1) != 0) &&
           find(leaf, hash, index);
}

bool leaf_read_slot(struct leaf *leaf, uint64_t index, struct exact_entry *entry)
{
    const _Atomic uint64_t *const slot = slot_at(leaf, index);
    const uint64_t key = slot[0];
    if (key == 0)
        return false;
    if (leaf->format.is_packed) {
        const uint64_t prefix = (uint64_t)leaf->format.prefix << (64 - EXACT_PREFIX_BITS);
        *entry = (struct exact_entry){prefix | key >> EXACT_PREFIX_BITS, key % PACKED_IN_USE};
    } else {
        *entry = (struct exact_entry){index < leaf->n_slots ? key : 0, slot[1]};
    }
    return true;
}

static void write_slot(struct leaf *leaf, uint64_t index, struct exact_entry entry)
{
    _Atomic uint64_t *const slot = slot_at(leaf, index);
    if (leaf->format.is_packed) {
        assert(entry.hash >> (64 - EXACT_PREFIX_BITS) == leaf->format.prefix);
        assert(entry.value < EXACT_PACKED_VALUES);
        store_release(slot, entry.hash << EXACT_PREFIX_BITS | PACKED_IN_USE | entry.value);
        return;
    }
    _Atomic uint64_t *const word = sketch_word(leaf, entry.hash);
    store_release(word, *word | (uint64_t)1 << entry.hash % 64);
    store_release(&slot[1], entry.value);
    store_release(&slot[0], max_u64(entry.hash, 1));
}

void leaf_prefetch(struct leaf *leaf, uint64_t hash)
{
    if (!leaf->format.is_packed)
        prefetch_line(sketch_word(leaf, hash));
    prefetch_line(slot_at(leaf, home_of(leaf, hash_mix(hash))));
}

bool leaf_get(struct leaf *leaf, uint64_t hash, uint64_t *value)
{
    uint64_t index = 0;
    struct exact_entry entry;
    if (!find_present(leaf, hash, &index) || !leaf_read_slot(leaf, index, &entry))
        return false;
    *value = entry.value;
    return true;
}

bool leaf_seek(struct leaf *leaf, uint64_t rank, struct exact_entry *entry)
{
    if (rank == 0 && leaf_read_slot(leaf, leaf->n_slots, entry))
        return true; /* hash_mix(0) is 0. */

    bool found = false;
    for (uint64_t i = home_of(leaf, rank);; i++) {
        struct exact_entry next;
        if (!leaf_read_slot(leaf, i & (leaf->n_slots - 1), &next)) {
            /* Every entry whose home is up to here has been seen. */
            if (i >= (found ? home_of(leaf, hash_mix(entry->hash)) : leaf->n_slots))
                return found;
        } else if (hash_mix(next.hash) >= rank &&
                   (!found || hash_mix(next.hash) < hash_mix(entry->hash))) {
            *entry = next;
            found = true;
        }
    }
}

/* A cache line holds twice as many packed slots, so their runs can be longer. */
static bool is_full(const struct leaf *leaf)
{
    return leaf->count >= (uint64_t)leaf->n_slots * (leaf->format.is_packed ? 7 : 6) / 8;
}

bool leaf_put(struct leaf *leaf, struct exact_entry entry)
{
    uint64_t index = 0;
    const bool is_new = !find(leaf, entry.hash, &index);
    if (is_new && is_full(leaf))
        return false;
    write_slot(leaf, index, entry);
    leaf->count += is_new;
    return true;
}

bool leaf_update(struct leaf *leaf, struct exact_entry entry)
{
    uint64_t index = 0;
    if (!find_present(leaf, entry.hash, &index))
        return false;
    write_slot(leaf, index, entry);
    return true;
}

/* Pulls back each later entry of the run that the gap would cut off from its home (Knuth's
 * Algorithm 6.4 R). Returns the slot that is left over. */
static uint64_t close_gap(struct leaf *leaf, uint64_t gap)
{
    const uint64_t mask = leaf->n_slots - 1;
    struct exact_entry entry;
    for (uint64_t i = (gap + 1) & mask; leaf_read_slot(leaf, i, &entry); i = (i + 1) & mask) {
        if (((i - home_of(leaf, hash_mix(entry.hash))) & mask) >= ((i - gap) & mask)) {
            write_slot(leaf, gap, entry);
            gap = i;
        }
    }
    return gap;
}

bool leaf_remove(struct leaf *leaf, uint64_t hash)
{
    uint64_t index = 0;
    if (!find_present(leaf, hash, &index))
        return false;
    store_release(slot_at(leaf, hash != 0 ? close_gap(leaf, index) : index), 0);
    leaf->count--;
    return true;
}

void leaf_clear(struct leaf *leaf)
{
    const size_t end = n_words(leaf->format, leaf->n_slots);
    for (size_t i = 0; i < end; i++)
        store_release(&leaf->words[i], 0);
    leaf->count = 0;
}
