#include "server/fleet/admission.h"

#include "server/fleet/playback.h"

/* An item in an Xor filter's overlay or a Cuckoo filter's overflow, with the table's slack. */
enum { EXACT_ITEM_SIZE = 32 };

static uint64_t estimate_growth(const struct filter *filter, enum filter_op op, uint64_t n_items)
{
    if (filter->ops->family == FAMILY_XOR)
        return n_items * EXACT_ITEM_SIZE;
    if (op == OP_DELETE)
        return 0;
    const struct filter_info about = filter_describe(filter);
    const uint64_t overflow = about.overflow_items > 0 ? n_items * EXACT_ITEM_SIZE : 0;
    const uint64_t expansion = about.spec.expansion;
    if (expansion == 0 || about.items + n_items <= about.capacity)
        return overflow;
    /* In a geometric series the next term is about the sum so far times one less than the ratio. */
    return overflow + about.bytes * (about.layers > 1 ? max_u64(expansion - 1, 1) : expansion);
}

uint64_t admission_estimate(const struct actor *actor, const struct change *change)
{
    if (change->type != CHANGE_WRITE && change->spec == NULL)
        return 0;
    const struct entry *const entry = catalog_find(actor->keyspace->catalog, change->key);
    const uint64_t n_items = change_count_items(change);
    if (entry != NULL && n_items > 0 && entry->filter != NULL)
        return estimate_growth(entry->filter, change->effect.op, n_items);
    /* A key that is taken here may be free by the time a creation is applied. */
    if (change->spec == NULL || filter_spec_problem(change->spec) != NULL)
        return 0;
    return filter_size_for(change->spec);
}

/* Of a large block the system is asked too, for a change that no node could apply would stop the
 * whole fleet. Memory that is never touched costs next to nothing. */
bool admission_allows(struct budget *budget, uint64_t size)
{
    if (size >= GIB) {
        void *const block = budget_alloc(budget, size);
        const bool was_given = block != NULL;
        budget_free(budget, block, size);
        return was_given;
    }
    return size == 0 || budget_has_room(budget, size);
}
