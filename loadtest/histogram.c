#include "loadtest/histogram.h"

#include <math.h>

#include "lib/base.h"

enum { STEPS = 1 << HISTOGRAM_STEP_BITS, LAST_BUCKET = HISTOGRAM_BUCKETS - 1 };

/* A bucket includes its upper bound, so zero has one to itself. */
static size_t bucket_of(uint64_t value)
{
    if (value == 0)
        return 0;
    const uint64_t below = value - 1;
    const size_t shift = (size_t)(63 - HISTOGRAM_STEP_BITS - __builtin_clzll(below | STEPS));
    return min_u64(1 + shift * STEPS + (below >> shift), LAST_BUCKET);
}

static uint64_t upper_bound(size_t bucket)
{
    if (bucket == LAST_BUCKET)
        return UINT64_MAX;
    return bucket < STEPS ? bucket : (STEPS + bucket % STEPS) << (bucket / STEPS - 1);
}

void histogram_record(struct histogram *histogram, uint64_t value, uint64_t times)
{
    histogram->counts[bucket_of(value)] += times;
    histogram->count += times;
    if (times > 0)
        histogram->max = max_u64(histogram->max, value);
}

uint64_t histogram_percentile(const struct histogram *histogram, double percent)
{
    const uint64_t max = histogram->max;
    double rank = fmax(ceil((double)histogram->count * percent / 100), 1);
    for (size_t i = 0; i < LAST_BUCKET; i++) {
        const double count = (double)histogram->counts[i];
        if (rank <= count) {
            const uint64_t low = i > 0 ? upper_bound(i - 1) : 0;
            const double width = (double)(upper_bound(i) - low);
            return min_u64(low + (uint64_t)ceil(width * rank / count), max);
        }
        rank -= count;
    }
    return max;
}
