/* The changes by which a filter is replaced with one made elsewhere. They are the logged half of a
 * load, which every replay and every node of a fleet repeats; server/loads/ has the other half.
 *
 * Opening a load starts a new epoch of the filter's overlay. Publishing it keeps the overlay from
 * that epoch on, so adds and deletes made while the set was being read survive it; and from further
 * back, if a load that is still open began earlier. Epochs that the key's marks cover are
 * remembered too, but only for a later load to read their adds. */
#include "server/keyspace/apply.h"

#include "lib/overlay.h"
#include "server/keyspace/change.h"
#include "server/keyspace/lazy_free.h"
#include "server/util/spool.h"

/* The entry is out of the catalog, and has its filter unless it waits for a dump. */
static void insert_with_load(struct keyspace *keyspace, const struct change *change,
                             struct entry *entry)
{
    const struct filter *const filter = entry->filter;
    entry->loads->open[entry->loads->n_open++] =
        (struct open_load){change->token, filter != NULL ? filter->ops->overlay->epoch(filter) : 0,
                           (change->flags & CHANGE_REBUILD) != 0};
    if ((change->flags & CHANGE_KEEP_ADDS) != 0 && filter != NULL)
        load_marks_start(&entry->loads->marks);
    catalog_insert(keyspace->catalog, entry);
}

static enum status open_placeholder(struct keyspace *keyspace, const struct change *change)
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
    entry->is_placeholder = true;
    entry->is_declared = (change->flags & CHANGE_DECLARED) != 0 && entry->filter != NULL;
    insert_with_load(keyspace, change, entry);
    return STATUS_OK;
}

enum status apply_open(struct keyspace *keyspace, const struct change *change, struct entry *entry)
{
    const bool is_rebuild = (change->flags & CHANGE_REBUILD) != 0;
    const struct filter_ops *const kind =
        change->spec != NULL ? filter_ops_of(change->spec->kind) : NULL;
    if (change->spec != NULL && (kind == NULL || kind->overlay == NULL))
        return STATUS_RANGE;
    if (is_rebuild && (entry == NULL || entry->is_placeholder))
        return STATUS_MISSING;
    if (entry == NULL)
        return open_placeholder(keyspace, change);
    if (change->spec == NULL && !is_rebuild)
        return STATUS_EXISTS;
    if (entry->filter == NULL)
        return STATUS_LOADING;
    const struct overlay_ops *const overlay = entry->filter->ops->overlay;
    if (overlay == NULL)
        return STATUS_WRONG_TYPE;
    if (!entry_need_loads(&keyspace->budget, entry))
        return STATUS_NOMEM;
    if (entry_n_open_loads(entry) == MAX_OPEN_LOADS)
        return STATUS_RANGE;

    struct filter *sealed = NULL;
    /* A filter that arrived whole has no marks, but may hold the epochs that its original had. */
    const bool starts_marks = (change->flags & CHANGE_KEEP_ADDS) != 0 && entry_n_marks(entry) == 0;
    const uint64_t oldest_needed =
        starts_marks ? 0 : min_u64(entry_oldest_epoch(entry), entry_first_mark(entry).epoch);
    const enum status status = overlay->seal(entry->filter, oldest_needed, &sealed);
    if (status != STATUS_OK)
        return status;
    catalog_remove(keyspace->catalog, entry);
    lazy_free_filter(keyspace, entry->filter);
    entry->filter = sealed;
    insert_with_load(keyspace, change, entry);
    return STATUS_OK;
}

enum status apply_close(struct keyspace *keyspace, const struct change *change, struct entry *entry)
{
    const struct open_load *const load =
        entry != NULL ? entry_find_load(entry, change->token) : NULL;
    if (load == NULL)
        return STATUS_CANCELLED;
    catalog_remove(keyspace->catalog, entry);
    struct load_state *const loads = entry->loads;
    const size_t index = (size_t)(load - loads->open);
    memmove(&loads->open[index], load + 1, (--loads->n_open - index) * sizeof *load);
    if (entry->is_placeholder && !entry->is_declared && loads->n_open == 0)
        lazy_free_entry(keyspace, entry);
    else
        catalog_insert(keyspace->catalog, entry);
    return STATUS_OK;
}

void apply_new_table(struct keyspace *keyspace, struct entry *entry, struct filter *filter,
                     struct spool *kept, const struct open_load *survivors, size_t n_survivors)
{
    struct load_state *const loads = entry->loads;
    catalog_remove(keyspace->catalog, entry);
    for (loads->n_open = 0; loads->n_open < n_survivors; loads->n_open++)
        loads->open[loads->n_open] = survivors[loads->n_open];
    lazy_free_spool(keyspace, loads->kept);
    loads->kept = kept != NULL ? spool_retain(kept) : NULL;
    lazy_free_filter(keyspace, entry->filter);
    entry->filter = filter;
    entry->is_placeholder = entry->is_declared = false;
    catalog_insert(keyspace->catalog, entry);
}

/* A new table ends every rebuild, for each began from the old one. A load also ends the loads
 * that began before it. Returns how many go on. */
static size_t find_survivors(const struct load_state *loads, const struct open_load *published,
                             struct open_load survivors[static MAX_OPEN_LOADS])
{
    size_t n_survivors = 0;
    for (const struct open_load *load = loads->open; load < loads->open + loads->n_open; load++) {
        if (!load->is_rebuild && (published->is_rebuild || load > published))
            survivors[n_survivors++] = *load;
    }
    return n_survivors;
}

/* The marks that a publication leaves. An open load that is older than a rebuild may need more of
 * them than the rebuild's time says. */
static struct load_marks next_marks(struct load_marks marks, const struct change *change,
                                    const struct open_load *published, size_t n_survivors)
{
    if (marks.count == 0 || (published->is_rebuild && n_survivors > 0))
        return marks;
    load_marks_prune(&marks, change->began_ms);
    if (published->is_rebuild)
        return marks;
    if ((change->flags & CHANGE_KEEP_ADDS) == 0)
        marks.count = 0;
    load_marks_append(&marks, (struct load_mark){published->epoch, change->began_ms});
    return marks;
}

enum status apply_publish(struct keyspace *keyspace, const struct change *change,
                          struct entry *entry)
{
    const struct open_load *const load =
        entry != NULL ? entry_find_load(entry, change->token) : NULL;
    if (load == NULL)
        return STATUS_CANCELLED;
    if (!catalog_reserve(keyspace->catalog))
        return STATUS_NOMEM;
    struct open_load survivors[MAX_OPEN_LOADS];
    const size_t n_survivors = find_survivors(entry->loads, load, survivors);
    const struct load_marks marks = next_marks(entry->loads->marks, change, load, n_survivors);

    struct filter *published = NULL;
    if (entry->filter == NULL) {
        published = filter_retain(change->filter);
    } else if (change->filter->ops->overlay != entry->filter->ops->overlay) {
        return STATUS_WRONG_TYPE;
    } else {
        const uint64_t keep_from = min_u64(n_survivors > 0 ? survivors[0].epoch : UINT64_MAX,
                                           marks.count > 0 ? marks.list[0].epoch : UINT64_MAX);
        const enum status status = entry->filter->ops->overlay->publish(
            entry->filter, change->filter, load->epoch, keep_from, &published);
        if (status != STATUS_OK)
            return status;
    }
    entry->loads->marks = marks;
    entry->is_suspect = entry->is_suspect && load->is_rebuild;
    apply_new_table(keyspace, entry, published, change->kept, survivors, n_survivors);
    return STATUS_OK;
}
