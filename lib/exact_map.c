/* Extendible hashing (Fagin, Nievergelt, Pippenger and Strong, 1979). An entry's rank is its mixed
 * hash, so hashes that share a shard's prefix still spread out. The top bits of the rank choose a
 * leaf in the directory: see exact_leaf.h.
 *
 * The first leaf doubles until it has its usual size. From then on a full leaf is split into two
 * others, and the next split uses its memory again. A reader may still be in it then, so a
 * reader starts again if a leaf was replaced while it read. It never waits for the writer. */
#include "lib/exact_map.h"

#include <assert.h>
#include <stdlib.h>
#include <time.h>

#include "lib/exact_leaf.h"
#include "lib/hash.h"
#include "lib/lock.h"
#include "lib/shards.h"

enum {
    /* Only hashes that were chosen to share a prefix need more of the directory than this. */
    MAX_POINTERS_PER_LEAF = 32,
    HANDOVER_NS = 50 * 1000, /* About as long as a thread that waits for a lock takes to wake. */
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
                                struct leaf_format format, uint32_t n_slots)
{
    struct leaf *const leaf = budget_alloc(budget, leaf_size(format, n_slots));
    if (leaf != NULL) {
        leaf->format = format;
        leaf->n_slots = n_slots;
        directory->bytes += leaf_size(format, n_slots);
    }
    return leaf;
}

static void free_leaf(struct exact_directory *directory, struct budget *budget, struct leaf *leaf)
{
    directory->bytes -= leaf_size(leaf->format, leaf->n_slots);
    budget_free(budget, leaf, leaf_size(leaf->format, leaf->n_slots));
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
    if (directory != NULL)
        leaf_prefetch(leaf_at(directory, hash_mix(hash)), hash);
}

bool exact_map_get(const struct exact_map *map, uint64_t hash, uint64_t *value)
{
    for (;;) {
        const struct view view = view_of(map);
        if (view.directory == NULL)
            return false;
        uint64_t found_value = 0;
        const bool found = leaf_get(leaf_at(view.directory, hash_mix(hash)), hash, &found_value);
        if (!is_current(map, view))
            continue;
        if (found)
            *value = found_value;
        return found;
    }
}

bool exact_map_next(const struct exact_map *map, struct exact_cursor *cursor,
                    struct exact_entry *entry)
{
    const struct exact_directory *const directory = map->directory;
    while (directory != NULL && cursor->leaf < n_pointers(directory)) {
        struct leaf *const leaf = directory->leaves[cursor->leaf];
        while (cursor->slot <= leaf->n_slots) {
            if (leaf_read_slot(leaf, cursor->slot++, entry))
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
        if (leaf->count > 0 && leaf_seek(leaf, rank, entry))
            return true;
        rank = next_leaf_rank(leaf, rank);
    } while (rank != 0);
    return false;
}

uint64_t exact_map_visit_leaf(const struct exact_map *map, uint64_t rank,
                              void (*visit)(void *context, uint64_t hash), void *context)
{
    struct leaf *const leaf = leaf_at(map->directory, rank);
    for (uint64_t i = 0; i <= leaf->n_slots; i++) {
        struct exact_entry entry;
        if (leaf_read_slot(leaf, i, &entry))
            visit(context, entry.hash);
    }
    return next_leaf_rank(leaf, rank);
}

/* Copying */

/* Adds the leaf's entries to every copy that lacks them. It precedes each change to a leaf. */
static void add_to_copies(struct writer_state *writer, struct leaf *leaf)
{
    for (struct exact_copy **link = &writer->copies, *copy; (copy = *link) != NULL;) {
        for (uint64_t i = 0; copy->number > leaf->last_copy && i <= leaf->n_slots; i++)
            copy->n_copied += leaf_read_slot(leaf, i, &copy->entries[copy->n_copied]);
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

static bool create_directory(struct exact_map *map, struct budget *budget,
                             struct leaf_format format)
{
    struct exact_directory *const directory = budget_alloc(budget, directory_size(0));
    struct leaf *const leaf =
        directory != NULL ? create_leaf(directory, budget, format, LEAF_MIN_SLOTS) : NULL;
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

bool exact_map_pack(struct exact_map *map, struct budget *budget, uint8_t prefix)
{
    assert(exact_map_is_unused(map));
    return create_directory(map, budget, (struct leaf_format){true, prefix});
}

/* This is the one step that grows with the map: a few pointers for each leaf. */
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
        if (leaf_read_slot(old, i, &entry))
            leaf_put((hash_mix(entry.hash) << depth) >> 63 != 0 ? high : low, entry);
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
    struct leaf *const leaf = old->n_slots <= UINT32_MAX / 2
                                  ? create_leaf(directory, budget, old->format, 2 * old->n_slots)
                                  : NULL;
    if (leaf == NULL)
        return false;
    replace_leaf(directory, rank, leaf, leaf);
    return true;
}

static bool split_leaf(struct exact_directory *directory, struct budget *budget, uint64_t rank)
{
    struct writer_state *const writer = &directory->writer;
    const struct leaf *const old = leaf_at(directory, rank);
    if (writer->retired == NULL || writer->retired->n_slots != old->n_slots) {
        struct leaf *const spare = create_leaf(directory, budget, old->format, old->n_slots);
        if (spare == NULL)
            return false;
        retire(writer, spare);
    }
    struct leaf *const low = writer->retired;
    struct leaf *const high = create_leaf(directory, budget, old->format, old->n_slots);
    if (high == NULL)
        return false;
    writer->retired = low->next_retired;
    leaf_clear(low);
    replace_leaf(directory, rank, low, high);
    directory->n_leaves++;
    return true;
}

/* Takes one step towards room in the leaf that has `rank`. */
static bool grow(struct exact_map *map, struct budget *budget, uint64_t rank)
{
    struct exact_directory *const directory = map->directory;
    const struct leaf *const leaf = leaf_at(directory, rank);
    const bool may_split = leaf->n_slots == leaf_usual_slots(leaf->format);
    if (may_split && leaf->depth < directory->depth)
        return split_leaf(directory, budget, rank);
    if (may_split && directory->depth < 32 &&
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
    return leaf_update(leaf_to_write(map->directory, hash), (struct exact_entry){hash, value});
}

bool exact_map_put(struct exact_map *map, struct budget *budget, uint64_t hash, uint64_t value)
{
    if (map->directory == NULL && !create_directory(map, budget, (struct leaf_format){0}))
        return false;
    do {
        struct exact_directory *const directory = map->directory;
        struct leaf *const leaf = leaf_to_write(directory, hash);
        const uint32_t count_before = leaf->count;
        if (leaf_put(leaf, (struct exact_entry){hash, value})) {
            counter_add(&directory->count, leaf->count - count_before);
            return true;
        }
    } while (grow(map, budget, hash_mix(hash)));
    return false;
}

bool exact_map_remove(struct exact_map *map, uint64_t hash)
{
    struct exact_directory *const directory = map->directory;
    if (directory == NULL || !leaf_remove(leaf_to_write(directory, hash), hash))
        return false;
    counter_add(&directory->count, -1);
    return true;
}
