/* Extendible hashing (Fagin, Nievergelt, Pippenger and Strong, 1979). An entry's rank is its mixed
 * hash, so hashes that share a shard's prefix still spread out. The top bits of the rank choose a
 * leaf in the directory, and the next ones the entry's home in that leaf, which is probed linearly
 * and is at most three quarters full. Entries therefore lie nearly in rank order.
 *
 * The first leaf doubles until it has LEAF_SLOTS. From then on a full leaf is split into two
 * others, and the next split uses its memory again. A reader may still be in it then, so a
 * reader starts again if a leaf was replaced while it read. It never waits for the writer. */
#include "lib/exact_map.h"

#include <assert.h>
#include <stdlib.h>
#include <time.h>

#include "lib/hash.h"
#include "lib/lock.h"
#include "lib/shards.h"

enum {
    MIN_SLOTS = 4,
    LEAF_SLOTS = 512,
    SKETCH_BITS_PER_SLOT = 16,
    /* Only hashes that were chosen to share a prefix need more of the directory than this. */
    MAX_POINTERS_PER_LEAF = 32,
    HANDOVER_NS = 50 * 1000, /* About as long as a thread that waits for a lock takes to wake. */
};

_Static_assert(MIN_SLOTS *SKETCH_BITS_PER_SLOT >= 64, "a sketch is whole words");

/* A key of 0 marks a free slot. */
struct slot {
    _Atomic uint64_t key;
    _Atomic uint64_t value;
};

/* The sketch is a one-bit Bloom filter of every hash that the leaf has held. The slots follow it,
 * one more than n_slots: the last is for hash 0, under the key 1. */
struct leaf {
    struct leaf *next_retired;
    uint64_t last_copy; /* Copies up to this number need nothing more from the leaf. */
    uint64_t count;
    uint32_t n_slots;       /* A power of two. */
    _Atomic uint32_t depth; /* How many top bits its ranks have in common. */
    _Atomic uint64_t sketch[];
};

/* What only the writer reads, in the present directory. */
struct writer_state {
    struct leaf *retired;      /* The leaves that were replaced, the latest first. */
    struct exact_copy *copies; /* The copies that are incomplete. */
    uint64_t last_copy;        /* The number of the latest copy. */
};

/* A leaf is listed 2^(depth - leaf->depth) times in a row. */
struct exact_directory {
    struct exact_directory *outgrown;
    struct writer_state writer;
    _Atomic uint64_t count;
    _Atomic uint64_t bytes;
    _Atomic uint64_t n_replaced; /* Leaves. */
    uint32_t n_leaves;
    uint32_t depth;
    struct leaf *_Atomic leaves[];
};

/* Release: pairs with the readers' loads. It orders a value before the key that reveals it, and a
 * step of n_replaced before any write to the leaf that was replaced. */
static void store_release(_Atomic uint64_t *word, uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_release);
}

/* Leaves */

/* A sketch's size is the same for all the leaves of a directory that has more than one. */
static size_t sketch_words(uint64_t n_slots)
{
    return min_u64(n_slots, LEAF_SLOTS) * SKETCH_BITS_PER_SLOT / 64;
}

static size_t leaf_size(uint64_t n_slots)
{
    return sizeof(struct leaf) + sketch_words(n_slots) * sizeof(uint64_t) +
           (n_slots + 1) * sizeof(struct slot);
}

static struct slot *slots_of(struct leaf *leaf)
{
    return (void *)((char *)leaf + sizeof *leaf + sketch_words(leaf->n_slots) * sizeof(uint64_t));
}

static _Atomic uint64_t *sketch_word(struct leaf *leaf, uint64_t hash)
{
    return &leaf->sketch[hash / 64 & (sketch_words(leaf->n_slots) - 1)];
}

static bool sketch_may_hold(struct leaf *leaf, uint64_t hash)
{
    return (*sketch_word(leaf, hash) >> hash % 64 & 1) != 0;
}

static uint64_t home_of(const struct leaf *leaf, uint64_t rank)
{
    return hash_reduce(rank << leaf->depth, leaf->n_slots);
}

/* Sets *index to the hash's slot, or to the free one where it would go. */
static bool find(struct leaf *leaf, uint64_t hash, uint64_t *index)
{
    const struct slot *const slots = slots_of(leaf);
    if (hash == 0) {
        *index = leaf->n_slots;
        return slots[*index].key != 0;
    }
    for (*index = home_of(leaf, hash_mix(hash));; *index = (*index + 1) & (leaf->n_slots - 1)) {
        const uint64_t key = slots[*index].key;
        if (key == hash || key == 0)
            return key == hash;
    }
}

static bool read_slot(struct leaf *leaf, uint64_t index, struct exact_entry *entry)
{
    const struct slot *const slot = &slots_of(leaf)[index];
    const uint64_t key = slot->key;
    if (key != 0)
        *entry = (struct exact_entry){index < leaf->n_slots ? key : 0, slot->value};
    return key != 0;
}

static bool is_full(const struct leaf *leaf)
{
    return leaf->count >= (uint64_t)leaf->n_slots / 4 * 3;
}

static void insert(struct leaf *leaf, struct exact_entry entry)
{
    assert(!is_full(leaf));
    uint64_t index = 0;
    find(leaf, entry.hash, &index);
    _Atomic uint64_t *const word = sketch_word(leaf, entry.hash);
    store_release(word, *word | (uint64_t)1 << entry.hash % 64);
    store_release(&slots_of(leaf)[index].value, entry.value);
    store_release(&slots_of(leaf)[index].key, max_u64(entry.hash, 1));
    leaf->count++;
}

static void clear(struct leaf *leaf)
{
    for (size_t i = 0; i < sketch_words(leaf->n_slots); i++)
        store_release(&leaf->sketch[i], 0);
    for (size_t i = 0; i <= leaf->n_slots; i++)
        store_release(&slots_of(leaf)[i].key, 0);
    leaf->count = 0;
}

/* Pulls back each later entry of the run that the gap would cut off from its home (Knuth's
 * Algorithm 6.4 R). Returns the slot that is left over. */
static uint64_t close_gap(struct leaf *leaf, uint64_t gap)
{
    const uint64_t mask = leaf->n_slots - 1;
    struct exact_entry entry;
    for (uint64_t i = (gap + 1) & mask; read_slot(leaf, i, &entry); i = (i + 1) & mask) {
        if (((i - home_of(leaf, hash_mix(entry.hash))) & mask) >= ((i - gap) & mask)) {
            store_release(&slots_of(leaf)[gap].value, entry.value);
            store_release(&slots_of(leaf)[gap].key, entry.hash);
            gap = i;
        }
    }
    return gap;
}

/* As exact_map_seek, for a rank that belongs to the leaf. */
static bool seek_in(struct leaf *leaf, uint64_t rank, struct exact_entry *entry)
{
    if (rank == 0 && read_slot(leaf, leaf->n_slots, entry))
        return true; /* hash_mix(0) is 0. */

    bool found = false;
    for (uint64_t i = home_of(leaf, rank);; i++) {
        struct exact_entry next;
        if (!read_slot(leaf, i & (leaf->n_slots - 1), &next)) {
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

/* The directory and its memory */

static uint64_t n_pointers(const struct exact_directory *directory)
{
    return (uint64_t)1 << directory->depth;
}

static size_t directory_size(uint32_t depth)
{
    return sizeof(struct exact_directory) + (sizeof(struct leaf *) << depth);
}

static struct leaf *leaf_at(const struct exact_directory *directory, uint64_t rank)
{
    return directory->leaves[shard_of(rank, directory->depth)];
}

/* How many times the directory lists the leaf. */
static uint64_t span_of(const struct exact_directory *directory, const struct leaf *leaf)
{
    return n_pointers(directory) >> leaf->depth;
}

/* The lowest rank of the leaf after the one that has `rank`; 0 after the last. */
static uint64_t next_leaf_rank(const struct leaf *leaf, uint64_t rank)
{
    return (rank | UINT64_MAX >> leaf->depth) + 1;
}

static struct leaf *create_leaf(struct exact_directory *directory, struct budget *budget,
                                uint32_t n_slots)
{
    struct leaf *const leaf = budget_alloc(budget, leaf_size(n_slots));
    if (leaf != NULL) {
        leaf->n_slots = n_slots;
        directory->bytes += leaf_size(n_slots);
    }
    return leaf;
}

static void free_leaf(struct exact_directory *directory, struct budget *budget, struct leaf *leaf)
{
    directory->bytes -= leaf_size(leaf->n_slots);
    budget_free(budget, leaf, leaf_size(leaf->n_slots));
}

static void free_outgrown(struct exact_directory *directory, struct budget *budget)
{
    struct writer_state *const writer = &directory->writer;
    while (writer->retired != NULL) {
        struct leaf *const leaf = writer->retired;
        writer->retired = leaf->next_retired;
        free_leaf(directory, budget, leaf);
    }
    while (directory->outgrown != NULL) {
        struct exact_directory *const old = directory->outgrown;
        directory->outgrown = old->outgrown;
        directory->bytes -= directory_size(old->depth);
        budget_free(budget, old, directory_size(old->depth));
    }
}

void exact_map_fini(struct exact_map *map, struct budget *budget)
{
    struct exact_directory *const directory = atomic_exchange(&map->directory, NULL);
    if (directory == NULL)
        return;
    assert(directory->writer.copies == NULL);
    free_outgrown(directory, budget);
    for (uint64_t i = 0; i < n_pointers(directory);) {
        struct leaf *const leaf = directory->leaves[i];
        i += span_of(directory, leaf);
        free_leaf(directory, budget, leaf);
    }
    budget_free(budget, directory, directory_size(directory->depth));
}

/* An empty map has no incomplete copy, since each removal added its leaf to the copies. */
void exact_map_trim(struct exact_map *map, struct budget *budget)
{
    if (exact_map_count(map) == 0)
        exact_map_fini(map, budget);
    else
        free_outgrown(map->directory, budget);
}

uint64_t exact_map_count(const struct exact_map *map)
{
    const struct exact_directory *const directory = map->directory;
    return directory != NULL ? directory->count : 0;
}

uint64_t exact_map_bytes(const struct exact_map *map)
{
    const struct exact_directory *const directory = map->directory;
    return directory != NULL ? directory->bytes : 0;
}

/* Reading */

/* What a reader read through a view is right if the view is still current afterwards. */
struct view {
    const struct exact_directory *directory; /* NULL for an unused map. */
    uint64_t n_replaced;
};

static struct view view_of(const struct exact_map *map)
{
    const struct exact_directory *const directory = map->directory;
    return (struct view){directory, directory != NULL ? directory->n_replaced : 0};
}

static bool is_current(const struct exact_map *map, struct view view)
{
    const struct view now = view_of(map);
    return now.directory == view.directory && now.n_replaced == view.n_replaced;
}

void exact_map_prefetch(const struct exact_map *map, uint64_t hash)
{
    const struct exact_directory *const directory = map->directory;
    if (directory == NULL)
        return;
    struct leaf *const leaf = leaf_at(directory, hash_mix(hash));
    prefetch_line(sketch_word(leaf, hash));
    prefetch_line(&slots_of(leaf)[home_of(leaf, hash_mix(hash))]);
}

bool exact_map_get(const struct exact_map *map, uint64_t hash, uint64_t *value)
{
    for (;;) {
        const struct view view = view_of(map);
        if (view.directory == NULL)
            return false;
        struct leaf *const leaf = leaf_at(view.directory, hash_mix(hash));
        uint64_t index = 0;
        const bool found = sketch_may_hold(leaf, hash) && find(leaf, hash, &index);
        const uint64_t found_value = found ? slots_of(leaf)[index].value : 0;
        if (!is_current(map, view))
            continue;
        if (found)
            *value = found_value;
        return found;
    }
}

/* Finds any hash's sketch word in one map, with no branch and without reading a leaf's header. */
struct sketch_index {
    struct leaf *_Atomic const *leaves;
    uint32_t depth;
    uint32_t word_mask;
};

static struct sketch_index sketch_index_of(const struct exact_directory *directory)
{
    static union {
        struct leaf leaf;
        char room[sizeof(struct leaf) + sizeof(uint64_t)]; /* For one word of sketch. */
    } empty;
    static struct leaf *_Atomic const only_empty = &empty.leaf;
    if (directory == NULL)
        return (struct sketch_index){&only_empty, 0, 0};
    const struct leaf *const first = directory->leaves[0];
    return (struct sketch_index){directory->leaves, directory->depth,
                                 (uint32_t)sketch_words(first->n_slots) - 1};
}

/* Each pass follows one more pointer for every hash, so that the misses of a pass overlap. */
void exact_maps_screen(const struct exact_map *const maps[], unsigned shard_bits,
                       const uint64_t *hashes, size_t n_hashes, uint64_t *candidates)
{
    assert(shard_bits <= EXACT_MAX_SHARD_BITS && n_hashes <= FILTER_BATCH);
    const size_t n_maps = (size_t)1 << shard_bits;
    struct view views[1 << EXACT_MAX_SHARD_BITS];
    struct sketch_index indexes[1 << EXACT_MAX_SHARD_BITS];
    for (size_t i = 0; i < n_maps; i++) {
        views[i] = view_of(maps[i]);
        indexes[i] = sketch_index_of(views[i].directory);
    }

    const struct leaf *leaves[FILTER_BATCH];
    const _Atomic uint64_t *words[FILTER_BATCH];
    for (size_t i = 0; i < n_hashes; i++) {
        const struct sketch_index *const index = &indexes[shard_of(hashes[i], shard_bits)];
        leaves[i] = index->leaves[shard_of(hash_mix(hashes[i]), index->depth)];
        words[i] = &leaves[i]->sketch[hashes[i] / 64 & index->word_mask];
        prefetch_line(words[i]);
    }
    for (size_t begin = 0; begin < n_hashes; begin += 64) {
        uint64_t bits = 0;
        for (size_t i = min_u64(begin + 64, n_hashes); i-- > begin;)
            bits = 2 * bits + (*words[i] >> hashes[i] % 64 & 1);
        candidates[begin / 64] = bits;
        for (; bits != 0; bits &= bits - 1)
            prefetch_line(leaves[begin + (size_t)__builtin_ctzll(bits)]);
    }
    for (size_t begin = 0; begin < n_hashes; begin += 64) {
        for (uint64_t bits = candidates[begin / 64]; bits != 0; bits &= bits - 1) {
            const uint64_t hash = hashes[begin + (size_t)__builtin_ctzll(bits)];
            exact_map_prefetch(maps[shard_of(hash, shard_bits)], hash);
        }
    }

    /* The sketches of a map that has replaced a leaf meanwhile have ruled nothing out. */
    for (size_t shard = 0; shard < n_maps; shard++) {
        if (is_current(maps[shard], views[shard]))
            continue;
        for (size_t i = 0; i < n_hashes; i++)
            candidates[i / 64] |= (uint64_t)(shard_of(hashes[i], shard_bits) == shard) << i % 64;
    }
}

bool exact_map_next(const struct exact_map *map, struct exact_cursor *cursor,
                    struct exact_entry *entry)
{
    const struct exact_directory *const directory = map->directory;
    while (directory != NULL && cursor->leaf < n_pointers(directory)) {
        struct leaf *const leaf = directory->leaves[cursor->leaf];
        while (cursor->slot <= leaf->n_slots) {
            if (read_slot(leaf, cursor->slot++, entry))
                return true;
        }
        *cursor = (struct exact_cursor){.leaf = cursor->leaf + span_of(directory, leaf)};
    }
    return false;
}

bool exact_map_seek(const struct exact_map *map, uint64_t rank, struct exact_entry *entry)
{
    const struct exact_directory *const directory = map->directory;
    if (directory == NULL)
        return false;
    do {
        struct leaf *const leaf = leaf_at(directory, rank);
        if (leaf->count > 0 && seek_in(leaf, rank, entry))
            return true;
        rank = next_leaf_rank(leaf, rank);
    } while (rank != 0);
    return false;
}

/* Copying */

/* Adds the leaf's entries to every copy that lacks them. It precedes each change to a leaf. */
static void add_to_copies(struct writer_state *writer, struct leaf *leaf)
{
    for (struct exact_copy **link = &writer->copies, *copy; (copy = *link) != NULL;) {
        for (uint64_t i = 0; copy->number > leaf->last_copy && i <= leaf->n_slots; i++)
            copy->n_copied += read_slot(leaf, i, &copy->entries[copy->n_copied]);
        if (copy->n_copied == copy->n_entries)
            *link = copy->next;
        else
            link = &copy->next;
    }
    leaf->last_copy = writer->last_copy;
}

void exact_copy_begin(struct exact_copy *copy, struct exact_map *map)
{
    const size_t n_entries = exact_map_count(map);
    *copy = (struct exact_copy){.n_entries = n_entries,
                                .entries = malloc((n_entries + 1) * sizeof *copy->entries),
                                .map = map};
    if (copy->entries == NULL || n_entries == 0)
        return;
    struct exact_directory *const directory = map->directory;
    copy->number = ++directory->writer.last_copy;
    copy->next = directory->writer.copies;
    directory->writer.copies = copy;
}

static int compare_entries(const void *a, const void *b)
{
    const uint64_t x = ((const struct exact_entry *)a)->hash;
    const uint64_t y = ((const struct exact_entry *)b)->hash;
    return (x > y) - (x < y);
}

struct exact_entry *exact_copy_finish(struct exact_copy *copy, struct lock *lock)
{
    if (copy->entries == NULL)
        return NULL;
    lock_acquire(lock);
    for (uint64_t rank = 0; copy->n_copied < copy->n_entries;) {
        struct exact_directory *const directory = copy->map->directory;
        struct leaf *const leaf = leaf_at(directory, rank);
        add_to_copies(&directory->writer, leaf);
        rank = next_leaf_rank(leaf, rank);
        /* The lock is not fair: taken again at once, it would never reach the waiting writer. */
        if (lock->state == LOCK_AWAITED) {
            lock_release(lock);
            nanosleep(&(struct timespec){.tv_nsec = HANDOVER_NS}, NULL);
            lock_acquire(lock);
        }
    }
    lock_release(lock);
    qsort(copy->entries, copy->n_entries, sizeof *copy->entries, compare_entries);
    return copy->entries;
}

/* Growing */

static bool create_directory(struct exact_map *map, struct budget *budget)
{
    struct exact_directory *const directory = budget_alloc(budget, directory_size(0));
    struct leaf *const leaf = directory != NULL ? create_leaf(directory, budget, MIN_SLOTS) : NULL;
    if (leaf == NULL) {
        budget_free(budget, directory, directory_size(0));
        return false;
    }
    directory->leaves[0] = leaf;
    directory->n_leaves = 1;
    directory->bytes += directory_size(0);
    map->directory = directory;
    return true;
}

/* This is the one step that grows with the map: a pointer for every few hundred entries. */
static bool double_directory(struct exact_map *map, struct budget *budget)
{
    struct exact_directory *const old = map->directory;
    struct exact_directory *const directory = budget_alloc(budget, directory_size(old->depth + 1));
    if (directory == NULL)
        return false;
    directory->outgrown = old;
    directory->writer = old->writer;
    directory->n_leaves = old->n_leaves;
    directory->depth = old->depth + 1;
    atomic_init(&directory->count, old->count);
    atomic_init(&directory->bytes, old->bytes + directory_size(directory->depth));
    for (uint64_t i = 0; i < n_pointers(directory); i++)
        atomic_init(&directory->leaves[i], old->leaves[i / 2]);
    map->directory = directory;
    return true;
}

static void retire(struct writer_state *writer, struct leaf *leaf)
{
    leaf->next_retired = writer->retired;
    writer->retired = leaf;
}

/* Replaces the leaf that has `rank` with empty ones: `low` takes the lower half of its ranks and
 * `high` the upper. They may be the same leaf. */
static void replace_leaf(struct exact_directory *directory, uint64_t rank, struct leaf *low,
                         struct leaf *high)
{
    struct leaf *const old = leaf_at(directory, rank);
    const uint32_t depth = old->depth;
    low->depth = high->depth = depth + (low != high);
    low->last_copy = high->last_copy = old->last_copy;
    for (uint64_t i = 0; i <= old->n_slots; i++) {
        struct exact_entry entry;
        if (read_slot(old, i, &entry))
            insert((hash_mix(entry.hash) << depth) >> 63 != 0 ? high : low, entry);
    }
    const uint64_t span = span_of(directory, old);
    const uint64_t first = shard_of(rank, directory->depth) & ~(span - 1);
    for (uint64_t i = 0; i < span; i++)
        directory->leaves[first + i] = i < span / 2 ? low : high;
    directory->n_replaced++;
    retire(&directory->writer, old);
}

static bool double_leaf(struct exact_directory *directory, struct budget *budget, uint64_t rank)
{
    struct leaf *const old = leaf_at(directory, rank);
    struct leaf *const leaf =
        old->n_slots <= UINT32_MAX / 2 ? create_leaf(directory, budget, 2 * old->n_slots) : NULL;
    if (leaf == NULL)
        return false;
    replace_leaf(directory, rank, leaf, leaf);
    return true;
}

static bool split_leaf(struct exact_directory *directory, struct budget *budget, uint64_t rank)
{
    struct writer_state *const writer = &directory->writer;
    if (writer->retired == NULL || writer->retired->n_slots != LEAF_SLOTS) {
        struct leaf *const spare = create_leaf(directory, budget, LEAF_SLOTS);
        if (spare == NULL)
            return false;
        retire(writer, spare);
    }
    struct leaf *const low = writer->retired;
    struct leaf *const high = create_leaf(directory, budget, LEAF_SLOTS);
    if (high == NULL)
        return false;
    writer->retired = low->next_retired;
    clear(low);
    replace_leaf(directory, rank, low, high);
    directory->n_leaves++;
    return true;
}

/* Takes one step towards room in the leaf that has `rank`. */
static bool grow(struct exact_map *map, struct budget *budget, uint64_t rank)
{
    struct exact_directory *const directory = map->directory;
    const struct leaf *const leaf = leaf_at(directory, rank);
    if (leaf->n_slots == LEAF_SLOTS && leaf->depth < directory->depth)
        return split_leaf(directory, budget, rank);
    if (leaf->n_slots == LEAF_SLOTS && directory->depth < 32 &&
        n_pointers(directory) < (uint64_t)directory->n_leaves * MAX_POINTERS_PER_LEAF)
        return double_directory(map, budget);
    return double_leaf(directory, budget, rank);
}

/* Writing */

static struct leaf *leaf_to_write(struct exact_directory *directory, uint64_t hash)
{
    struct leaf *const leaf = leaf_at(directory, hash_mix(hash));
    add_to_copies(&directory->writer, leaf);
    return leaf;
}

bool exact_map_update(struct exact_map *map, uint64_t hash, uint64_t value)
{
    struct leaf *const leaf = leaf_to_write(map->directory, hash);
    uint64_t index = 0;
    if (!sketch_may_hold(leaf, hash) || !find(leaf, hash, &index))
        return false;
    store_release(&slots_of(leaf)[index].value, value);
    return true;
}

bool exact_map_put(struct exact_map *map, struct budget *budget, uint64_t hash, uint64_t value)
{
    if (map->directory == NULL && !create_directory(map, budget))
        return false;
    if (exact_map_update(map, hash, value))
        return true;
    const uint64_t rank = hash_mix(hash);
    while (is_full(leaf_at(map->directory, rank))) {
        if (!grow(map, budget, rank))
            return false;
    }
    struct exact_directory *const directory = map->directory;
    insert(leaf_at(directory, rank), (struct exact_entry){hash, value});
    store_release(&directory->count, directory->count + 1);
    return true;
}

bool exact_map_remove(struct exact_map *map, uint64_t hash)
{
    struct exact_directory *const directory = map->directory;
    if (directory == NULL)
        return false;
    struct leaf *const leaf = leaf_to_write(directory, hash);
    uint64_t index = 0;
    if (!find(leaf, hash, &index))
        return false;
    store_release(&slots_of(leaf)[hash != 0 ? close_gap(leaf, index) : index].key, 0);
    leaf->count--;
    store_release(&directory->count, directory->count - 1);
    return true;
}
