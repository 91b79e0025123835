/* Moving blocks that were mapped inside the gate onto huge pages, on a worker. See lib/pages.h. */
#ifndef SERVER_KEYSPACE_HUGE_PAGES_H
#define SERVER_KEYSPACE_HUGE_PAGES_H

#include "lib/pages.h"

/* The `submit` of a keyspace's promoter. */
bool promote_to_huge_pages(struct page_promoter *promoter, void *block, size_t size);

#endif
