/* The inner loops over a layer's bits, compiled once for any processor and once for AVX2. */
#include <string.h>

#include "lib/bloom/layer.h"
#include "lib/vectors.h"

/* Whether all the bits that the first `n_picks` picks name are set in the line. */
typedef bool line_test(const _Atomic uint64_t *line, uint64_t picks, unsigned n_picks);

/* Sets those bits, and returns whether any was clear. If none was it writes nothing, so that the
 * line stays in other cores' caches. */
typedef bool line_set(_Atomic uint64_t *line, uint64_t picks, unsigned n_picks);

/* The ALWAYS_INLINE functions are templates, inlined below around one of those. None branches on a
 * table's bits to answer a check. Shapes are copied so that stores do not force them to reload. */

static ALWAYS_INLINE bool table_holds(line_test *test, const struct shape *shape,
                                      const _Atomic uint64_t *words, uint64_t hash)
{
    uint64_t key = hash;
    bool all = test(&words[probe_line(shape, hash, key)], probe_picks(key), shape->n_picks);
    for (unsigned probe = 1; probe < shape->n_probes; probe++) {
        key = probe_next(key);
        all &= test(&words[probe_line(shape, hash, key)], probe_picks(key), shape->n_picks);
    }
    return all;
}

static ALWAYS_INLINE void check_one_layer(line_test *test, const struct layer *layer,
                                          const uint64_t *hashes, size_t n_items, uint8_t *answers)
{
    const struct shape shape = layer->shape;
    const _Atomic uint64_t *const words = layer->words;
    for (size_t i = 0; i < n_items; i++)
        answers[i] = table_holds(test, &shape, words, hashes[i]);
}

/* An item is in one layer at most, so nearly every test fails at its first line. A run of items is
 * screened by up to `max_picks` bits of that line, and only the survivors are tested in full. They
 * are kept as bits: in a list, each store's address would wait for the test before it. */
static ALWAYS_INLINE void check_many_layers(line_test *test, unsigned max_picks,
                                            const struct layer *layer, const uint64_t *hashes,
                                            size_t n_items, uint8_t *answers)
{
    uint64_t picks[FILTER_BATCH];
    for (size_t i = 0; i < n_items; i++)
        picks[i] = probe_picks(hashes[i]);
    memset(answers, 0, n_items);

    for (; layer != NULL; layer = layer->older) {
        const struct shape shape = layer->shape;
        const _Atomic uint64_t *const words = layer->words;
        const unsigned n_picks = shape.n_picks < max_picks ? shape.n_picks : max_picks;
        for (size_t begin = 0; begin < n_items; begin += 64) {
            uint64_t survivors = 0;
            for (size_t i = min_u64(begin + 64, n_items); i-- > begin;) {
                const uint64_t line = probe_line(&shape, hashes[i], hashes[i]);
                survivors = 2 * survivors + test(&words[line], picks[i], n_picks);
            }
            for (; survivors != 0; survivors &= survivors - 1) {
                const size_t i = begin + (size_t)__builtin_ctzll(survivors);
                answers[i] |= table_holds(test, &shape, words, hashes[i]);
            }
        }
    }
}

static ALWAYS_INLINE void add_each(line_set *set, struct layer *layer, const uint64_t *hashes,
                                   size_t n_items, uint8_t *answers)
{
    const struct shape shape = layer->shape;
    _Atomic uint64_t *const words = layer->words;
    for (size_t i = 0; i < n_items; i++)
        prefetch_to_write(&words[probe_line(&shape, hashes[i], hashes[i])]);
    for (size_t i = 0; i < n_items; i++) {
        const uint64_t hash = hashes[i];
        uint64_t key = hash;
        bool absent = false;
        for (unsigned probe = 0; probe < shape.n_probes; probe++, key = probe_next(key))
            absent |= set(&words[probe_line(&shape, hash, key)], probe_picks(key), shape.n_picks);
        answers[i] = absent;
    }
}

static inline bool test_portable(const _Atomic uint64_t *line, uint64_t picks, unsigned n_picks)
{
    uint64_t all = 1;
    for (unsigned pick = 0; pick < n_picks; pick++, picks >>= CELLS_BITS) {
        const _Atomic uint64_t *const word = &line[picks / 64 % LINE_WORDS];
        all &= atomic_load_explicit(word, memory_order_relaxed) >> (picks % 64);
    }
    return all != 0;
}

static inline bool set_portable(_Atomic uint64_t *line, uint64_t picks, unsigned n_picks)
{
    if (test_portable(line, picks, n_picks))
        return false;
    for (unsigned pick = 0; pick < n_picks; pick++, picks >>= CELLS_BITS) {
        _Atomic uint64_t *const word = &line[picks / 64 % LINE_WORDS];
        const uint64_t bits = atomic_load_explicit(word, memory_order_relaxed);
        atomic_store_explicit(word, bits | (uint64_t)1 << (picks % 64), memory_order_relaxed);
    }
    return true;
}

static void check_portable(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                           uint8_t *answers)
{
    /* A full layer has half its bits set, so three bits reject seven non-members in eight. */
    if (layer->older != NULL)
        check_many_layers(test_portable, 3, layer, hashes, n_items, answers);
    else
        check_one_layer(test_portable, layer, hashes, n_items, answers);
}

static void add_portable(struct layer *layer, const uint64_t *hashes, size_t n_items,
                         uint8_t *answers)
{
    add_each(set_portable, layer, hashes, n_items, answers);
}

const struct prober prober_portable = {check_portable, add_portable};

#ifdef X86_VECTORS
#include <immintrin.h>

/* Bits are only ever set, so a line that is read while it is written is as good as any. */
#define AVX2 __attribute__((target("avx2,bmi2")))

/* Tests all the picks at once, one in each 32-bit lane. */
AVX2 static inline bool test_avx2(const _Atomic uint64_t *line, uint64_t picks, unsigned n_picks)
{
    /* Pick i starts at bit i of byte i, so lane i takes bytes i and i + 1 and shifts by i. */
    const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    const __m256i pairs = _mm256_setr_epi32(0x100, 0x201, 0x302, 0x403, 0x504, 0x605, 0x706, 0);
    const __m256i bytes = _mm256_shuffle_epi8(_mm256_set1_epi64x((long long)picks), pairs);
    const __m256i cells = _mm256_srlv_epi32(bytes, lanes);

    /* A cell's bits 5 to 7 choose a 32-bit word in each half of the line, and bit 8 the half. */
    const void *const memory = line;
    const __m256i *const halves = memory;
    const __m256i indexes = _mm256_srli_epi32(cells, 5);
    const __m256i low = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(&halves[0]), indexes);
    const __m256i high = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(&halves[1]), indexes);
    const __m256 words = _mm256_blendv_ps(_mm256_castsi256_ps(low), _mm256_castsi256_ps(high),
                                          _mm256_castsi256_ps(_mm256_slli_epi32(cells, 31 - 8)));

    const __m256i in_use = _mm256_cmpgt_epi32(_mm256_set1_epi32((int)n_picks), lanes);
    const __m256i bits = _mm256_sllv_epi32(_mm256_srli_epi32(in_use, 31),
                                           _mm256_and_si256(cells, _mm256_set1_epi32(31)));
    return _mm256_testc_si256(_mm256_castps_si256(words), bits) != 0;
}

/* Each lane shifts a 1 by the cell's distance from the lane's first bit. That gives 0 in all lanes
 * but the cell's own, the distance being too large or negative. */
AVX2 static inline bool set_avx2(_Atomic uint64_t *line, uint64_t picks, unsigned n_picks)
{
    const __m256i low_starts = _mm256_setr_epi64x(0, 64, 128, 192);
    const __m256i high_starts = _mm256_setr_epi64x(256, 320, 384, 448);
    const __m256i one = _mm256_set1_epi64x(1), cell_mask = _mm256_set1_epi64x(511);
    __m256i rest = _mm256_set1_epi64x((long long)picks);
    __m256i low = _mm256_setzero_si256(), high = low;
    for (unsigned pick = 0; pick < n_picks; pick++, rest = _mm256_srli_epi64(rest, CELLS_BITS)) {
        const __m256i cell = rest & cell_mask;
        low |= _mm256_sllv_epi64(one, cell - low_starts);
        high |= _mm256_sllv_epi64(one, cell - high_starts);
    }

    void *const memory = line;
    __m256i *const halves = memory;
    const __m256i old_low = _mm256_loadu_si256(&halves[0]);
    const __m256i old_high = _mm256_loadu_si256(&halves[1]);
    const __m256i clear = (low & ~old_low) | (high & ~old_high);
    if (_mm256_testz_si256(clear, clear))
        return false;
    _mm256_storeu_si256(&halves[0], old_low | low);
    _mm256_storeu_si256(&halves[1], old_high | high);
    return true;
}

AVX2 static void check_avx2(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                            uint8_t *answers)
{
    if (layer->older != NULL)
        check_many_layers(test_avx2, SHAPE_MAX_PICKS, layer, hashes, n_items, answers);
    else
        check_one_layer(test_avx2, layer, hashes, n_items, answers);
}

AVX2 static void add_avx2(struct layer *layer, const uint64_t *hashes, size_t n_items,
                          uint8_t *answers)
{
    add_each(set_avx2, layer, hashes, n_items, answers);
}
#endif

const struct prober *prober_best(void)
{
#ifdef X86_VECTORS
    static const struct prober prober_avx2 = {check_avx2, add_avx2};
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
        return &prober_avx2;
#endif
    return &prober_portable;
}
