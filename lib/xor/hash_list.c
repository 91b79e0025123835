/* Each bin is a list of chunks, and chunks are allocated from slabs. Both grow with the hash list,
 * so the unused part stays a small share, and a large hash list goes back to the system when
 * destroyed. */
#include "lib/xor/hash_list.h"

#include "lib/shards.h"

enum { MIN_CHUNK_HASHES = 14, MAX_CHUNK_HASHES = 1022 };
#define MAX_SLAB_SIZE (4 * MIB)

struct hash_list_chunk {
    struct hash_list_chunk *older;
    size_t capacity;
    uint64_t hashes[];
};

struct slab {
    struct slab *older;
    size_t size; /* Like `used`, counts this header. */
    size_t used;
};

/* Every chunk but the newest is full. */
struct bin {
    struct hash_list_chunk *newest;
    uint32_t used;
    uint32_t capacity; /* The newest chunk's, kept here to save an add a cache miss. */
};

struct hash_list {
    struct budget *budget;
    struct slab *slab;
    struct bin *bins;
    unsigned bin_bits;
    uint64_t count;
};

static bool hash_list_init(struct hash_list *list, unsigned bin_bits, struct budget *budget)
{
    *list = (struct hash_list){.budget = budget, .bin_bits = bin_bits};
    list->bins = budget_alloc(budget, sizeof(struct bin) << bin_bits);
    return list->bins != NULL;
}

static void free_slabs_after(struct hash_list *list, const struct slab *last_kept)
{
    while (list->slab != last_kept) {
        struct slab *const slab = list->slab;
        list->slab = slab->older;
        budget_free(list->budget, slab, slab->size);
    }
}

static void hash_list_fini(struct hash_list *list)
{
    free_slabs_after(list, NULL);
    budget_free(list->budget, list->bins, sizeof(struct bin) << list->bin_bits);
}

struct hash_list *hash_list_create(struct budget *budget)
{
    struct hash_list *const list = budget_alloc(budget, sizeof *list);
    if (list == NULL || hash_list_init(list, 0, budget))
        return list;
    hash_list_destroy(list);
    return NULL;
}

void hash_list_destroy(struct hash_list *list)
{
    if (list == NULL)
        return;
    hash_list_fini(list);
    budget_free(list->budget, list, sizeof *list);
}

static void *slab_alloc(struct hash_list *list, size_t size)
{
    struct slab *slab = list->slab;
    if (slab == NULL || slab->size - slab->used < size) {
        /* A slab of one byte for each hash adds an eighth to the list. */
        const size_t slab_size = max_u64(sizeof *slab + size, min_u64(list->count, MAX_SLAB_SIZE));
        slab = budget_alloc(list->budget, slab_size);
        if (slab == NULL)
            return NULL;
        *slab = (struct slab){list->slab, slab_size, sizeof *slab};
        list->slab = slab;
    }
    void *const block = (char *)slab + slab->used;
    slab->used += size;
    return block;
}

static bool extend_bin(struct hash_list *list, struct bin *bin)
{
    const uint64_t quarter_bin = list->count >> list->bin_bits >> 2;
    const size_t capacity = min_u64(max_u64(quarter_bin, MIN_CHUNK_HASHES), MAX_CHUNK_HASHES);
    struct hash_list_chunk *const chunk =
        slab_alloc(list, sizeof *chunk + capacity * sizeof(uint64_t));
    if (chunk == NULL)
        return false;
    chunk->older = bin->newest;
    chunk->capacity = capacity;
    *bin = (struct bin){.newest = chunk, .capacity = (uint32_t)capacity};
    return true;
}

/* Takes back the latest hashes to be added. */
static void retract(struct hash_list *list, const uint64_t *hashes, size_t n_hashes)
{
    for (size_t i = 0; i < n_hashes; i++) {
        struct bin *const bin = &list->bins[shard_of(hashes[i], list->bin_bits)];
        if (--bin->used == 0) {
            bin->newest = bin->newest->older;
            bin->used = bin->capacity = bin->newest != NULL ? (uint32_t)bin->newest->capacity : 0;
        }
    }
    list->count -= n_hashes;
}

static bool scatter(struct hash_list *list, const uint64_t *hashes, size_t n_hashes)
{
    struct slab *const first_slab = list->slab;
    const size_t first_used = first_slab != NULL ? first_slab->used : 0;
    for (size_t i = 0; i < n_hashes; i++) {
        struct bin *const bin = &list->bins[shard_of(hashes[i], list->bin_bits)];
        if (bin->used == bin->capacity && !extend_bin(list, bin)) {
            retract(list, hashes, i);
            free_slabs_after(list, first_slab);
            if (first_slab != NULL)
                first_slab->used = first_used;
            return false;
        }
        uint64_t *const place = &bin->newest->hashes[bin->used++];
        *place = hashes[i];
        /* There are too many bins for the processor to follow by itself. */
        __builtin_prefetch(place + min_u64(bin->capacity - bin->used, CACHE_LINE / sizeof *place));
        list->count++;
    }
    return true;
}

/* Replaces a small hash list by one with all its bins, which holds the new hashes too. */
static bool widen(struct hash_list *list, const uint64_t *hashes, size_t n_hashes)
{
    struct hash_list wide;
    bool ok = hash_list_init(&wide, HASH_LIST_BIN_BITS, list->budget);
    for (struct hash_list_run run = {0}; ok && hash_list_next_run(list, 0, &run);)
        ok = scatter(&wide, run.hashes, run.n_hashes);
    ok = ok && scatter(&wide, hashes, n_hashes);
    hash_list_fini(ok ? list : &wide);
    if (ok)
        *list = wide;
    return ok;
}

enum status hash_list_add(struct hash_list *list, const uint64_t *hashes, size_t n_hashes)
{
    const bool outgrown = list->bin_bits == 0 && list->count + n_hashes > HASH_LIST_SMALL;
    const bool ok = outgrown ? widen(list, hashes, n_hashes) : scatter(list, hashes, n_hashes);
    return ok ? STATUS_OK : STATUS_NOMEM;
}

uint64_t hash_list_count(const struct hash_list *list)
{
    return list->count;
}

unsigned hash_list_bin_bits(const struct hash_list *list)
{
    return list->bin_bits;
}

bool hash_list_next_run(const struct hash_list *list, uint32_t bin, struct hash_list_run *run)
{
    const bool first = run->chunk == NULL;
    const struct hash_list_chunk *const chunk = first ? list->bins[bin].newest : run->chunk->older;
    if (chunk == NULL)
        return false;
    *run = (struct hash_list_run){chunk->hashes, first ? list->bins[bin].used : chunk->capacity,
                                  chunk};
    return true;
}

uint64_t hash_list_bin_count(const struct hash_list *list, uint32_t bin)
{
    uint64_t count = 0;
    for (struct hash_list_run run = {0}; hash_list_next_run(list, bin, &run);)
        count += run.n_hashes;
    return count;
}
