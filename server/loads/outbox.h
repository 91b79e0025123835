/* The dumps that clients are fetching. Each is a filter file or a backup in a spool, so that it is
 * of one moment however slowly it is read. Any thread may call, from outside the gate. */
#ifndef SERVER_LOADS_OUTBOX_H
#define SERVER_LOADS_OUTBOX_H

#include "server/loads/backup.h"
#include "server/loads/capture.h"

enum { OUTBOX_MAX_DUMPS = 1024 };

struct outbox;
struct report;

/* Both arguments outlive it. NULL if out of memory. */
struct outbox *outbox_create(struct keyspace *keyspace, const char *dir);
void outbox_destroy(struct outbox *outbox); /* Accepts NULL. */

/* Opens a dump, and gives its header's iterator and the file's size. Fails as capture_spool does,
 * or with STATUS_DECLINED if dumps that are in use take all the room. */
MUST_CHECK enum status outbox_open(struct outbox *outbox, struct bytes key, struct capture capture,
                                   uint64_t *iterator, uint64_t *file_size);

/* As outbox_open for a backup, which fails as backup_write does. */
MUST_CHECK enum status outbox_open_backup(struct outbox *outbox, uint64_t *iterator,
                                          uint64_t *file_size, struct printable *culprit);

/* Appends the chunk that follows the one with this iterator. After the last it appends nothing, and
 * lets the file go. `key` is NULL for a backup. Fails with STATUS_MISSING if no dump of `key` has
 * such a chunk, or with STATUS_NOMEM or STATUS_IO. */
MUST_CHECK enum status outbox_read(struct outbox *outbox, const struct bytes *key,
                                   uint64_t iterator, struct buffer *chunk);

/* Drops the dumps that nobody has asked for in that long. */
void outbox_sweep(struct outbox *outbox, uint64_t timeout_ms);

void outbox_report(struct outbox *outbox, struct report *report);

#endif
