/* A backup: every filter, with its key, its expiry and its kept hashes, as one file. See
 * docs/formats/backup.md.
 *
 *     heading    for each filter, its file and its kept hashes    index    its offset    checksum
 *
 * The index comes last because a filter's size is known only once the filter has been written. */
#ifndef SERVER_LOADS_BACKUP_H
#define SERVER_LOADS_BACKUP_H

#include "server/keyspace/keyspace.h"
#include "server/util/error.h"

enum { BACKUP_VERSION = 1, BACKUP_HEADING_SIZE = 48, BACKUP_FOOTER_SIZE = 16 };

struct backup_heading {
    uint64_t taken_ms; /* Unix time. */
    uint64_t default_seed;
    uint64_t n_filters;
};

/* One row of the index. */
struct backup_entry {
    struct bytes key;
    uint64_t expire_at_ms; /* 0 for never. */
    uint64_t filter_size;
    bool has_kept;
    uint64_t kept_size;
};

/* Lists the keys in one pause, and then writes their filters while they take writes. Call it
 * outside the gate. Fails as the sink does; with STATUS_NOMEM, STATUS_IO, STATUS_STALE or
 * STATUS_CANCELLED; with STATUS_SUSPECT if a key may lack writes, which a restore would hide; or
 * with STATUS_CORRUPT if a filter's kept hashes are damaged. */
MUST_CHECK bool backup_write(struct keyspace *keyspace, struct sink *sink, struct error *error);

/* Fails as the source does, or with STATUS_FOREIGN, STATUS_NEWER, STATUS_TRUNCATED or
 * STATUS_CORRUPT. */
MUST_CHECK enum status backup_read_heading(struct source *source, struct backup_heading *heading);

/* Takes a row off the front of `index`, from which it borrows the key. Fails with STATUS_CORRUPT.
 */
MUST_CHECK enum status backup_read_entry(struct bytes *index, struct backup_entry *entry);

#endif
