#include "lib/xor/ribbon.h"

#include <math.h>

#include "lib/vectors.h"
#include "lib/xor/geometry.h"

/* Larger buckets need a larger share of spare slots; smaller ones, more directory. */
enum { BUCKET_ITEMS = 2048 };

uint64_t ribbon_chunks_for(uint64_t n_items, uint32_t n_buckets)
{
    return divide_up(n_items + n_items / 40 + 8 * (uint64_t)n_buckets, CHUNK_SLOTS);
}

/* The rate asked for is a bound, so this aims a little below it. */
uint32_t ribbon_narrow_buckets(uint32_t n_buckets, double error_rate)
{
    const unsigned width = fingerprint_width_for(error_rate);
    const double share = ldexp(0.98 * error_rate, (int)width) - 1;
    return width > 1 && share > 0 ? (uint32_t)(share * n_buckets) : 0;
}

/* The narrow buckets' share of the items is a matter of chance. There is room for one that is four
 * standard deviations too small. */
struct ribbon ribbon_for(uint64_t n_items, double error_rate)
{
    const uint32_t n_buckets = (uint32_t)max_u64((n_items + BUCKET_ITEMS / 2) / BUCKET_ITEMS, 1);
    const uint32_t n_narrow = ribbon_narrow_buckets(n_buckets, error_rate);
    const uint64_t n_expected = n_items * n_narrow / n_buckets;
    const uint64_t n_sure = n_expected - min_u64(2 * (uint64_t)sqrt((double)n_items), n_expected);
    const uint64_t n_chunks = max_u64(ribbon_chunks_for(n_items, n_buckets), EQUATION_CHUNKS);
    const uint64_t n_words =
        n_chunks * fingerprint_width_for(error_rate) - ribbon_chunks_for(n_sure, n_narrow);
    return (struct ribbon){.n_buckets = n_buckets, .n_words = (uint32_t)n_words};
}

bool ribbon_measure(struct ribbon ribbon, const uint8_t *data, unsigned width, uint64_t *n_slots,
                    double *error_rate)
{
    const struct bucket *const buckets = (const void *)data;
    uint32_t n_narrow = 0;
    for (uint32_t i = 0; i < ribbon.n_buckets; i++) {
        const struct bucket bucket = buckets[i];
        const bool is_narrow = bucket.width > 0 && bucket.width == width - 1;
        if ((bucket.width != width && !is_narrow) || bucket.n_chunks < EQUATION_CHUNKS ||
            bucket.offset + (uint64_t)bucket.n_chunks * bucket.width > ribbon.n_words)
            return false;
        n_narrow += is_narrow;
        *n_slots += (uint64_t)bucket.n_chunks * CHUNK_SLOTS;
    }
    *error_rate += ldexp(1 + (double)n_narrow / ribbon.n_buckets, -(int)width);
    return true;
}

/* The first column that disagrees settles it, so a non-member takes two on average. */
static bool is_satisfied(const struct ribbon_probe *probe)
{
    for (uint32_t column = 0; column < probe->width; column++) {
        uint32_t sum = probe->fingerprint >> column & 1;
        for (uint32_t chunk = 0; chunk < EQUATION_CHUNKS; chunk++)
            sum ^= probe->columns[chunk * probe->width + column] & probe->slots[chunk];
        if (__builtin_parity(sum))
            return false;
    }
    return true;
}

void ribbon_check_portable(const struct ribbon_probe *probes, size_t n_probes, uint8_t *answers)
{
    for (size_t i = 0; i < n_probes; i++)
        answers[i] = is_satisfied(&probes[i]);
}

#ifdef X86_VECTORS
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi2")))

/* The parities of eight columns, one in each lane. A table never changes once it can be read. */
AVX2 static inline uint32_t parities_avx2(const struct ribbon_probe *probe, uint32_t first_column)
{
    __m256i sums = _mm256_setzero_si256();
#pragma GCC unroll 3
    for (uint32_t chunk = 0; chunk < EQUATION_CHUNKS; chunk++) {
        const void *const columns = &probe->columns[chunk * probe->width + first_column];
        sums ^= _mm256_loadu_si256(columns) & _mm256_set1_epi32((int)probe->slots[chunk]);
    }
#pragma GCC unroll 5
    for (int shift = 16; shift > 0; shift /= 2)
        sums ^= _mm256_slli_epi32(sums, shift);
    return (uint32_t)_mm256_movemask_ps(_mm256_castsi256_ps(sums)) << first_column;
}

/* The last eight columns overlap those before, so that no load leaves the lines that were fetched.
 * The loop is over the table's width, since a bucket's would be hard to predict. */
AVX2 static void check_avx2(const struct ribbon_probe *probes, size_t n_probes, unsigned width,
                            uint8_t *answers)
{
    for (size_t i = 0; i < n_probes; i++) {
        const struct ribbon_probe *const probe = &probes[i];
        uint32_t parities = parities_avx2(probe, 0);
        for (uint32_t column = 8; column < width; column += 8)
            parities |= parities_avx2(probe, (uint32_t)min_u64(column, probe->width - 8));
        answers[i] = _bzhi_u32(parities ^ probe->fingerprint, probe->width) == 0;
    }
}
#endif

void ribbon_check(const struct ribbon_probe *probes, size_t n_probes, unsigned width,
                  uint8_t *answers)
{
#ifdef X86_VECTORS
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
        check_avx2(probes, n_probes, width, answers);
        return;
    }
#endif
    (void)width;
    ribbon_check_portable(probes, n_probes, answers);
}
