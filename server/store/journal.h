/* The recorder that writes changes to journal files, in the order they were applied.
 *
 * Room on the disk is reserved before a change is admitted. Should a write or a sync fail all the
 * same, the file can no longer be trusted and the journal is broken: it admits nothing, and the
 * replies that wait on it go on waiting, until a snapshot has replaced the file. */
#ifndef SERVER_STORE_JOURNAL_H
#define SERVER_STORE_JOURNAL_H

#include <stdatomic.h>
#include <stdint.h>

#include "server/keyspace/keyspace.h"
#include "server/store/attachments.h"
#include "server/store/frames.h"

struct journal;

/* Makes an empty journal file, durably. */
MUST_CHECK enum status journal_create_file(const char *dir, uint64_t number);

/* Opens one for writing at `place`, and drops whatever lies beyond. */
MUST_CHECK enum status journal_open_file(const char *dir, struct journal_place place, int *out);

/* It has no file until journal_move gives it one. Everything passed must outlive it; `policy` is an
 * enum fsync_policy that may change at any time. NULL if memory or a thread is refused. */
struct journal *journal_start(const char *dir, struct attachments *attachments,
                              const _Atomic uint64_t *policy);
void journal_destroy(struct journal *journal); /* Syncs nothing. Accepts NULL. */

struct recorder *journal_recorder(struct journal *journal);

/* Ends the present file, and goes on at `place` through `fd`, which it takes over. Call it in a
 * pause, and call journal_sync before the next time. Returns whether the journal is broken: if so
 * nothing reaches the new file, and a snapshot captured in this pause can make it usable again. */
bool journal_move(struct journal *journal, int fd, struct journal_place place);

/* Whether the present file has this number, holds no record, and has had no write fail. Call it in
 * a pause. */
bool journal_is_blank(struct journal *journal, uint64_t number);

/* Makes every record so far durable, and sets *synced to their end. Fails if it is broken. */
MUST_CHECK enum status journal_sync(struct journal *journal, struct journal_place *synced);

/* journal_sync for a journal that will take no more, which also gives the reserved room back. The
 * place is that of the last commit's start. */
MUST_CHECK enum status journal_finish(struct journal *journal, struct journal_place *synced);

/* The first marks the journal broken, for an errno. The second undoes that, after a snapshot. */
void journal_break(struct journal *journal, int cause);
void journal_resume(struct journal *journal);

struct journal_state {
    uint64_t bytes_written; /* Since the start. */
    uint64_t unsynced_bytes;
    uint64_t n_syncs;
    uint64_t n_refusals;
    bool is_broken;
    bool is_short_of_room;
};

struct journal_state journal_state(const struct journal *journal);

#endif
