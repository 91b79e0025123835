#include "server/keyspace/disposal.h"

#include <stdlib.h>
#include <time.h>

#include "server/util/heap.h"
#include "server/util/pool.h"
#include "server/util/spool.h"

/* Unmapping this much takes about as long as handing it to another thread. */
#define LARGE_SIZE MIB

enum { AWAIT_NS = 50 * 1000 };

struct disposal {
    struct job job; /* First, so that the compiler sees the whole being handed over. */
    struct keyspace *keyspace;
    struct filter *filter;
    struct spool *spool;
    struct catalog *catalog;
    void *block;
};

static void free_contents(const struct disposal *disposal)
{
    filter_release(disposal->filter);
    spool_release(disposal->spool);
    catalog_destroy(disposal->catalog);
    free(disposal->block);
}

static void run_disposal(struct job *job)
{
    struct disposal *const disposal = CONTAINER_OF(job, struct disposal, job);
    free_contents(disposal);
    if (disposal->catalog != NULL)
        heap_trim();
    disposal->keyspace->n_disposals--;
    free(disposal);
}

static void dispose(struct keyspace *keyspace, struct disposal things, bool large)
{
    struct disposal *const disposal = large ? malloc(sizeof *disposal) : NULL;
    if (disposal != NULL) {
        *disposal = things;
        disposal->job.run = run_disposal;
        disposal->keyspace = keyspace;
        keyspace->n_disposals++;
        if (pool_submit(keyspace->disposers, (struct job *)disposal))
            return;
        keyspace->n_disposals--;
        free(disposal);
    }
    free_contents(&things);
}

static bool release_unless_last(struct filter *filter)
{
    for (uint32_t n = filter->references; n > 1;) {
        if (atomic_compare_exchange_weak(&filter->references, &n, n - 1))
            return true;
    }
    return false;
}

void dispose_filter(struct keyspace *keyspace, struct filter *filter)
{
    if (filter != NULL && !release_unless_last(filter))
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

void dispose_buffer(struct keyspace *keyspace, struct buffer *buffer)
{
    if (buffer->capacity >= LARGE_SIZE) {
        dispose(keyspace, (struct disposal){.block = buffer->data}, true);
        buffer->data = NULL;
    }
    buffer_fini(buffer);
}

/* It polls, because the wait should end with the first refund that is enough, and a catalog makes
 * millions of them. */
bool disposal_await(struct budget *budget)
{
    if (CONTAINER_OF(budget, struct keyspace, budget)->n_disposals == 0)
        return false;
    nanosleep(&(struct timespec){.tv_nsec = AWAIT_NS}, NULL);
    return true;
}
