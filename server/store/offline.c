/* Inspecting and repairing a data directory, each by recovering it into a keyspace of its own. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/store/state.h"
#include "server/util/log.h"
#include "server/util/pool.h"

static struct keyspace *create_keyspace(void)
{
    struct pool *const pool = pool_create(1);
    struct keyspace *const keyspace = pool != NULL ? keyspace_create(pool) : NULL;
    if (keyspace == NULL)
        pool_destroy(pool);
    return keyspace;
}

static void destroy_keyspace(struct keyspace *keyspace)
{
    pool_destroy(keyspace->pool);
    keyspace_destroy(keyspace);
}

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
    const struct catalog *const catalog = recovery->keyspace->catalog;
    fprintf(out, "format version: %d\n", STORE_VERSION);
    fprintf(out, "default seed: %" PRIu64 "\n", recovery->manifest.seed);
    fprintf(out, "snapshot: %" PRIu64 " bytes\n", recovery->snapshot_bytes);
    fprintf(out, "journal: %" PRIu64 " bytes, %" PRIu64 " records%s\n", recovery->journal_bytes,
            recovery->n_records,
            recovery->is_torn ? ", and a torn end that a start will drop" : "");
    fprintf(out, "filters: %" PRIu64 "\n", catalog_counts(catalog).keys);
    catalog_visit_all(catalog, describe_entry, out);
}

/* Leaves the filters in recovery->keyspace. */
static bool verify(struct recovery *recovery, struct problem *problem)
{
    struct attachments *attachments = NULL;
    const enum status status = attachments_create(recovery->dir, &attachments);
    if (status != STATUS_OK)
        return FAIL(problem, "cannot read %s: %s", recovery->dir,
                    status == STATUS_IO ? strerror(errno) : status_text(status));
    recovery->codec =
        attachment_codec_of(attachments, &recovery->keyspace->budget, ATTACHMENTS_INSPECT);
    const bool is_sound = recovery_run(recovery, problem);
    attachments_destroy(attachments);
    return is_sound &&
           (!recovery->is_new || FAIL(problem, "%s is not a Tamis data directory", recovery->dir));
}

bool store_inspect(const char *dir, FILE *out, struct problem *problem)
{
    struct recovery recovery = {dir, create_keyspace()};
    if (recovery.keyspace == NULL)
        return FAIL(problem, "not enough memory");
    const bool is_sound = verify(&recovery, problem);
    if (is_sound)
        describe(&recovery, out);
    destroy_keyspace(recovery.keyspace);
    return is_sound;
}

struct refuge {
    struct file_path path;
    int failure; /* An errno. */
};

static void link_into_refuge(void *context, const char *dir, struct file_name name)
{
    struct refuge *const refuge = context;
    if (name.kind != FILE_TEMPORARY &&
        link(directory_path(dir, name).text, directory_path(refuge->path.text, name).text) != 0)
        refuge->failure = errno;
}

static bool set_aside(const char *dir, struct refuge *refuge, struct problem *problem)
{
    snprintf(refuge->path.text, sizeof refuge->path.text, "%s/damaged-XXXXXX", dir);
    if (mkdtemp(refuge->path.text) == NULL ||
        directory_list(dir, link_into_refuge, refuge) != STATUS_OK ||
        directory_sync(refuge->path.text) != STATUS_OK)
        refuge->failure = errno;
    return refuge->failure == 0 ||
           FAIL(problem, "cannot set the files of %s aside: %s", dir, strerror(refuge->failure));
}

static bool salvage(struct store *store, FILE *out, struct problem *problem)
{
    struct keyspace *const keyspace = store->keyspace;
    struct recovery recovery = {
        store->dir, keyspace,
        attachment_codec_of(store->attachments, &keyspace->budget, ATTACHMENTS_SALVAGE)};
    const bool is_whole = recovery_run(&recovery, problem);
    struct refuge refuge = {0};
    if ((!is_whole && !recovery.is_salvageable) || !set_aside(store->dir, &refuge, problem))
        return false;
    store->manifest = recovery.manifest;
    keyspace->default_seed = recovery.manifest.seed;
    if (!snapshot_take(store, NULL, problem))
        return false;

    fprintf(out, "Kept %" PRIu64 " filters. The old files are in %s.\n",
            catalog_counts(keyspace->catalog).keys, refuge.path.text);
    if (recovery.codec.n_dropped > 0)
        fputs("An Xor filter lost its kept hashes, and cannot be rebuilt before its next load.\n",
              out);
    if (!is_whole)
        fputs("The writes after the fault are lost, so a filter may answer \"no\" for items that "
              "were added to it: add them again from their source.\n",
              out);
    return true;
}

/* A directory that is sound, or is no data directory at all, is left alone. */
static bool needs_repair(const char *dir, FILE *out, bool *is_sound, struct problem *problem)
{
    struct recovery recovery = {dir, create_keyspace()};
    if (recovery.keyspace == NULL)
        return FAIL(problem, "not enough memory");
    *is_sound = verify(&recovery, problem);
    destroy_keyspace(recovery.keyspace);
    if (*is_sound)
        fprintf(out, "%s is sound, and was left as it is.\n", dir);
    return !*is_sound && recovery.codec.attachments != NULL && !recovery.is_new;
}

bool store_repair(const char *dir, FILE *out, struct problem *problem)
{
    bool is_sound = false;
    if (!needs_repair(dir, out, &is_sound, problem))
        return is_sound;
    struct keyspace *const keyspace = create_keyspace();
    if (keyspace == NULL)
        return FAIL(problem, "not enough memory");
    struct store *store = NULL;
    const bool repaired =
        store_open(dir, keyspace, &store, problem) && salvage(store, out, problem);
    store_close(store);
    destroy_keyspace(keyspace);
    return repaired;
}
