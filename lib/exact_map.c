/* Linear probing, at most three quarters full. An entry's home is the top bits of its mixed hash,
 * so entries lie nearly in rank order, and hashes that share a shard's prefix still spread out. */
#include "lib/exact_map.h"

#include <assert.h>
#include <stdlib.h>

#include "lib/hash.h"

#define MIN_SLOTS ((uint64_t)4)
#define MAX_ENTRIES ((uint64_t)1 << 48)

enum { SKETCH_BITS_PER_SLOT = 16 };
_Static_assert(MIN_SLOTS *SKETCH_BITS_PER_SLOT >= 64, "a sketch is whole words");

/* A key of 0 marks a free slot. */
struct slot {
    _Atomic uint64_t key;
    _Atomic uint64_t value;
};

struct exact_table {
    struct exact_table *outgrown;
    uint64_t n_slots;         /* A power of two. */
    _Atomic uint64_t *sketch; /* After the slots. */
    _Atomic uint64_t count;
    struct slot slots[]; /* One more than n_slots: the last is for hash 0, under the key 1. */
};

/* Release: pairs with the readers' loads, and orders a value before the key that reveals it. */
static void publish(_Atomic uint64_t *word, uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
}

static size_t table_size(uint64_t n_slots)
{
    return sizeof(struct exact_table) + (n_slots + 1) * sizeof(struct slot) +
           n_slots * SKETCH_BITS_PER_SLOT / 8;
}

static uint64_t room_in(uint64_t n_slots)
{
    return n_slots / 4 * 3;
}

static uint64_t home_of(const struct exact_table *table, uint64_t hash)
{
    return hash_reduce(hash_mix(hash), table->n_slots);
}

static struct exact_sketch sketch_of(const struct exact_table *table)
{
    return (struct exact_sketch){table->sketch, table->n_slots * SKETCH_BITS_PER_SLOT - 1};
}

/* Sets *index to the hash's slot, or to the free one where it would go. */
static bool find(const struct exact_table *table, uint64_t hash, uint64_t *index)
{
    if (hash == 0) {
        *index = table->n_slots;
        return table->slots[*index].key != 0;
    }
    for (*index = home_of(table, hash);; *index = (*index + 1) & (table->n_slots - 1)) {
        const uint64_t key = table->slots[*index].key;
        if (key == hash || key == 0)
            return key == hash;
    }
}

static bool read_slot(const struct exact_table *table, uint64_t index, struct exact_entry *entry)
{
    const uint64_t key = table->slots[index].key;
    if (key != 0)
        *entry = (struct exact_entry){index < table->n_slots ? key : 0, table->slots[index].value};
    return key != 0;
}

static void put(struct exact_table *table, uint64_t hash, uint64_t value)
{
    uint64_t index = 0;
    const bool present = find(table, hash, &index);
    publish(&table->slots[index].value, value);
    if (present)
        return;
    assert(table->count < room_in(table->n_slots));
    _Atomic uint64_t *const word = &table->sketch[(hash & sketch_of(table).mask) / 64];
    publish(word, *word | (uint64_t)1 << hash % 64);
    publish(&table->slots[index].key, max_u64(hash, 1));
    publish(&table->count, table->count + 1);
}

static void free_tables(struct exact_table *table, struct budget *budget)
{
    while (table != NULL) {
        struct exact_table *const outgrown = table->outgrown;
        budget_free(budget, table, table_size(table->n_slots));
        table = outgrown;
    }
}

void exact_map_fini(struct exact_map *map, struct budget *budget)
{
    free_tables(atomic_exchange(&map->table, NULL), budget);
}

void exact_map_trim(struct exact_map *map, struct budget *budget)
{
    struct exact_table *const table = map->table;
    if (table == NULL || table->count == 0) {
        exact_map_fini(map, budget);
        return;
    }
    free_tables(table->outgrown, budget);
    table->outgrown = NULL;
}

void exact_map_prefetch(const struct exact_map *map, uint64_t hash)
{
    const struct exact_table *const table = map->table;
    if (table != NULL)
        prefetch_line(&table->slots[home_of(table, hash)]);
}

struct exact_sketch exact_map_sketch(const struct exact_map *map)
{
    static const _Atomic uint64_t nothing;
    const struct exact_table *const table = map->table;
    return table != NULL ? sketch_of(table) : (struct exact_sketch){&nothing, 0};
}

bool exact_map_get(const struct exact_map *map, uint64_t hash, uint64_t *value)
{
    const struct exact_table *const table = map->table;
    uint64_t index = 0;
    if (table == NULL || !exact_sketch_admits(sketch_of(table), hash) || !find(table, hash, &index))
        return false;
    *value = table->slots[index].value;
    return true;
}

uint64_t exact_map_count(const struct exact_map *map)
{
    const struct exact_table *const table = map->table;
    return table != NULL ? table->count : 0;
}

uint64_t exact_map_bytes(const struct exact_map *map)
{
    uint64_t bytes = 0;
    for (const struct exact_table *table = map->table; table != NULL; table = table->outgrown)
        bytes += table_size(table->n_slots);
    return bytes;
}

bool exact_map_reserve(struct exact_map *map, struct budget *budget, uint64_t n_more)
{
    if (n_more > MAX_ENTRIES)
        return false;
    struct exact_table *const old = map->table;
    const uint64_t n_old_slots = old != NULL ? old->n_slots : 0;
    const uint64_t needed = exact_map_count(map) + n_more;
    if (needed <= room_in(n_old_slots))
        return true;

    uint64_t n_slots = MIN_SLOTS;
    while (room_in(n_slots) < needed)
        n_slots *= 2;
    struct exact_table *const table = budget_alloc(budget, table_size(n_slots));
    if (table == NULL)
        return false;
    table->outgrown = old;
    table->n_slots = n_slots;
    table->sketch = (void *)&table->slots[n_slots + 1];
    for (uint64_t i = 0; old != NULL && i <= n_old_slots; i++) {
        struct exact_entry entry;
        if (read_slot(old, i, &entry))
            put(table, entry.hash, entry.value);
    }
    map->table = table;
    return true;
}

void exact_map_put(struct exact_map *map, uint64_t hash, uint64_t value)
{
    struct exact_table *const table = map->table;
    assert(table != NULL);
    put(table, hash, value);
}

/* Pulls back each later entry of the run that the gap would cut off from its home (Knuth's
 * Algorithm 6.4 R). Returns the slot that is left over. */
static uint64_t close_gap(struct exact_table *table, uint64_t gap)
{
    const uint64_t mask = table->n_slots - 1;
    struct exact_entry entry;
    for (uint64_t i = (gap + 1) & mask; read_slot(table, i, &entry); i = (i + 1) & mask) {
        if (((i - home_of(table, entry.hash)) & mask) >= ((i - gap) & mask)) {
            publish(&table->slots[gap].value, entry.value);
            publish(&table->slots[gap].key, entry.hash);
            gap = i;
        }
    }
    return gap;
}

bool exact_map_remove(struct exact_map *map, uint64_t hash)
{
    struct exact_table *const table = map->table;
    uint64_t index = 0;
    if (table == NULL || !find(table, hash, &index))
        return false;
    publish(&table->slots[hash != 0 ? close_gap(table, index) : index].key, 0);
    publish(&table->count, table->count - 1);
    return true;
}

/* Strides by the golden ratio. Entries handed over in slot order would all land in one run of any
 * smaller map that they were copied to, and the copy would take quadratic time. */
bool exact_map_next(const struct exact_map *map, uint64_t *cursor, struct exact_entry *entry)
{
    const struct exact_table *const table = map->table;
    if (table == NULL)
        return false;
    const uint64_t stride = hash_reduce(0x9e3779b97f4a7c15, table->n_slots) | 1;
    while (*cursor <= table->n_slots) {
        const uint64_t step = (*cursor)++;
        if (read_slot(table, step < table->n_slots ? step * stride & (table->n_slots - 1) : step,
                      entry))
            return true;
    }
    return false;
}

struct exact_entry *exact_map_copy(const struct exact_map *map, size_t *n_entries)
{
    const struct exact_table *const table = map->table;
    *n_entries = 0;
    struct exact_entry *const entries = malloc((exact_map_count(map) + 1) * sizeof *entries);
    for (uint64_t i = 0; entries != NULL && table != NULL && i <= table->n_slots; i++)
        *n_entries += read_slot(table, i, &entries[*n_entries]);
    return entries;
}

static int compare_entries(const void *a, const void *b)
{
    const uint64_t x = ((const struct exact_entry *)a)->hash;
    const uint64_t y = ((const struct exact_entry *)b)->hash;
    return (x > y) - (x < y);
}

void exact_entries_sort(struct exact_entry *entries, size_t n_entries)
{
    qsort(entries, n_entries, sizeof *entries, compare_entries);
}

bool exact_map_seek(const struct exact_map *map, uint64_t rank, struct exact_entry *entry)
{
    const struct exact_table *const table = map->table;
    if (table == NULL)
        return false;
    if (rank == 0 && read_slot(table, table->n_slots, entry))
        return true; /* hash_mix(0) is 0. */

    bool found = false;
    for (uint64_t i = hash_reduce(rank, table->n_slots);; i++) {
        struct exact_entry next;
        if (!read_slot(table, i & (table->n_slots - 1), &next)) {
            /* Every entry whose home is up to here has been seen. */
            if (i >= (found ? home_of(table, entry->hash) : table->n_slots))
                return found;
        } else if (hash_mix(next.hash) >= rank &&
                   (!found || hash_mix(next.hash) < hash_mix(entry->hash))) {
            *entry = next;
            found = true;
        }
    }
}
