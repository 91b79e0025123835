/* Each bin is a list of chunks, and chunks are carved from slabs. Both grow with the pile, so the
 * unused part stays a small share, and a large pile goes back to the system when destroyed. */
#include "lib/xor/pile.h"

#include "lib/shards.h"

enum { MIN_CHUNK_HASHES = 14, MAX_CHUNK_HASHES = 1022 };
#define MAX_SLAB_SIZE (4 * MIB)

struct pile_chunk {
    struct pile_chunk *older;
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
    struct pile_chunk *newest;
    uint32_t used;
    uint32_t capacity; /* The newest chunk's, kept here to save an add a cache miss. */
};

struct pile {
    struct budget *budget;
    struct slab *slab;
    struct bin *bins;
    unsigned bin_bits;
    uint64_t count;
};

static bool pile_init(struct pile *pile, unsigned bin_bits, struct budget *budget)
{
    *pile = (struct pile){.budget = budget, .bin_bits = bin_bits};
    pile->bins = budget_alloc(budget, sizeof(struct bin) << bin_bits);
    return pile->bins != NULL;
}

static void free_slabs_after(struct pile *pile, const struct slab *last_kept)
{
    while (pile->slab != last_kept) {
        struct slab *const slab = pile->slab;
        pile->slab = slab->older;
        budget_free(pile->budget, slab, slab->size);
    }
}

static void pile_fini(struct pile *pile)
{
    free_slabs_after(pile, NULL);
    budget_free(pile->budget, pile->bins, sizeof(struct bin) << pile->bin_bits);
}

struct pile *pile_create(struct budget *budget)
{
    struct pile *const pile = budget_alloc(budget, sizeof *pile);
    if (pile == NULL || pile_init(pile, 0, budget))
        return pile;
    pile_destroy(pile);
    return NULL;
}

void pile_destroy(struct pile *pile)
{
    if (pile == NULL)
        return;
    pile_fini(pile);
    budget_free(pile->budget, pile, sizeof *pile);
}

static void *carve(struct pile *pile, size_t size)
{
    struct slab *slab = pile->slab;
    if (slab == NULL || slab->size - slab->used < size) {
        /* A byte a hash is an eighth of the pile. */
        const size_t slab_size = max_u64(sizeof *slab + size, min_u64(pile->count, MAX_SLAB_SIZE));
        slab = budget_alloc(pile->budget, slab_size);
        if (slab == NULL)
            return NULL;
        *slab = (struct slab){pile->slab, slab_size, sizeof *slab};
        pile->slab = slab;
    }
    void *const block = (char *)slab + slab->used;
    slab->used += size;
    return block;
}

static bool extend_bin(struct pile *pile, struct bin *bin)
{
    const uint64_t quarter_bin = pile->count >> pile->bin_bits >> 2;
    const size_t capacity = min_u64(max_u64(quarter_bin, MIN_CHUNK_HASHES), MAX_CHUNK_HASHES);
    struct pile_chunk *const chunk = carve(pile, sizeof *chunk + capacity * sizeof(uint64_t));
    if (chunk == NULL)
        return false;
    chunk->older = bin->newest;
    chunk->capacity = capacity;
    *bin = (struct bin){.newest = chunk, .capacity = (uint32_t)capacity};
    return true;
}

/* Takes back the latest hashes to be added. */
static void retract(struct pile *pile, const uint64_t *hashes, size_t n_hashes)
{
    for (size_t i = 0; i < n_hashes; i++) {
        struct bin *const bin = &pile->bins[shard_of(hashes[i], pile->bin_bits)];
        if (--bin->used == 0) {
            bin->newest = bin->newest->older;
            bin->used = bin->capacity = bin->newest != NULL ? (uint32_t)bin->newest->capacity : 0;
        }
    }
    pile->count -= n_hashes;
}

static bool scatter(struct pile *pile, const uint64_t *hashes, size_t n_hashes)
{
    struct slab *const first_slab = pile->slab;
    const size_t first_used = first_slab != NULL ? first_slab->used : 0;
    for (size_t i = 0; i < n_hashes; i++) {
        struct bin *const bin = &pile->bins[shard_of(hashes[i], pile->bin_bits)];
        if (bin->used == bin->capacity && !extend_bin(pile, bin)) {
            retract(pile, hashes, i);
            free_slabs_after(pile, first_slab);
            if (first_slab != NULL)
                first_slab->used = first_used;
            return false;
        }
        uint64_t *const place = &bin->newest->hashes[bin->used++];
        *place = hashes[i];
        /* There are too many bins for the processor to follow by itself. */
        __builtin_prefetch(place + min_u64(bin->capacity - bin->used, CACHE_LINE / sizeof *place));
        pile->count++;
    }
    return true;
}

/* Replaces a small pile by one with all its bins, which holds the new hashes too. */
static bool widen(struct pile *pile, const uint64_t *hashes, size_t n_hashes)
{
    struct pile wide;
    bool ok = pile_init(&wide, PILE_BIN_BITS, pile->budget);
    for (struct pile_run run = {0}; ok && pile_next_run(pile, 0, &run);)
        ok = scatter(&wide, run.hashes, run.n_hashes);
    ok = ok && scatter(&wide, hashes, n_hashes);
    pile_fini(ok ? pile : &wide);
    if (ok)
        *pile = wide;
    return ok;
}

enum status pile_add(struct pile *pile, const uint64_t *hashes, size_t n_hashes)
{
    const bool outgrown = pile->bin_bits == 0 && pile->count + n_hashes > PILE_SMALL;
    const bool ok = outgrown ? widen(pile, hashes, n_hashes) : scatter(pile, hashes, n_hashes);
    return ok ? STATUS_OK : STATUS_NOMEM;
}

uint64_t pile_count(const struct pile *pile)
{
    return pile->count;
}

unsigned pile_bin_bits(const struct pile *pile)
{
    return pile->bin_bits;
}

bool pile_next_run(const struct pile *pile, uint32_t bin, struct pile_run *run)
{
    const bool first = run->chunk == NULL;
    const struct pile_chunk *const chunk = first ? pile->bins[bin].newest : run->chunk->older;
    if (chunk == NULL)
        return false;
    *run = (struct pile_run){chunk->hashes, first ? pile->bins[bin].used : chunk->capacity, chunk};
    return true;
}

uint64_t pile_bin_count(const struct pile *pile, uint32_t bin)
{
    uint64_t count = 0;
    for (struct pile_run run = {0}; pile_next_run(pile, bin, &run);)
        count += run.n_hashes;
    return count;
}
