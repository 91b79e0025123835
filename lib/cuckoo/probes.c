#include "lib/cuckoo/probes.h"

#include <assert.h>
#include <string.h>

#ifdef __x86_64__
#ifndef __clang__
/* GCC 12's analyser takes a vector for an integer of three bits, and loses track of its value. */
#pragma GCC diagnostic ignored "-Wanalyzer-shift-count-overflow"
#pragma GCC diagnostic ignored "-Wanalyzer-use-of-uninitialized-value"
#endif

#define AVX512 __attribute__((target("avx512f,avx512dq")))

enum { N_LANES = 8 };
typedef uint64_t lanes __attribute__((vector_size(N_LANES * sizeof(uint64_t))));

/* hash_reduce onto the addresses, by halves, as vectors have no 128-bit product. */
AVX512 static inline lanes reduce_lanes(lanes x, const struct geometry *geometry)
{
    const uint64_t n_buckets = geometry->n_addresses >> ADDRESS_SPARE_BITS;
    return ((x >> 32) * n_buckets << (ADDRESS_SPARE_BITS - 32)) +
           ((x & UINT32_MAX) * n_buckets >> (64 - ADDRESS_SPARE_BITS));
}

AVX512 static inline lanes mix_lanes(lanes x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* Returns how many items it did. A comparison gives -1 in the lanes where it holds. */
AVX512 static size_t init_in_lanes(struct probes *probes, struct geometry geometry,
                                   const uint64_t *hashes, size_t n_items)
{
    const uint64_t spare = ((uint64_t)1 << ADDRESS_SPARE_BITS) - 1;
    const unsigned below_base = 64U - geometry.base_width;
    size_t i = 0;
    for (; i + N_LANES <= n_items; i += N_LANES) {
        lanes hash;
        memcpy(&hash, &hashes[i], sizeof hash);
        /* hash_reduce(x, -least) is x less x / 2^base_width, rounded up. */
        const lanes x = hash * FINGERPRINT_MULTIPLIER;
        const lanes fingerprint = geometry.least_fingerprint + x -
                                  (x >> 1 >> (geometry.base_width - 1)) +
                                  (lanes)(x << below_base != 0);
        const lanes address = reduce_lanes(hash << geometry.shard_bits, &geometry);
        const lanes pivot = reduce_lanes(mix_lanes(fingerprint >> below_base), &geometry);
        lanes other = (pivot ^ (address & spare)) - (address & ~spare);
        other += (lanes)(other >= geometry.n_addresses) & geometry.n_addresses;
        memcpy(&probes->fingerprints[i], &fingerprint, sizeof fingerprint);
        memcpy(&probes->addresses[0][i], &address, sizeof address);
        memcpy(&probes->addresses[1][i], &other, sizeof other);
    }
    return i;
}
#endif

void probes_init(struct probes *probes, const struct geometry *geometry, const uint64_t *hashes,
                 size_t n_items)
{
    assert(n_items <= FILTER_BATCH);
    size_t i = 0;
#ifdef __x86_64__
    if (n_items >= N_LANES && __builtin_cpu_supports("avx512dq"))
        i = init_in_lanes(probes, *geometry, hashes, n_items);
#endif
    for (; i < n_items; i++) {
        const struct probe probe = probe_of(geometry, hashes[i]);
        probes->fingerprints[i] = probe.fingerprint;
        probes->addresses[0][i] = probe.addresses[0];
        probes->addresses[1][i] = probe.addresses[1];
    }
}
