#include "lib/budget.h"

#include <stdlib.h>
#include <string.h>

#include "lib/pages.h"

#define MAPPED_SIZE (128 * KIB)
#define LARGEST_BLOCK ((size_t)1 << 46) /* Keeps rounding to pages from overflowing. */

static _Thread_local bool is_exempt;

bool budget_exempt(bool exempt)
{
    const bool was_exempt = is_exempt;
    is_exempt = exempt;
    return was_exempt;
}

/* Sets *used to the use at which there was room for `size`. */
static bool find_room(struct budget *budget, uint64_t size, uint64_t *used)
{
    const uint64_t limit = is_exempt ? BUDGET_UNLIMITED : budget->limit;
    if (size > limit)
        return false;
    while ((*used = budget->used) > limit - size) {
        if (budget->await_refunds == NULL || !budget->await_refunds(budget, limit - size))
            return false;
    }
    if (!is_exempt && budget->overdraft_base != 0)
        budget->overdraft_base = 0;
    return true;
}

bool budget_may_overdraw(struct budget *budget)
{
    if (budget == NULL)
        return true;
    const uint64_t used = budget->used;
    const uint64_t limit = budget->limit;
    uint64_t base = 0;
    if (used <= limit || atomic_compare_exchange_strong(&budget->overdraft_base, &base, used))
        return true;
    return used < max_u64(base, limit) + max_u64(limit / 10, BUDGET_MIN_OVERDRAFT);
}

bool budget_has_room(struct budget *budget, uint64_t size)
{
    return find_room(budget, size, &(uint64_t){0});
}

bool budget_charge(struct budget *budget, uint64_t size)
{
    return budget_charge_growth(budget, 0, size);
}

bool budget_charge_growth(struct budget *budget, uint64_t old_size, uint64_t new_size)
{
    if (budget == NULL)
        return true;
    const uint64_t size = new_size - old_size;
    if (new_size <= budget->guaranteed_size) {
        budget->used += size;
        return true;
    }
    uint64_t used = 0;
    do {
        if (!find_room(budget, size, &used))
            return false;
    } while (!atomic_compare_exchange_weak(&budget->used, &used, used + size));
    return true;
}

void budget_refund(struct budget *budget, uint64_t size)
{
    if (budget != NULL && atomic_fetch_sub(&budget->used, size) - size < budget->wake_below)
        budget->wake(budget);
}

static void *allocate(size_t size)
{
    if (size >= MAPPED_SIZE)
        return pages_map(size);
    if (size < BUDGET_ALIGNED_SIZE)
        return calloc(1, max_u64(size, 1));
    void *block = NULL;
    return posix_memalign(&block, CACHE_LINE, size) == 0 ? memset(block, 0, size) : NULL;
}

void *budget_alloc(struct budget *budget, size_t size)
{
    if (size > LARGEST_BLOCK || !budget_charge(budget, size))
        return NULL;
    void *const block = allocate(size);
    if (block == NULL)
        budget_refund(budget, size);
    return block;
}

void budget_free(struct budget *budget, void *block, size_t size)
{
    if (block == NULL)
        return;
    if (size >= MAPPED_SIZE)
        pages_unmap(block, size);
    else
        free(block);
    budget_refund(budget, size);
}
