/* The distinct hashes of a hash list, a bin at a time. Scratch memory follows the distinct hashes
 * of one bin, so a much repeated item costs time but no room. */
#ifndef LIB_XOR_DISTINCT_H
#define LIB_XOR_DISTINCT_H

#include <stdatomic.h>
#include <stdint.h>

#include "lib/budget.h"
#include "lib/status.h"
#include "lib/xor/hash_list.h"

/* Set the first three fields, and zero the rest. */
struct distinct {
    const struct hash_list *hash_list;
    struct budget *budget;
    const _Atomic bool *cancel;
    uint64_t *seen; /* An open-addressed set, in which zero is an empty place. */
    unsigned seen_bits;
};

void distinct_fini(struct distinct *distinct);

/* Counts a bin's distinct hashes. Both calls fail with STATUS_NOMEM or STATUS_CANCELLED. */
MUST_CHECK enum status distinct_count(struct distinct *distinct, uint32_t bin, uint64_t *count);

/* Copies them out, given that count. */
MUST_CHECK enum status distinct_copy(struct distinct *distinct, uint32_t bin, uint64_t count,
                                     uint64_t *out);

/* Counts those of all bins, and fails likewise. `budget` and `cancel` may be NULL. */
MUST_CHECK enum status distinct_count_all(const struct hash_list *hash_list, struct budget *budget,
                                          const _Atomic bool *cancel, uint64_t *count);

#endif
