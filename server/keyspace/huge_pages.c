#include "server/keyspace/huge_pages.h"

#include <stdlib.h>

#include "server/keyspace/lazy_free.h"
#include "server/keyspace/state.h"
#include "server/util/heap.h"

struct promotion {
    struct job job;
    struct keyspace *keyspace;
    void *block;
    size_t size;
};

static void run_promotion(struct job *job)
{
    struct promotion *const promotion = CONTAINER_OF(job, struct promotion, job);
    /* Deletes may have made room for the block in the budget, but not yet in resident memory. */
    struct budget *const budget = &promotion->keyspace->budget;
    lazy_free_await(budget, 0);
    const uint64_t used = budget->used;
    heap_trim_if_due(used - min_u64(used, promotion->size));
    pages_promote(promotion->block, promotion->size, &promotion->keyspace->stopping);
    free(promotion);
}

bool promote_to_huge_pages(struct page_promoter *promoter, void *block, size_t size)
{
    struct keyspace *const keyspace = CONTAINER_OF(promoter, struct keyspace, promoter);
    struct promotion *const promotion =
        keyspace->promotions != NULL ? malloc(sizeof *promotion) : NULL;
    if (promotion == NULL)
        return false;
    *promotion = (struct promotion){{.run = run_promotion}, keyspace, block, size};
    if (job_submit(keyspace->promotions, &promotion->job))
        return true;
    free(promotion);
    return false;
}
