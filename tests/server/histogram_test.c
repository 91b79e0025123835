#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>

#include "lib/base.h"
#include "loadtest/histogram.h"
#include "tests/support/suite.h"

SUITE(histogram);

Test(histogram, an_empty_one_reads_as_zero)
{
    const struct histogram histogram = {0};
    cr_assert_eq(histogram.count, 0);
    cr_assert_eq(histogram_percentile(&histogram, 99), 0);
}

Test(histogram, a_percentile_is_within_a_sixteenth_at_every_size)
{
    for (uint64_t value = 0; value < (uint64_t)1 << HISTOGRAM_RANGE_BITS; value += value / 3 + 1) {
        struct histogram histogram = {0};
        histogram_record(&histogram, value, 99);
        histogram_record(&histogram, UINT64_MAX, 1);
        const uint64_t median = histogram_percentile(&histogram, 50);
        cr_assert_leq(fabs((double)median - (double)value), (double)value / 16, "%" PRIu64, value);
        cr_assert_eq(histogram_percentile(&histogram, 100), UINT64_MAX);
    }
}

Test(histogram, percentiles_of_a_range_are_exact)
{
    const uint64_t n = 100000;
    struct histogram whole = {0};
    for (uint64_t value = 1; value <= n; value++)
        histogram_record(&whole, value, 1);

    cr_assert_eq(whole.count, n);
    cr_assert_eq(whole.max, n);
    cr_assert_eq(histogram_percentile(&whole, 0), 1);
    cr_assert_eq(histogram_percentile(&whole, 50), n / 2);
    cr_assert_eq(histogram_percentile(&whole, 100), n);
}
