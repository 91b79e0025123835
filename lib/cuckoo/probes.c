#include "lib/cuckoo/probes.h"

#include <assert.h>
#include <string.h>

#include "lib/vectors.h"

#ifdef X86_VECTORS
#include <immintrin.h>

#ifndef __clang__
/* GCC 12's analyser takes a vector for an integer of three bits, and loses track of its value. */
#pragma GCC diagnostic ignored "-Wanalyzer-shift-count-overflow"
#pragma GCC diagnostic ignored "-Wanalyzer-use-of-uninitialized-value"
#endif

#define AVX512 __attribute__((target("avx512f,avx512dq")))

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

struct probe_lanes {
    lanes shard, fingerprint, addresses[2];
};

/* A comparison gives -1 in the lanes where it holds. */
AVX512 static ALWAYS_INLINE struct probe_lanes probe_lanes_of(const struct geometry *geometry,
                                                              const uint64_t *hashes)
{
    const uint64_t spare = ((uint64_t)1 << ADDRESS_SPARE_BITS) - 1;
    const unsigned below_base = 64U - geometry->base_width;
    lanes hash;
    memcpy(&hash, hashes, sizeof hash);
    /* hash_reduce(x, -least) is x less x / 2^base_width, rounded up. */
    const lanes x = hash * FINGERPRINT_MULTIPLIER;
    const lanes fingerprint = geometry->least_fingerprint + x -
                              (x >> 1 >> (geometry->base_width - 1)) +
                              (lanes)(x << below_base != 0);
    const lanes address = reduce_lanes(hash << geometry->shard_bits, geometry);
    const lanes pivot = reduce_lanes(mix_lanes(fingerprint >> below_base), geometry);
    lanes other = (pivot ^ (address & spare)) - (address & ~spare);
    other += (lanes)(other >= geometry->n_addresses) & geometry->n_addresses;
    return (struct probe_lanes){
        hash >> 32 >> (32 - geometry->shard_bits), fingerprint, {address, other}};
}

AVX512 static void init_in_lanes(struct probes *probes, struct geometry geometry,
                                 const uint64_t *hashes, size_t n_items)
{
    for (size_t i = 0; i < n_items; i += N_LANES) {
        const struct probe_lanes probe = probe_lanes_of(&geometry, &hashes[i]);
        memcpy(&probes->fingerprints[i], &probe.fingerprint, sizeof(lanes));
        memcpy(&probes->addresses[0][i], &probe.addresses[0], sizeof(lanes));
        memcpy(&probes->addresses[1][i], &probe.addresses[1], sizeof(lanes));
    }
}

/* All first layers as one table. A copy, so that stores do not force its fields to reload. */
struct block {
    struct geometry geometry;
    const char *bytes;
    uint64_t stride; /* In bits, from one shard's layer to the next. */
    uint64_t bucket_bits;
};

static struct block block_of(const struct layer *first, const struct geometry *geometry)
{
    const void *const bytes = first->words;
    return (struct block){*geometry, bytes, cuckoo_layer_n_words(first, geometry) * 64,
                          first->bucket_bits};
}

AVX512 static ALWAYS_INLINE lanes bucket_lanes(const struct block *block, lanes shard,
                                               lanes address)
{
    return shard * block->stride + (address >> ADDRESS_SPARE_BITS) * block->bucket_bits;
}

AVX512 static void prefetch_flat(const struct layer *first, const struct geometry *geometry,
                                 const uint64_t *hashes, size_t n_items)
{
    const struct block block = block_of(first, geometry);
    uint64_t offsets[2 * FILTER_BATCH];
    for (size_t i = 0; i < n_items; i += N_LANES) {
        const struct probe_lanes probe = probe_lanes_of(&block.geometry, &hashes[i]);
        const lanes a = bucket_lanes(&block, probe.shard, probe.addresses[0]) / 8;
        const lanes b = bucket_lanes(&block, probe.shard, probe.addresses[1]) / 8;
        memcpy(&offsets[2 * i], &a, sizeof a);
        memcpy(&offsets[2 * i + N_LANES], &b, sizeof b);
    }
    for (size_t i = 0; i < 2 * n_items; i++) {
        prefetch_line(block.bytes + offsets[i]);
        prefetch_line(block.bytes + offsets[i] + sizeof(uint64_t) - 1);
    }
}

/* A torn load does no harm: what changes without a step of the version is only ever a free slot. */
AVX512 static ALWAYS_INLINE lanes load_buckets(const struct block *block, lanes position)
{
    const lanes offsets = position / 8;
    lanes words = {0};
#pragma GCC unroll 8
    for (size_t i = 0; i < N_LANES; i++) {
        uint64_t word;
        memcpy(&word, block->bytes + offsets[i], sizeof word);
        words[i] = word;
    }
    return words >> position % 8;
}

/* The test is that of narrow_layer_holds. */
AVX512 static void check_flat(const struct layer *first, const struct geometry *geometry,
                              const uint64_t *hashes, size_t n_items, uint8_t *answers)
{
    const struct block block = block_of(first, geometry);
    const uint64_t low_bits = first->low_bits, high_bits = high_bits_of(first);
    for (size_t i = 0; i < n_items; i += N_LANES) {
        const struct probe_lanes probe = probe_lanes_of(&block.geometry, &hashes[i]);
        const lanes pattern = (probe.fingerprint >> (64 - block.geometry.base_width)) * low_bits;
        const lanes x =
            load_buckets(&block, bucket_lanes(&block, probe.shard, probe.addresses[0])) ^ pattern;
        const lanes y =
            load_buckets(&block, bucket_lanes(&block, probe.shard, probe.addresses[1])) ^ pattern;
        const lanes zeros = (((x - low_bits) & ~x) | ((y - low_bits) & ~y)) & high_bits;
        _mm_storeu_si64(&answers[i], _mm512_cvtepi64_epi8((__m512i)((lanes)(zeros != 0) & 1)));
    }
}
#endif

const struct flat_prober *flat_prober_for(const struct layer *first)
{
    /* A bucket must fit the word that is loaded from the byte in which it starts. */
    const bool fits = first->bucket_bits <= (first->bucket_bits % 4 == 0 ? 64 : 57);
    const struct flat_prober *prober = NULL;
#ifdef X86_VECTORS
    static const struct flat_prober avx512 = {prefetch_flat, check_flat};
    if (__builtin_cpu_supports("avx512dq"))
        prober = &avx512;
#endif
    return fits ? prober : NULL;
}

void probes_init(struct probes *probes, const struct geometry *geometry, const uint64_t *hashes,
                 size_t n_items)
{
    assert(n_items <= FILTER_BATCH);
    size_t i = 0;
#ifdef X86_VECTORS
    if (n_items >= N_LANES && __builtin_cpu_supports("avx512dq")) {
        i = n_items - n_items % N_LANES;
        init_in_lanes(probes, *geometry, hashes, i);
    }
#endif
    for (; i < n_items; i++) {
        const struct probe probe = probe_of(geometry, hashes[i]);
        probes->fingerprints[i] = probe.fingerprint;
        probes->addresses[0][i] = probe.addresses[0];
        probes->addresses[1][i] = probe.addresses[1];
    }
}
