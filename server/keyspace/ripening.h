/* Moving blocks that were mapped inside the gate onto huge pages, on the pool. See lib/pages.h. */
#ifndef SERVER_KEYSPACE_RIPENING_H
#define SERVER_KEYSPACE_RIPENING_H

#include "lib/pages.h"

/* The `submit` of a keyspace's ripener. */
bool ripening_submit(struct ripener *ripener, void *block, size_t size);

#endif
