#include "server/keyspace/dry_run.h"

#include <stdlib.h>

#include "server/keyspace/apply.h"

struct dry_run {
    struct actor *actor;
    struct keyspace *copy;
    uint64_t now_ms;
};

struct dry_run *dry_run_create(struct actor *actor, uint64_t now_ms)
{
    struct dry_run *const dry_run = malloc(sizeof *dry_run);
    if (dry_run == NULL)
        return NULL;
    *dry_run = (struct dry_run){actor, keyspace_create(NULL), now_ms};
    if (dry_run->copy != NULL)
        return dry_run;
    free(dry_run);
    return NULL;
}

void dry_run_destroy(struct dry_run *dry_run)
{
    if (dry_run == NULL)
        return;
    keyspace_leave(dry_run->actor); /* The copy may hold the last reference to a large filter. */
    keyspace_destroy(dry_run->copy);
    keyspace_enter(dry_run->actor);
    free(dry_run);
}

static enum status copy_key(struct dry_run *dry_run, struct bytes key)
{
    struct keyspace *const copy = dry_run->copy;
    const struct entry *const original = keyspace_find_any(dry_run->actor, key);
    if (original == NULL || catalog_find(copy->catalog, key) != NULL)
        return STATUS_OK;
    struct entry *const entry =
        catalog_reserve(copy->catalog) ? entry_create(&copy->budget, key) : NULL;
    if (entry == NULL)
        return STATUS_NOMEM;
    entry->filter = original->filter != NULL ? filter_retain(original->filter) : NULL;
    entry->expire_at_ms = original->expire_at_ms;
    entry->is_placeholder = original->is_placeholder;
    catalog_insert(copy->catalog, entry);
    return STATUS_OK;
}

enum status dry_run_copy_keys(struct dry_run *dry_run, const struct change *change)
{
    keyspace_yield_if_due(dry_run->actor);
    const enum status status = copy_key(dry_run, change->key);
    return status == STATUS_OK && change->type == CHANGE_RENAME ? copy_key(dry_run, change->target)
                                                                : status;
}

/* Keys expire here, and changes are applied as if no time passed, since a turn would alter a window
 * that the copy shares. */
static const struct entry *find_unexpired(struct dry_run *dry_run, struct bytes key)
{
    struct entry *const entry = catalog_find(dry_run->copy->catalog, key);
    if (entry == NULL || !entry_has_expired(entry, dry_run->now_ms))
        return entry;
    apply_remove(dry_run->copy, entry);
    return NULL;
}

enum status dry_run_apply(struct dry_run *dry_run, const struct change *change)
{
    keyspace_yield_if_due(dry_run->actor);
    find_unexpired(dry_run, change->key);
    if (change->type == CHANGE_RENAME)
        find_unexpired(dry_run, change->target);
    struct change itemless = *change;
    itemless.now_ms = 0;
    itemless.effect.n_words = 0;
    /* The tables of the copy are never used, and so are not moved onto huge pages. */
    pages_set_promoter(NULL);
    const enum status status = apply_change(dry_run->copy, &itemless, &(struct change_result){0});
    pages_set_promoter(&dry_run->actor->keyspace->promoter);
    return status == STATUS_NOMEM ? status : STATUS_OK;
}

const struct filter *dry_run_find(struct dry_run *dry_run, struct bytes key)
{
    const struct entry *const entry = find_unexpired(dry_run, key);
    return entry != NULL ? entry->filter : NULL;
}
