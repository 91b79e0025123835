/* The inner loops over a layer's bits, compiled once for any processor and once for AVX2. */
#include "lib/bloom/layer.h"
#include "lib/vectors.h"

/* Whether all the bits that the first `n_picks` picks name are set in the line. */
typedef bool line_test(const _Atomic uint64_t *line, uint64_t picks, unsigned n_picks);

/* Sets those bits, and returns whether any was clear. If none was it writes nothing, so that the
 * line stays in other cores' caches. */
typedef bool line_set(_Atomic uint64_t *line, uint64_t picks, unsigned n_picks);

enum { SCREEN_WIDTH = 4 };

/* A filter's layers, to be screened together by the first picks of an item's first line, which are
 * the same in every layer. The last layer is repeated up to a multiple of SCREEN_WIDTH. */
struct layer_screen {
    const struct layer *layers[FILTER_MAX_LAYERS];
    const _Atomic uint64_t *words[FILTER_MAX_LAYERS];
    uint64_t n_lines[FILTER_MAX_LAYERS];
    size_t n_layers;
    unsigned n_picks; /* The fewest that any of them has. */
};

_Static_assert(FILTER_MAX_LAYERS < 64 && FILTER_MAX_LAYERS % SCREEN_WIDTH == 0,
               "a word has a bit for each layer, and the repeats fit");

/* Sets bit i for every layer i that holds the item, and for few others. */
typedef uint64_t screen_test(const struct layer_screen *screen, uint64_t hash);

static void screen_init(struct layer_screen *screen, const struct layer *layer)
{
    size_t n = 0;
    screen->n_picks = SHAPE_MAX_PICKS;
    do {
        screen->layers[n++] = layer;
        screen->n_picks = (unsigned)min_u64(screen->n_picks, layer->shape.n_picks);
    } while ((layer = layer->older) != NULL);
    screen->n_layers = n;
    for (size_t i = 0; i < n || i % SCREEN_WIDTH != 0; i++) {
        screen->words[i] = screen->layers[min_u64(i, n - 1)]->words;
        screen->n_lines[i] = screen->layers[min_u64(i, n - 1)]->shape.n_lines;
    }
}

static inline const _Atomic uint64_t *screen_line(const struct layer_screen *screen, size_t i,
                                                  uint64_t hash)
{
    return &screen->words[i][first_probe_line(screen->n_lines[i], hash)];
}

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
    if (shape.n_probes > 1) {
        for (size_t i = 0; i < n_items; i++)
            answers[i] = table_holds(test, &shape, words, hashes[i]);
        return;
    }
    for (size_t i = 0; i < n_items; i++)
        answers[i] = test(&words[first_probe_line(shape.n_lines, hashes[i])],
                          probe_picks(hashes[i]), shape.n_picks);
}

/* Returns those of up to 64 items that one of the layers holds. An item is in one layer at most, so
 * few pass the screen, and only those are tested in full. Sets of items are kept as bits: in a
 * list, each store's address would wait for the test before it. */
static ALWAYS_INLINE uint64_t find_in_layers(screen_test *screen_item, line_test *test,
                                             const struct layer_screen *screen,
                                             const uint64_t *hashes, size_t n_items)
{
    uint64_t untested[64]; /* Each item's layers. */
    uint64_t passed = 0;
    for (size_t i = 0; i < n_items; i++) {
        untested[i] = screen_item(screen, hashes[i]);
        passed |= (uint64_t)(untested[i] != 0) << i;
    }
    uint64_t found = 0;
    while (passed != 0) {
        for (uint64_t rest = passed; rest != 0; rest &= rest - 1) {
            const unsigned i = lowest_bit(rest);
            const struct layer *const layer = screen->layers[lowest_bit(untested[i])];
            prefetch_line(
                &layer->words[probe_line(&layer->shape, hashes[i], probe_next(hashes[i]))]);
        }
        for (uint64_t rest = passed; rest != 0; rest &= rest - 1) {
            const unsigned i = lowest_bit(rest);
            const struct layer *const layer = screen->layers[lowest_bit(untested[i])];
            found |= (uint64_t)table_holds(test, &layer->shape, layer->words, hashes[i]) << i;
            untested[i] &= untested[i] - 1;
            passed ^= (uint64_t)(untested[i] == 0) << i;
        }
        passed &= ~found;
    }
    return found;
}

static ALWAYS_INLINE void check_many_layers(screen_test *screen_item, line_test *test,
                                            const struct layer *layer, const uint64_t *hashes,
                                            size_t n_items, uint8_t *answers)
{
    struct layer_screen screen;
    screen_init(&screen, layer);
    for (size_t begin = 0; begin < n_items; begin += 64) {
        const size_t n = min_u64(n_items - begin, 64);
        const uint64_t found = find_in_layers(screen_item, test, &screen, &hashes[begin], n);
        for (size_t i = 0; i < n; i++)
            answers[begin + i] = found >> i & 1;
    }
}

static ALWAYS_INLINE void add_each(line_set *set, struct layer *layer, const uint64_t *hashes,
                                   size_t n_items, uint8_t *answers)
{
    const struct shape shape = layer->shape;
    _Atomic uint64_t *const words = layer->words;
    for (size_t i = 0; i < n_items; i++)
        prefetch_to_write(&words[first_probe_line(shape.n_lines, hashes[i])]);
    if (shape.n_probes == 1) {
        for (size_t i = 0; i < n_items; i++)
            answers[i] = set(&words[first_probe_line(shape.n_lines, hashes[i])],
                             probe_picks(hashes[i]), shape.n_picks);
        return;
    }
    shape_prefetch(&shape, words, shape.n_probes, hashes, n_items);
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

/* A full layer has half its bits set, so three bits reject seven non-members in eight. */
static inline uint64_t screen_portable(const struct layer_screen *screen, uint64_t hash)
{
    const uint64_t picks = probe_picks(hash);
    const unsigned n_picks = (unsigned)min_u64(screen->n_picks, 3);
    uint64_t passed = 0;
    for (size_t i = screen->n_layers; i-- > 0;)
        passed = 2 * passed + test_portable(screen_line(screen, i, hash), picks, n_picks);
    return passed;
}

static void check_portable(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                           uint8_t *answers)
{
    if (layer->older != NULL)
        check_many_layers(screen_portable, test_portable, layer, hashes, n_items, answers);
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

/* The bits of one line. */
struct halves {
    __m256i low, high;
};

/* The bits that the picks name. Each lane shifts a 1 by the cell's distance from the lane's first
 * bit. That gives 0 in all lanes but the cell's own, the distance being too large or negative. */
AVX2 static ALWAYS_INLINE struct halves picked_bits(uint64_t picks, unsigned n_picks)
{
    const __m256i low_starts = _mm256_setr_epi64x(0, 64, 128, 192);
    const __m256i high_starts = _mm256_setr_epi64x(256, 320, 384, 448);
    const __m256i one = _mm256_set1_epi64x(1), cell_mask = _mm256_set1_epi64x(511);
    __m256i rest = _mm256_set1_epi64x((long long)picks);
    struct halves bits = {_mm256_setzero_si256(), _mm256_setzero_si256()};
    for (unsigned pick = 0; pick < n_picks; pick++, rest = _mm256_srli_epi64(rest, CELLS_BITS)) {
        const __m256i cell = rest & cell_mask;
        bits.low |= _mm256_sllv_epi64(one, cell - low_starts);
        bits.high |= _mm256_sllv_epi64(one, cell - high_starts);
    }
    return bits;
}

AVX2 static ALWAYS_INLINE struct halves load_line(const _Atomic uint64_t *line)
{
    const void *const memory = line;
    const __m256i *const halves = memory;
    return (struct halves){_mm256_loadu_si256(&halves[0]), _mm256_loadu_si256(&halves[1])};
}

/* All zeros if the line has every wanted bit. */
AVX2 static ALWAYS_INLINE __m256i lacking_bits(struct halves line, struct halves wanted)
{
    return _mm256_andnot_si256(line.low, wanted.low) | _mm256_andnot_si256(line.high, wanted.high);
}

/* Packing saturates, so it keeps what is not zero from becoming zero. It leaves each layer one
 * 32-bit lane in each half of the vector. */
AVX2 static ALWAYS_INLINE uint64_t screen_avx2(const struct layer_screen *screen, uint64_t hash)
{
    const struct halves wanted = picked_bits(probe_picks(hash), screen->n_picks);
    uint64_t passed = 0;
    for (size_t first = 0; first < screen->n_layers; first += SCREEN_WIDTH) {
        __m256i lacking[SCREEN_WIDTH];
#pragma GCC unroll 4
        for (size_t i = 0; i < SCREEN_WIDTH; i++)
            lacking[i] = lacking_bits(load_line(screen_line(screen, first + i, hash)), wanted);
        const __m256i packed = _mm256_packs_epi16(_mm256_packs_epi32(lacking[0], lacking[1]),
                                                  _mm256_packs_epi32(lacking[2], lacking[3]));
        const __m256i zeros = _mm256_cmpeq_epi32(packed, _mm256_setzero_si256());
        const uint64_t lanes = (uint64_t)_mm256_movemask_ps(_mm256_castsi256_ps(zeros));
        passed |= (lanes & lanes >> SCREEN_WIDTH) << first;
    }
    return _bzhi_u64(passed, (unsigned)screen->n_layers);
}

AVX2 static ALWAYS_INLINE bool set_avx2(_Atomic uint64_t *line, uint64_t picks, unsigned n_picks)
{
    const struct halves old = load_line(line), wanted = picked_bits(picks, n_picks);
    const __m256i lacking = lacking_bits(old, wanted);
    if (_mm256_testz_si256(lacking, lacking))
        return false;
    void *const memory = line;
    __m256i *const halves = memory;
    _mm256_storeu_si256(&halves[0], old.low | wanted.low);
    _mm256_storeu_si256(&halves[1], old.high | wanted.high);
    return true;
}

AVX2 static void check_avx2(const struct layer *layer, const uint64_t *hashes, size_t n_items,
                            uint8_t *answers)
{
    if (layer->older != NULL)
        check_many_layers(screen_avx2, test_avx2, layer, hashes, n_items, answers);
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
