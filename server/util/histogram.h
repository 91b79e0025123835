/* Counts of values, such as latencies in nanoseconds, in log-linear buckets: each power of two is
 * cut into sixteen, so a value is known to within 1/16 of itself. A zeroed one is empty.
 *
 * One thread writes a histogram, and any other may read it meanwhile. For figures that agree with
 * each other, a reader first merges it into one of its own. */
#ifndef SERVER_UTIL_HISTOGRAM_H
#define SERVER_UTIL_HISTOGRAM_H

#include <stdatomic.h>
#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 4,
    HISTOGRAM_RANGE_BITS = 40, /* 18 minutes of nanoseconds. Larger values share one bucket. */
    HISTOGRAM_BUCKETS =
        ((HISTOGRAM_RANGE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS) + 2,
};

struct histogram {
    _Atomic uint64_t sum;
    _Atomic uint64_t max;
    _Atomic uint64_t counts[HISTOGRAM_BUCKETS];
};

/* Records one value `times` times. */
void histogram_record(struct histogram *histogram, uint64_t value, uint64_t times);

/* The caller is the writer of `into`. */
void histogram_merge(struct histogram *into, const struct histogram *from);

uint64_t histogram_count(const struct histogram *histogram);
uint64_t histogram_sum(const struct histogram *histogram);
uint64_t histogram_max(const struct histogram *histogram);

/* Exact when `bound` is at most 32, or has at most five significant bits, as a power of two has.
 * Otherwise it leaves out the bucket that straddles the bound. */
uint64_t histogram_count_up_to(const struct histogram *histogram, uint64_t bound);

/* The value that `percent` of all are at or below, interpolated within its bucket. 0 if empty. */
uint64_t histogram_percentile(const struct histogram *histogram, double percent);

#endif
