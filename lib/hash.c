#include "lib/hash.h"

#include "lib/xxh3.h"

uint64_t hash_bytes(uint64_t seed, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

__attribute__((flatten)) static void hash_items(uint64_t seed, const struct bytes *items,
                                                size_t n_items, uint64_t *hashes)
{
    for (size_t i = 0; i < n_items; i++)
        hashes[i] = XXH3_64bits_withSeed(items[i].data, items[i].size, seed);
}

const struct hash_function hash_xxh3 = {.id = HASH_XXH3, .n_words = 1, .hash = hash_items};
