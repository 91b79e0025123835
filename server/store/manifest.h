/* The small file that says which snapshot and which journal files make up the data, so that a
 * missing one is noticed and a stray one ignored. Replacing it is what commits a snapshot. */
#ifndef SERVER_STORE_MANIFEST_H
#define SERVER_STORE_MANIFEST_H

#include <stdbool.h>
#include <stdint.h>

#include "server/store/directory.h"
#include "server/store/frames.h"

struct manifest {
    uint64_t seed;     /* The default hash seed. */
    uint64_t snapshot; /* Holds all that came before the journal file of its number. 0 for none. */
    uint64_t end;      /* One past the number of the newest journal file. */
    struct journal_place synced; /* The journal was synced at least this far. */
};

static inline uint64_t manifest_first_journal(const struct manifest *manifest)
{
    return max_u64(manifest->snapshot, 1);
}

MUST_CHECK enum status manifest_read(const char *dir, struct manifest *manifest);

/* Makes `next` the manifest, on disk and then in *manifest. After a failure the disk may hold
 * either, so the files of both must stay until a later call succeeds. */
MUST_CHECK enum status manifest_replace(const char *dir, struct manifest *manifest,
                                        struct manifest next);

/* Removes the snapshots and journal files that the manifest does not name. */
void manifest_sweep(const char *dir, struct manifest manifest);

/* Reconstructs a manifest from the names of the files alone. For an empty directory it has no
 * snapshot and no journal file. */
MUST_CHECK enum status manifest_guess(const char *dir, struct manifest *manifest);

#endif
