#include "server/fleet/forecast.h"

#include <stdlib.h>

/* The header that declares tsearch has a `struct entry` of its own, for hsearch. */
#define entry hsearch_entry
#include <search.h>
#undef entry

#include "server/fleet/admission.h"
#include "server/fleet/playback.h"

struct occupant {
    bool exists;
    const struct filter_ops *ops; /* NULL while a dump is arriving. */
    uint64_t seed;
    struct headroom headroom;
};

struct binding {
    struct bytes key; /* Its bytes follow the struct. */
    struct occupant occupant;
};

static const struct occupant nobody;

static int compare_keys(const void *left, const void *right)
{
    const struct bytes a = ((const struct binding *)left)->key;
    const struct bytes b = ((const struct binding *)right)->key;
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return memcmp(a.data, b.data, a.size);
}

static struct binding *find_binding(const struct forecast *forecast, struct bytes key)
{
    struct binding *const *const node =
        tfind(&(struct binding){.key = key}, &forecast->bindings, compare_keys);
    return node != NULL ? *node : NULL;
}

static struct occupant occupant_of(const struct forecast *forecast, const struct actor *actor,
                                   struct bytes key)
{
    const struct binding *const binding = find_binding(forecast, key);
    if (binding != NULL)
        return binding->occupant;
    const struct entry *const entry =
        forecast->has_flushed ? NULL : catalog_find(actor->keyspace->catalog, key);
    if (entry == NULL || entry->filter == NULL)
        return (struct occupant){.exists = entry != NULL};
    return (struct occupant){true, entry->filter->ops, entry->filter->seed,
                             headroom_of_filter(entry->filter)};
}

static enum status bind_key(struct forecast *forecast, struct bytes key, struct occupant occupant)
{
    struct binding *binding = find_binding(forecast, key);
    if (binding != NULL) {
        binding->occupant = occupant;
        return STATUS_OK;
    }
    binding = malloc(sizeof *binding + key.size);
    if (binding == NULL)
        return STATUS_NOMEM;
    *binding = (struct binding){{memcpy(binding + 1, key.data, key.size), key.size}, occupant};
    if (tsearch(binding, &forecast->bindings, compare_keys) != NULL)
        return STATUS_OK;
    free(binding);
    return STATUS_NOMEM;
}

static enum status add_write_or_create(struct forecast *forecast, struct occupant occupant,
                                       const struct change *change, struct change_result *result)
{
    const bool could_create = change->spec != NULL && filter_spec_problem(change->spec) == NULL;
    const bool creates = could_create && !occupant.exists;
    if (creates)
        occupant = (struct occupant){true, filter_ops_of(change->spec->kind), change->spec->seed,
                                     headroom_of_spec(change->spec)};
    if (change->type == CHANGE_WRITE && occupant.ops != NULL &&
        occupant.ops->family == change->family &&
        (occupant.ops->hash->id != change->hash_id || occupant.seed != change->seed)) {
        if (result != NULL) {
            result->hash = occupant.ops->hash;
            result->seed = occupant.seed;
        }
        return STATUS_REHASH;
    }
    /* A key that is taken now may be free by the time a creation is applied. */
    if (creates || (could_create && change->type == CHANGE_CREATE))
        forecast->memory_needed += (double)filter_size_for(change->spec);
    const size_t n_items = change_count_items(change);
    forecast->memory_needed += headroom_take(&occupant.headroom, change->effect.op, n_items);
    return creates || n_items > 0 ? bind_key(forecast, change->key, occupant) : STATUS_OK;
}

static enum status add_rename(struct forecast *forecast, const struct actor *actor,
                              struct occupant occupant, const struct change *change)
{
    if (occupant.ops == NULL || ((change->flags & CHANGE_REPLACE) == 0 &&
                                 occupant_of(forecast, actor, change->target).exists))
        return STATUS_OK;
    const enum status status = bind_key(forecast, change->key, nobody);
    return status == STATUS_OK ? bind_key(forecast, change->target, occupant) : status;
}

enum status forecast_add(struct forecast *forecast, const struct actor *actor,
                         const struct change *change, struct change_result *result)
{
    if (change->type == CHANGE_FLUSH) {
        forecast_fini(forecast);
        *forecast =
            (struct forecast){.has_flushed = true, .memory_needed = forecast->memory_needed};
        return STATUS_OK;
    }
    const struct occupant occupant = occupant_of(forecast, actor, change->key);
    if (change->type == CHANGE_WRITE || change->type == CHANGE_CREATE)
        return add_write_or_create(forecast, occupant, change, result);
    if (change->type == CHANGE_RENAME)
        return add_rename(forecast, actor, occupant, change);
    const bool expires_at_once = change->type == CHANGE_EXPIRE && change->flags == 0 &&
                                 change->expire_at_ms != 0 &&
                                 change->expire_at_ms <= change->now_ms;
    return change->type == CHANGE_DELETE || expires_at_once
               ? bind_key(forecast, change->key, nobody)
               : STATUS_OK;
}

void forecast_fini(struct forecast *forecast)
{
    tdestroy(forecast->bindings, free);
}
