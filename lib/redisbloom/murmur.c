/* MurmurHash64A, by Austin Appleby, as RedisBloom applies it. */
#include "lib/redisbloom/imported.h"

#define MULTIPLIER 0xc6a4a7935bd1e995

static uint64_t fold(uint64_t value)
{
    return value ^ value >> 47;
}

static uint64_t murmur64a(struct bytes item, uint64_t seed)
{
    uint64_t hash = seed ^ item.size * MULTIPLIER;
    size_t done = 0;
    for (uint64_t word; item.size - done >= sizeof word; done += sizeof word) {
        memcpy(&word, item.data + done, sizeof word);
        hash = (hash ^ fold(word * MULTIPLIER) * MULTIPLIER) * MULTIPLIER;
    }
    if (done < item.size) {
        uint64_t tail = 0;
        memcpy(&tail, item.data + done, item.size - done);
        hash = (hash ^ tail) * MULTIPLIER;
    }
    return fold(fold(hash) * MULTIPLIER);
}

static void hash_once(uint64_t seed, const struct bytes *items, size_t n_items, uint64_t *hashes)
{
    (void)seed;
    for (size_t i = 0; i < n_items; i++)
        hashes[i] = murmur64a(items[i], 0);
}

static void hash_twice(uint64_t seed, const struct bytes *items, size_t n_items, uint64_t *hashes)
{
    (void)seed;
    for (size_t i = 0; i < n_items; i++) {
        hashes[2 * i] = murmur64a(items[i], MULTIPLIER);
        hashes[2 * i + 1] = murmur64a(items[i], hashes[2 * i]);
    }
}

const struct hash_function hash_murmur = {HASH_MURMUR, 1, hash_once};
const struct hash_function hash_murmur_pair = {HASH_MURMUR_PAIR, 2, hash_twice};
