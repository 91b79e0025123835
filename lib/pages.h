/* Zeroed blocks mapped straight from the kernel, on huge pages where they are large enough.
 *
 * The first touch of a huge page takes 0.1 to 4 ms, and one batch of adds to a new filter touches
 * hundreds. So a thread that must not stall names a ripener. The blocks that it maps then start on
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

struct ripener {
    /* Sees that another thread calls pages_ripen once, or returns false. */
    bool (*submit)(struct ripener *ripener, void *block, size_t size);
};

/* For the calling thread, until it names another, or NULL. */
void pages_set_ripener(struct ripener *ripener);

/* Puts the whole block in memory, on huge pages if the kernel can, and changes no byte of it. It
 * may be in use meanwhile, or unmapped, which ends the work early as `stop` does. */
void pages_ripen(void *block, size_t size, const _Atomic bool *stop);

#endif
