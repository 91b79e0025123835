#include "server/fleet/admission.h"

#include <math.h>

#include "server/fleet/playback.h"

/* An item in an Xor filter's overlay or a Cuckoo filter's overflow, with the table's slack. */
enum { EXACT_ITEM_SIZE = 32 };

struct headroom headroom_of_filter(const struct filter *filter)
{
    if (filter->ops->family == FAMILY_XOR)
        return (struct headroom){.item_size = EXACT_ITEM_SIZE, .keeps_deletes = true};
    const struct filter_info about = filter_describe(filter);
    const uint32_t expansion = about.spec.expansion;
    /* In a geometric series the next term is about the sum so far times one less than the ratio. */
    const double factor = about.layers > 1 && expansion > 1 ? expansion - 1 : expansion;
    return (struct headroom){.n_free =
                                 (double)(about.capacity - min_u64(about.items, about.capacity)),
                             .capacity = (double)about.capacity * factor,
                             .size = (double)about.bytes * factor,
                             .expansion = expansion,
                             .item_size = about.overflow_items > 0 ? EXACT_ITEM_SIZE : 0};
}

struct headroom headroom_of_spec(const struct filter_spec *spec)
{
    return (struct headroom){.n_free = (double)spec->capacity,
                             .capacity = (double)spec->capacity * spec->expansion,
                             .size = (double)filter_size_for(spec) * spec->expansion,
                             .expansion = spec->expansion};
}

double headroom_take(struct headroom *headroom, enum filter_op op, uint64_t n_items)
{
    if (op == OP_DELETE && !headroom->keeps_deletes)
        return 0;
    double size = (double)n_items * headroom->item_size;
    headroom->n_free -= (double)n_items;
    while (headroom->n_free < 0 && headroom->capacity > 0) {
        size += headroom->size;
        headroom->n_free += headroom->capacity;
        /* With an expansion of 1, layers come to double too. */
        headroom->capacity *= fmax(headroom->expansion, 2);
        headroom->size *= fmax(headroom->expansion, 2);
    }
    return size;
}

double admission_estimate(const struct actor *actor, const struct change *change, uint64_t n_ahead)
{
    if (change->type != CHANGE_WRITE && change->spec == NULL)
        return 0;
    const struct entry *const entry = catalog_find(actor->keyspace->catalog, change->key);
    const uint64_t n_items = change_count_items(change);
    if (entry != NULL && n_items > 0 && entry->filter != NULL) {
        struct headroom headroom = headroom_of_filter(entry->filter);
        return headroom_take(&headroom, change->effect.op, n_ahead + n_items);
    }
    /* A key that is taken here may be free by the time a creation is applied. */
    if (change->spec == NULL || filter_spec_problem(change->spec) != NULL)
        return 0;
    struct headroom headroom = headroom_of_spec(change->spec);
    return (double)filter_size_for(change->spec) +
           headroom_take(&headroom, OP_ADD, n_ahead + n_items);
}

/* Of a large block the system is asked too, for a change that no node could apply would stop the
 * whole fleet. Memory that is never touched costs next to nothing. */
bool admission_allows(struct budget *budget, double estimate)
{
    const uint64_t size = (uint64_t)fmin(estimate, 0x1p62);
    if (size >= GIB) {
        void *const block = budget_alloc(budget, size);
        const bool was_given = block != NULL;
        budget_free(budget, block, size);
        return was_given;
    }
    return size == 0 || budget_has_room(budget, size);
}
