#include "server/keyspace/actor.h"

#include <assert.h>
#include <stdlib.h>

#include "lib/buffer.h"
#include "server/keyspace/apply.h"
#include "server/util/clock.h"

enum { BEGAN_OUTSIDE = 1, BEGAN_INSIDE = 2, PAUSE_BITS = 2, PAUSE_MASK = 3 };

/* The copies of entries that this thread has been lent, in a build with ENTRY_CHECKS. */
static _Thread_local struct buffer copies;

static const struct entry *lend(struct entry *entry)
{
    if (!ENTRY_CHECKS || entry == NULL || !buffer_reserve(&copies, sizeof(void *)))
        return entry;
    struct entry *const copy = calloc(1, sizeof *copy + entry->key_size);
    if (copy == NULL)
        return entry;
    memcpy(copy, entry, offsetof(struct entry, warned));
    memcpy(copy->key, entry->key, entry->key_size);
    copy->next = entry;
    copy->deadline_index = ENTRY_IS_COPY;
    buffer_append(&copies, &(void *){copy}, sizeof(void *));
    return copy;
}

void actor_invalidate_entries(void)
{
    if (!ENTRY_CHECKS)
        return;
    for (size_t i = 0; i < copies.size / sizeof(void *); i++)
        free(((void **)(void *)copies.data)[i]);
    buffer_fini(&copies);
}

static void take(struct actor *actor, enum hold hold)
{
    struct keyspace *const keyspace = actor->keyspace;
    if (hold == HOLD_SHARED)
        gate_enter(&keyspace->gate);
    else
        gate_pause(&keyspace->gate);
    actor->hold = hold;
    actor->now_ms = clock_wall_ms();
    actor->readiness = trust_readiness(&keyspace->trust, actor->now_ms);
    pages_set_promoter(&keyspace->promoter);
}

static void release_unless_pausing(struct actor *actor)
{
    if (actor_is_pausing(actor))
        return;
    if (actor->hold == HOLD_SHARED)
        gate_leave(&actor->keyspace->gate);
    else if (actor->hold == HOLD_PAUSED)
        gate_resume(&actor->keyspace->gate);
    actor->hold = HOLD_NONE;
    pages_set_promoter(NULL);
}

void keyspace_enter(struct actor *actor)
{
    assert(!actor->is_inside);
    actor->is_inside = true;
    if (actor->hold == HOLD_NONE)
        take(actor, HOLD_SHARED);
}

void keyspace_leave(struct actor *actor)
{
    assert(actor->is_inside);
    actor->is_inside = false;
    actor_invalidate_entries();
    release_unless_pausing(actor);
}

void keyspace_pause(struct actor *actor)
{
    assert(actor->pauses <= UINT32_MAX >> PAUSE_BITS);
    actor_invalidate_entries();
    if (actor->hold != HOLD_PAUSED) {
        release_unless_pausing(actor);
        take(actor, HOLD_PAUSED);
    }
    actor->pauses = actor->pauses << PAUSE_BITS | (actor->is_inside ? BEGAN_INSIDE : BEGAN_OUTSIDE);
    actor->is_inside = true;
}

void keyspace_resume(struct actor *actor)
{
    assert(actor->is_inside && actor->pauses != 0);
    const bool began_outside = (actor->pauses & PAUSE_MASK) == BEGAN_OUTSIDE;
    actor->pauses >>= PAUSE_BITS;
    if (began_outside)
        keyspace_leave(actor);
}

void keyspace_yield(struct actor *actor)
{
    keyspace_leave(actor);
    keyspace_enter(actor);
}

void keyspace_yield_if_due(struct actor *actor)
{
    assert(actor->is_inside);
    actor_invalidate_entries();
    if (clock_wall_ms() != actor->now_ms)
        keyspace_yield(actor);
}

static const struct catalog *catalog_of(const struct actor *actor)
{
    assert(actor->is_inside);
    return actor->keyspace->catalog;
}

const struct entry *keyspace_find_any(const struct actor *actor, struct bytes key)
{
    return lend(catalog_find(catalog_of(actor), key));
}

const struct entry *keyspace_find(const struct actor *actor, struct bytes key)
{
    const struct entry *const entry = keyspace_find_any(actor, key);
    return entry != NULL && entry_is_visible(entry, actor->now_ms) ? entry : NULL;
}

const struct entry *keyspace_next_loading(const struct actor *actor, const struct entry *previous)
{
    return lend(catalog_next_loading(catalog_of(actor), previous));
}

const struct entry *keyspace_next_rebuildable(const struct actor *actor)
{
    assert(actor->is_inside);
    return lend(catalog_next_rebuildable(actor->keyspace->catalog));
}

uint64_t keyspace_n_rebuildable(const struct actor *actor)
{
    return catalog_counts(catalog_of(actor)).rebuildable;
}

void keyspace_swap_filter(struct actor *actor, struct bytes key, struct filter *filter)
{
    assert(actor_is_pausing(actor));
    apply_swap_filter(actor->keyspace, apply_find(actor->keyspace, key), filter);
}

void keyspace_prefetch(const struct actor *actor, const struct bytes *keys, size_t n_keys)
{
    catalog_prefetch(catalog_of(actor), keys, n_keys);
}

uint64_t keyspace_n_keys(const struct actor *actor)
{
    return catalog_counts(catalog_of(actor)).keys;
}

uint64_t keyspace_n_expiring(const struct actor *actor)
{
    return catalog_counts(catalog_of(actor)).expiring;
}

uint64_t keyspace_default_seed(const struct actor *actor)
{
    assert(actor->is_inside);
    return actor->keyspace->default_seed;
}

uint64_t keyspace_scan(const struct actor *actor, uint64_t cursor, uint64_t count,
                       entry_visitor *visit, void *context)
{
    return catalog_scan(catalog_of(actor), cursor, count, visit, context);
}

void keyspace_visit_all(const struct actor *actor, entry_visitor *visit, void *context)
{
    catalog_visit_all(catalog_of(actor), visit, context);
}
