/* Giving back a Cuckoo filter's memory after deletes, a bounded step at a time. */
#ifndef LIB_CUCKOO_COMPACT_H
#define LIB_CUCKOO_COMPACT_H

#include <stdint.h>

#include "lib/cuckoo/shard.h"

/* The shard that the step at `cursor` works on; NULL if that is no cursor of this filter. */
struct shard *compact_shard_at(const struct cuckoo *cuckoo, uint64_t cursor);

/* Does that step, and advances the shard's sequence by one if it changed anything that is stored.
 * Returns the next cursor, or 0 at the end. Needs the shard's lock, and no reader running. */
uint64_t compact_step(struct cuckoo *cuckoo, uint64_t cursor);

#endif
