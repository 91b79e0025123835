#include "server/util/histogram.h"

#include <math.h>

#include "lib/base.h"

enum { STEPS = 1 << HISTOGRAM_STEP_BITS, LAST_BUCKET = HISTOGRAM_BUCKETS - 1 };

/* Relaxed throughout: each counter stands alone, and publishes no other memory. */
static uint64_t get(const _Atomic uint64_t *counter)
{
    return atomic_load_explicit(counter, memory_order_relaxed);
}

static void set(_Atomic uint64_t *counter, uint64_t value)
{
    atomic_store_explicit(counter, value, memory_order_relaxed);
}

/* With one writer there is no need for a locked instruction. */
static void add(_Atomic uint64_t *counter, uint64_t amount)
{
    set(counter, get(counter) + amount);
}

/* A bucket includes its upper bound, as Prometheus's do, so zero has one to itself. */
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
    add(&histogram->counts[bucket_of(value)], times);
    add(&histogram->sum, value * times);
    if (value > get(&histogram->max) && times > 0)
        set(&histogram->max, value);
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        add(&into->counts[i], get(&from->counts[i]));
    add(&into->sum, get(&from->sum));
    set(&into->max, max_u64(get(&into->max), get(&from->max)));
}

uint64_t histogram_count(const struct histogram *histogram)
{
    return histogram_count_up_to(histogram, UINT64_MAX);
}

uint64_t histogram_sum(const struct histogram *histogram)
{
    return get(&histogram->sum);
}

uint64_t histogram_max(const struct histogram *histogram)
{
    return get(&histogram->max);
}

uint64_t histogram_count_up_to(const struct histogram *histogram, uint64_t bound)
{
    uint64_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS && upper_bound(i) <= bound; i++)
        count += get(&histogram->counts[i]);
    return count;
}

uint64_t histogram_percentile(const struct histogram *histogram, double percent)
{
    const uint64_t max = histogram_max(histogram);
    double rank = fmax(ceil((double)histogram_count(histogram) * percent / 100), 1);
    for (size_t i = 0; i < LAST_BUCKET; i++) {
        const double count = (double)get(&histogram->counts[i]);
        if (rank <= count) {
            const uint64_t low = i > 0 ? upper_bound(i - 1) : 0;
            const double width = (double)(upper_bound(i) - low);
            return min_u64(low + (uint64_t)ceil(width * rank / count), max);
        }
        rank -= count;
    }
    return max;
}
