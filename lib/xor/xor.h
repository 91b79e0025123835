/* KIND_XOR: an immutable table built from a whole set, and an exact overlay, consulted first, of
 * the adds and deletes since. This header builds one; lib/filter.h and lib/overlay.h use it. */
#ifndef LIB_XOR_XOR_H
#define LIB_XOR_XOR_H

#include <stdatomic.h>
#include <stdint.h>

#include "lib/codec.h"
#include "lib/overlay.h"
#include "lib/xor/hash_list.h"
#include "lib/xor/spec.h"

extern const struct overlay_ops xor_overlay_ops;

/* Every field may be zero. */
struct xor_build_options {
    const _Atomic bool *cancel; /* Stops the build within milliseconds, and must then stay set. */
    struct sink *kept;          /* Is given each distinct hash once, as a word, in no set order. */
    uint32_t max_attempts; /* For each shard; 0 is the default, which in practice never fails. */
    uint32_t *attempts;    /* Receives the most that any shard took, also on failure. */
};

/* Makes a filter of the hash list's distinct hashes, with generation 1 and an empty overlay. Its
 * bytes depend only on the set and the spec. The hash list is left as it was, and `options` may be
 * NULL. Fails with STATUS_NOMEM, STATUS_CANCELLED, STATUS_UNSOLVABLE, as the sink does, or with
 * STATUS_RANGE if the spec has a problem, or would have one with the set's size as its capacity. */
MUST_CHECK enum status xor_build(const struct filter_spec *spec, const struct hash_list *list,
                                 const struct xor_build_options *options, struct budget *budget,
                                 struct filter **out);

uint64_t xor_table_bytes(const struct filter *filter);

/* A rebuild passes the table's kept hashes through xor_drop_deleted into a hash list, and ends it
 * with xor_list_added. Both read only the epochs before `since`, which has begun, so any thread may
 * call them while writes go on. */

/* Compacts `hashes` to those whose last write was not a delete, and returns their number. */
size_t xor_drop_deleted(const struct filter *filter, uint64_t since, uint64_t *hashes,
                        size_t n_hashes);

/* Adds the hashes whose last write was an add. After STATUS_NOMEM the hash list may hold some. */
MUST_CHECK enum status xor_list_added(const struct filter *filter, uint64_t since,
                                      struct hash_list *list);

/* The same for the epochs from `from` on, whether or not the table has taken their writes in. */
MUST_CHECK enum status xor_list_remembered(const struct filter *filter, uint64_t from,
                                           uint64_t since, struct hash_list *list);

#endif
