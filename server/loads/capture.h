/* These calls turn a whole filter into bytes and back, on behalf of a client.
 *
 * Their time grows with the filter's size, so the caller is outside the gate. Besides failing as
 * lib/filter_file.h says, each gives up with STATUS_CANCELLED when the server is stopping. */
#ifndef SERVER_LOADS_CAPTURE_H
#define SERVER_LOADS_CAPTURE_H

#include "server/keyspace/keyspace.h"
#include "server/util/spool.h"

/* A filter that is retained to be written out. The file will hold every write made before `mark`.
 */
struct capture {
    struct filter *filter;
    uint64_t mark;
    uint64_t size; /* An estimate of the file's size. */
};

/* Call it inside the gate, and release `filter` outside. */
struct capture capture_take(struct filter *filter);

/* Fails with STATUS_RANGE rather than write more than `max_size`. */
MUST_CHECK enum status capture_write(const struct keyspace *keyspace, struct capture capture,
                                     uint64_t max_size, struct sink *sink);

/* The source must hold one filter that can answer checks, and nothing else. */
MUST_CHECK enum status capture_read(struct keyspace *keyspace, struct source *source,
                                    struct filter **out);

/* Reads kept hashes, and passes them on to `copy` unless that is NULL. Fails with STATUS_CORRUPT
 * if they are damaged. */
MUST_CHECK enum status capture_verify_kept(const struct keyspace *keyspace,
                                           const struct spool *kept, struct sink *copy);

/* Whether a read failed because the data is bad. */
static inline bool capture_is_bad_data(enum status status)
{
    return status == STATUS_FOREIGN || status == STATUS_NEWER || status == STATUS_TRUNCATED ||
           status == STATUS_CORRUPT;
}

#endif
