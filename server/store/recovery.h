/* Reading a data directory into a keyspace: the manifest, the snapshot, then the journal. It
 * changes none of them. */
#ifndef SERVER_STORE_RECOVERY_H
#define SERVER_STORE_RECOVERY_H

#include <stdbool.h>
#include <stdint.h>

#include "server/keyspace/keyspace.h"
#include "server/store/attachments.h"
#include "server/store/manifest.h"
#include "server/util/error.h"

/* Set the first three, and zero the rest. */
struct recovery {
    const char *dir;
    struct keyspace *keyspace; /* Empty, and taking no other changes. */
    struct attachment_codec codec;

    struct manifest manifest;
    bool is_guessed; /* The manifest was reconstructed from the names of the files. */
    bool is_new;     /* The directory holds no data, and no manifest. */
    uint64_t snapshot_bytes;
    uint64_t journal_bytes;
    uint64_t n_records;
    struct journal_place end;    /* The end of the last commit. File 0 if there is no journal. */
    struct journal_place synced; /* A sync that succeeded is known to have reached this far. */
    bool is_torn;                /* Unfinished writes follow `end`. */
    bool is_salvageable; /* After a failure: the keyspace holds all that precedes the fault. */
};

/* An error names the file at fault and what the user can do. Under ATTACHMENTS_SALVAGE, a manifest
 * that is missing or damaged is guessed, and one that is out of date is followed past its end. */
MUST_CHECK bool recovery_run(struct recovery *recovery, struct error *error);

/* The part of recovery_run that applies one journal file, of which `source` is the committed part.
 * Fails as frames_read does. A record that cannot follow from those before it is STATUS_CORRUPT. */
MUST_CHECK enum status recovery_replay(struct recovery *recovery, struct source *source,
                                       uint64_t number);

#endif
