#include "server/store/store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/config/settings.h"
#include "server/loads/orphans.h"
#include "server/store/state.h"
#include "server/util/clock.h"
#include "server/util/files.h"
#include "server/util/log.h"
#include "server/util/numbers.h"
#include "server/util/report.h"

static bool fail_with(const struct store *store, enum status status, struct error *error)
{
    return FAIL(error, "cannot use the data directory %s: %s", store->dir, status_text(status));
}

static void remove_if_temporary(void *context, const char *dir, struct file_name name)
{
    (void)context;
    if (name.kind == FILE_TEMPORARY)
        directory_remove(dir, name);
}

static bool take_directory(struct store *store, struct error *error)
{
    if (!directory_lock(store->dir, &store->lock_fd, error))
        return false;
    enum status status = directory_list(store->dir, remove_if_temporary, NULL);
    if (status == STATUS_OK)
        status = attachments_create(store->dir, &store->attachments);
    return status == STATUS_OK || fail_with(store, status, error);
}

bool store_open(const char *dir, struct keyspace *keyspace, struct store **out, struct error *error)
{
    struct store *const store = malloc(sizeof *store);
    if (store == NULL)
        return FAIL(error, "not enough memory");
    *store = (struct store){.dir = dir,
                            .keyspace = keyspace,
                            .lock_fd = -1,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .last_save_s = clock_wall_ms() / 1000};
    if (dir[0] != '\0' && !take_directory(store, error)) {
        store_close(store);
        return false;
    }
    *out = store;
    return true;
}

static void log_recovery(const struct recovery *recovery, uint64_t took_ms)
{
    const struct file_name last = {FILE_JOURNAL, recovery->end.file};
    if (recovery->is_torn)
        log_message(LOG_WARNING,
                    "dropped the torn end of %s after byte %" PRIu64
                    ": a crash cut the last writes short",
                    directory_path(recovery->dir, last).text, recovery->end.offset);
    if (!recovery->is_new)
        log_message(LOG_NOTICE,
                    "loaded %" PRIu64 " bytes of snapshot and %" PRIu64
                    " journal records from %s in %" PRIu64 " ms",
                    recovery->snapshot_bytes, recovery->n_records, recovery->dir, took_ms);
}

static bool recover(struct store *store, const struct settings *settings, struct recovery *recovery,
                    struct error *error)
{
    struct keyspace *const keyspace = store->keyspace;
    *recovery = (struct recovery){
        store->dir, keyspace,
        attachment_codec_of(store->attachments, keyspace_budget(keyspace), ATTACHMENTS_SERVE),
        .manifest.seed = random_u64()};
    if (store->dir[0] != '\0') {
        const uint64_t started_ms = clock_steady_ms();
        if (!recovery_run(recovery, error))
            return false;
        log_recovery(recovery, clock_steady_ms() - started_ms);
    }
    uint64_t seed = 0;
    if (!parse_u64(bytes_of(settings->hash_seed), &seed))
        seed = recovery->manifest.seed;
    keyspace_set_default_seed(keyspace, seed);
    return true;
}

bool store_read(struct store *store, const struct settings *settings, struct error *error)
{
    struct recovery recovery;
    if (!recover(store, settings, &recovery, error))
        return false;
    const enum status status = orphans_close_all(store->keyspace);
    return status == STATUS_OK || fail_with(store, status, error);
}

/* Goes on where the last whole commit ended. Later files hold nothing that counts. */
static enum status reopen_journal(struct store *store, int *fd, struct journal_place end)
{
    if (store->manifest.end > end.file + 1) {
        struct manifest next = store->manifest;
        next.end = end.file + 1;
        const enum status status = manifest_replace(store->dir, &store->manifest, next);
        if (status != STATUS_OK)
            return status;
    }
    return journal_open_file(store->dir, end, fd);
}

/* A disk that takes no writes must not stop the checks, so then the journal starts out broken. */
static enum status start_journal(struct store *store, const struct recovery *recovery,
                                 const _Atomic uint64_t *policy)
{
    struct keyspace *const keyspace = store->keyspace;
    struct journal *const journal = journal_start(store->dir, store->attachments, policy);
    if (journal == NULL)
        return STATUS_NOMEM;
    store->journal = journal;

    int fd = -1;
    struct journal_place end = recovery->end;
    enum status status = directory_sync(store->dir);
    if (status == STATUS_OK)
        status = rewrite_journal(store->dir, recovery->synced, end);
    if (status == STATUS_OK)
        status = end.file != 0 ? reopen_journal(store, &fd, end)
                               : snapshot_add_journal(store, &fd, &end);
    if (status == STATUS_OK) {
        manifest_sweep(store->dir, store->manifest);
        attachments_sweep(store->attachments, 1);
        journal_move(journal, fd, end);
        keyspace_set_recorder(keyspace, journal_recorder(journal));
        status = orphans_close_all(keyspace);
    }
    if (status_is_io(status)) {
        journal_break(journal, status_errno(status));
        keyspace_set_recorder(keyspace, NULL);
        status = orphans_close_all(keyspace);
        keyspace_set_recorder(keyspace, journal_recorder(journal));
    }
    return status;
}

bool store_start(struct store *store, const struct settings *settings, struct error *error)
{
    struct recovery recovery;
    if (!recover(store, settings, &recovery, error))
        return false;
    if (store->dir[0] == '\0')
        return true;
    store->manifest = recovery.manifest;
    store->snapshot_bytes = recovery.snapshot_bytes;
    store->replay_bytes_delta = recovery.journal_bytes;

    enum status status = STATUS_OK;
    if (recovery.is_new)
        status = manifest_replace(store->dir, &store->manifest, recovery.manifest);
    if (status == STATUS_OK)
        status = settings->appendonly ? start_journal(store, &recovery, &settings->appendfsync)
                                      : orphans_close_all(store->keyspace);
    if (status != STATUS_OK)
        return fail_with(store, status, error);
    task_start(&store->snapshotter, snapshot_if_due, store, SNAPSHOT_POLL_MS);
    store->is_started = true;
    return true;
}

static bool finish_journal(struct store *store)
{
    struct manifest next = store->manifest;
    if (store->journal == NULL || journal_finish(store->journal, &next.synced) != STATUS_OK)
        return false;
    /* The data is safe either way: this only lets a file that is cut short later be noticed. */
    const enum status status =
        next.synced.offset > 0 ? manifest_replace(store->dir, &store->manifest, next) : STATUS_OK;
    if (status != STATUS_OK)
        log_message(LOG_VERBOSE, "cannot update the manifest: %s", status_text(status));
    return true;
}

bool store_close(struct store *store)
{
    if (store == NULL)
        return true;
    task_stop(&store->snapshotter);
    struct error logged;
    const bool kept =
        !store->is_started || finish_journal(store) || snapshot_take(store, NULL, &logged);
    if (store->journal != NULL)
        keyspace_set_recorder(store->keyspace, NULL);
    journal_destroy(store->journal);
    attachments_destroy(store->attachments);
    if (store->lock_fd >= 0)
        close(store->lock_fd);
    free(store);
    return kept;
}

bool store_keeps_data(const struct store *store)
{
    return store->is_started;
}

bool store_sync(struct store *store, struct error *error)
{
    if (!store->is_started)
        return true;
    if (store->journal == NULL)
        return store_save(store, error);
    struct journal_place synced;
    const enum status status = journal_sync(store->journal, &synced);
    return status == STATUS_OK || fail_with(store, status, error);
}

uint64_t store_last_save_s(const struct store *store)
{
    return store->last_save_s;
}

static void report_journal(const struct store *store, struct report *report)
{
    const bool is_on = store->is_started && store->journal != NULL;
    const uint64_t delta = store->replay_bytes_delta;
    const struct journal_state state =
        is_on ? journal_state(store->journal) : (struct journal_state){0};
    const bool is_refusing = state.is_broken || state.is_short_of_room;
    report_gauge(report, "aof_enabled", "1 if changes are journalled.", is_on);
    report->text(report, "aof_last_write_status", is_refusing ? "err" : "ok");
    report_gauge(report, "journal_refusing", "1 while the disk makes the server refuse writes.",
                 is_refusing);
    report_counter(report, "journal_refusals", "Changes refused on account of the disk.",
                   state.n_refusals);
    report_gauge(report, "journal_bytes", "Bytes of journal that a restart would replay.",
                 state.bytes_written + delta);
    report_gauge(report, "journal_unsynced_bytes", "Bytes of records that a power cut could lose.",
                 state.unsynced_bytes);
    report_counter(report, "journal_written_bytes", "Bytes written to the journal.",
                   state.bytes_written);
    report_counter(report, "journal_syncs", "Syncs of the journal.", state.n_syncs);
}

void store_report(const struct store *store, struct report *report)
{
    report_journal(store, report);
    report_gauge(report, "rdb_bgsave_in_progress", "1 while a snapshot is being taken.",
                 store_is_saving(store));
    report_gauge(report, "rdb_last_save_time", "Unix time of the last snapshot, or of the start.",
                 store->last_save_s);
    report->text(report, "rdb_last_bgsave_status", store->last_save_failed ? "err" : "ok");
    report_counter(report, "snapshots_started", "Snapshots begun.", store->n_attempts);
    report_counter(report, "snapshots_failed", "Snapshots that could not be saved.",
                   store->n_failures);
    report_gauge(report, "snapshot_bytes", "The size of the last snapshot.", store->snapshot_bytes);
    report->figure(report, FIGURE_GAUGE, "snapshot_seconds", "How long the last snapshot took.",
                   (double)store->last_save_took_ms / 1000);
}
