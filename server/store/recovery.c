#include "server/store/recovery.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "server/log/replay.h"

static bool is_missing(enum status status)
{
    return status_errno(status) == ENOENT;
}

static bool is_damaged(enum status status)
{
    return status == STATUS_CORRUPT || status == STATUS_TRUNCATED || status == STATUS_FOREIGN;
}

static const char *what_repair_does(enum file_kind kind)
{
    if (kind == FILE_MANIFEST)
        return "go by the names of the files that are there";
    if (kind == FILE_HASHES)
        return "go on without these kept hashes";
    return "keep the writes that came before the fault and lose the rest";
}

/* Explains a failure to read `name`, or a side file that it names. Always false. */
static bool explain_failure(struct recovery *recovery, struct file_name name, uint64_t intact_size,
                            enum status status, struct error *error)
{
    const char *const cause = status_text(status);
    const bool is_lost = is_missing(status) || is_damaged(status);
    recovery->is_salvageable = is_lost && name.kind != FILE_SNAPSHOT;
    char fault[64] = "is missing";
    if (recovery->codec.failed_file.number != 0) {
        name = recovery->codec.failed_file;
        intact_size = 0;
    }
    if (is_damaged(status) && intact_size > 0)
        snprintf(fault, sizeof fault, "is damaged after byte %" PRIu64, intact_size);
    else if (is_damaged(status))
        snprintf(fault, sizeof fault, "is damaged");

    const struct file_path path = directory_path(recovery->dir, name);
    if (status == STATUS_NEWER)
        return FAIL(error, "%s was %s. Run the Tamis that wrote it, or a later one", path.text,
                    status_text(status));
    if (!is_lost)
        return FAIL(error, "cannot load %s: %s", path.text, cause);
    if (name.kind == FILE_SNAPSHOT)
        return FAIL(error,
                    "%s %s. Move the directory aside to start empty, and run 'tamis restore' if "
                    "there is a backup",
                    path.text, fault);
    return FAIL(
        error,
        "%s %s. Move the directory aside and restore a backup, or run 'tamis repair %s' to %s",
        path.text, fault, recovery->dir, what_repair_does(name.kind));
}

static bool read_manifest(struct recovery *recovery, struct error *error)
{
    const struct file_name name = {FILE_MANIFEST, 0};
    struct manifest *const manifest = &recovery->manifest;
    const enum status status = manifest_read(recovery->dir, manifest);
    const bool was_missing = is_missing(status);
    if (status == STATUS_OK)
        return true;
    explain_failure(recovery, name, 0, status, error);
    if (!recovery->is_salvageable)
        return false;

    recovery->is_salvageable = false;
    const enum status listed = manifest_guess(recovery->dir, manifest);
    if (listed != STATUS_OK)
        return FAIL(error, "cannot list %s: %s", recovery->dir, status_text(listed));
    recovery->is_guessed = true;
    recovery->is_new = was_missing && manifest->snapshot == 0 && manifest->end == 1;
    return recovery->is_new || recovery->codec.handling == ATTACHMENTS_SALVAGE;
}

static enum status open_file(const struct recovery *recovery, struct file_name name,
                             struct stored_file *file)
{
    const enum status status = stored_file_open(file, recovery->dir, name);
    file->source.cancel = keyspace_stop_flag(recovery->keyspace);
    return status;
}

static bool read_snapshot(struct recovery *recovery, struct error *error)
{
    const struct file_name name = {FILE_SNAPSHOT, recovery->manifest.snapshot};
    recovery->codec.number = name.number;
    struct stored_file file;
    enum status status = open_file(recovery, name, &file);
    if (status == STATUS_OK)
        status = image_restore(recovery->keyspace, &file.source, &recovery->codec.kept);
    if (status == STATUS_OK && file.source.remaining > 0)
        status = STATUS_CORRUPT;
    stored_file_close(&file);
    recovery->snapshot_bytes = file.size;
    if (recovery->is_guessed) {
        struct actor actor = {.keyspace = recovery->keyspace};
        keyspace_enter(&actor);
        recovery->manifest.seed = keyspace_default_seed(&actor);
        keyspace_leave(&actor);
    }
    return status == STATUS_OK || explain_failure(recovery, name, 0, status, error);
}

static enum status scan_journal(const struct recovery *recovery, struct file_name name,
                                struct frames_summary *summary)
{
    *summary = (struct frames_summary){0};
    struct stored_file file;
    enum status status = open_file(recovery, name, &file);
    if (status == STATUS_OK)
        status = frames_read(&file.source, (struct journal_place){name.number}, NULL, summary);
    stored_file_close(&file);
    return status;
}

struct journal_replay {
    struct replayer replayer;
    struct run_visitor visitor;
    struct attachment_codec *codec;
};

static enum status fetch(struct replayer *replayer, struct change *change)
{
    const struct journal_replay *const replay =
        CONTAINER_OF(replayer, struct journal_replay, replayer);
    return attachment_codec_open(replay->codec, change);
}

/* The file is read outside the gate, since the disk may be slow. */
static enum status read_file(struct run_visitor *visitor, struct source *source, void *data,
                             size_t size)
{
    struct journal_replay *const replay = CONTAINER_OF(visitor, struct journal_replay, visitor);
    keyspace_leave(&replay->replayer.actor);
    const enum status status = source_read(source, data, size);
    keyspace_enter(&replay->replayer.actor);
    return status;
}

static enum status visit_run(struct run_visitor *visitor, struct bytes run)
{
    struct journal_replay *const replay = CONTAINER_OF(visitor, struct journal_replay, visitor);
    return replay_run(&replay->replayer, run, replay_recorded);
}

enum status recovery_replay(struct recovery *recovery, struct source *source, uint64_t number)
{
    const struct actor actor = {.keyspace = recovery->keyspace, .may_block = true};
    struct journal_replay replay = {{actor, fetch}, {read_file, visit_run}, &recovery->codec};
    recovery->codec.number = number;
    struct frames_summary summary;
    keyspace_enter(&replay.replayer.actor);
    enum status status =
        frames_read(source, (struct journal_place){number}, &replay.visitor, &summary);
    keyspace_leave(&replay.replayer.actor);
    status = replay_finish(&replay.replayer, status);
    recovery->n_records += replay.replayer.n_records;

    const bool is_no_fault_of_the_file = status == STATUS_OK || status == STATUS_NOMEM ||
                                         status_is_io(status) || status == STATUS_NEWER ||
                                         keyspace_is_stopping(recovery->keyspace);
    return is_no_fault_of_the_file ? status : STATUS_CORRUPT;
}

static enum status replay_journal(struct recovery *recovery, struct file_name name, uint64_t size)
{
    struct stored_file file;
    enum status status = open_file(recovery, name, &file);
    file.source.remaining = min_u64(size, file.size);
    if (status == STATUS_OK)
        status = recovery_replay(recovery, &file.source, name.number);
    stored_file_close(&file);
    recovery->end = (struct journal_place){name.number, size};
    recovery->journal_bytes += size;
    return status;
}

/* The journal stops without FRAME_END at recovery->end. A crash can explain that, and can explain
 * records in later files, unless something shows that the journal had been synced further. */
static bool check_tail(struct recovery *recovery, struct error *error)
{
    const struct journal_place end = recovery->end;
    bool was_synced = journal_place_precedes(end, recovery->manifest.synced);
    for (uint64_t number = end.file + 1; number < recovery->manifest.end; number++) {
        const struct file_name name = {FILE_JOURNAL, number};
        struct frames_summary summary;
        const enum status status = scan_journal(recovery, name, &summary);
        if (status != STATUS_OK)
            return explain_failure(recovery, name, summary.committed_size, status, error);
        was_synced |= summary.synced_size > 0;
        recovery->is_torn |= summary.is_torn || summary.committed_size > STORE_HEADER_SIZE;
    }
    const struct file_name name = {FILE_JOURNAL, end.file};
    return !was_synced || explain_failure(recovery, name, end.offset, STATUS_TRUNCATED, error);
}

static void note_synced(struct recovery *recovery, struct journal_place place)
{
    if (place.offset > 0 && journal_place_precedes(recovery->synced, place))
        recovery->synced = place;
}

static bool read_journal(struct recovery *recovery, struct error *error)
{
    struct file_name name = {FILE_JOURNAL, manifest_first_journal(&recovery->manifest)};
    recovery->synced = (struct journal_place){name.number, STORE_HEADER_SIZE};
    note_synced(recovery, recovery->manifest.synced);
    if (name.number == recovery->manifest.end)
        return true;
    for (; name.number < recovery->manifest.end; name.number++) {
        struct frames_summary summary;
        const enum status status = scan_journal(recovery, name, &summary);
        const bool keeps_prefix = recovery->codec.handling == ATTACHMENTS_SALVAGE &&
                                  is_damaged(status) && summary.committed_size > 0;
        if (status == STATUS_OK || keeps_prefix) {
            const enum status replayed = replay_journal(recovery, name, summary.committed_size);
            if (replayed != STATUS_OK)
                return explain_failure(recovery, name, 0, replayed, error);
        }
        if (status != STATUS_OK)
            return explain_failure(recovery, name, summary.committed_size, status, error);
        note_synced(recovery, (struct journal_place){name.number, summary.synced_size});
        recovery->is_torn = summary.is_torn;
        if (!summary.is_ended)
            return check_tail(recovery, error);
        if (recovery->codec.handling == ATTACHMENTS_SALVAGE)
            recovery->manifest.end = max_u64(recovery->manifest.end, name.number + 2);
    }
    /* A file is ended only once the manifest names the next, so this manifest is an old one. */
    return explain_failure(recovery, (struct file_name){FILE_MANIFEST, 0}, 0, STATUS_CORRUPT,
                           error);
}

bool recovery_run(struct recovery *recovery, struct error *error)
{
    return read_manifest(recovery, error) &&
           (recovery->manifest.snapshot == 0 || read_snapshot(recovery, error)) &&
           read_journal(recovery, error);
}
