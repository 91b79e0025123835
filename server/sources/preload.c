#include "server/sources/preload.h"

#include <stdlib.h>

#include "server/config/preloads.h"
#include "server/loads/build.h"
#include "server/sources/contents.h"
#include "server/sources/receipt.h"
#include "server/store/store.h"
#include "server/util/clock.h"
#include "server/util/log.h"

enum { POLL_MS = 500, RETRY_MS = 10000 };

struct watch {
    struct preload_entry entry;
    struct stat seen;  /* At the last poll. Like the next, zeroed for a path that names nothing. */
    struct stat tried; /* At the last attempt, whatever came of it. */
    uint64_t retry_ms; /* After a failure that was not the file's fault; otherwise 0. */
    bool has_checksum; /* Of the file and the options that the key's filter came from. */
    uint64_t checksum;
};

struct preload {
    struct loads *loads;
    struct store *store;
    struct task poller;
    struct preloads setting; /* The entries' strings. */
    size_t n_watches;
    struct watch watches[];
};

static struct stat look_at(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 ? about : (struct stat){0};
}

static bool has_filter(struct keyspace *keyspace, struct bytes key)
{
    struct actor actor = {.keyspace = keyspace};
    keyspace_enter(&actor);
    const bool found = keyspace_find(&actor, key) != NULL;
    keyspace_leave(&actor);
    return found;
}

static bool put_filter(struct keyspace *keyspace, const struct preload_entry *entry,
                       const struct input_file *file, struct error *error)
{
    if (list_options_given(&entry->list) || entry->error_rate > 0)
        return FAIL(error, "%s is a filter, not a list, so only allow-shrink applies to it",
                    printable(bytes_of(entry->path)).text);
    struct change change = {.type = CHANGE_PUT, .flags = CHANGE_REPLACE, .key = entry->key};
    if (!contents_read_filter(file, keyspace, &change.filter, error))
        return false;
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    keyspace_enter(&actor);
    const struct entry *const old = keyspace_find(&actor, entry->key);
    const bool is_put =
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
    file->list = list_options_copy(&entry->list);
    if (file->list == NULL)
        return load_succeeded(STATUS_NOMEM, error);
    struct actor actor = {.keyspace = loads->keyspace, .may_block = true};
    keyspace_enter(&actor);
    struct load *const load = load_begin(loads, &actor, entry->key, false, error);
    if (load != NULL) {
        load->file = *file;
        *file = (struct input_file){0};
        load_configure(load, &actor,
                       &(struct load_options){.error_rate = entry->error_rate,
                                              .refuses_shrink = !entry->allow_shrink});
    }
    const bool is_loaded =
        load != NULL && build_now(load, &actor, &(struct build_result){0}, error);
    keyspace_leave(&actor);
    return is_loaded;
}

/* The store is synced first, so that no receipt describes a filter that a crash could lose. */
static void leave_receipt(const struct preload *preload, const struct watch *watch)
{
    const char *const dir = preload->loads->settings->dir;
    if (dir[0] == '\0' || !watch->has_checksum)
        return;
    struct error error;
    if (!store_sync(preload->store, &error) ||
        !receipt_write(dir, watch->entry.key, watch->checksum, &error))
        log_message(LOG_WARNING, "preload of %s will be repeated at the next start: %s",
                    printable(watch->entry.key).text, error.text);
}

/* There is no receipt while it is unsure which file a restart would find loaded. */
static bool replace(const struct preload *preload, struct watch *watch, struct input_file *file,
                    struct contents contents, struct error *error)
{
    struct loads *const loads = preload->loads;
    const char *const dir = loads->settings->dir;
    if (dir[0] != '\0' && !load_succeeded(receipt_remove(dir, watch->entry.key), error))
        return false;
    const bool is_replaced = contents.is_filter
                                 ? put_filter(loads->keyspace, &watch->entry, file, error)
                                 : load_list(loads, &watch->entry, file, error);
    if (is_replaced || error->status == STATUS_UNCERTAIN) {
        watch->has_checksum = is_replaced;
        watch->checksum = contents.checksum;
    }
    leave_receipt(preload, watch);
    if (is_replaced) {
        loads->n_preloads++;
        log_message(LOG_NOTICE, "preloaded %s from %s", printable(watch->entry.key).text,
                    watch->entry.path);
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
    watch->tried = look_at(watch->entry.path);
    if (!input_file_open(watch->entry.path, &file, error))
        return false;
    watch->tried = file.as_opened;
    struct contents contents = {0};
    bool is_loaded = contents_identify(&file, keyspace_stop_flag(keyspace), &contents, error);
    contents.checksum = mix_in_options(contents.checksum, &watch->entry);
    if (is_loaded && (!watch->has_checksum || watch->checksum != contents.checksum ||
                      !has_filter(keyspace, watch->entry.key)))
        is_loaded = replace(preload, watch, &file, contents, error);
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
    if (load_if_new(preload, watch, error) || keyspace_is_stopping(loads->keyspace))
        return true;
    if (is_transient(error->status) && watch->tried.st_nlink > 0)
        watch->retry_ms = clock_steady_ms() + RETRY_MS;
    error_prefix(error, "preload of %s failed", printable(watch->entry.key).text);
    const bool has_old = has_filter(loads->keyspace, watch->entry.key);
    if (has_old)
        log_message(LOG_WARNING, "%s; the old filter stays", error->text);
    loads->n_failed_preloads++;
    return has_old;
}

/* A file must look the same at two polls running, so that one being written is left to finish. */
static uint64_t poll_files(void *argument)
{
    struct preload *const preload = argument;
    for (size_t i = 0; i < preload->n_watches && !keyspace_is_stopping(preload->loads->keyspace);
         i++) {
        struct watch *const watch = &preload->watches[i];
        const struct stat now = look_at(watch->entry.path);
        const bool is_settled = input_file_same_version(&now, &watch->seen);
        const bool is_due = !input_file_same_version(&now, &watch->tried) ||
                            (watch->retry_ms != 0 && clock_steady_ms() >= watch->retry_ms);
        watch->seen = now;
        struct error error;
        if (is_settled && is_due && !attempt(preload, watch, &error))
            log_message(LOG_WARNING, "%s", error.text);
    }
    return POLL_MS;
}

static struct preload *create(struct loads *loads, struct store *store, struct error *error)
{
    struct preloads setting;
    struct preload *preload = NULL;
    if (preloads_parse(bytes_of(loads->settings->preload), &setting, error)) {
        preload = calloc(1, sizeof *preload + setting.n_entries * sizeof(struct watch));
        if (preload == NULL)
            error_set(error, STATUS_NOMEM, "not enough memory");
    }
    if (preload == NULL) {
        preloads_fini(&setting);
        return NULL;
    }
    preload->loads = loads;
    preload->store = store;
    preload->setting = setting;
    preload->n_watches = setting.n_entries;
    for (size_t i = 0; i < setting.n_entries; i++)
        preload->watches[i].entry = setting.entries[i];
    return preload;
}

static bool check_keys(const struct preload *preload, struct error *error)
{
    for (size_t i = 0; i < preload->n_watches; i++) {
        const struct bytes key = preload->watches[i].entry.key;
        if (key.size > MAX_KEY_SIZE)
            return FAIL(error, "a key to preload may be at most %d bytes long", MAX_KEY_SIZE);
        for (size_t j = 0; j < i; j++) {
            if (bytes_equal(key, preload->watches[j].entry.key))
                return FAIL(error, "preload names %s twice", printable(key).text);
        }
    }
    return true;
}

static bool load_all(struct preload *preload, struct error *error)
{
    struct loads *const loads = preload->loads;
    const char *const dir = loads->settings->dir;
    for (size_t i = 0; i < preload->n_watches; i++) {
        struct watch *const watch = &preload->watches[i];
        watch->has_checksum =
            dir[0] != '\0' && receipt_read(dir, watch->entry.key, &watch->checksum);
        if (!attempt(preload, watch, error))
            return false;
        if (keyspace_is_stopping(loads->keyspace))
            return FAIL(error, "the server is stopping");
    }
    task_start(&preload->poller, poll_files, preload, POLL_MS);
    return true;
}

bool preload_start(struct loads *loads, struct store *store, struct preload **out,
                   struct error *error)
{
    *out = NULL;
    if (loads->settings->preload[0] == '\0')
        return true;
    struct preload *const preload = create(loads, store, error);
    if (preload == NULL)
        return false;
    if (!check_keys(preload, error) || !load_all(preload, error)) {
        preload_stop(preload);
        return false;
    }
    *out = preload;
    return true;
}

void preload_stop(struct preload *preload)
{
    if (preload == NULL)
        return;
    task_stop(&preload->poller);
    preloads_fini(&preload->setting);
    free(preload);
}
