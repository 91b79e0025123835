#include "server/fleet/merged_loads.h"

#include "lib/xor/xor.h"
#include "server/keyspace/keyspace.h"

static const struct open_load *load_of(const struct entry *entry, const struct change *change)
{
    return entry != NULL ? entry_find_load(entry, change->token) : NULL;
}

static enum status add_all(struct actor *actor, struct change add, const struct hash_list *list)
{
    enum status status = STATUS_OK;
    uint8_t outcome = OUTCOME_NO;
    for (uint32_t bin = 0; bin < 1U << hash_list_bin_bits(list); bin++) {
        for (struct hash_list_run run = {0}; hash_list_next_run(list, bin, &run);) {
            for (size_t i = 0; status == STATUS_OK && i < run.n_hashes; i++) {
                add.effect = (struct effect){OP_ADD, .words = &run.hashes[i], .n_words = 1};
                status = change_apply(actor, &add, &(struct change_result){&outcome});
                status = outcome == OUTCOME_NOMEM ? STATUS_NOMEM : status;
            }
            keyspace_yield_if_due(actor);
        }
    }
    return status;
}

enum status merged_loads_keep_adds(struct actor *actor, const struct change *change,
                                   uint64_t now_ms)
{
    if (change->type != CHANGE_OPEN || (change->flags & CHANGE_KEEP_ADDS) == 0)
        return STATUS_OK;
    const struct entry *const entry = keyspace_find_any(actor, change->key);
    const struct open_load *const load = load_of(entry, change);
    if (load == NULL || load->is_rebuild || entry->filter == NULL)
        return STATUS_OK;
    struct hash_list *const list = hash_list_create(keyspace_budget(actor->keyspace));
    if (list == NULL)
        return STATUS_NOMEM;
    const struct change add = {.type = CHANGE_WRITE,
                               .key = change->key,
                               .family = FAMILY_XOR,
                               .hash_id = entry->filter->ops->hash->id,
                               .seed = entry->filter->seed};
    const uint64_t from = load_marks_recent_epoch(&entry->loads->marks, now_ms);
    enum status status = xor_list_remembered(entry->filter, from, load->epoch, list);
    if (status == STATUS_OK)
        status = add_all(actor, add, list);
    hash_list_destroy(list);
    return status;
}

bool merged_loads_drop_rebuild(struct actor *actor, const struct change *change)
{
    const struct open_load *const load =
        change->type == CHANGE_PUBLISH ? load_of(keyspace_find_any(actor, change->key), change)
                                       : NULL;
    const struct change closing = {
        .type = CHANGE_CLOSE, .key = change->key, .token = change->token};
    return load != NULL && load->is_rebuild && change_apply(actor, &closing, NULL) == STATUS_OK;
}
