#ifndef TESTS_SUPPORT_SUITE_H
#define TESTS_SUPPORT_SUITE_H

#include <criterion/criterion.h>

/* Every suite has the same timeout, long enough for a soak; the Makefile lowers it for other runs.
 * Criterion's runner leaks when tests with different ones overlap, and that fails an ASan build. */
#define SUITE(...) TestSuite(__VA_ARGS__, .timeout = 1800)

#endif
