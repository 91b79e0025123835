/* The three native kinds of Bloom filter, and the steps of a merge. Everything else about them is
 * in lib/filter.h. */
#ifndef LIB_BLOOM_BLOOM_H
#define LIB_BLOOM_BLOOM_H

#include "lib/filter.h"

/* The `parameters` of a window's spec. */
enum {
    WINDOW_LENGTH_MS,
    WINDOW_START_MS, /* When the newest generation began, on the caller's clock. */
};

/* A merge is made of bounded steps, between which both filters may be used as usual:
 *
 *     uint64_t operands[FILTER_MAX_OPERANDS], cursor = 0;
 *     for (size_t n; (n = bloom_merge_operands(source, &cursor, operands)) > 0;)
 *         filter_maintain(dest, OP_MERGE, operands, n, ...);
 *     struct bloom_recount recount = {0};
 *     while (bloom_recount_step(dest, &recount)) {}
 *     filter_maintain(dest, OP_RECOUNT, &recount.items, 1, ...);
 *
 * `dest` then holds all that `source` held when bloom_merge_problem passed them, even if either has
 * grown since. The calls here only read, and may run beside anything. */

/* NULL if `source` can be merged into `dest`, otherwise a static phrase that names the obstacle.
 * Takes filters of any kind. The other calls take only ones that it has passed. */
const char *bloom_merge_problem(const struct filter *dest, const struct filter *source);

/* Copies the next run of bits as the operands of one OP_MERGE, and advances the cursor, which
 * starts at 0. Returns the number of operands, or 0 at the end. */
size_t bloom_merge_operands(const struct filter *source, uint64_t *cursor,
                            uint64_t operands[static FILTER_MAX_OPERANDS]);

/* An estimate of a filter's distinct items from its bits. It starts zeroed. */
struct bloom_recount {
    uint64_t cursor;
    uint64_t bits_set;
    uint64_t items; /* The result, and the operand of OP_RECOUNT. */
};

/* Counts the next run of bits. Returns false once `items` is ready. */
bool bloom_recount_step(const struct filter *filter, struct bloom_recount *recount);

#endif
