#include "server/keyspace/change.h"

#include "server/keyspace/apply.h"
#include "server/keyspace/hooks.h"
#include "server/keyspace/listing.h"

static enum status admit(const struct keyspace *keyspace, const struct change *change)
{
    struct recorder *const recorder = keyspace->recorder;
    return recorder != NULL ? recorder->admit(recorder, change) : STATUS_OK;
}

static void notify(struct subscriber *subscribers, const struct change *change)
{
    for (struct subscriber *next = subscribers; next != NULL; next = next->next)
        next->record(next, change);
}

static enum status apply_structural(struct keyspace *keyspace, const struct change *change)
{
    static applier *const appliers[] = {[CHANGE_CREATE] = apply_create,
                                        [CHANGE_PUT] = apply_put,
                                        [CHANGE_DELETE] = apply_delete,
                                        [CHANGE_RENAME] = apply_rename,
                                        [CHANGE_EXPIRE] = apply_expire,
                                        [CHANGE_CLEAR] = apply_clear,
                                        [CHANGE_FLUSH] = apply_flush,
                                        [CHANGE_TICK] = apply_tick,
                                        [CHANGE_OPEN] = apply_open,
                                        [CHANGE_CLOSE] = apply_close,
                                        [CHANGE_PUBLISH] = apply_publish,
                                        [CHANGE_SUSPECT] = apply_suspect,
                                        [CHANGE_SUSPECT_ALL] = apply_suspect_all,
                                        [CHANGE_ACCEPT_LOSS] = apply_accept_loss};
    enum status status = admit(keyspace, change);
    if (status == STATUS_OK)
        status = appliers[change->type](keyspace, change, apply_find(keyspace, change->key));
    if (status == STATUS_OK) {
        struct change done = *change;
        done.now_ms = change->type == CHANGE_TICK ? change->now_ms : 0;
        notify(keyspace->subscribers, &done);
    }
    return status;
}

/* Applies what is due for the key: its expiry, and for a write its window's turn. Only writes
 * depend on a turn, so a turn that fails blocks no other change. */
static enum status catch_up(struct keyspace *keyspace, const struct change *change,
                            struct bytes key)
{
    const struct entry *const entry = catalog_find(keyspace->catalog, key);
    if (entry == NULL ||
        !(entry_has_expired(entry, change->now_ms) ||
          (change->type == CHANGE_WRITE && entry_must_turn(entry, change->now_ms))))
        return STATUS_OK;
    const struct change tick = {.type = CHANGE_TICK, .key = key, .now_ms = change->now_ms};
    return apply_structural(keyspace, &tick);
}

struct effect_relay {
    struct effect_log log;
    struct subscriber *subscribers;
    struct change change;
};

static void relay_effect(struct effect_log *log, const struct effect *effect)
{
    struct effect_relay *const relay = CONTAINER_OF(log, struct effect_relay, log);
    relay->change.effect = *effect;
    notify(relay->subscribers, &relay->change);
}

static enum status write_filter(const struct keyspace *keyspace, struct filter *filter,
                                const struct change *change, struct change_result *result)
{
    struct effect_relay relay = {
        {relay_effect}, keyspace->subscribers, {.type = CHANGE_EFFECT, .key = change->key}};
    struct effect_log *const log = keyspace->subscribers != NULL ? &relay.log : NULL;
    const struct effect *const request = &change->effect;
    if (filter_op_is_maintenance(request->op))
        return filter_maintain(filter, request->op, request->words, request->n_words,
                               &result->number, log);

    const size_t width = filter->ops->hash->n_words;
    const size_t n_items = width == 1 ? request->n_words : request->n_words / width;
    for (size_t done = 0; done < n_items; done += FILTER_BATCH) {
        const uint64_t *const hashes = request->words + done * width;
        const size_t n = min_u64(n_items - done, FILTER_BATCH);
        if (n > 1)
            filter_prefetch(filter, hashes, n);
        filter_write(filter, request->op, hashes, n, result->outcomes + done, log);
    }
    return STATUS_OK;
}

static enum status write_entry(struct keyspace *keyspace, const struct change *change,
                               struct entry *entry, bool is_admitted, struct change_result *result)
{
    if (entry == NULL)
        return STATUS_MISSING;
    struct filter *const filter = entry->filter;
    if (filter == NULL)
        return STATUS_LOADING;
    if (!filter_serves(filter, change->family, change->effect.op))
        return STATUS_WRONG_TYPE;
    if (!filter_supports(filter, change->effect.op))
        return STATUS_UNSUPPORTED;
    result->hash = filter->ops->hash;
    result->seed = filter->seed;
    if (filter->ops->hash->id != change->hash_id || filter->seed != change->seed)
        return STATUS_REHASH;
    enum status status = is_admitted ? STATUS_OK : admit(keyspace, change);
    if (status == STATUS_OK)
        status = write_filter(keyspace, filter, change, result);
    catalog_wake(keyspace->catalog, entry);
    return status;
}

static enum status apply_write(struct keyspace *keyspace, const struct change *change,
                               struct change_result *result)
{
    struct entry *const entry = apply_find(keyspace, change->key);
    if (entry != NULL || change->spec == NULL)
        return write_entry(keyspace, change, entry, false, result);
    const struct change create = {.type = CHANGE_CREATE,
                                  .flags = change->flags,
                                  .key = change->key,
                                  .spec = change->spec,
                                  .expire_at_ms = change->expire_at_ms};
    /* The write is admitted first, so that its refusal leaves no empty filter behind. */
    enum status status = admit(keyspace, change);
    if (status == STATUS_OK)
        status = apply_structural(keyspace, &create);
    if (status != STATUS_OK)
        return status;
    return write_entry(keyspace, change, catalog_find(keyspace->catalog, change->key), true,
                       result);
}

static enum status apply_effect(struct keyspace *keyspace, const struct change *change)
{
    struct entry *const entry = apply_find(keyspace, change->key);
    if (entry == NULL || entry->filter == NULL)
        return STATUS_MISSING;
    const enum status status = filter_replay(entry->filter, &change->effect);
    catalog_wake(keyspace->catalog, entry);
    return status;
}

enum status apply_change(struct keyspace *keyspace, const struct change *change,
                         struct change_result *result)
{
    if (change->type == CHANGE_EFFECT)
        return apply_effect(keyspace, change);
    enum status status = STATUS_OK;
    if (change->type != CHANGE_TICK && change->type != CHANGE_FLUSH)
        status = catch_up(keyspace, change, change->key);
    if (status == STATUS_OK && change->type == CHANGE_RENAME)
        status = catch_up(keyspace, change, change->target);
    if (status != STATUS_OK)
        return status;
    if (change->type == CHANGE_PUBLISH) {
        const struct entry *const entry = catalog_find(keyspace->catalog, change->key);
        const struct open_load *const load =
            entry != NULL ? entry_find_load(entry, change->token) : NULL;
        result->was_rebuild = load != NULL && load->is_rebuild;
    }
    return change->type == CHANGE_WRITE ? apply_write(keyspace, change, result)
                                        : apply_structural(keyspace, change);
}

/* Whether a write does more than alter its filter's items. Waking a dormant window does, and so
 * does showing the key to a listing. */
static bool needs_pause(const struct keyspace *keyspace, const struct change *write,
                        const struct entry *entry)
{
    if (entry == NULL)
        return write->spec != NULL;
    return filter_op_is_maintenance(write->effect.op) || entry_is_dormant(entry) ||
           entry_has_expired(entry, write->now_ms) || entry_must_turn(entry, write->now_ms) ||
           (keyspace->listings != NULL && listings_await(keyspace, write->key));
}

enum status change_apply(struct actor *actor, const struct change *change,
                         struct change_result *result)
{
    struct keyspace *const keyspace = actor->keyspace;
    struct change_result unwanted = {0};
    if (result == NULL)
        result = &unwanted;
    if (ENTRY_CHECKS)
        actor_invalidate_entries();
    if (change->type == CHANGE_WRITE && actor->is_inside) {
        struct entry *const entry = catalog_find(keyspace->catalog, change->key);
        if (!needs_pause(keyspace, change, entry))
            return write_entry(keyspace, change, entry, false, result);
    }
    keyspace_pause(actor);
    const uint64_t n_open = catalog_counts(keyspace->catalog).open_loads;
    const enum status status = apply_change(keyspace, change, result);
    struct load_observer *const observer = keyspace->load_observer;
    if (observer != NULL &&
        (change->type == CHANGE_OPEN || catalog_counts(keyspace->catalog).open_loads != n_open))
        observer->observe(observer, actor, status == STATUS_OK ? change : NULL, result);
    keyspace_resume(actor);
    return status;
}

static void prefetch_words(const struct filter *filter, const uint64_t *words, size_t n_words)
{
    const size_t width = filter->ops->hash->n_words;
    const size_t n_items = width == 1 ? n_words : n_words / width;
    for (size_t done = 0; done < n_items; done += FILTER_BATCH)
        filter_prefetch(filter, words + done * width, min_u64(n_items - done, FILTER_BATCH));
}

static enum status apply_effects(struct keyspace *keyspace, const struct effect_batch *batch)
{
    struct catalog *const catalog = keyspace->catalog;
    struct entry *entries[KEYSPACE_MAX_PREFETCH];
    const size_t n_keys = batch->n_keys;
    catalog_prefetch(catalog, batch->keys, n_keys);
    for (size_t i = 0, start = 0; i < n_keys; start = batch->ends[i++].words) {
        struct entry *const entry = apply_find(keyspace, batch->keys[i]);
        if (entry == NULL || entry->filter == NULL)
            return STATUS_MISSING;
        entries[i] = entry;
        prefetch_words(entry->filter, batch->words + start, batch->ends[i].words - start);
    }
    enum status status = STATUS_OK;
    for (size_t i = 0, next = 0; i < n_keys; i++) {
        for (; next < batch->ends[i].effects && status == STATUS_OK; next++)
            status = filter_replay(entries[i]->filter, &batch->effects[next]);
        catalog_wake(catalog, entries[i]);
    }
    return status;
}

enum status change_apply_batch(struct actor *actor, const struct effect_batch *batch)
{
    keyspace_pause(actor);
    const enum status status = apply_effects(actor->keyspace, batch);
    keyspace_resume(actor);
    return status;
}
