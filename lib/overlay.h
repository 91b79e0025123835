/* The operations of a kind whose filters are loaded whole, found at `filter->ops->overlay`. Such a
 * filter is an immutable table, and an overlay of the adds and deletes made since it was built.
 *
 * The overlay is cut into epochs, so that a new table can replace the writes made before its build
 * began and leave the rest:
 *
 *     seal(filter, ..., &sealed)                  a build begins; since = epoch(sealed)
 *     the kind builds `built`                     on any thread, while `sealed` takes writes
 *     publish(sealed, built, since, ..., &next)
 *
 * `seal`, `publish` and `merge_apply` make a new filter that shares memory with the old one. Nobody
 * may write meanwhile. The old filter stays valid for checks and encoding, but takes no more
 * writes.
 *
 * `oldest_needed` is the oldest epoch that an unfinished build began with, or UINT64_MAX. No epoch
 * before it can be a `since` again, so those epochs may be merged. Epochs that are only remembered
 * may be merged too, if they are not before `remembered_from`, which is UINT64_MAX for none. */
#ifndef LIB_OVERLAY_H
#define LIB_OVERLAY_H

#include "lib/filter.h"

enum { OVERLAY_ENTRY_SIZE = 20 }; /* The typical memory that one recorded write takes. */

/* A merge of two epochs, made while the filter takes writes, seals and new tables. Only the kind
 * reads the fields. */
struct overlay_merge {
    void *older, *newer, *merged;
};

struct overlay_ops {
    /* Any thread may call these four at any time. An empty filter has generation 0 and epoch 0. */
    uint64_t (*generation)(const struct filter *);
    uint64_t (*epoch)(const struct filter *);
    /* The memory of the recorded writes, folded in or not; 0 if there are none. */
    uint64_t (*bytes)(const struct filter *);
    /* Whether there are so many spare epochs that they should be merged. */
    bool (*needs_merge)(const struct filter *, uint64_t oldest_needed, uint64_t remembered_from);

    /* Starts the next epoch, and merges a few thousand entries at most. Fails with STATUS_NOMEM. */
    enum status (*seal)(const struct filter *, uint64_t oldest_needed, struct filter **out);
    /* Makes the next generation: the table and spec of `built`, under the writes that `current`
     * took from epoch `since` on. Earlier writes no longer count, but those from epoch `keep_from`
     * on (UINT64_MAX for none) are remembered, and count again if an older build is published.
     * Fails with STATUS_NOMEM, STATUS_REHASH if the seeds differ, or STATUS_RANGE if `since` has
     * not begun. */
    enum status (*publish)(const struct filter *current, const struct filter *built, uint64_t since,
                           uint64_t keep_from, struct filter **out);

    /* Chooses two epochs. It returns what `needs_merge` does, and only true needs `merge_fini`. */
    bool (*merge_init)(struct overlay_merge *, const struct filter *, uint64_t oldest_needed,
                       uint64_t remembered_from);
    /* Does the work, on any thread. `cancel` may be NULL. Fails with STATUS_NOMEM or _CANCELLED. */
    enum status (*merge_run)(struct overlay_merge *, const _Atomic bool *cancel);
    /* Makes a filter with the answers of `current`, and the merged epoch in place of the two. Fails
     * with STATUS_NOMEM, or STATUS_CANCELLED if the two are no longer in use. */
    enum status (*merge_apply)(const struct overlay_merge *, const struct filter *current,
                               struct filter **out);
    void (*merge_fini)(struct overlay_merge *);
};

#endif
