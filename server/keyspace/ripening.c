#include "server/keyspace/ripening.h"

#include <stdlib.h>

#include "server/keyspace/disposal.h"
#include "server/util/heap.h"
#include "server/util/pool.h"

struct ripening {
    struct job job;
    struct keyspace *keyspace;
    void *block;
    size_t size;
};

static void run_ripening(struct job *job)
{
    struct ripening *const ripening = CONTAINER_OF(job, struct ripening, job);
    /* The block may have been paid for by deletes whose memory is still resident. */
    struct budget *const budget = &ripening->keyspace->budget;
    while (disposal_await(budget))
        continue;
    const uint64_t used = budget->used;
    heap_trim_if_due(used - min_u64(used, ripening->size));
    pages_ripen(ripening->block, ripening->size, &ripening->keyspace->stopping);
    free(ripening);
}

bool ripening_submit(struct ripener *ripener, void *block, size_t size)
{
    struct keyspace *const keyspace = CONTAINER_OF(ripener, struct keyspace, ripener);
    struct ripening *const ripening = malloc(sizeof *ripening);
    if (ripening == NULL)
        return false;
    *ripening = (struct ripening){{.run = run_ripening}, keyspace, block, size};
    if (pool_submit(keyspace->pool, &ripening->job))
        return true;
    free(ripening);
    return false;
}
