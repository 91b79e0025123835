/* Zeroed blocks mapped straight from the kernel, on huge pages where they are large enough.
 *
 * The first touch of a huge page takes 0.1 to 4 ms, and one batch of adds to a new filter touches
 * hundreds. So a thread that must not stall names a promoter. The blocks that it maps then start on
 * small pages, usable at once, and another thread moves them onto huge ones. */
#ifndef LIB_PAGES_H
#define LIB_PAGES_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "lib/base.h"

#define HUGE_PAGE (2 * MIB)

MUST_CHECK void *pages_map(size_t size); /* NULL if the kernel refuses. */
void pages_unmap(void *block, size_t size);

struct page_promoter {
    /* Ensures that another thread calls pages_promote once, or returns false. */
    bool (*submit)(struct page_promoter *promoter, void *block, size_t size);
};

/* For the calling thread, until it names another, or NULL. */
void pages_set_promoter(struct page_promoter *promoter);

/* Puts the whole block in memory, on huge pages if the kernel can, and changes no byte of it. It
 * may be in use meanwhile, or unmapped, which ends the work early as `stop` does. */
void pages_promote(void *block, size_t size, const _Atomic bool *stop);

#endif
