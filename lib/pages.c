/* Every madvise here is a hint: a block works without it. */
#include "lib/pages.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1. Before that, the kernel collapses pages in time. */
#endif

enum { COLLAPSE_ATTEMPTS = 4 };

static _Thread_local struct page_promoter *thread_promoter;

void pages_set_promoter(struct page_promoter *promoter)
{
    thread_promoter = promoter;
}

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t length_of(size_t size)
{
    return divide_up(size, page_size()) * page_size();
}

static char *map(size_t length)
{
    char *const mapping =
        mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mapping != MAP_FAILED ? mapping : NULL;
}

/* A huge block follows a page of its own that holds this flag: whether its owner and a promoter
 * both still have it. Whichever is the last to let go unmaps it. */
static _Atomic bool *is_shared(void *block)
{
    return (_Atomic bool *)block - 1;
}

/* Huge pages back only aligned ranges, so map more than is needed and trim both ends. */
static char *map_huge(size_t length)
{
    char *const mapping = map(length + HUGE_PAGE);
    if (mapping == NULL)
        return NULL;
    const size_t lead = -((uintptr_t)mapping + page_size()) % HUGE_PAGE;
    const size_t trail = HUGE_PAGE - page_size() - lead;
    char *const block = mapping + lead + page_size();
    if (lead > 0)
        munmap(mapping, lead);
    if (trail > 0)
        munmap(block + length, trail);
    return block;
}

void *pages_map(size_t size)
{
    if (size < HUGE_PAGE)
        return map(size);
    char *const block = map_huge(length_of(size));
    if (block == NULL)
        return NULL;
    if (thread_promoter != NULL) {
        madvise(block, size, MADV_NOHUGEPAGE);
        *is_shared(block) = true;
        if (thread_promoter->submit(thread_promoter, block, size))
            return block;
        *is_shared(block) = false;
    }
    madvise(block, size, MADV_HUGEPAGE);
    return block;
}

void pages_unmap(void *block, size_t size)
{
    if (size < HUGE_PAGE)
        munmap(block, size);
    else if (!atomic_exchange(is_shared(block), false))
        munmap((char *)block - page_size(), page_size() + size);
}

/* A page at a time, since each step holds up the faults of other threads. */
void pages_promote(void *block, size_t size, const _Atomic bool *stop)
{
    for (size_t done = 0; done < size && *is_shared(block) && !*stop; done += HUGE_PAGE) {
        char *const page = (char *)block + done;
        const size_t length = min_u64(size - done, HUGE_PAGE);
        madvise(page, length, MADV_HUGEPAGE);
        madvise(page, length, MADV_POPULATE_WRITE);
        for (unsigned i = 0; i < COLLAPSE_ATTEMPTS; i++) {
            if (madvise(page, length, MADV_COLLAPSE) == 0 || errno != EAGAIN)
                break;
        }
    }
    pages_unmap(block, size);
}
