/* An Xor filter's changes of structure: beginning a build, merging epochs, and publishing. */
#include <string.h>

#include "lib/xor/xor_filter.h"

/* Each segment slows every check, and each abandoned build leaves one behind. But merging blocks
 * writers if a seal does it, so a seal merges only small segments. Large ones are left for the next
 * build to fold in, or to struct overlay_merge once there are many. */
enum { QUICK_MERGE_ENTRIES = 4096, MAX_SPARE_SEGMENTS = 8 };

static uint64_t xor_generation(const struct filter *filter)
{
    return xor_filter_of(filter)->generation;
}

static uint64_t xor_epoch(const struct filter *filter)
{
    return xor_filter_newest(xor_filter_of(filter))->epoch;
}

static uint64_t xor_overlay_bytes(const struct filter *filter)
{
    const struct xor_filter *const self = xor_filter_of(filter);
    uint64_t bytes = 0;
    for (size_t i = 0; i < self->n_segments; i++)
        bytes += segment_bytes(self->segments[i]);
    return bytes;
}

static size_t count_segments_before(const struct xor_filter *filter, uint64_t epoch)
{
    size_t n = 0;
    while (n < filter->n_segments && filter->segments[n]->epoch < epoch)
        n++;
    return n;
}

/* Finds the neighbours in segments[begin, end) with the fewest entries between them. */
static size_t smallest_pair(const struct xor_filter *filter, size_t begin, size_t end,
                            uint64_t *n_entries)
{
    size_t smallest = begin;
    *n_entries = UINT64_MAX;
    for (size_t i = begin; i + 1 < end; i++) {
        const uint64_t n =
            segment_count(filter->segments[i]) + segment_count(filter->segments[i + 1]);
        if (n < *n_entries) {
            *n_entries = n;
            smallest = i;
        }
    }
    return smallest;
}

/* Replaces segments[first] and the one after it, in a filter that nobody else has seen yet. It
 * takes over the caller's reference to `merged`. */
static void replace_pair(struct xor_filter *filter, size_t first, struct segment *merged)
{
    struct segment **const pair = &filter->segments[first];
    segment_release(pair[0]);
    segment_release(pair[1]);
    pair[0] = merged;
    filter->n_segments--;
    filter->n_dormant -= first < filter->n_dormant;
    memmove(&pair[1], &pair[2], (filter->n_segments - first - 1) * sizeof(struct segment *));
}

/* Merges among the segments before `end`, which no build needs to tell apart. */
static bool merge_small_segments(struct xor_filter *filter, size_t end)
{
    for (uint64_t n_left = QUICK_MERGE_ENTRIES; end > filter->n_dormant + 1; end--) {
        uint64_t n_entries = 0;
        const size_t first = smallest_pair(filter, filter->n_dormant, end, &n_entries);
        if (n_entries > n_left)
            break;
        n_left -= n_entries;
        struct segment *merged = NULL;
        if (segment_merge(filter->segments[first], filter->segments[first + 1], NULL, &merged) !=
            STATUS_OK)
            return false;
        replace_pair(filter, first, merged);
    }
    return true;
}

static enum status xor_seal(const struct filter *filter, uint64_t oldest_needed,
                            struct filter **out)
{
    const struct xor_filter *const old = xor_filter_of(filter);
    struct xor_filter *const next = xor_filter_allocate(&old->spec, old->generation, old->table,
                                                        old->n_segments + 1, filter->budget);
    if (next == NULL)
        return STATUS_NOMEM;
    for (size_t i = 0; i < old->n_segments; i++) {
        struct segment *const segment = old->segments[i];
        const bool dormant = i < old->n_dormant;
        if (segment_count(segment) == 0 || (dormant && segment->epoch < oldest_needed))
            continue;
        next->segments[next->n_segments++] = segment_retain(segment);
        next->n_dormant += dormant;
    }
    if (!merge_small_segments(next, count_segments_before(next, oldest_needed))) {
        filter_release(&next->base);
        return STATUS_NOMEM;
    }
    return xor_filter_finish(next, xor_epoch(filter) + 1, out);
}

struct segment_range {
    size_t begin, end;
};

/* Finds a run of too many segments that take no more writes and that no build needs to tell apart,
 * either all live or all dormant. It is empty if there is none. */
static struct segment_range find_surplus(const struct xor_filter *filter, uint64_t oldest_needed,
                                         uint64_t remembered_from)
{
    const size_t end =
        min_u64(count_segments_before(filter, oldest_needed), filter->n_segments - 1);
    if (end > filter->n_dormant + MAX_SPARE_SEGMENTS)
        return (struct segment_range){filter->n_dormant, end};
    const struct segment_range dormant = {count_segments_before(filter, remembered_from),
                                          min_u64(end, filter->n_dormant)};
    return dormant.end > dormant.begin + MAX_SPARE_SEGMENTS ? dormant : (struct segment_range){0};
}

static bool xor_needs_merge(const struct filter *filter, uint64_t oldest_needed,
                            uint64_t remembered_from)
{
    return find_surplus(xor_filter_of(filter), oldest_needed, remembered_from).end > 0;
}

static bool xor_merge_init(struct overlay_merge *merge, const struct filter *filter,
                           uint64_t oldest_needed, uint64_t remembered_from)
{
    const struct xor_filter *const self = xor_filter_of(filter);
    const struct segment_range surplus = find_surplus(self, oldest_needed, remembered_from);
    if (surplus.end == 0)
        return false;
    const size_t first = smallest_pair(self, surplus.begin, surplus.end, &(uint64_t){0});
    *merge = (struct overlay_merge){.older = segment_retain(self->segments[first]),
                                    .newer = segment_retain(self->segments[first + 1])};
    return true;
}

static void xor_merge_fini(struct overlay_merge *merge)
{
    segment_release(merge->older);
    segment_release(merge->newer);
    segment_release(merge->merged);
}

static enum status xor_merge_run(struct overlay_merge *merge, const _Atomic bool *cancel)
{
    struct segment *merged = NULL;
    const enum status status = segment_merge(merge->older, merge->newer, cancel, &merged);
    merge->merged = merged;
    return status;
}

static enum status xor_merge_apply(const struct overlay_merge *merge, const struct filter *current,
                                   struct filter **out)
{
    const struct xor_filter *const old = xor_filter_of(current);
    const struct segment *const older = merge->older;
    const size_t first = count_segments_before(old, older->epoch);
    if (first + 1 == old->n_dormant || first + 1 >= old->n_segments ||
        old->segments[first] != older || old->segments[first + 1] != merge->newer)
        return STATUS_CANCELLED;
    struct xor_filter *const next = xor_filter_allocate(&old->spec, old->generation, old->table,
                                                        old->n_segments, current->budget);
    if (next == NULL)
        return STATUS_NOMEM;
    next->n_dormant = old->n_dormant;
    for (size_t i = 0; i < old->n_segments; i++)
        next->segments[next->n_segments++] = segment_retain(old->segments[i]);
    replace_pair(next, first, segment_retain(merge->merged));
    *out = &next->base;
    return STATUS_OK;
}

static enum status xor_publish(const struct filter *current, const struct filter *built,
                               uint64_t since, uint64_t keep_from, struct filter **out)
{
    if (current->seed != built->seed)
        return STATUS_REHASH;
    if (since > xor_epoch(current))
        return STATUS_RANGE;
    const struct xor_filter *const old = xor_filter_of(current);
    const struct xor_filter *const fresh = xor_filter_of(built);
    const size_t first_kept = count_segments_before(old, min_u64(keep_from, since));
    struct xor_filter *const next =
        xor_filter_allocate(&fresh->spec, old->generation + 1, fresh->table,
                            old->n_segments - first_kept, current->budget);
    if (next == NULL)
        return STATUS_NOMEM;
    for (size_t i = first_kept; i < old->n_segments; i++)
        next->segments[next->n_segments++] = segment_retain(old->segments[i]);
    next->n_dormant = count_segments_before(next, since);
    *out = &next->base;
    return STATUS_OK;
}

const struct overlay_ops xor_overlay_ops = {
    .generation = xor_generation,
    .epoch = xor_epoch,
    .bytes = xor_overlay_bytes,
    .needs_merge = xor_needs_merge,
    .seal = xor_seal,
    .publish = xor_publish,
    .merge_init = xor_merge_init,
    .merge_run = xor_merge_run,
    .merge_apply = xor_merge_apply,
    .merge_fini = xor_merge_fini,
};

/* Compacts `hashes` to those that segments[begin, end) do not end by deleting. */
static size_t drop_deleted(const struct xor_filter *filter, size_t begin, size_t end,
                           uint64_t *hashes, size_t n_hashes)
{
    size_t n_kept = 0;
    for (size_t done = 0; done < n_hashes; done += FILTER_BATCH) {
        const size_t n = min_u64(n_hashes - done, FILTER_BATCH);
        uint8_t present[FILTER_BATCH];
        memset(present, 1, n);
        for (size_t i = begin; i < end; i++)
            segment_overrule(filter->segments[i], hashes + done, n, present);
        for (size_t i = 0; i < n; i++) {
            hashes[n_kept] = hashes[done + i];
            n_kept += present[i];
        }
    }
    return n_kept;
}

size_t xor_drop_deleted(const struct filter *filter, uint64_t since, uint64_t *hashes,
                        size_t n_hashes)
{
    assert(since <= xor_epoch(filter));
    const struct xor_filter *const self = xor_filter_of(filter);
    return drop_deleted(self, self->n_dormant, count_segments_before(self, since), hashes,
                        n_hashes);
}

/* Takes the segment's next adds, and returns how many; 0 at its end. */
static size_t next_adds(const struct segment *segment, struct segment_cursor *cursor,
                        uint64_t hashes[static FILTER_BATCH])
{
    size_t n = 0;
    struct exact_entry entry;
    while (n < FILTER_BATCH && segment_next(segment, cursor, &entry)) {
        if ((entry.value & ENTRY_PRESENT) != 0)
            hashes[n++] = entry.hash;
    }
    return n;
}

static enum status list_added(const struct xor_filter *self, size_t begin, uint64_t since,
                              struct hash_list *list)
{
    assert(since <= xor_filter_newest(self)->epoch);
    const size_t end = count_segments_before(self, since);
    for (size_t i = begin; i < end; i++) {
        struct segment_cursor cursor = {0};
        uint64_t hashes[FILTER_BATCH];
        for (size_t n; (n = next_adds(self->segments[i], &cursor, hashes)) > 0;) {
            if (hash_list_add(list, hashes, drop_deleted(self, i + 1, end, hashes, n)) != STATUS_OK)
                return STATUS_NOMEM;
        }
    }
    return STATUS_OK;
}

enum status xor_list_added(const struct filter *filter, uint64_t since, struct hash_list *list)
{
    const struct xor_filter *const self = xor_filter_of(filter);
    return list_added(self, self->n_dormant, since, list);
}

enum status xor_list_remembered(const struct filter *filter, uint64_t from, uint64_t since,
                                struct hash_list *list)
{
    const struct xor_filter *const self = xor_filter_of(filter);
    return list_added(self, count_segments_before(self, from), since, list);
}
