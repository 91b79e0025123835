/* A small Bloom filter of the hashes in an exact map, which spares nearly every check of an overlay
 * its look-up. A hash has three bits in one word, and about one absent hash in a hundred passes.
 * A zeroed screen is empty.
 *
 * It has the map's writer, and readers take no lock. It grows as the map does, without a long step:
 * a table of twice the size is filled from the map, a leaf every few adds, and then takes over. */
#ifndef LIB_XOR_SCREEN_H
#define LIB_XOR_SCREEN_H

#include "lib/exact_map.h"

struct screen_table {
    struct screen_table *smaller; /* It is kept for the readers who may still be in it. */
    uint64_t word_mask;
    _Atomic uint64_t words[];
};

struct screen {
    struct screen_table *_Atomic table;
    struct screen_table *next; /* The one that is being filled, or NULL. */
    uint64_t next_rank;        /* It has the map's entries below this rank. */
    _Atomic uint64_t bytes;
};

/* These two need exclusive access. The second frees what the screen has outgrown. */
void screen_fini(struct screen *screen, struct budget *budget);
void screen_trim(struct screen *screen, struct budget *budget);

/* Precedes the put of a new hash into `map`. Fails only if the screen has no table yet and the
 * budget refuses one: a screen that cannot grow just lets more pass. */
MUST_CHECK bool screen_add(struct screen *screen, struct budget *budget,
                           const struct exact_map *map, uint64_t hash);

/* It answers for every add that ended before it was taken. */
struct screen_view {
    const _Atomic uint64_t *words;
    uint64_t word_mask;
};

static inline struct screen_view screen_view_of(const struct screen *screen)
{
    static const _Atomic uint64_t empty;
    const struct screen_table *const table = screen->table;
    return table != NULL ? (struct screen_view){table->words, table->word_mask}
                         : (struct screen_view){&empty, 0};
}

/* The low 18 bits of a hash choose its bits, and the next ones its word. */
static inline uint64_t screen_index(uint64_t word_mask, uint64_t hash)
{
    return hash >> 18 & word_mask;
}

/* Relaxed: whoever learns that an add has ended learns it through something that orders memory. */
static inline bool screen_passes(struct screen_view view, uint64_t hash)
{
    const uint64_t word =
        atomic_load_explicit(&view.words[screen_index(view.word_mask, hash)], memory_order_relaxed);
    return (word >> hash % 64 & word >> (hash >> 6) % 64 & word >> (hash >> 12) % 64 & 1) != 0;
}

static inline void screen_prefetch(struct screen_view view, uint64_t hash)
{
    prefetch_line(&view.words[screen_index(view.word_mask, hash)]);
}

#endif
