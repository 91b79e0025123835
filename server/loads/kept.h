/* The hashes in an Xor filter's table, kept so that it can be rebuilt:
 *
 *     u64 hash, for each of the table's items, in no set order
 *     u64 count
 *     u64 seed
 *     u64 checksum of all the above
 *
 * The hashes of an empty table may also be no bytes at all. */
#ifndef SERVER_LOADS_KEPT_H
#define SERVER_LOADS_KEPT_H

#include "lib/xor/xor.h"
#include "server/util/spool.h"

struct kept_writer {
    struct encoder encoder;
    struct sink sink; /* Takes the hashes. */
    struct spool *spool;
};

void kept_writer_init(struct kept_writer *writer, struct spool *spool);

/* Also finishes the spool, and fails as it does. */
MUST_CHECK enum status kept_writer_finish(struct kept_writer *writer, const struct filter *built);

/* Lists the hashes of the set that `filter` held when epoch `since` began. Fails with
 * STATUS_CORRUPT unless `kept` is whole and fits the filter's table, and with STATUS_IO,
 * STATUS_NOMEM or STATUS_CANCELLED. */
MUST_CHECK enum status kept_gather(const struct spool *kept, const struct filter *filter,
                                   uint64_t since, const _Atomic bool *cancel,
                                   struct hash_list *hash_list);

#endif
