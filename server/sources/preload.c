#include "server/sources/preload.h"

#include <stdlib.h>

#include "server/loads/build.h"
#include "server/sources/receipt.h"
#include "server/sources/source.h"
#include "server/store/store.h"
#include "server/util/clock.h"
#include "server/util/log.h"

enum { POLL_MS = 500, RETRY_MS = 10000 };

struct watch {
    struct filter_source *source;
    const struct preload_entry *entry;
    struct stat seen;  /* The file at the last poll, or zeros if there was none. */
    struct stat tried; /* The same at the last attempt to load it, whatever came of that. */
    uint64_t retry_ms; /* When to try again after a transient failure; otherwise 0. */
    bool has_failed;   /* The last attempt did, so a missing filter is no reason for another. */
    bool has_checksum;
    uint64_t checksum; /* It covers the file and the options that the key's filter came from. */
};

struct preload {
    struct loads *loads;
    struct store *store;
    struct task poller;
    struct watch *watches; /* One for each preloaded key. */
    size_t n_watches;
};

static struct stat stat_or_zero(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 ? about : (struct stat){0};
}

static bool was_read(const struct input_file *file, enum status status, struct error *error)
{
    return status == STATUS_OK ||
           FAIL_AS(error, status, "cannot read %s: %s", printable(bytes_of(file->name)).text,
                   status == STATUS_NOMEM ? "not enough memory within 'maxmemory'"
                                          : status_text(status));
}

static bool put_filter(struct keyspace *keyspace, const struct preload_entry *entry,
                       const struct input_file *file, struct error *error)
{
    if (list_options_given(&entry->list) || entry->error_rate > 0)
        return FAIL(error, "%s is a filter, not a list, so only allow-shrink applies to it",
                    printable(bytes_of(entry->path)).text);
    struct change change = {.type = CHANGE_PUT, .flags = CHANGE_REPLACE, .key = entry->key};
    struct file_source source = file_source_of(file->stream, (uint64_t)file->as_opened.st_size);
    const bool is_read =
        was_read(file, capture_read(keyspace, &source.source, &change.filter), error) &&
        input_file_check_unchanged(file, error);
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    keyspace_enter(&actor);
    const struct entry *const old = keyspace_find(&actor, entry->key);
    const bool is_put =
        is_read &&
        (old == NULL || entry->allow_shrink ||
         load_check_shrink(old->filter, filter_describe(change.filter).items, error)) &&
        load_succeeded(keyspace_commit(&actor, &change, NULL), error);
    keyspace_leave(&actor);
    filter_release(change.filter);
    return is_put;
}

/* Takes the file over. */
static bool load_list(struct loads *loads, const struct preload_entry *entry,
                      struct input_file *file, struct error *error)
{
    struct actor actor = {.keyspace = loads->keyspace, .may_block = true};
    keyspace_enter(&actor);
    struct load *const load = load_begin(loads, &actor, entry->key, false, error);
    if (load != NULL) {
        load->file = *file;
        *file = (struct input_file){0};
        load_configure(load, &actor,
                       &(struct load_options){.refuses_shrink = !entry->allow_shrink});
    }
    const bool is_loaded =
        load != NULL && build_now(load, &actor, &(struct build_result){0}, error);
    keyspace_leave(&actor);
    return is_loaded;
}

/* The store is synced first, so that no receipt describes a filter that a crash could lose. */
static void write_receipt(const struct preload *preload, const struct watch *watch)
{
    const char *const dir = preload->loads->settings->dir;
    if (dir[0] == '\0' || !watch->has_checksum)
        return;
    struct error error;
    if (!store_sync(preload->store, &error) ||
        !receipt_write(dir, watch->entry->key, watch->checksum, &error))
        log_message(LOG_WARNING, "preload of %s will be repeated at the next start: %s",
                    printable(watch->entry->key).text, error.text);
}

/* The receipt is removed first, since a crash during the load may leave either filter. */
static bool replace(const struct preload *preload, struct watch *watch, struct input_file *file,
                    bool is_filter, uint64_t checksum, struct error *error)
{
    struct loads *const loads = preload->loads;
    const char *const dir = loads->settings->dir;
    if (dir[0] != '\0' && !load_succeeded(receipt_remove(dir, watch->entry->key), error))
        return false;
    const bool is_replaced = is_filter ? put_filter(loads->keyspace, watch->entry, file, error)
                                       : load_list(loads, watch->entry, file, error);
    if (is_replaced || error->status == STATUS_UNCERTAIN) {
        watch->has_checksum = is_replaced;
        watch->checksum = checksum;
    }
    write_receipt(preload, watch);
    if (is_replaced) {
        watch->source->file_loaded_ms = clock_wall_ms();
        loads->n_preloads++;
        log_message(LOG_NOTICE, "preloaded %s from %s", printable(watch->entry->key).text,
                    watch->entry->path);
    }
    return is_replaced;
}

/* The same file under other options is another set, and so must be loaded again. */
static uint64_t mix_in_options(uint64_t checksum, const struct preload_entry *entry)
{
    if (entry->error_rate > 0)
        checksum = hash_bytes(checksum, &entry->error_rate, sizeof entry->error_rate);
    return list_options_given(&entry->list) ? list_options_hash(&entry->list, checksum) : checksum;
}

static bool load_if_new(const struct preload *preload, struct watch *watch, struct error *error)
{
    struct keyspace *const keyspace = preload->loads->keyspace;
    struct input_file file;
    watch->tried = stat_or_zero(watch->entry->path);
    if (!input_file_open(watch->entry->path, &watch->entry->list, &file, error))
        return false;
    watch->tried = file.as_opened;
    bool is_filter = false;
    uint64_t checksum = 0;
    bool is_loaded = was_read(
        &file, receipt_sum_file(&file, keyspace_stop_flag(keyspace), &is_filter, &checksum), error);
    checksum = mix_in_options(checksum, watch->entry);
    if (is_loaded &&
        (!watch->has_checksum || watch->checksum != checksum || !source_is_loaded(watch->source)))
        is_loaded = replace(preload, watch, &file, is_filter, checksum, error);
    input_file_close(&file);
    return is_loaded;
}

static bool is_transient(enum status status)
{
    return status == STATUS_NOMEM || status_is_io(status) || status == STATUS_STALE ||
           status == STATUS_UNCERTAIN || status == STATUS_LOADING;
}

/* Returns whether the key has a filter. If it has none, the caller must report the error. */
static bool attempt(const struct preload *preload, struct watch *watch, struct error *error)
{
    struct loads *const loads = preload->loads;
    watch->retry_ms = 0;
    watch->has_failed = false;
    const bool is_loaded = load_if_new(preload, watch, error);
    if (is_loaded)
        declared_note_success(watch->source);
    if (is_loaded || keyspace_is_stopping(loads->keyspace))
        return true;
    watch->has_failed = error->status != STATUS_CANCELLED;
    declared_note_failure(watch->source, error);
    if (is_transient(error->status) && watch->tried.st_nlink > 0)
        watch->retry_ms = clock_steady_ms() + RETRY_MS;
    error_prefix(error, "preload of %s failed", printable(watch->entry->key).text);
    const bool has_old = source_is_loaded(watch->source);
    if (has_old)
        log_message(LOG_WARNING, "%s; the old filter stays", error->text);
    loads->n_failed_preloads++;
    return has_old;
}

/* A file must look the same at two polls in a row, so that one being written is left to finish. */
static uint64_t poll_files(void *argument)
{
    struct preload *const preload = argument;
    for (size_t i = 0; i < preload->n_watches && !keyspace_is_stopping(preload->loads->keyspace);
         i++) {
        struct watch *const watch = &preload->watches[i];
        const struct stat now = stat_or_zero(watch->entry->path);
        const bool is_settled = input_file_same_version(&now, &watch->seen);
        const bool is_due = !input_file_same_version(&now, &watch->tried) ||
                            (watch->retry_ms != 0 && clock_steady_ms() >= watch->retry_ms) ||
                            (!watch->has_failed && !source_is_loaded(watch->source));
        watch->seen = now;
        struct error error;
        if (is_settled && is_due && !attempt(preload, watch, &error))
            log_message(LOG_WARNING, "%s", error.text);
    }
    return POLL_MS;
}

static bool load_all(struct preload *preload, struct error *error)
{
    const char *const dir = preload->loads->settings->dir;
    const struct declared *const declared = &preload->loads->declared;
    preload->watches = calloc(declared->n_sources, sizeof *preload->watches);
    if (preload->watches == NULL)
        return succeeded(STATUS_NOMEM, error);
    for (size_t i = 0; i < declared->n_sources; i++) {
        struct filter_source *const source = &declared->sources[i];
        if (source->declaration->kind != SOURCE_FILE)
            continue;
        struct watch *const watch = &preload->watches[preload->n_watches++];
        *watch = (struct watch){source, source->declaration->file};
        watch->has_checksum =
            dir[0] != '\0' && receipt_read(dir, watch->entry->key, &watch->checksum);
        if (!attempt(preload, watch, error)) {
            /* An outage of a fleet's engine must not end the server. The poller tries again. */
            if (error->status != STATUS_STALE && error->status != STATUS_UNCERTAIN)
                return false;
            log_message(LOG_WARNING, "%s", error->text);
        }
        if (keyspace_is_stopping(preload->loads->keyspace))
            return FAIL(error, "the server is stopping");
    }
    task_start(&preload->poller, poll_files, preload, POLL_MS);
    return true;
}

bool preload_start(struct loads *loads, struct store *store, struct preload **out,
                   struct error *error)
{
    if (loads->settings->preload[0] == '\0')
        return true;
    struct preload *const preload = *out = malloc(sizeof *preload);
    if (preload == NULL)
        return succeeded(STATUS_NOMEM, error);
    *preload = (struct preload){loads, store};
    return load_all(preload, error);
}

void preload_stop(struct preload *preload)
{
    if (preload == NULL)
        return;
    task_stop(&preload->poller);
    free(preload->watches);
    free(preload);
}
