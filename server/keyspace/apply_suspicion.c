/* The changes that say which filters may lack writes that their fleet has lost. */
#include "server/keyspace/apply.h"

#include "server/keyspace/listing.h"

enum status apply_suspect(struct keyspace *keyspace, const struct change *change,
                          struct entry *entry)
{
    (void)change;
    if (entry != NULL)
        entry->is_suspect = true;
    if (entry != NULL && keyspace->suspicion == SUSPICION_NONE)
        keyspace->suspicion = SUSPICION_SOME;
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
