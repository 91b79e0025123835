#include "server/loads/merging.h"

#include <stdlib.h>

#include "lib/overlay.h"

struct merging {
    struct job job;
    struct keyspace *keyspace;
    size_t key_size;
    char key[];
};

/* NULL unless there is an entry, and its filter has an overlay. */
static const struct overlay_ops *overlay_of(const struct entry *entry)
{
    return entry != NULL && entry->filter != NULL ? entry->filter->ops->overlay : NULL;
}

/* Merges one pair outside the gate, and swaps it in during a pause. Returns whether it did. */
static bool merge_pair(struct keyspace *keyspace, struct bytes key)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    struct overlay_merge merge;
    keyspace_enter(&actor);
    const struct entry *entry = keyspace_find_any(&actor, key);
    const struct overlay_ops *const ops = overlay_of(entry);
    const bool is_planned =
        ops != NULL && ops->merge_init(&merge, entry->filter, entry_oldest_epoch(entry));
    keyspace_leave(&actor);
    if (!is_planned)
        return false;

    struct filter *merged = NULL;
    if (ops->merge_run(&merge, keyspace_stop_flag(keyspace)) == STATUS_OK) {
        keyspace_pause(&actor);
        entry = keyspace_find_any(&actor, key);
        if (overlay_of(entry) == ops &&
            ops->merge_apply(&merge, entry->filter, &merged) == STATUS_OK)
            keyspace_swap_filter(&actor, key, merged);
        keyspace_resume(&actor);
    }
    ops->merge_fini(&merge);
    return merged != NULL;
}

static void run_merging(struct job *job)
{
    struct merging *const merging = CONTAINER_OF(job, struct merging, job);
    while (merge_pair(merging->keyspace, (struct bytes){merging->key, merging->key_size}))
        continue;
    free(merging);
}

void merging_request(struct loads *loads, const struct entry *entry)
{
    const struct overlay_ops *const ops = overlay_of(entry);
    if (ops == NULL || !ops->needs_merge(entry->filter, entry_oldest_epoch(entry)))
        return;
    struct merging *const merging = malloc(sizeof *merging + entry->key_size);
    if (merging == NULL)
        return;
    *merging = (struct merging){{.run = run_merging}, loads->keyspace, entry->key_size};
    memcpy(merging->key, entry->key, entry->key_size);
    if (!job_submit(&loads->merges, &merging->job))
        free(merging);
}
