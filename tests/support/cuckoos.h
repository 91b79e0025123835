/* Shorthand for Criterion tests of the Cuckoo family. */
#ifndef TESTS_SUPPORT_CUCKOOS_H
#define TESTS_SUPPORT_CUCKOOS_H

#include "lib/filter.h"

/* With the server's defaults for the rest. */
struct filter_spec cuckoo_spec(uint64_t capacity, double error_rate);

/* Runs OP_COMPACT from start to end. */
void compact_fully(struct filter *filter, struct effect_log *log);

/* Asserts, of a small filter's file, that every truncation, flipped bit and failed allocation is
 * refused with nothing leaked; and that where a flipped bit gets through under a mended checksum,
 * the filter can still be used. */
void assert_file_withstands_damage(struct filter *filter);

#endif
