/* The changes by which a filter is replaced with one made elsewhere.
 *
 * Opening an Xor load starts a new epoch of the filter's overlay. Publishing it keeps the overlay
 * from that epoch on, so adds and deletes made while the set was being read survive it; and from
 * further back, if a load that is still open began earlier. */
#include "server/keyspace/apply.h"

#include "lib/xor/hash_list.h"
#include "lib/xor/xor.h"
#include "server/keyspace/disposal.h"
#include "server/keyspace/merging.h"
#include "server/util/spool.h"

uint64_t apply_oldest_epoch(const struct loads *loads)
{
    return loads->n_open > 0 ? loads->open[0].epoch : UINT64_MAX;
}

static enum status open_placeholder(struct keyspace *keyspace, const struct change *change,
                                    struct change_result *result)
{
    struct entry *const entry = entry_create(&keyspace->budget, change->key);
    enum status status = STATUS_NOMEM;
    if (entry != NULL && entry_need_loads(&keyspace->budget, entry))
        status = change->spec != NULL
                     ? filter_create(change->spec, &keyspace->budget, &entry->filter)
                     : STATUS_OK;
    if (status != STATUS_OK) {
        entry_destroy(&keyspace->budget, entry);
        return status;
    }
    result->number = entry->filter != NULL ? xor_epoch(entry->filter) : 0;
    entry->loads->open[entry->loads->n_open++] =
        (struct open_load){change->token, result->number, false};
    entry->is_placeholder = true;
    catalog_insert(keyspace->catalog, entry);
    return STATUS_OK;
}

enum status apply_open(struct keyspace *keyspace, const struct change *change, struct entry *entry,
                       struct change_result *result)
{
    const bool is_rebuild = (change->flags & CHANGE_REBUILD) != 0;
    if (change->spec != NULL && change->spec->kind != KIND_XOR)
        return STATUS_RANGE;
    if (is_rebuild && (entry == NULL || entry->is_placeholder))
        return STATUS_MISSING;
    if (entry == NULL)
        return open_placeholder(keyspace, change, result);
    if (change->spec == NULL && !is_rebuild)
        return STATUS_EXISTS;
    if (entry->filter == NULL)
        return STATUS_LOADING;
    if (entry->filter->ops->family != FAMILY_XOR)
        return STATUS_WRONG_TYPE;
    if (!entry_need_loads(&keyspace->budget, entry))
        return STATUS_NOMEM;
    struct loads *const loads = entry->loads;
    if (loads->n_open == MAX_OPEN_LOADS)
        return STATUS_RANGE;

    struct filter *sealed = NULL;
    const enum status status = xor_seal(entry->filter, apply_oldest_epoch(loads), &sealed);
    if (status != STATUS_OK)
        return status;
    result->number = xor_epoch(sealed);
    loads->open[loads->n_open++] = (struct open_load){change->token, result->number, is_rebuild};
    apply_swap_filter(keyspace, entry, sealed);
    merging_request(keyspace, entry);
    return STATUS_OK;
}

enum status apply_close(struct keyspace *keyspace, const struct change *change, struct entry *entry,
                        struct change_result *result)
{
    (void)result;
    const struct open_load *const load =
        entry != NULL ? entry_find_load(entry, change->token) : NULL;
    if (load == NULL)
        return STATUS_CANCELLED;
    struct loads *const loads = entry->loads;
    const size_t index = (size_t)(load - loads->open);
    memmove(&loads->open[index], load + 1, (--loads->n_open - index) * sizeof *load);
    if (entry->is_placeholder && loads->n_open == 0)
        apply_remove(keyspace, entry);
    return STATUS_OK;
}

/* A new table ends every rebuild, for each began from the old one. A load also ends the loads
 * that began before it. */
static struct loads survivors_of(const struct loads *loads, const struct open_load *published)
{
    struct loads survivors = *loads;
    survivors.n_open = 0;
    /* Only a load makes up for a load that failed. */
    if (!published->is_rebuild || loads->last_error_is_rebuilds)
        survivors.last_error[0] = '\0';
    for (const struct open_load *load = loads->open; load < loads->open + loads->n_open; load++) {
        if (!load->is_rebuild && (published->is_rebuild || load > published))
            survivors.open[survivors.n_open++] = *load;
    }
    return survivors;
}

/* Takes over the caller's reference to `filter`. */
static void replace(struct keyspace *keyspace, struct entry *entry, struct filter *filter,
                    struct spool *kept)
{
    catalog_remove(keyspace->catalog, entry);
    dispose_spool(keyspace, entry->loads->kept);
    entry->loads->kept = kept != NULL ? spool_retain(kept) : NULL;
    entry->loads->folds = (struct fold_history){0};
    dispose_filter(keyspace, entry->filter);
    entry->filter = filter;
    entry->is_placeholder = false;
    catalog_insert(keyspace->catalog, entry);
}

enum status apply_publish(struct keyspace *keyspace, const struct change *change,
                          struct entry *entry, struct change_result *result)
{
    const struct open_load *const load =
        entry != NULL ? entry_find_load(entry, change->token) : NULL;
    if (load == NULL)
        return STATUS_CANCELLED;
    if (!catalog_reserve(keyspace->catalog))
        return STATUS_NOMEM;
    const struct loads survivors = survivors_of(entry->loads, load);

    struct filter *published = NULL;
    if (entry->filter == NULL) {
        published = filter_retain(change->filter);
    } else if (change->filter->ops->family != FAMILY_XOR) {
        return STATUS_WRONG_TYPE;
    } else {
        const uint64_t keep_from = min_u64(load->epoch, apply_oldest_epoch(&survivors));
        const enum status status =
            xor_publish(entry->filter, change->filter, load->epoch, keep_from, &published);
        if (status != STATUS_OK)
            return status;
    }
    result->number = filter_describe(change->filter).items;
    *entry->loads = survivors;
    replace(keyspace, entry, published, change->kept);
    return STATUS_OK;
}

/* As a load of nothing that begins and ends at once. */
enum status apply_clear_xor(struct keyspace *keyspace, const struct change *change,
                            struct entry *entry, struct change_result *result)
{
    (void)change, (void)result;
    const struct filter_spec spec = filter_describe(entry->filter).spec;
    struct hash_list *const nothing = hash_list_create(&keyspace->budget);
    struct spool *const kept = spool_create("", &keyspace->budget);
    struct filter *empty = NULL;
    struct filter *sealed = NULL;
    struct filter *cleared = NULL;

    enum status status = STATUS_NOMEM;
    if (nothing != NULL && kept != NULL && entry_need_loads(&keyspace->budget, entry))
        status =
            xor_build(&spec, nothing, &(struct xor_build_options){0}, &keyspace->budget, &empty);
    if (status == STATUS_OK)
        status = xor_seal(entry->filter, UINT64_MAX, &sealed);
    if (status == STATUS_OK)
        status = xor_publish(sealed, empty, xor_epoch(sealed), xor_epoch(sealed), &cleared);
    filter_release(sealed);
    if (status == STATUS_OK) {
        entry->loads->n_open = 0;
        replace(keyspace, entry, cleared, spec.keep_hashes ? kept : NULL);
    }
    filter_release(empty);
    spool_release(kept);
    hash_list_destroy(nothing);
    return status;
}
