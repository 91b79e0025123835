#include "server/keyspace/disposal.h"

#include <stdlib.h>

#include "server/util/pool.h"
#include "server/util/spool.h"

/* Unmapping this much takes about as long as handing it to another thread. */
#define LARGE_SIZE MIB

struct disposal {
    struct job job; /* First, so that the compiler sees the whole being handed over. */
    struct filter *filter;
    struct spool *spool;
    struct catalog *catalog;
};

static void free_contents(const struct disposal *disposal)
{
    filter_release(disposal->filter);
    spool_release(disposal->spool);
    catalog_destroy(disposal->catalog);
}

static void run_disposal(struct job *job)
{
    struct disposal *const disposal = CONTAINER_OF(job, struct disposal, job);
    free_contents(disposal);
    free(disposal);
}

static void dispose(struct keyspace *keyspace, struct disposal things, bool large)
{
    struct disposal *const disposal = large ? malloc(sizeof *disposal) : NULL;
    if (disposal != NULL) {
        *disposal = things;
        disposal->job.run = run_disposal;
        if (pool_submit(keyspace->pool, (struct job *)disposal))
            return;
        free(disposal);
    }
    free_contents(&things);
}

void dispose_filter(struct keyspace *keyspace, struct filter *filter)
{
    if (filter != NULL)
        dispose(keyspace, (struct disposal){.filter = filter},
                filter_describe(filter).bytes >= LARGE_SIZE);
}

void dispose_spool(struct keyspace *keyspace, struct spool *spool)
{
    if (spool != NULL)
        dispose(keyspace, (struct disposal){.spool = spool},
                spool->path != NULL || spool->size >= LARGE_SIZE);
}

void dispose_entry(struct keyspace *keyspace, struct entry *entry)
{
    if (entry == NULL)
        return;
    dispose_filter(keyspace, entry->filter);
    entry->filter = NULL;
    if (entry->loads != NULL) {
        dispose_spool(keyspace, entry->loads->kept);
        entry->loads->kept = NULL;
    }
    entry_destroy(&keyspace->budget, entry);
}

void dispose_catalog(struct keyspace *keyspace, struct catalog *catalog)
{
    dispose(keyspace, (struct disposal){.catalog = catalog}, true);
}
