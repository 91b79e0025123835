/* The dumps that clients are sending. While one arrives its key is a placeholder and its chunks
 * gather in a spool; the last chunk publishes the filter, whole.
 *
 * The placeholder is the authority on whether a load is open: deleting or replacing it is all it
 * takes to cancel one. Actors here may block, and may be left inside the gate or outside. */
#ifndef SERVER_LOADS_INBOX_H
#define SERVER_LOADS_INBOX_H

#include "server/keyspace/keyspace.h"

enum { INBOX_MAX_LOADS = 1024 };

struct inbox;
struct report;

/* The arguments of a LOADCHUNK. */
struct chunk {
    struct bytes key;
    enum filter_family family; /* 0 for any. */
    uint64_t iterator;
    struct bytes data;
};

/* Both arguments outlive it. NULL if out of memory. */
struct inbox *inbox_create(struct keyspace *keyspace, const char *dir);
void inbox_destroy(struct inbox *inbox); /* Accepts NULL. */

/* Both of these fail as keyspace_commit does, or with a static phrase in *problem: for
 * STATUS_CORRUPT, what is wrong with the dump; for STATUS_DECLINED, why it was not looked at. */

/* Opens a load with its header. The key must be missing. */
MUST_CHECK enum status inbox_open(struct inbox *inbox, struct actor *actor,
                                  const struct chunk *header, const char **problem);

/* Takes the next chunk. A failure ends the load, unless it is STATUS_DECLINED. */
MUST_CHECK enum status inbox_append(struct inbox *inbox, struct actor *actor,
                                    const struct chunk *chunk, const char **problem);

/* Forgets the loads that were cancelled, and ends those that have been idle for that long. */
void inbox_sweep(struct inbox *inbox, struct actor *actor, uint64_t timeout_ms);

void inbox_report(struct inbox *inbox, struct report *report);

#endif
