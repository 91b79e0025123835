#include "server/keyspace/lazy_free.h"

#include <pthread.h>
#include <stdlib.h>

#include "server/keyspace/state.h"
#include "server/util/heap.h"
#include "server/util/spool.h"

/* Unmapping this much takes about as long as handing it to another thread. */
#define LARGE_SIZE MIB
/* Giving this much back to the system takes about a millisecond. */
#define TRIM_SIZE (8 * MIB)

/* Waiters are rare, so every keyspace shares these. No other lock is taken under the mutex. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t refunded = PTHREAD_COND_INITIALIZER;

struct garbage {
    struct job job; /* It is first, so that the analyzer sees who owns the struct. */
    struct keyspace *keyspace;
    struct filter *filter;
    struct spool *spool;
    struct catalog *catalog;
    void *block;
};

/* Lists of entries by the region of the address space that they lie in. */
enum { REGION_BITS = 20, N_REGIONS = 4096 };

static void list_by_region(void *regions, struct entry *entry)
{
    struct entry **const list =
        (struct entry **)regions + ((uintptr_t)entry >> REGION_BITS) % N_REGIONS;
    entry->next = *list;
    *list = entry;
}

/* A trim holds malloc's lock, for which a loop may wait, so each has only a little to give back.
 * That needs neighbours to be freed together: in the catalog's order, hardly a page would be empty
 * until the end. A filter's memory usually lies beside its entry. */
static void free_catalog(struct catalog *catalog, struct budget *budget)
{
    struct entry *regions[N_REGIONS] = {NULL};
    catalog_dismantle(catalog, list_by_region, regions);
    uint64_t untrimmed = 0;
    for (size_t i = 0; i < N_REGIONS; i++) {
        for (struct entry *entry = regions[i], *next; entry != NULL; entry = next) {
            next = entry->next;
            untrimmed += entry_bytes(entry);
            entry_destroy(budget, entry);
            if (untrimmed >= TRIM_SIZE) {
                heap_trim();
                untrimmed = 0;
            }
        }
    }
    heap_trim();
}

static void free_contents(const struct garbage *garbage)
{
    filter_release(garbage->filter);
    spool_release(garbage->spool);
    if (garbage->catalog != NULL)
        free_catalog(garbage->catalog, &garbage->keyspace->budget);
    free(garbage->block);
}

static void end_free(struct garbage *garbage)
{
    garbage->keyspace->n_pending_frees--;
    lazy_free_wake(&garbage->keyspace->budget);
    free(garbage);
}

static void run_free(struct job *job)
{
    struct garbage *const garbage = CONTAINER_OF(job, struct garbage, job);
    free_contents(garbage);
    end_free(garbage);
}

static void lazy_free(struct keyspace *keyspace, struct garbage things, bool large)
{
    things.keyspace = keyspace;
    struct garbage *const garbage = large ? malloc(sizeof *garbage) : NULL;
    if (garbage != NULL) {
        *garbage = things;
        garbage->job.run = run_free;
        keyspace->n_pending_frees++;
        if (job_submit(&keyspace->frees, (struct job *)garbage))
            return;
        end_free(garbage);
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

void lazy_free_filter(struct keyspace *keyspace, struct filter *filter)
{
    if (filter != NULL && !release_unless_last(filter))
        lazy_free(keyspace, (struct garbage){.filter = filter},
                  filter_describe(filter).bytes >= LARGE_SIZE);
}

void lazy_free_spool(struct keyspace *keyspace, struct spool *spool)
{
    if (spool != NULL)
        lazy_free(keyspace, (struct garbage){.spool = spool},
                  spool->path != NULL || spool->size >= LARGE_SIZE);
}

void lazy_free_entry(struct keyspace *keyspace, struct entry *entry)
{
    if (entry == NULL)
        return;
    lazy_free_filter(keyspace, entry->filter);
    entry->filter = NULL;
    if (entry->loads != NULL) {
        lazy_free_spool(keyspace, entry->loads->kept);
        entry->loads->kept = NULL;
    }
    entry_destroy(&keyspace->budget, entry);
}

void lazy_free_catalog(struct keyspace *keyspace, struct catalog *catalog)
{
    if (catalog != NULL)
        lazy_free(keyspace, (struct garbage){.catalog = catalog}, true);
}

void lazy_free_buffer(struct keyspace *keyspace, struct buffer *buffer)
{
    if (buffer->capacity >= LARGE_SIZE) {
        lazy_free(keyspace, (struct garbage){.block = buffer->data}, true);
        buffer->data = NULL;
    }
    buffer_fini(buffer);
}

void lazy_free_wake(struct budget *budget)
{
    pthread_mutex_lock(&mutex);
    budget->wake_below = 0;
    pthread_cond_broadcast(&refunded);
    pthread_mutex_unlock(&mutex);
}

/* The threshold is set before the use is read, so a refund is either seen here or wakes this. */
bool lazy_free_await(struct budget *budget, uint64_t max_used)
{
    const struct keyspace *const keyspace = CONTAINER_OF(budget, struct keyspace, budget);
    pthread_mutex_lock(&mutex);
    while (keyspace->n_pending_frees > 0) {
        budget->wake_below = max_u64(budget->wake_below, max_used + 1);
        if (budget->used <= max_used)
            break;
        pthread_cond_wait(&refunded, &mutex);
    }
    pthread_mutex_unlock(&mutex);
    return budget->used <= max_used;
}
