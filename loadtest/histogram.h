/* Counts of values, such as latencies in nanoseconds, in log-linear buckets: each power of two is
 * cut into sixteen, so a value is known to within 1/16 of itself. A zeroed one is empty. */
#ifndef LOADTEST_HISTOGRAM_H
#define LOADTEST_HISTOGRAM_H

#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 4,
    HISTOGRAM_RANGE_BITS = 40, /* 18 minutes of nanoseconds. Larger values share one bucket. */
    HISTOGRAM_BUCKETS =
        ((HISTOGRAM_RANGE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS) + 2,
};

struct histogram {
    uint64_t count;
    uint64_t max;
    uint64_t counts[HISTOGRAM_BUCKETS];
};

/* Records one value `times` times. */
void histogram_record(struct histogram *histogram, uint64_t value, uint64_t times);

/* The value that `percent` of all are at or below, interpolated within its bucket. 0 if empty. */
uint64_t histogram_percentile(const struct histogram *histogram, double percent);

#endif
