/* The changes that treat a filter as a whole. Each does all that can fail before it alters
 * anything. */
#include "server/keyspace/apply.h"

#include "server/keyspace/change.h"
#include "server/keyspace/lazy_free.h"
#include "server/keyspace/listing.h"
#include "server/util/spool.h"

struct entry *apply_find(const struct keyspace *keyspace, struct bytes key)
{
    listings_visit_key(keyspace, key);
    return catalog_find(keyspace->catalog, key);
}

void apply_swap_filter(struct keyspace *keyspace, struct entry *entry, struct filter *filter)
{
    catalog_remove(keyspace->catalog, entry);
    lazy_free_filter(keyspace, entry->filter);
    entry->filter = filter;
    catalog_insert(keyspace->catalog, entry);
}

void apply_remove(struct keyspace *keyspace, struct entry *entry)
{
    if (entry != NULL) {
        catalog_remove(keyspace->catalog, entry);
        lazy_free_entry(keyspace, entry);
    }
}

static void count_fresh(struct keyspace *keyspace, const struct filter *filter)
{
    keyspace->fresh_bytes += filter_describe(filter).bytes;
}

/* Puts a new entry that holds `filter` in the place of `old`, which may be NULL. */
static enum status install(struct keyspace *keyspace, const struct change *change,
                           struct entry *old, struct filter *filter)
{
    if (!catalog_reserve(keyspace->catalog))
        return STATUS_NOMEM;
    struct entry *const entry = entry_create(&keyspace->budget, change->key);
    if (entry == NULL)
        return STATUS_NOMEM;
    entry->is_declared = (change->flags & CHANGE_DECLARED) != 0;
    entry->is_placeholder = entry->is_declared && filter->ops->overlay != NULL;
    if ((change->kept != NULL || entry->is_placeholder) &&
        !entry_need_loads(&keyspace->budget, entry)) {
        entry_destroy(&keyspace->budget, entry);
        return STATUS_NOMEM;
    }
    if (change->kept != NULL)
        entry->loads->kept = spool_retain(change->kept);
    if (entry->is_placeholder)
        load_marks_start(&entry->loads->marks);
    entry->filter = filter_retain(filter);
    entry->expire_at_ms = change->expire_at_ms;
    /* An empty filter may be standing in for one whose creation was lost. */
    entry->is_suspect = change->type == CHANGE_CREATE && keyspace->suspicion == SUSPICION_ALL;
    apply_remove(keyspace, old);
    catalog_insert(keyspace->catalog, entry);
    return STATUS_OK;
}

enum status apply_create(struct keyspace *keyspace, const struct change *change,
                         struct entry *entry)
{
    if (filter_spec_problem(change->spec) != NULL)
        return STATUS_RANGE;
    if (entry != NULL && entry->filter == NULL)
        return STATUS_LOADING;
    if (entry != NULL)
        return entry->filter->ops->family == filter_ops_of(change->spec->kind)->family
                   ? STATUS_EXISTS
                   : STATUS_WRONG_TYPE;

    struct filter *filter = NULL;
    enum status status = filter_create(change->spec, &keyspace->budget, &filter);
    if (status == STATUS_OK)
        status = install(keyspace, change, NULL, filter);
    if (status == STATUS_OK)
        count_fresh(keyspace, filter);
    filter_release(filter);
    return status;
}

enum status apply_put(struct keyspace *keyspace, const struct change *change, struct entry *entry)
{
    if (entry != NULL && (change->flags & CHANGE_REPLACE) == 0)
        return STATUS_EXISTS;
    return install(keyspace, change, entry, change->filter);
}

enum status apply_delete(struct keyspace *keyspace, const struct change *change,
                         struct entry *entry)
{
    (void)change;
    const enum status status = entry != NULL ? STATUS_OK : STATUS_MISSING;
    apply_remove(keyspace, entry);
    return status;
}

enum status apply_rename(struct keyspace *keyspace, const struct change *change,
                         struct entry *entry)
{
    if (entry == NULL || entry->is_placeholder)
        return STATUS_MISSING;
    struct entry *const displaced = apply_find(keyspace, change->target);
    if (displaced != NULL && (change->flags & CHANGE_REPLACE) == 0)
        return STATUS_EXISTS;
    if (displaced == entry)
        return STATUS_OK;
    struct entry *const renamed = entry_create(&keyspace->budget, change->target);
    if (renamed == NULL)
        return STATUS_NOMEM;

    apply_remove(keyspace, displaced);
    catalog_remove(keyspace->catalog, entry);
    renamed->filter = entry->filter;
    renamed->expire_at_ms = entry->expire_at_ms;
    renamed->loads = entry->loads;
    renamed->is_suspect = entry->is_suspect;
    renamed->stats = entry->stats;
    if (renamed->loads != NULL)
        renamed->loads->n_open = 0; /* They were loads of the old name. */
    catalog_insert(keyspace->catalog, renamed);
    entry->filter = NULL;
    entry->loads = NULL;
    entry_destroy(&keyspace->budget, entry);
    return STATUS_OK;
}

static bool expiry_condition_holds(const struct change *change, const struct entry *entry)
{
    const bool lasting = entry->expire_at_ms == 0;
    const uint64_t present_ms = lasting ? UINT64_MAX : entry->expire_at_ms;
    const unsigned holding = (lasting ? CHANGE_IF_LASTING : CHANGE_IF_EXPIRING) |
                             (change->expire_at_ms > present_ms ? CHANGE_IF_LATER : 0) |
                             (change->expire_at_ms < present_ms ? CHANGE_IF_EARLIER : 0);
    return (change->flags & ~holding) == 0;
}

enum status apply_expire(struct keyspace *keyspace, const struct change *change,
                         struct entry *entry)
{
    if (entry == NULL || entry->is_placeholder)
        return STATUS_MISSING;
    if (!expiry_condition_holds(change, entry))
        return STATUS_DECLINED;
    if (entry->due_ms == 0 && !catalog_reserve(keyspace->catalog))
        return STATUS_NOMEM;
    catalog_remove(keyspace->catalog, entry);
    entry->expire_at_ms = change->expire_at_ms;
    catalog_insert(keyspace->catalog, entry);
    return STATUS_OK;
}

/* For a filter that is loaded whole, it is like a load of nothing that begins and ends at once. */
static enum status clear_filter(struct keyspace *keyspace, struct entry *entry)
{
    struct budget *const budget = &keyspace->budget;
    const bool is_loaded_whole = entry->filter->ops->overlay != NULL;
    const bool keeps_hashes = is_loaded_whole && filter_describe(entry->filter).spec.keep_hashes;
    struct spool *const kept = keeps_hashes ? spool_create("", budget) : NULL;
    struct filter *empty = NULL;
    enum status status = STATUS_NOMEM;
    if ((kept != NULL || !keeps_hashes) && (!is_loaded_whole || entry_need_loads(budget, entry)))
        status = filter_clear(entry->filter, budget, &empty);
    if (status == STATUS_OK && is_loaded_whole) {
        apply_new_table(keyspace, entry, empty, kept, NULL, 0);
    } else if (status == STATUS_OK) {
        count_fresh(keyspace, empty);
        apply_swap_filter(keyspace, entry, empty);
    }
    spool_release(kept);
    return status;
}

enum status apply_clear(struct keyspace *keyspace, const struct change *change, struct entry *entry)
{
    (void)change;
    if (entry == NULL || entry->is_placeholder)
        return STATUS_MISSING;

    /* Clearing is exempt from maxmemory, since it frees as much as it takes. That is not so if a
     * snapshot or a dump holds the old filter, or if that is an imported one, whose successor is of
     * another kind. */
    const bool was_exempt = budget_exempt(true);
    budget_exempt(was_exempt ||
                  (entry->filter->references == 1 && entry->filter->ops->create != NULL));
    const enum status status = clear_filter(keyspace, entry);
    budget_exempt(was_exempt);
    return status;
}

enum status apply_flush(struct keyspace *keyspace, const struct change *change, struct entry *entry)
{
    (void)change, (void)entry;
    struct catalog *const empty = catalog_create(&keyspace->budget);
    if (empty == NULL)
        return STATUS_NOMEM;
    lazy_free_catalog(keyspace, listings_replace_catalog(keyspace, empty));
    keyspace->suspicion = SUSPICION_NONE;
    return STATUS_OK;
}

enum status apply_tick(struct keyspace *keyspace, const struct change *change, struct entry *entry)
{
    if (entry == NULL)
        return STATUS_OK;
    if (entry_has_expired(entry, change->now_ms)) {
        apply_remove(keyspace, entry);
        keyspace->n_expired +=
            trust_readiness(&keyspace->trust, change->now_ms) != READINESS_LOADING;
        return STATUS_OK;
    }
    if (!entry_must_turn(entry, change->now_ms))
        return STATUS_OK;

    struct filter *turned = NULL;
    enum status status = filter_turn(entry->filter, change->now_ms, &turned);
    /* A refusal has waited for every pending free. One may have been the window before this one,
     * which held the generation that this turn drops, and so kept its memory from being reused. */
    if (status == STATUS_NOMEM)
        status = filter_turn(entry->filter, change->now_ms, &turned);
    if (status != STATUS_OK)
        return status;
    count_fresh(keyspace, turned);
    apply_swap_filter(keyspace, entry, turned);
    if (entry->is_declared && filter_describe(turned).items == 0)
        apply_remove(keyspace, entry);
    return STATUS_OK;
}
