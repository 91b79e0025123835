/* The inside of an Xor filter, for the files of this folder. */
#ifndef LIB_XOR_XOR_FILTER_H
#define LIB_XOR_XOR_FILTER_H

#include <assert.h>

#include "lib/xor/segment.h"
#include "lib/xor/table.h"
#include "lib/xor/xor.h"

/* Nothing changes once a filter is made, except the entries of its newest segment.
 *
 * Segments are in epoch order, and the newest has the filter's epoch. The first `n_dormant` are
 * older than the table, which may rightly contradict them, so checks ignore them. */
struct xor_filter {
    struct filter base;
    struct filter_spec spec;
    uint64_t generation;
    struct table *table; /* NULL for the empty set. */
    size_t n_dormant;
    size_t n_segments;
    size_t max_segments;
    struct segment *segments[];
};

static inline const struct xor_filter *xor_filter_of(const struct filter *filter)
{
    assert(filter->ops == &xor_ops);
    return (const struct xor_filter *)filter;
}

static inline enum xor_layout layout_of(const struct filter_spec *spec)
{
    return (enum xor_layout)spec->parameters[XOR_LAYOUT];
}

static inline struct segment *xor_filter_newest(const struct xor_filter *filter)
{
    return filter->segments[filter->n_segments - 1];
}

/* Retains `table`, and leaves the segments for the caller to append. NULL if the budget refuses. */
MUST_CHECK struct xor_filter *xor_filter_allocate(const struct filter_spec *spec,
                                                  uint64_t generation, struct table *table,
                                                  size_t max_segments, struct budget *budget);

/* Ends a filter with an empty segment and hands it to *out; or releases it, and fails with
 * STATUS_NOMEM. Accepts NULL as an allocation that has failed. */
MUST_CHECK enum status xor_filter_finish(struct xor_filter *filter, uint64_t epoch,
                                         struct filter **out);

#endif
