/* Makes the journal that recovery has read durable.
 *
 * A process that was killed leaves writes that the kernel has and the disk may not. Syncing them is
 * not enough: when a sync fails, Linux marks the pages clean and goes on serving them from its
 * cache, and every later sync skips them and succeeds. So whatever lies beyond the last sync
 * that is known to have succeeded is written again. That is a few kilobytes under `appendfsync
 * always`, and a second's writes under `everysec`. */
#ifndef SERVER_STORE_REWRITE_H
#define SERVER_STORE_REWRITE_H

#include "server/store/frames.h"

/* Writes the journal from `start` to `end` over itself, and syncs it. Fails with STATUS_NOMEM, or
 * with an I/O error, which includes finding that the files no longer hold what recovery read. */
MUST_CHECK enum status rewrite_journal(const char *dir, struct journal_place start,
                                       struct journal_place end);

#endif
