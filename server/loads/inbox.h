/* The dumps that clients are sending. While one arrives its key is a placeholder and its chunks
 * gather in a spool; the last chunk publishes the filter, whole. Deleting or replacing the
 * placeholder cancels the dump. */
#ifndef SERVER_LOADS_INBOX_H
#define SERVER_LOADS_INBOX_H

#include "server/loads/registry.h"

enum { INBOX_MAX_LOADS = 1024 };

/* The arguments of a LOADCHUNK. */
struct chunk {
    struct bytes key;
    enum filter_family family; /* 0 for any. */
    uint64_t iterator;
    struct bytes data;
};

/* Both of these fail as keyspace_commit does, with STATUS_CORRUPT and what is wrong with the dump,
 * or with STATUS_DECLINED and why the chunk was not looked at. The actor may block, and is inside
 * the gate before and after. */

/* Opens a load with its header. The key must be missing. */
MUST_CHECK bool inbox_open(struct loads *loads, struct actor *actor, const struct chunk *header,
                           struct error *error);

/* Takes the next chunk. A failure ends the load, unless it is STATUS_DECLINED. */
MUST_CHECK bool inbox_append(struct loads *loads, struct actor *actor, const struct chunk *chunk,
                             struct error *error);

#endif
