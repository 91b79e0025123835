/* A snapshot takes one short pause, in which the keyspace is captured and the journal moves to a
 * new file. The keys are then noted, and the filters copied, while they take writes. The copy may
 * hold later writes, so it counts only once the journal has been synced past them. */
#include <inttypes.h>

#include "server/store/state.h"
#include "server/store/store.h"
#include "server/util/clock.h"
#include "server/util/files.h"
#include "server/util/log.h"

/* A snapshot is due when the journal and its side files outgrow both this and the data. */
#define MIN_BACKLOG (32 * MIB)

/* A record of a few bytes can make a huge empty filter, whose pages a replay must then touch. This
 * many bytes of those take about as long as one byte of journal. */
enum { FRESH_BYTES_PER_JOURNAL_BYTE = 32 };

enum { FIRST_RETRY_MS = 100, LAST_RETRY_MS = 30000 };

enum status snapshot_add_journal(struct store *store, int *fd, struct journal_place *place)
{
    struct manifest next = store->manifest;
    *place = (struct journal_place){next.end++, STORE_HEADER_SIZE};
    enum status status = journal_create_file(store->dir, place->file);
    if (status == STATUS_OK)
        status = journal_open_file(store->dir, *place, fd);
    if (status != STATUS_OK)
        return status;
    status = manifest_replace(store->dir, &store->manifest, next);
    if (status != STATUS_OK)
        file_close(*fd);
    return status;
}

struct attempt {
    struct store *store;
    struct manifest manifest; /* The manifest that will commit the snapshot. */
    struct image *image;
    bool resumes_journal;
    uint64_t journal_bytes; /* Written before the capture. */
    uint64_t fresh_bytes;   /* The keyspace's count at the capture. */
    uint64_t size;
};

static enum status sync_journal(struct attempt *attempt)
{
    struct journal_place synced;
    struct journal *const journal = attempt->store->journal;
    const enum status status = journal != NULL ? journal_sync(journal, &synced) : STATUS_OK;
    if (journal != NULL && status == STATUS_OK)
        attempt->manifest.synced = synced;
    return attempt->resumes_journal ? STATUS_OK : status;
}

/* An attempt that failed has moved the journal already. While the disk stays full or broken, a new
 * file for each retry would use up what room is left. */
static bool may_reuse_journal(const struct store *store)
{
    return store->last_save_failed && store->manifest.end - 1 > store->manifest.snapshot;
}

/* The actor is pausing, and the journal, if there is one, is at the start of its newest file. */
static void capture_paused(struct attempt *attempt, const struct actor *actor)
{
    const struct store *const store = attempt->store;
    if (store->journal != NULL)
        attempt->journal_bytes = journal_state(store->journal).bytes_written;
    attempt->fresh_bytes = keyspace_fresh_bytes(store->keyspace);
    attempt->image = image_begin(actor);
}

static enum status capture(struct attempt *attempt)
{
    struct store *const store = attempt->store;
    const bool has_journal = store->journal != NULL;
    struct actor actor = {.keyspace = store->keyspace, .may_block = true};
    bool needs_new_file = has_journal;
    if (!has_journal || may_reuse_journal(store)) {
        keyspace_pause(&actor);
        attempt->resumes_journal = has_journal && journal_state(store->journal).is_broken;
        needs_new_file = has_journal && !journal_is_blank(store->journal, store->manifest.end - 1);
        if (!needs_new_file)
            capture_paused(attempt, &actor);
        keyspace_resume(&actor);
    }
    if (needs_new_file) {
        int fd = -1;
        struct journal_place place;
        const enum status status = snapshot_add_journal(store, &fd, &place);
        if (status != STATUS_OK)
            return status;
        keyspace_pause(&actor);
        attempt->resumes_journal = journal_move(store->journal, fd, place);
        capture_paused(attempt, &actor);
        keyspace_resume(&actor);
    }
    const bool is_captured = image_note_keys(attempt->image);

    const struct manifest *const present = &store->manifest;
    const uint64_t end = has_journal ? present->end : max_u64(present->end, present->snapshot + 1);
    attempt->manifest =
        (struct manifest){.seed = present->seed, .snapshot = end - has_journal, .end = end};
    const enum status status = sync_journal(attempt);
    return is_captured ? status : STATUS_NOMEM;
}

static enum status write_out(struct attempt *attempt, const _Atomic bool *cancel)
{
    struct store *const store = attempt->store;
    struct attachment_codec codec =
        attachment_codec_of(store->attachments, NULL, ATTACHMENTS_SERVE);
    codec.number = attempt->manifest.snapshot;

    struct draft draft;
    enum status status = draft_open(&draft, store->dir);
    draft.cancel = cancel;
    if (status == STATUS_OK)
        status = image_write(attempt->image, &draft.sink, &codec.kept);
    if (status == STATUS_OK)
        status = sync_journal(attempt);
    status = draft_close(&draft, status, (struct file_name){FILE_SNAPSHOT, codec.number});
    attempt->size = draft.size;
    return status;
}

static void finish_snapshot(const struct attempt *attempt, uint64_t took_ms)
{
    struct store *const store = attempt->store;
    if (attempt->resumes_journal)
        journal_resume(store->journal);
    manifest_sweep(store->dir, store->manifest);
    attachments_sweep(store->attachments, store->manifest.snapshot);
    store->replay_bytes_delta = -attempt->journal_bytes;
    store->saved_fresh_bytes = attempt->fresh_bytes;
    store->snapshot_bytes = attempt->size;
    store->last_save_s = clock_wall_ms() / 1000;
    store->last_save_took_ms = took_ms;
    store->last_saved_attempt = store->n_attempts;
    store->retry_at_ms = store->retry_delay_ms = 0;
    log_message(LOG_VERBOSE, "saved a snapshot of %" PRIu64 " bytes in %" PRIu64 " ms",
                attempt->size, took_ms);
}

bool snapshot_take(struct store *store, const _Atomic bool *cancel, struct error *error)
{
    const uint64_t started_ms = clock_steady_ms();
    store->is_saving = true;
    store->is_asked_to_save = false;
    store->n_attempts++;

    struct attempt attempt = {.store = store};
    enum status status = capture(&attempt);
    if (status == STATUS_OK)
        status = write_out(&attempt, cancel);
    if (status == STATUS_OK)
        status = manifest_replace(store->dir, &store->manifest, attempt.manifest);
    if (status == STATUS_OK) {
        finish_snapshot(&attempt, clock_steady_ms() - started_ms);
    } else {
        error_set(error, status, "cannot save a snapshot in %s: %s", store->dir,
                  status_text(status));
        log_message(status == STATUS_CANCELLED ? LOG_VERBOSE : LOG_WARNING, "%s", error->text);
        store->n_failures++;
        store->retry_delay_ms =
            min_u64(max_u64(2 * store->retry_delay_ms, FIRST_RETRY_MS), LAST_RETRY_MS);
        store->retry_at_ms = clock_steady_ms() + store->retry_delay_ms;
    }
    image_destroy(attempt.image);
    store->last_save_failed = status != STATUS_OK;
    store->is_saving = false;
    return status == STATUS_OK;
}

static bool is_due(struct store *store)
{
    if (store->journal == NULL || clock_steady_ms() < store->retry_at_ms)
        return false;
    const struct journal_state journal = journal_state(store->journal);
    const uint64_t backlog =
        journal.bytes_written + store->replay_bytes_delta +
        attachments_bytes_since(store->attachments, manifest_first_journal(&store->manifest));
    const uint64_t data_size = keyspace_budget(store->keyspace)->used;
    /* On a full disk, a snapshot is due as soon as it would free more room than it takes. */
    const bool would_free_room =
        journal.is_short_of_room && backlog + store->snapshot_bytes > 2 * data_size + 64 * KIB;
    const uint64_t fresh_bytes = keyspace_fresh_bytes(store->keyspace) - store->saved_fresh_bytes;
    const uint64_t replay_cost = backlog + fresh_bytes / FRESH_BYTES_PER_JOURNAL_BYTE;
    return journal.is_broken || would_free_room || replay_cost > max_u64(data_size, MIN_BACKLOG);
}

/* Nothing has been written since the last look, and no snapshot has failed. */
static bool is_quiet(struct store *store)
{
    const uint64_t seen = store->seen_journal_bytes;
    if (store->journal != NULL)
        store->seen_journal_bytes = journal_state(store->journal).bytes_written;
    return store->seen_journal_bytes == seen && !store->last_save_failed;
}

uint64_t snapshot_if_due(void *argument)
{
    struct store *const store = argument;
    const _Atomic bool *const stopping = keyspace_stop_flag(store->keyspace);
    pthread_mutex_lock(&store->mutex);
    struct error logged;
    if (!*stopping && (store->is_asked_to_save || is_due(store)))
        snapshot_take(store, stopping, &logged);
    const uint64_t delay_ms = is_quiet(store) ? TASK_IDLE : SNAPSHOT_POLL_MS;
    pthread_mutex_unlock(&store->mutex);
    return delay_ms;
}

bool store_save(struct store *store, struct error *error)
{
    const uint64_t n_earlier = store->n_attempts;
    pthread_mutex_lock(&store->mutex);
    const bool saved = store->last_saved_attempt > n_earlier ||
                       snapshot_take(store, keyspace_stop_flag(store->keyspace), error);
    pthread_mutex_unlock(&store->mutex);
    return saved;
}

void store_save_soon(struct store *store)
{
    store->is_asked_to_save = true;
    task_wake(&store->snapshotter);
}

bool store_is_saving(const struct store *store)
{
    return store->is_asked_to_save || store->is_saving;
}
