#include "server/keyspace/listing.h"

#include <assert.h>
#include <stdlib.h>

#include "server/keyspace/lazy_free.h"
#include "server/keyspace/state.h"

struct listing {
    struct listing *next;
    struct keyspace *keyspace;
    struct catalog *catalog; /* The keyspace's, or one that was replaced and no longer changes. */
    entry_visitor *visit;
    void *context;
    unsigned shift; /* A key's slice is its hash, shifted right by this. */
    size_t n_slices;
    size_t next_slice; /* The first of the next step. */
    /* A slice is marked after its visit, so a writer that sees the mark comes after the visitor. */
    _Atomic bool is_visited[];
};

struct listing *listing_begin(const struct actor *actor, entry_visitor *visit, void *context)
{
    assert(actor_is_pausing(actor));
    struct keyspace *const keyspace = actor->keyspace;
    const uint64_t n_entries = catalog_counts(keyspace->catalog).entries;
    unsigned bits = 1;
    while ((uint64_t)LISTING_KEYS_PER_SLICE << bits < n_entries)
        bits++;
    const size_t n_slices = (size_t)1 << bits;
    struct listing *const listing =
        calloc(1, sizeof *listing + n_slices * sizeof listing->is_visited[0]);
    if (listing == NULL)
        return NULL;
    listing->next = keyspace->listings;
    listing->keyspace = keyspace;
    listing->catalog = keyspace->catalog;
    listing->visit = visit;
    listing->context = context;
    listing->shift = 64 - bits;
    listing->n_slices = n_slices;
    keyspace->listings = listing;
    return listing;
}

/* Visits those of the slices from `first` to `end` that have not been visited. Neighbours go
 * together, so that the cache misses of their entries overlap. */
static void visit_slices(struct listing *listing, size_t first, size_t end)
{
    for (size_t slice = first; slice < end; slice++) {
        const size_t run_start = slice;
        while (slice < end && !listing->is_visited[slice])
            slice++;
        if (slice == run_start)
            continue;
        catalog_visit_range(listing->catalog, (uint64_t)run_start << listing->shift,
                            ((uint64_t)slice << listing->shift) - 1, listing->visit,
                            listing->context);
        for (size_t i = run_start; i < slice; i++)
            listing->is_visited[i] = true;
    }
}

bool listing_step(struct listing *listing)
{
    const size_t first = listing->next_slice;
    listing->next_slice = min_u64(first + LISTING_SLICES_PER_STEP, listing->n_slices);
    gate_enter(&listing->keyspace->gate);
    visit_slices(listing, first, listing->next_slice);
    gate_leave(&listing->keyspace->gate);
    return listing->next_slice < listing->n_slices;
}

static bool is_in_use(const struct keyspace *keyspace, const struct catalog *catalog)
{
    const struct listing *listing = keyspace->listings;
    while (listing != NULL && listing->catalog != catalog)
        listing = listing->next;
    return listing != NULL || catalog == keyspace->catalog;
}

void listing_end(struct listing *listing)
{
    if (listing == NULL)
        return;
    struct keyspace *const keyspace = listing->keyspace;
    gate_pause(&keyspace->gate);
    struct listing **link = &keyspace->listings;
    while (*link != listing)
        link = &(*link)->next;
    *link = listing->next;
    if (!is_in_use(keyspace, listing->catalog))
        lazy_free_catalog(keyspace, listing->catalog);
    gate_resume(&keyspace->gate);
    free(listing);
}

static size_t slice_of(const struct listing *listing, struct bytes key)
{
    return catalog_hash(listing->catalog, key) >> listing->shift;
}

bool listings_await(const struct keyspace *keyspace, struct bytes key)
{
    for (const struct listing *next = keyspace->listings; next != NULL; next = next->next) {
        if (next->catalog == keyspace->catalog && !next->is_visited[slice_of(next, key)])
            return true;
    }
    return false;
}

void listings_visit_key(const struct keyspace *keyspace, struct bytes key)
{
    for (struct listing *next = keyspace->listings; next != NULL; next = next->next) {
        if (next->catalog == keyspace->catalog) {
            const size_t slice = slice_of(next, key);
            visit_slices(next, slice, slice + 1);
        }
    }
}

void listings_visit_all(const struct keyspace *keyspace)
{
    for (struct listing *next = keyspace->listings; next != NULL; next = next->next) {
        if (next->catalog == keyspace->catalog)
            visit_slices(next, 0, next->n_slices);
    }
}

struct catalog *listings_replace_catalog(struct keyspace *keyspace, struct catalog *catalog)
{
    struct catalog *const old = keyspace->catalog;
    keyspace->catalog = catalog;
    return is_in_use(keyspace, old) ? NULL : old;
}
