#include "server/keyspace/change.h"

#include <assert.h>

#include "server/keyspace/apply.h"

/* More than the fixed fields of any record take. */
enum { RECORD_OVERHEAD = 128, EFFECT_OVERHEAD = 16 };

static enum status admit(const struct keyspace *keyspace, const struct change *change)
{
    if (keyspace->recorder == NULL)
        return STATUS_OK;
    /* At worst every item is an effect of its own. */
    const size_t size = RECORD_OVERHEAD + change->key.size + change->target.size +
                        change->attachment.size +
                        change->effect.n_words * (sizeof(uint64_t) + EFFECT_OVERHEAD);
    return keyspace->recorder->admit(keyspace->recorder, change, size);
}

static void notify(struct subscriber *subscribers, const struct change *change)
{
    for (struct subscriber *next = subscribers; next != NULL; next = next->next)
        next->record(next, change);
}

static enum status apply_structural(struct actor *actor, const struct change *change,
                                    struct change_result *result)
{
    static applier *const appliers[] = {
        [CHANGE_CREATE] = apply_create,  [CHANGE_PUT] = apply_put,
        [CHANGE_DELETE] = apply_delete,  [CHANGE_RENAME] = apply_rename,
        [CHANGE_EXPIRE] = apply_expire,  [CHANGE_CLEAR] = apply_clear,
        [CHANGE_FLUSH] = apply_flush,    [CHANGE_TICK] = apply_tick,
        [CHANGE_OPEN] = apply_open,      [CHANGE_CLOSE] = apply_close,
        [CHANGE_PUBLISH] = apply_publish};
    assert(actor->hold == HOLD_PAUSED);

    struct keyspace *const keyspace = actor->keyspace;
    enum status status = admit(keyspace, change);
    if (status == STATUS_OK)
        status = appliers[change->type](keyspace, change,
                                        catalog_find(keyspace->catalog, change->key), result);
    if (status == STATUS_OK) {
        struct change done = *change;
        done.now_ms = change->type == CHANGE_TICK ? change->now_ms : 0;
        notify(keyspace->subscribers, &done);
    }
    return status;
}

/* Pauses, and applies what is due for the key. */
static enum status tick(struct actor *actor, struct bytes key, uint64_t now_ms)
{
    actor_pause(actor);
    const struct change change = {.type = CHANGE_TICK, .key = key, .now_ms = now_ms};
    return apply_structural(actor, &change, NULL);
}

/* A turn matters only to writes, so one that cannot be made stands in the way of nothing else. */
static enum status expire_if_due(struct actor *actor, struct bytes key, uint64_t now_ms)
{
    const struct entry *const entry = catalog_find(actor->keyspace->catalog, key);
    return entry != NULL && entry_has_expired(entry, now_ms) ? tick(actor, key, now_ms) : STATUS_OK;
}

/* Looks the key of a write up as it is at the write's time. It pauses if something is due, and for
 * a dormant window, which the write is going to wake. */
static enum status find_for_write(struct actor *actor, const struct change *write,
                                  struct entry **entry)
{
    *entry = catalog_find(actor->keyspace->catalog, write->key);
    if (*entry != NULL && entry_is_dormant(*entry)) {
        actor_pause(actor);
        *entry = catalog_find(actor->keyspace->catalog, write->key);
    }
    if (*entry == NULL ||
        !(entry_has_expired(*entry, write->now_ms) || entry_must_turn(*entry, write->now_ms)))
        return STATUS_OK;
    const enum status status = tick(actor, write->key, write->now_ms);
    *entry = catalog_find(actor->keyspace->catalog, write->key);
    return status;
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
    if (request->op >= OP_COMPACT)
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

static enum status find_or_create(struct actor *actor, const struct change *change,
                                  struct entry **entry, bool *is_admitted)
{
    enum status status = find_for_write(actor, change, entry);
    if (status != STATUS_OK || *entry != NULL)
        return status;
    if (change->spec == NULL)
        return STATUS_MISSING;

    actor_pause(actor);
    status = find_for_write(actor, change, entry);
    if (status != STATUS_OK || *entry != NULL)
        return status;
    const struct change create = {.type = CHANGE_CREATE,
                                  .key = change->key,
                                  .spec = change->spec,
                                  .expire_at_ms = change->expire_at_ms};
    /* The write is admitted first, so that its refusal leaves no empty filter behind. */
    status = admit(actor->keyspace, change);
    *is_admitted = true;
    if (status == STATUS_OK)
        status = apply_structural(actor, &create, NULL);
    *entry = catalog_find(actor->keyspace->catalog, change->key);
    return status;
}

static enum status apply_write(struct actor *actor, const struct change *change,
                               struct change_result *result)
{
    if (change->effect.op >= OP_COMPACT)
        actor_pause(actor);
    struct entry *entry = NULL;
    bool is_admitted = false;
    enum status status = find_or_create(actor, change, &entry, &is_admitted);
    if (status != STATUS_OK)
        return status;

    struct filter *const filter = entry->filter;
    if (filter == NULL)
        return STATUS_LOADING;
    if (filter->ops->family != change->family)
        return STATUS_WRONG_TYPE;
    if (!filter_supports(filter, change->effect.op))
        return STATUS_UNSUPPORTED;
    result->hash = filter->ops->hash;
    result->seed = filter->seed;
    if (filter->ops->hash->id != change->hash_id || filter->seed != change->seed)
        return STATUS_REHASH;
    if (!is_admitted)
        status = admit(actor->keyspace, change);
    if (status == STATUS_OK)
        status = write_filter(actor->keyspace, filter, change, result);
    catalog_wake(actor->keyspace->catalog, entry);
    return status;
}

static enum status apply_effect(struct actor *actor, const struct change *change)
{
    actor_pause(actor);
    struct entry *const entry = catalog_find(actor->keyspace->catalog, change->key);
    if (entry == NULL || entry->filter == NULL)
        return STATUS_MISSING;
    const enum status status = filter_replay(entry->filter, &change->effect);
    catalog_wake(actor->keyspace->catalog, entry);
    return status;
}

enum status change_apply(struct actor *actor, const struct change *change,
                         struct change_result *result)
{
    assert(actor->hold != HOLD_NONE);
    struct change_result unwanted = {0};
    if (result == NULL)
        result = &unwanted;
    if (change->type == CHANGE_WRITE)
        return apply_write(actor, change, result);
    if (change->type == CHANGE_EFFECT)
        return apply_effect(actor, change);

    actor_pause(actor);
    enum status status = STATUS_OK;
    if (change->type != CHANGE_TICK && change->type != CHANGE_FLUSH)
        status = expire_if_due(actor, change->key, change->now_ms);
    if (status == STATUS_OK && change->type == CHANGE_RENAME)
        status = expire_if_due(actor, change->target, change->now_ms);
    return status == STATUS_OK ? apply_structural(actor, change, result) : status;
}
