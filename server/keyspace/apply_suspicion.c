/* The changes that say which filters may lack writes that their fleet has lost. */
#include "server/keyspace/apply.h"

#include "server/keyspace/change.h"
#include "server/keyspace/listing.h"

/* A load that is open relies on the filter for the writes made since it began, so its publication
 * must not end the suspicion. A placeholder goes with its last load. */
static void cancel_loads(struct keyspace *keyspace, struct entry *entry)
{
    for (size_t n_open = entry_n_open_loads(entry); n_open > 0; n_open--) {
        const struct change closing = {.token = entry->loads->open[0].token};
        apply_close(keyspace, &closing, entry);
    }
}

enum status apply_suspect(struct keyspace *keyspace, const struct change *change,
                          struct entry *entry)
{
    (void)change;
    if (entry == NULL)
        return STATUS_OK;
    entry->is_suspect = true;
    if (keyspace->suspicion == SUSPICION_NONE)
        keyspace->suspicion = SUSPICION_SOME;
    cancel_loads(keyspace, entry);
    return STATUS_OK;
}

static void follow_keyspace(void *context, struct entry *entry)
{
    const struct keyspace *const keyspace = context;
    entry->is_suspect = keyspace->suspicion == SUSPICION_ALL;
}

static enum status set_all(struct keyspace *keyspace, enum suspicion suspicion)
{
    listings_visit_all(keyspace);
    for (struct entry *loading; suspicion == SUSPICION_ALL &&
                                (loading = catalog_next_loading(keyspace->catalog, NULL)) != NULL;)
        cancel_loads(keyspace, loading);
    keyspace->suspicion = suspicion;
    catalog_visit_all(keyspace->catalog, follow_keyspace, keyspace);
    return STATUS_OK;
}

enum status apply_suspect_all(struct keyspace *keyspace, const struct change *change,
                              struct entry *entry)
{
    (void)change, (void)entry;
    return set_all(keyspace, SUSPICION_ALL);
}

enum status apply_accept_loss(struct keyspace *keyspace, const struct change *change,
                              struct entry *entry)
{
    (void)change, (void)entry;
    return keyspace->suspicion != SUSPICION_NONE ? set_all(keyspace, SUSPICION_NONE)
                                                 : STATUS_DECLINED;
}
