/* Locks, outermost first: the gate, a filter's shard, sync_mutex, write_lock, then either of
 * room_lock and append_lock. A position counts the bytes of records since the start. */
#include "server/store/journal.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/lock.h"
#include "server/config/settings.h"
#include "server/log/record.h"
#include "server/util/clock.h"
#include "server/util/files.h"
#include "server/util/log.h"
#include "server/util/scheduler.h"

enum { TICK_MS = 100, SYNC_INTERVAL_MS = 1000, EFFECT_OVERHEAD = 16 };
_Static_assert((int)IDLE_INTERVAL_MS <= SYNC_INTERVAL_MS, "a write after a lull is synced in time");

/* This much is reserved beyond an admitted change, for framing and for other threads' records. */
#define MARGIN (32 * KIB)
/* This much more is kept for deletes, which make the next snapshot smaller. */
#define DELETES_RESERVE (32 * KIB)
/* Expiry and turns need no client, and would use up the deletes' reserve, so they have their own.
 */
#define TICKS_RESERVE (32 * KIB)
/* This much of the disk is left free, so that a manifest and a small snapshot can still be written.
 */
#define LEFT_FREE MIB
#define MIN_STEP (128 * KIB)
#define MAX_STEP (4 * MIB)
#define RESERVE_STEP ((off_t)4096)
/* Zeros are written this far ahead; a longer step would slow the sync that carries it. Syncs of
 * SMALL_SYNC or more go without, so that a heavy stream is not written twice. */
#define ZEROS_STEP (256 * KIB)
#define SMALL_SYNC (64 * KIB)
#define NOTE_INTERVAL (4 * KIB) /* The bytes between one FRAME_SYNCED and the next. */

_Static_assert(RECORD_MAX_FIXED_SIZE + 2 * (size_t)MAX_KEY_SIZE + ATTACHMENT_MAX_SIZE +
                       FILTER_MAX_OPERANDS * sizeof(uint64_t) <=
                   FRAMES_MAX_RUN,
               "any record fits an empty run");

struct open_file {
    int fd; /* Or -1. */
    struct journal_place end;
    uint64_t last_commit; /* The offset at which the last commit starts. */
    uint64_t synced_size;
    uint64_t zeroed_size; /* Up to here, the reserved room has been written. */
    uint64_t noted_size;  /* The synced size in the last FRAME_SYNCED. */
};

/* The large members keep what each lock guards on cache lines of its own. */
struct journal {
    struct recorder recorder;
    const char *dir;
    struct attachments *attachments;
    const _Atomic uint64_t *policy;
    struct task syncer;
    _Atomic int failure;          /* An errno, or 0. */
    _Atomic uint64_t file_number; /* The current file's. */
    _Atomic uint64_t failed_file; /* The one that was current when the disk last failed. */
    _Atomic uint64_t n_refusals;
    uint64_t version2_file; /* The last one that was raised to version 2, or 0. Set in a pause. */

    struct lock room_lock;
    _Atomic uint64_t reserved;     /* The current file's size. */
    _Atomic uint64_t offset_delta; /* A position plus this is about its offset in that file. */
    _Atomic bool is_short_of_room;

    char runs[2][FRAMES_MAX_RUN]; /* `pending` and `spare`, by turns. */

    struct lock append_lock;
    bool is_in_block; /* The thread that has the pause also holds write_lock. */
    char *pending;
    size_t pending_size;
    _Atomic uint64_t position;
    struct record_writer writer;

    struct lock write_lock;
    char *spare;
    struct open_file current; /* Its descriptor changes only in a pause. */
    struct open_file ended;   /* Awaits its last sync. */
    _Atomic uint64_t written; /* The position after the last commit. */
    _Atomic uint64_t bytes_written;

    pthread_mutex_t sync_mutex; /* Files are closed only under it. */
    _Atomic uint64_t synced;
    _Atomic uint64_t n_syncs;
    uint64_t next_sync_ms; /* Only the syncer uses it. */

    char framed[FRAMES_MAX_SIZE];
};

static struct journal *journal_of(struct recorder *recorder)
{
    return CONTAINER_OF(recorder, struct journal, recorder);
}

struct recorder *journal_recorder(struct journal *journal)
{
    return &journal->recorder;
}

static void declare_synced(struct journal *journal, uint64_t position)
{
    journal->synced = position;
    progress_advance(&journal->recorder.safe, position);
}

void journal_break(struct journal *journal, int cause)
{
    journal->failed_file = journal->file_number;
    if (atomic_exchange(&journal->failure, cause) == 0)
        log_message(LOG_ERROR,
                    "cannot write the journal in %s: %s. Writes are refused until a snapshot "
                    "has been saved",
                    journal->dir, strerror(cause));
}

void journal_resume(struct journal *journal)
{
    pthread_mutex_lock(&journal->sync_mutex);
    const uint64_t position = journal->position;
    journal->written = position;
    journal->failure = 0;
    declare_synced(journal, position);
    pthread_mutex_unlock(&journal->sync_mutex);
    log_message(LOG_NOTICE, "the journal is sound again, and writes are accepted");
}

/* Reserving room */

/* Returns 0 or an errno. Where the file system cannot reserve, posix_fallocate writes zeros. */
static int extend_file(struct journal *journal, uint64_t needed)
{
    const uint64_t size = journal->reserved;
    uint64_t wanted = needed + min_u64(max_u64(size / 2, MIN_STEP), MAX_STEP);
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0)
        wanted = min_u64(wanted, limit.rlim_cur);
    if (wanted < needed)
        return EFBIG;
    struct statvfs disk;
    if (fstatvfs(journal->current.fd, &disk) == 0 && disk.f_blocks > 0)
        wanted =
            min_u64(wanted, size + max_u64(disk.f_bavail * disk.f_frsize, LEFT_FREE) - LEFT_FREE);
    if (wanted < needed)
        return ENOSPC;

    const int cause = posix_fallocate(journal->current.fd, (off_t)size, (off_t)(wanted - size));
    if (cause == 0)
        journal->reserved = wanted;
    return cause;
}

static int reserve(struct journal *journal, uint64_t needed)
{
    if (needed <= journal->reserved)
        return 0;
    lock_acquire(&journal->room_lock);
    const int cause = needed <= journal->reserved ? 0 : extend_file(journal, needed);
    const bool was_short = atomic_exchange(&journal->is_short_of_room, cause != 0);
    lock_release(&journal->room_lock);
    if (cause != 0 && !was_short)
        log_message(LOG_WARNING, "no room for the journal in %s: %s. Writes are refused",
                    journal->dir, strerror(cause));
    else if (cause == 0 && was_short)
        log_message(LOG_NOTICE, "the journal has room again, and writes are accepted");
    return cause;
}

static uint64_t room_to_leave(enum change_type type)
{
    if (type == CHANGE_DELETE || type == CHANGE_FLUSH || type == CHANGE_CLOSE)
        return MARGIN;
    return MARGIN + DELETES_RESERVE + (type == CHANGE_TICK ? 0 : TICKS_RESERVE);
}

/* An older release then refuses the file by name, instead of taking the record for damage. The
 * header lies within one sector, so a crash leaves either version. The caller has a pause. */
static int raise_version(struct journal *journal)
{
    if (journal->version2_file == journal->file_number)
        return 0;
    struct buffer header = {0};
    struct buffer_sink sink = buffer_sink_of(&header);
    int cause = frames_write_header(&sink.sink, 2) == STATUS_OK ? 0 : ENOMEM;
    if (cause == 0 &&
        pwrite(journal->current.fd, header.data, header.size, 0) != (ssize_t)header.size)
        cause = errno;
    buffer_fini(&header);
    if (cause == 0)
        journal->version2_file = journal->file_number;
    return cause;
}

static enum status admit(struct recorder *recorder, const struct change *change)
{
    struct journal *const journal = journal_of(recorder);
    /* At worst every item of a write becomes a record of its own. */
    const size_t size = record_max_size(change) + change->effect.n_words * EFFECT_OVERHEAD;
    int cause = journal->failure;
    if (cause == 0)
        cause = reserve(journal, journal->position + journal->offset_delta + size +
                                     room_to_leave(change->type));
    if (cause == 0 && change->type != CHANGE_WRITE && change_needs_version2(change))
        cause = raise_version(journal);
    if (cause == 0)
        return STATUS_OK;
    journal->n_refusals++;
    return status_of_errno(cause);
}

/* Writing, all under write_lock */

static void write_frames(struct journal *journal, enum frame_kind kind, struct bytes run)
{
    struct open_file *const file = &journal->current;
    const uint64_t start = file->end.offset;
    char *end = journal->framed;
    if (file->synced_size > (file->noted_size == 0 ? 0 : file->noted_size + NOTE_INTERVAL)) {
        end = frames_note_synced(&file->end, file->synced_size, end);
        if (end != journal->framed)
            file->noted_size = file->synced_size;
    }
    end = frames_put(&file->end, kind, run, end);

    const size_t size = (size_t)(end - journal->framed);
    int cause = reserve(journal, file->end.offset);
    if (cause == 0)
        cause = status_errno(file_write_all(file->fd, journal->framed, size));
    if (cause != 0)
        journal_break(journal, cause);
    journal->bytes_written += size;
    if (!journal->is_in_block)
        file->last_commit = start;
}

/* A broken journal drops its records: the snapshot that ends the failure holds what they did. */
static void write_pending(struct journal *journal)
{
    lock_acquire(&journal->append_lock);
    char *const filled = journal->pending;
    const struct bytes run = {filled, journal->pending_size};
    const uint64_t position = journal->position;
    journal->pending = journal->spare;
    journal->pending_size = 0;
    record_writer_reset(&journal->writer);
    lock_release(&journal->append_lock);
    journal->spare = filled;
    if (run.size == 0 || journal->failure != 0)
        return;

    write_frames(journal, journal->is_in_block ? FRAME_RUN : FRAME_COMMIT, run);
    journal->offset_delta = journal->current.end.offset - position;
    if (journal->is_in_block || journal->failure != 0)
        return;
    journal->written = position;
    if (*journal->policy != FSYNC_ALWAYS)
        progress_advance(&journal->recorder.safe, position);
}

static void write_now(struct journal *journal)
{
    lock_acquire(&journal->write_lock);
    write_pending(journal);
    lock_release(&journal->write_lock);
}

/* The recorder */

/* A full buffer is written on the spot, so that recording never needs memory. */
static void record(struct subscriber *subscriber, const struct change *change)
{
    struct journal *const journal = CONTAINER_OF(subscriber, struct journal, recorder.subscriber);
    const size_t room = record_max_size(change);
    assert(room <= FRAMES_MAX_RUN);
    lock_acquire(&journal->append_lock);
    while (room > FRAMES_MAX_RUN - journal->pending_size) {
        lock_release(&journal->append_lock);
        if (journal->is_in_block)
            write_pending(journal);
        else
            write_now(journal);
        lock_acquire(&journal->append_lock);
    }
    const size_t size =
        record_write(&journal->writer, change, journal->pending + journal->pending_size);
    journal->pending_size += size;
    /* Relaxed: whoever has seen the change has been through the lock that our caller holds. */
    atomic_store_explicit(&journal->position, journal->position + size, memory_order_relaxed);
    lock_release(&journal->append_lock);
}

/* Holding write_lock keeps anyone from ending a commit in the middle of the block. */
static void bracket(struct recorder *recorder, bool opening)
{
    struct journal *const journal = journal_of(recorder);
    if (opening)
        lock_acquire(&journal->write_lock);
    journal->is_in_block = opening;
    if (!opening)
        lock_release(&journal->write_lock);
}

static enum status pack(struct recorder *recorder, const struct change *change,
                        struct buffer *attachment)
{
    return attachments_pack(journal_of(recorder)->attachments, change, attachment);
}

static void unpack(struct recorder *recorder, struct bytes attachment, bool applied)
{
    struct journal *const journal = journal_of(recorder);
    attachments_settle(journal->attachments, attachment, applied ? journal->file_number : 0);
}

static uint64_t flush(struct recorder *recorder)
{
    struct journal *const journal = journal_of(recorder);
    lock_acquire(&journal->append_lock);
    const uint64_t position = journal->position;
    lock_release(&journal->append_lock);
    /* When the replies wait for a sync, the syncer makes one write for all that the sync covers. */
    if (journal->written < position && *journal->policy != FSYNC_ALWAYS)
        write_now(journal);

    struct journal_place unused;
    if (recorder->safe.position < position)
        task_wake(&journal->syncer);
    else if (*journal->policy == FSYNC_ALWAYS && journal->synced < position)
        /* The position was declared safe before the policy became FSYNC_ALWAYS. */
        return journal_sync(journal, &unused) == STATUS_OK ? position : position + 1;
    return position;
}

/* Syncing */

/* The kernel reports a lost write once and then forgets it, so a failed sync is never retried. */
static void sync_file(struct journal *journal, const struct open_file *file, bool is_last_time)
{
    if (journal->failure == 0 &&
        ((is_last_time && ftruncate(file->fd, (off_t)file->end.offset) != 0) ||
         fdatasync(file->fd) != 0))
        journal_break(journal, errno);
}

/* Room that is only reserved is marked as unwritten, so a sync of the first write to each block has
 * to update the file's metadata too, which takes longer. Writing zeros to many blocks at once
 * pays for that once. They read as the reserved room does, so a failure here loses nothing. The
 * caller holds write_lock. */
static void write_zeros_ahead(struct journal *journal)
{
    static char zeros[ZEROS_STEP]; /* It is only read, and so takes no memory. */
    struct open_file *const file = &journal->current;
    const uint64_t offset = file->end.offset;
    if (offset - file->synced_size >= SMALL_SYNC || offset + SMALL_SYNC <= file->zeroed_size)
        return;
    const uint64_t start = max_u64(file->zeroed_size, offset);
    const uint64_t end = min_u64(start + ZEROS_STEP, journal->reserved);
    if (start < end && pwrite(file->fd, zeros, end - start, (off_t)start) > 0)
        file->zeroed_size = end;
}

static enum status sync_files(struct journal *journal, bool is_last_time, struct open_file *current)
{
    pthread_mutex_lock(&journal->sync_mutex);
    lock_acquire(&journal->write_lock);
    write_pending(journal);
    if (*journal->policy == FSYNC_ALWAYS && !is_last_time && journal->failure == 0)
        write_zeros_ahead(journal);
    const uint64_t position = journal->written;
    const struct open_file ended = journal->ended;
    *current = journal->current;
    journal->ended.fd = -1;
    lock_release(&journal->write_lock);

    if (ended.fd >= 0) {
        sync_file(journal, &ended, true);
        close(ended.fd);
    }
    sync_file(journal, current, is_last_time);
    const int cause = journal->failure;
    if (cause == 0) {
        journal->n_syncs++;
        declare_synced(journal, position);
        lock_acquire(&journal->write_lock);
        if (journal->current.end.file == current->end.file)
            journal->current.synced_size = current->end.offset;
        lock_release(&journal->write_lock);
    }
    pthread_mutex_unlock(&journal->sync_mutex);
    return cause == 0 ? STATUS_OK : status_of_errno(cause);
}

enum status journal_sync(struct journal *journal, struct journal_place *synced)
{
    struct open_file file;
    const enum status status = sync_files(journal, false, &file);
    *synced = file.end;
    return status;
}

enum status journal_finish(struct journal *journal, struct journal_place *synced)
{
    struct open_file file;
    const enum status status = sync_files(journal, true, &file);
    *synced = (struct journal_place){file.end.file, file.last_commit};
    return status;
}

/* The syncer tries to reserve, so that the end of a shortage is reported even if nobody writes. */
static void retry_reserve(struct journal *journal)
{
    lock_acquire(&journal->write_lock);
    reserve(journal, journal->reserved + room_to_leave(CHANGE_WRITE));
    lock_release(&journal->write_lock);
}

/* The syncer also writes the records of expiries and builds, for which no event loop flushes. */
static uint64_t write_and_sync(void *argument)
{
    struct journal *const journal = argument;
    if (journal->is_short_of_room)
        retry_reserve(journal);
    if (journal->written < journal->position)
        write_now(journal);
    const uint64_t written = journal->written;
    const uint64_t policy = *journal->policy;
    const uint64_t now_ms = clock_steady_ms();
    const bool is_due = policy == FSYNC_ALWAYS || journal->recorder.safe.position < written ||
                        (policy == FSYNC_EVERYSEC && now_ms >= journal->next_sync_ms);
    struct journal_place unused;
    if (is_due && journal->synced < written && journal_sync(journal, &unused) == STATUS_OK)
        journal->next_sync_ms = now_ms + SYNC_INTERVAL_MS - TICK_MS;
    return journal->is_short_of_room || now_ms < journal->next_sync_ms ? TICK_MS : TASK_IDLE;
}

/* Files */

enum status journal_create_file(const char *dir, uint64_t number)
{
    struct draft draft;
    enum status status = draft_open(&draft, dir);
    if (status == STATUS_OK)
        status = frames_write_header(&draft.sink, STORE_VERSION);
    return draft_close(&draft, status, (struct file_name){FILE_JOURNAL, number});
}

/* Where posix_fallocate has to write zeros, it also reads what an earlier try left. */
enum status journal_open_file(const char *dir, struct journal_place place, int *out)
{
    const struct file_name name = {FILE_JOURNAL, place.file};
    const int fd = open(directory_path(dir, name).text, O_RDWR | O_CLOEXEC);
    const off_t end = (off_t)place.offset;
    if (fd < 0 || ftruncate(fd, end) != 0 || fdatasync(fd) != 0 ||
        lseek(fd, end, SEEK_SET) != end) {
        const enum status status = status_of_errno(errno);
        file_close(fd);
        return status;
    }
    /* This may use LEFT_FREE, since ftruncate has just freed as much, or soon will in the file
     * before. It is taken in steps, so that a full disk still gives what it has. */
    const off_t wanted = end + (off_t)room_to_leave(CHANGE_WRITE);
    for (off_t at = end; at < wanted && posix_fallocate(fd, at, RESERVE_STEP) == 0;)
        at += RESERVE_STEP;
    *out = fd;
    return STATUS_OK;
}

bool journal_is_blank(struct journal *journal, uint64_t number)
{
    lock_acquire(&journal->write_lock);
    write_pending(journal);
    const struct journal_place end = journal->current.end;
    lock_release(&journal->write_lock);
    return end.file == number && end.offset == STORE_HEADER_SIZE && number != journal->failed_file;
}

bool journal_move(struct journal *journal, int fd, struct journal_place place)
{
    struct stat file;
    const uint64_t size = fstat(fd, &file) == 0 ? (uint64_t)file.st_size : place.offset;
    lock_acquire(&journal->write_lock);
    assert(journal->ended.fd < 0);
    write_pending(journal);
    if (journal->current.fd >= 0 && journal->failure == 0)
        write_frames(journal, FRAME_END, bytes_of(""));
    journal->ended = journal->current;
    journal->current = (struct open_file){.fd = fd, .end = place};
    journal->file_number = place.file;
    journal->reserved = size;
    journal->offset_delta = place.offset - journal->position;
    const bool is_broken = journal->failure != 0;
    lock_release(&journal->write_lock);
    return is_broken;
}

struct journal *journal_start(const char *dir, struct attachments *attachments,
                              const _Atomic uint64_t *policy)
{
    struct journal *const journal = budget_alloc(NULL, sizeof *journal);
    if (journal == NULL)
        return NULL;
    journal->recorder = (struct recorder){{record}, admit, bracket, pack, unpack, flush};
    progress_init(&journal->recorder.safe);
    journal->dir = dir;
    journal->attachments = attachments;
    journal->policy = policy;
    journal->pending = journal->runs[0];
    journal->spare = journal->runs[1];
    journal->current.fd = journal->ended.fd = -1;
    journal->sync_mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    task_start(&journal->syncer, write_and_sync, journal, TICK_MS);
    return journal;
}

void journal_destroy(struct journal *journal)
{
    if (journal == NULL)
        return;
    task_stop(&journal->syncer);
    if (journal->current.fd >= 0)
        close(journal->current.fd);
    if (journal->ended.fd >= 0)
        close(journal->ended.fd);
    budget_free(NULL, journal, sizeof *journal);
}

struct journal_state journal_state(const struct journal *journal)
{
    const uint64_t synced = journal->synced;
    return (struct journal_state){.bytes_written = journal->bytes_written,
                                  .unsynced_bytes = journal->position - synced,
                                  .n_syncs = journal->n_syncs,
                                  .n_refusals = journal->n_refusals,
                                  .is_broken = journal->failure != 0,
                                  .is_short_of_room = journal->is_short_of_room};
}
