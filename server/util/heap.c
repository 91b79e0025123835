#include "server/util/heap.h"

#include <malloc.h>
#include <pthread.h>
#include <uv.h>

#include "lib/base.h"

/* A trim is due when the slack has grown by this, or by that part of the memory in use if more. */
#define MIN_GROWTH ((int64_t)(4 * MIB))
enum { GROWTH_DIVISOR = 32 };

/* The slack is what is resident less what is in use; tables that are not yet touched can make it
 * negative. This is the least since the last trim. Like the heap, it is the whole process's. */
static int64_t least_slack = INT64_MAX;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void heap_configure(void)
{
    /* Left to itself malloc raises this threshold, and then copies large buffers as they grow and
     * keeps them once they are freed. */
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    /* Without fast bins, each free merges its own block. With them a trim would merge millions at
     * once, and hold the arena's lock for as long. */
    mallopt(M_MXFAST, 0);
}

void heap_trim(void)
{
    malloc_trim(0);
}

static int64_t slack_beyond(uint64_t bytes_in_use)
{
    size_t resident = 0;
    uv_resident_set_memory(&resident);
    return (int64_t)resident - (int64_t)bytes_in_use;
}

void heap_trim_if_due(uint64_t bytes_in_use)
{
    pthread_mutex_lock(&mutex);
    const int64_t slack = slack_beyond(bytes_in_use);
    if (slack <= least_slack) {
        least_slack = slack;
    } else if (slack - least_slack > (int64_t)max_u64(MIN_GROWTH, bytes_in_use / GROWTH_DIVISOR)) {
        heap_trim();
        least_slack = slack_beyond(bytes_in_use);
    }
    pthread_mutex_unlock(&mutex);
}
