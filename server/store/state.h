/* What the files that implement server/store/store.h share. */
#ifndef SERVER_STORE_STATE_H
#define SERVER_STORE_STATE_H

#include <pthread.h>
#include <stdatomic.h>

#include "server/store/journal.h"
#include "server/store/manifest.h"
#include "server/store/recovery.h"
#include "server/util/scheduler.h"

enum { SNAPSHOT_POLL_MS = 100 };

struct store {
    const char *dir;
    struct keyspace *keyspace;
    int lock_fd;
    struct attachments *attachments;

    /* Set before is_started. */
    struct journal *journal; /* NULL under `appendonly no`. */
    struct task snapshotter;
    _Atomic bool is_started;

    pthread_mutex_t mutex; /* Held for the whole of a snapshot, and guards the next six. */
    struct manifest manifest;
    uint64_t last_saved_attempt;
    uint64_t saved_fresh_bytes;
    uint64_t retry_at_ms;
    uint64_t retry_delay_ms;
    uint64_t seen_journal_bytes; /* The journal's bytes_written at the snapshotter's last run. */

    _Atomic uint64_t n_attempts;
    _Atomic uint64_t n_failures;
    _Atomic bool is_asked_to_save;
    _Atomic bool is_saving;
    _Atomic bool last_save_failed;
    _Atomic uint64_t last_save_s;
    _Atomic uint64_t last_save_took_ms;
    _Atomic uint64_t snapshot_bytes;
    /* The bytes that the journal has written, plus this, are those that a restart would replay. */
    _Atomic uint64_t replay_bytes_delta;
};

/* Adds an empty journal file to the directory and the manifest, and opens it. */
MUST_CHECK enum status snapshot_add_journal(struct store *store, int *fd,
                                            struct journal_place *place);

/* Takes a snapshot and removes the files that it replaces. The caller holds the mutex, unless it is
 * the only thread. `cancel` may be NULL. An error is also logged. */
bool snapshot_take(struct store *store, const _Atomic bool *cancel, struct error *error);

/* The snapshotter's task: takes a snapshot of the store if one was asked for or is due. */
uint64_t snapshot_if_due(void *argument);

/* Writes the journal from `start` to `end` over itself, and syncs it. Fails with STATUS_NOMEM, or
 * with an I/O error, which includes finding that the files no longer hold what recovery read. */
MUST_CHECK enum status rewrite_journal(const char *dir, struct journal_place start,
                                       struct journal_place end);

#endif
