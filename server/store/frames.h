/* How runs of records are laid out in a journal file. See docs/formats/store.md.
 *
 * A disk writes a sector whole or not at all, and the file is zeros until it is written. So runs
 * are cut into frames that never cross a sector, each with its own checksum. A crash can then leave
 * only zeros in a frame's place, or at its end, and a flipped bit can never do that: a torn tail
 * and damage are told apart exactly. */
#ifndef SERVER_STORE_FRAMES_H
#define SERVER_STORE_FRAMES_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/codec.h"

#define FRAMES_MAX_RUN (256 * KIB)
#define FRAMES_MAX_SIZE (FRAMES_MAX_RUN + FRAMES_MAX_RUN / 32) /* Of such a run, framed. */

/* These numbers are stored. */
enum frame_kind {
    FRAME_PART = 1,   /* Holds part of a run that goes on in the next frame. */
    FRAME_RUN = 2,    /* Ends a run that counts only if a commit follows. */
    FRAME_COMMIT = 3, /* Ends a run, and makes it and those before it count. */
    FRAME_SYNCED = 4, /* Holds an offset up to which the journal had been synced. */
    FRAME_END = 5,    /* The journal goes on in the next file. */
};

struct journal_place {
    uint64_t file; /* Its number. */
    uint64_t offset;
};

static inline bool journal_place_precedes(struct journal_place a, struct journal_place b)
{
    return a.file < b.file || (a.file == b.file && a.offset < b.offset);
}

MUST_CHECK enum status frames_write_header(struct sink *sink, uint64_t version);

/* These write frames to `out` as they will lie at `place`, advance `place`, and return the end of
 * what they wrote. A FRAME_SYNCED that would cross a sector is left out. */
char *frames_put(struct journal_place *place, enum frame_kind kind, struct bytes run, char *out);
char *frames_note_synced(struct journal_place *place, uint64_t synced_size, char *out);

/* What frames_read found in a journal file. */
struct frames_summary {
    uint64_t committed_size; /* Up to the end of the last commit before any gap or damage. */
    uint64_t synced_size;    /* The greatest offset in a FRAME_SYNCED, even beyond a gap. */
    bool is_torn;            /* Something other than zeros follows the committed part. */
    bool is_ended;           /* The committed part is followed by FRAME_END. */
};

struct run_visitor {
    /* As source_read. It lets the visitor release what it holds while the disk is read. */
    enum status (*read)(struct run_visitor *visitor, struct source *source, void *data,
                        size_t size);
    enum status (*visit)(struct run_visitor *visitor, struct bytes run);
};

/* Reads a journal file from `start`, which is at offset 0 or between two runs. A visitor is shown
 * runs before it is known whether they count, so read the file without one first, and then offer no
 * more than its committed part. Fails as the source or the visitor does, or with STATUS_NOMEM,
 * STATUS_FOREIGN, STATUS_NEWER, STATUS_TRUNCATED or STATUS_CORRUPT; the summary is filled in even
 * so. */
MUST_CHECK enum status frames_read(struct source *source, struct journal_place start,
                                   struct run_visitor *visitor, struct frames_summary *summary);

#endif
