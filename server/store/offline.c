/* What is done to a data directory that no journal is writing to: inspecting, repairing and
 * retiring it. The first two recover it into a keyspace of their own. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/store/state.h"
#include "server/store/store.h"
#include "server/util/files.h"
#include "server/util/log.h"

static void describe_entry(void *out, struct entry *entry)
{
    if (entry->is_placeholder)
        return;
    const struct filter_info info = filter_describe(entry->filter);
    fprintf(out, "  %s: %s, %" PRIu64 " items, %" PRIu64 " bytes\n",
            printable(entry_key(entry)).text, entry->filter->ops->name, info.items, info.bytes);
}

static void describe(const struct recovery *recovery, FILE *out)
{
    fprintf(out, "format version: %d\n", STORE_VERSION);
    fprintf(out, "default seed: %" PRIu64 "\n", recovery->manifest.seed);
    fprintf(out, "snapshot: %" PRIu64 " bytes\n", recovery->snapshot_bytes);
    fprintf(out, "journal: %" PRIu64 " bytes, %" PRIu64 " records%s\n", recovery->journal_bytes,
            recovery->n_records,
            recovery->is_torn ? ", and a torn end that a start will drop" : "");
    struct actor actor = {.keyspace = recovery->keyspace};
    keyspace_enter(&actor);
    fprintf(out, "filters: %" PRIu64 "\n", keyspace_n_keys(&actor));
    keyspace_visit_all(&actor, describe_entry, out);
    keyspace_leave(&actor);
}

/* Recovers recovery->dir without writing to it, and describes it unless `out` is NULL. */
static bool verify(struct recovery *recovery, FILE *out, struct error *error)
{
    struct attachments *attachments = NULL;
    struct keyspace *const keyspace = keyspace_create(NULL);
    if (keyspace == NULL)
        return FAIL(error, "not enough memory");
    const enum status status = attachments_create(recovery->dir, &attachments);
    recovery->keyspace = keyspace;
    recovery->codec =
        attachment_codec_of(attachments, keyspace_budget(keyspace), ATTACHMENTS_INSPECT);
    const bool is_intact =
        (status == STATUS_OK ||
         FAIL(error, "cannot read %s: %s", recovery->dir, status_text(status))) &&
        recovery_run(recovery, error) &&
        (!recovery->is_new || FAIL(error, "%s is not a Tamis data directory", recovery->dir));
    if (is_intact && out != NULL)
        describe(recovery, out);
    attachments_destroy(attachments);
    keyspace_destroy(keyspace);
    return is_intact;
}

bool store_inspect(const char *dir, FILE *out, struct error *error)
{
    return verify(&(struct recovery){.dir = dir}, out, error);
}

/* A subdirectory into which the store's files are set aside. */
struct archive {
    int (*place)(const char *from, const char *to); /* link or rename. */
    struct file_path path;
    int failure; /* An errno. */
};

static void archive_file(void *context, const char *dir, struct file_name name)
{
    struct archive *const archive = context;
    if (name.kind != FILE_TEMPORARY &&
        archive->place(directory_path(dir, name).text,
                       directory_path(archive->path.text, name).text) != 0)
        archive->failure = errno;
}

static enum status fill_archive(struct archive *archive, const char *dir)
{
    enum status status = directory_list(dir, archive_file, archive);
    if (status == STATUS_OK)
        status = directory_sync(archive->path.text);
    if (status == STATUS_OK)
        status = directory_sync(dir);
    return archive->failure != 0 ? status_of_errno(archive->failure) : status;
}

void store_retire(const char *dir, uint64_t fleet_id)
{
    struct archive archive = {rename};
    char *const to = archive.path.text;
    snprintf(to, sizeof archive.path.text, "%s/seeded-%" PRIu64, dir, fleet_id);
    const enum status status =
        mkdir(to, 0750) == 0 ? fill_archive(&archive, dir) : status_of_errno(errno);
    if (status == STATUS_OK)
        log_message(LOG_NOTICE, "moved the files that seeded the fleet to %s", to);
    else
        log_message(LOG_WARNING,
                    "cannot move the files that seeded the fleet to %s: %s; remove them before "
                    "this node next starts",
                    to, status_text(status));
}

static bool keep_damaged_files(const char *dir, struct archive *archive, struct error *error)
{
    snprintf(archive->path.text, sizeof archive->path.text, "%s/damaged-XXXXXX", dir);
    const enum status status =
        mkdtemp(archive->path.text) != NULL ? fill_archive(archive, dir) : status_of_errno(errno);
    return status == STATUS_OK ||
           FAIL(error, "cannot set the files of %s aside: %s", dir, status_text(status));
}

static bool salvage(struct store *store, FILE *out, struct error *error)
{
    struct keyspace *const keyspace = store->keyspace;
    struct recovery recovery = {
        store->dir, keyspace,
        attachment_codec_of(store->attachments, keyspace_budget(keyspace), ATTACHMENTS_SALVAGE)};
    const bool is_whole = recovery_run(&recovery, error);
    struct archive archive = {link};
    if ((!is_whole && !recovery.is_salvageable) || !keep_damaged_files(store->dir, &archive, error))
        return false;
    store->manifest = recovery.manifest;
    keyspace_set_default_seed(keyspace, recovery.manifest.seed);
    if (!snapshot_take(store, NULL, error))
        return false;

    struct actor actor = {.keyspace = keyspace};
    keyspace_enter(&actor);
    fprintf(out, "Kept %" PRIu64 " filters. The old files are in %s.\n", keyspace_n_keys(&actor),
            archive.path.text);
    keyspace_leave(&actor);
    if (recovery.codec.n_dropped > 0)
        fputs("An Xor filter lost its kept hashes, and cannot be rebuilt before its next load.\n",
              out);
    if (!is_whole)
        fputs("The writes after the fault are lost, so a filter may answer \"no\" for items that "
              "were added to it: add them again from their source.\n",
              out);
    return true;
}

/* A directory that is intact, cannot be listed or is no data directory is left alone. */
bool store_repair(const char *dir, FILE *out, struct error *error)
{
    struct recovery recovery = {.dir = dir};
    if (verify(&recovery, NULL, error)) {
        fprintf(out, "%s is sound, and was left as it is.\n", dir);
        return true;
    }
    if (recovery.codec.attachments == NULL || recovery.is_new)
        return false;
    struct keyspace *const keyspace = keyspace_create(NULL);
    if (keyspace == NULL)
        return FAIL(error, "not enough memory");
    struct store *store = NULL;
    const bool repaired = store_open(dir, keyspace, &store, error) && salvage(store, out, error);
    store_close(store);
    keyspace_destroy(keyspace);
    return repaired;
}
