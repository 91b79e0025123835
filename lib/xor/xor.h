/* KIND_XOR: an immutable table built from a whole set, and an exact overlay, consulted first, of
 * the adds and deletes since. Create, check, write and store one through lib/filter.h; a filter
 * from filter_create has no table, generation 0 and epoch 0.
 *
 * The overlay is cut into epochs, so that a new table can replace the writes made before its build
 * began and leave the rest:
 *
 *     xor_seal(filter, ..., &sealed)       a build begins; since = xor_epoch(sealed)
 *     xor_build(spec, pile, ..., &built)   on any thread, while `sealed` takes writes
 *     xor_publish(sealed, built, since, ..., &next)
 *
 * Sealing and publishing make a new filter that shares memory with the old. Nobody may write during
 * either. The old filter stays good for checks and encoding, but must take no more writes. */
#ifndef LIB_XOR_XOR_H
#define LIB_XOR_XOR_H

#include <stdatomic.h>
#include <stdint.h>

#include "lib/codec.h"
#include "lib/filter.h"
#include "lib/xor/pile.h"

struct segment;

extern const struct filter_ops xor_ops;

/* Every field may be zero. */
struct xor_build_options {
    const _Atomic bool *cancel; /* Stops the build within milliseconds, once set for good. */
    struct sink *kept;          /* Is given each distinct hash once, as a word, in no set order. */
    uint32_t max_attempts; /* For each shard; 0 is the default, which in practice never fails. */
    uint32_t *attempts;    /* Receives the most that any shard took, also on failure. */
};

/* Makes a filter of the pile's distinct hashes, with generation 1 and an empty overlay. Its bytes
 * depend only on the set and the spec. The pile is left as it was, and `options` may be NULL. Fails
 * with STATUS_NOMEM, STATUS_CANCELLED, STATUS_UNSOLVABLE, as the sink does, or with STATUS_RANGE if
 * the spec has a problem, or would have one with the set's size as its capacity. */
MUST_CHECK enum status xor_build(const struct filter_spec *spec, const struct pile *pile,
                                 const struct xor_build_options *options, struct budget *budget,
                                 struct filter **out);

/* Any thread may call these at any time. */
uint64_t xor_generation(const struct filter *filter);
uint64_t xor_epoch(const struct filter *filter);
uint64_t xor_table_bytes(const struct filter *filter);
/* What the recorded writes take, folded in or not; 0 if there are none. */
uint64_t xor_overlay_bytes(const struct filter *filter);

/* Starts the next epoch. `oldest_needed` is the oldest epoch that an earlier, unfinished build
 * began with, or UINT64_MAX. No epoch before it can be a `since` again, so those may be merged.
 * A seal merges a few thousand entries at most. Fails only with STATUS_NOMEM. */
MUST_CHECK enum status xor_seal(const struct filter *filter, uint64_t oldest_needed,
                                struct filter **out);

/* Whether the epochs before `oldest_needed` are so many that they should be merged, however large
 * they are: each slows every check. */
bool xor_needs_merge(const struct filter *filter, uint64_t oldest_needed);

/* A merge of two such epochs, made while the filter takes writes, seals and new tables. */
struct xor_merge {
    struct segment *older, *newer, *merged;
};

/* Chooses the epochs. If xor_needs_merge is false it returns false, and xor_merge_fini is not due.
 */
MUST_CHECK bool xor_merge_init(struct xor_merge *merge, const struct filter *filter,
                               uint64_t oldest_needed);
void xor_merge_fini(struct xor_merge *merge);

/* Does the work, on any thread. `cancel` may be NULL. Fails with STATUS_NOMEM or _CANCELLED. */
MUST_CHECK enum status xor_merge_run(struct xor_merge *merge, const _Atomic bool *cancel);

/* Makes a filter with the answers of `current`, and the merged epoch in place of the two. Nobody
 * may write meanwhile. Fails with STATUS_NOMEM, or STATUS_CANCELLED if the two are no longer in
 * use. */
MUST_CHECK enum status xor_merge_apply(const struct xor_merge *merge, const struct filter *current,
                                       struct filter **out);

/* Makes the next generation: the table and spec of `built`, under the writes that `current` took
 * from epoch `since` on. Earlier writes no longer count, but those from epoch `keep_from` on
 * (UINT64_MAX for none) are remembered, and count again if an older build is published. Fails with
 * STATUS_NOMEM, STATUS_REHASH if the seeds differ, or STATUS_RANGE if `since` has not begun. */
MUST_CHECK enum status xor_publish(const struct filter *current, const struct filter *built,
                                   uint64_t since, uint64_t keep_from, struct filter **out);

/* A rebuild passes the table's kept hashes through xor_drop_deleted into a pile, and ends it with
 * xor_pile_added. Both read only the epochs before `since`, which has begun, so any thread may call
 * them while writes go on. */

/* Compacts `hashes` to those whose last write was not a delete, and returns their number. */
size_t xor_drop_deleted(const struct filter *filter, uint64_t since, uint64_t *hashes,
                        size_t n_hashes);

/* Adds the hashes whose last write was an add. After STATUS_NOMEM the pile may hold some. */
MUST_CHECK enum status xor_pile_added(const struct filter *filter, uint64_t since,
                                      struct pile *pile);

#endif
