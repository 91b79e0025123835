/* The dumps that clients are fetching. Each is a filter file or a backup in a spool, so that it
 * stays the same however slowly it is read. Any thread may call, from outside the gate. */
#ifndef SERVER_LOADS_OUTBOX_H
#define SERVER_LOADS_OUTBOX_H

#include <pthread.h>

#include "server/loads/capture.h"
#include "server/util/error.h"

enum { OUTBOX_MAX_DUMPS = 1024 };

struct outbox {
    struct keyspace *keyspace;
    const char *dir;

    pthread_mutex_t mutex; /* Guards the rest, and is never held while a spool is used or freed. */
    struct link open;      /* Both lists have the longest idle dump first. */
    struct link ended;     /* These are kept so that a client may repeat its last request. */
    uint64_t n_ended, next_id;
    _Atomic uint64_t n_open, bytes; /* These count the dumps that are still being written, too. */
};

void outbox_init(struct outbox *outbox, struct keyspace *keyspace, const char *dir);
void outbox_fini(struct outbox *outbox);

/* Opens a dump of the key's captured filter, or a backup if both are NULL, and gives its header's
 * iterator and the file's size. Fails as capture_write or backup_write does, or with
 * STATUS_DECLINED if dumps that are in use take all the room. */
MUST_CHECK bool outbox_open(struct outbox *outbox, const struct bytes *key,
                            const struct capture *capture, uint64_t *iterator, uint64_t *file_size,
                            struct error *error);

/* Appends the chunk that follows the one with this iterator. After the last it appends nothing, and
 * frees the file. `key` is NULL for a backup. Fails with STATUS_MISSING if no dump of `key` has
 * such a chunk, or with STATUS_NOMEM or STATUS_IO. */
MUST_CHECK enum status outbox_read(struct outbox *outbox, const struct bytes *key,
                                   uint64_t iterator, struct buffer *chunk);

/* Drops the dumps that nobody has asked for in that long. */
void outbox_sweep(struct outbox *outbox, uint64_t timeout_ms);

#endif
