#include "server/fleet/admission.h"

#include <math.h>

static double estimate_growth(const struct filter *filter, enum filter_op op, uint64_t n_items)
{
    return filter != NULL && op != OP_DELETE ? filter->ops->growth(filter, n_items) : 0;
}

/* Of a large block the system is asked too, for a change that no node could apply would stop the
 * whole fleet. Memory that is never touched costs next to nothing. */
static bool has_room(struct budget *budget, double estimate)
{
    const uint64_t size = (uint64_t)fmin(estimate, 0x1p62);
    if (size < GIB)
        return budget_has_room(budget, size);
    void *const block = budget_alloc(budget, size);
    const bool was_given = block != NULL;
    budget_free(budget, block, size);
    return was_given;
}

static bool add(struct admission *admission, double size)
{
    if (size > 0 &&
        !has_room(keyspace_budget(admission->keyspace), admission->memory_needed + size))
        return false;
    admission->memory_needed += size;
    return true;
}

void admission_start_round(struct admission *admission)
{
    admission->round++;
    admission->memory_needed = 0;
}

bool admission_add_filter(struct admission *admission, const struct filter_spec *spec)
{
    return filter_spec_problem(spec) != NULL || add(admission, (double)filter_size_for(spec));
}

static struct admitted_items *items_of(struct admission *admission, struct bytes key)
{
    return &admission->items[hash_bytes(0, key.data, key.size) % COUNT_OF(admission->items)];
}

bool admission_add_items(struct admission *admission, const struct change *write,
                         const struct filter *filter, uint64_t n_items)
{
    /* A delete from an overlay takes an entry, and is allowed as far as on a lone server. */
    if (write->effect.op == OP_DELETE && filter != NULL && filter->ops->overlay != NULL &&
        !budget_may_overdraw(keyspace_budget(admission->keyspace)))
        return false;
    struct admitted_items *const ahead = items_of(admission, write->key);
    const uint64_t n_ahead = ahead->count;
    double size = estimate_growth(filter, write->effect.op, n_ahead + n_items);
    if (ahead->round == admission->round && ahead->filter == filter)
        size -= estimate_growth(filter, write->effect.op, n_ahead);
    if (!add(admission, size))
        return false;
    ahead->count += n_items;
    ahead->round = admission->round;
    ahead->filter = filter;
    return true;
}

bool admission_allows_hashed(const struct actor *actor, const struct change *change)
{
    if (change->type != CHANGE_WRITE || filter_op_is_maintenance(change->effect.op))
        return true;
    const struct entry *const entry = keyspace_find_any(actor, change->key);
    const double size = estimate_growth(entry != NULL ? entry->filter : NULL, change->effect.op,
                                        change->effect.n_words);
    return size == 0 || has_room(keyspace_budget(actor->keyspace), size);
}

void admission_remove_items(struct admission *admission, const struct change *write,
                            uint64_t n_items)
{
    items_of(admission, write->key)->count -= n_items;
}
