/* Fences, which prove that the filter holds every row that was committed before they began.
 *
 * A fence reads the database's current snapshot. If that is the one that the last fence saw, no
 * transaction has ended since, and the fence has passed. Otherwise it needs the table's fingerprint
 * to be unchanged, and waits until the stream has been applied up to the log's insert position.
 *
 * The flush position would not do: a commit under synchronous_commit=off is visible before it is
 * flushed. But only what is flushed is streamed, so a fence that finds the end of the log unflushed
 * may have to commit a transaction of its own. */
#ifndef SERVER_SOURCES_POSTGRES_FENCE_H
#define SERVER_SOURCES_POSTGRES_FENCE_H

#include "server/sources/postgres/pacing.h"
#include "server/sources/postgres/table.h"

struct fences {
    struct database *database; /* An ordinary connection to the server that streams. */
    const struct table *table;
    struct progress *applied; /* The stream's. */
    struct freshness *freshness;
    struct pacing *pacing;
};

/* Runs one fence at a time, when checks ask and at intervals, and confirms the freshness as each
 * passes. It ends when it fails or is halted, and says why. The filter must have been loaded. */
void fences_run(const struct fences *fences, struct error *error);

#endif
