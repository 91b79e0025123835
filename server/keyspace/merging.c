#include "server/keyspace/merging.h"

#include <stdlib.h>

#include "lib/xor/xor.h"
#include "server/keyspace/apply.h"
#include "server/util/pool.h"

struct merging {
    struct job job;
    struct keyspace *keyspace;
    size_t key_size;
    char key[];
};

static struct entry *find_xor(const struct keyspace *keyspace, struct bytes key)
{
    struct entry *const entry = catalog_find(keyspace->catalog, key);
    return entry != NULL && entry->loads != NULL && entry->filter != NULL &&
                   entry->filter->ops->family == FAMILY_XOR
               ? entry
               : NULL;
}

/* Merges one pair outside the gate, and swaps it in during a pause. Returns whether it did. */
static bool merge_pair(struct actor *actor, struct bytes key)
{
    struct keyspace *const keyspace = actor->keyspace;
    struct overlay_merge merge;
    actor_enter(actor);
    struct entry *entry = find_xor(keyspace, key);
    const bool is_planned =
        entry != NULL && xor_merge_init(&merge, entry->filter, apply_oldest_epoch(entry->loads));
    actor_leave(actor);
    if (!is_planned)
        return false;

    struct filter *merged = NULL;
    if (xor_merge_run(&merge, &keyspace->stopping) == STATUS_OK) {
        actor_pause(actor);
        entry = find_xor(keyspace, key);
        if (entry != NULL && xor_merge_apply(&merge, entry->filter, &merged) == STATUS_OK)
            apply_swap_filter(keyspace, entry, merged);
        actor_leave(actor);
    }
    xor_merge_fini(&merge);
    return merged != NULL;
}

static void run_merging(struct job *job)
{
    struct merging *const merging = CONTAINER_OF(job, struct merging, job);
    struct actor actor = {.keyspace = merging->keyspace, .may_block = true};
    while (merge_pair(&actor, (struct bytes){merging->key, merging->key_size}))
        continue;
    free(merging);
}

void merging_request(struct keyspace *keyspace, const struct entry *entry)
{
    if (!xor_needs_merge(entry->filter, apply_oldest_epoch(entry->loads)))
        return;
    /* Recovery has no clients to hold up, and offline tools read its result without the gate. */
    if (keyspace->readiness == READINESS_LOADING) {
        struct actor caller = {.keyspace = keyspace, .hold = HOLD_PAUSED, .pinned = true};
        while (merge_pair(&caller, entry_key(entry)))
            continue;
        return;
    }
    struct merging *const merging = malloc(sizeof *merging + entry->key_size);
    if (merging == NULL)
        return;
    *merging = (struct merging){{.run = run_merging}, keyspace, entry->key_size};
    memcpy(merging->key, entry->key, entry->key_size);
    if (!pool_submit(keyspace->merger, &merging->job))
        free(merging);
}
