#include "server/sources/preload.h"

#include <errno.h>
#include <stdlib.h>

#include "server/config/preloads.h"
#include "server/loads/build.h"
#include "server/loads/state.h"
#include "server/sources/contents.h"
#include "server/sources/receipt.h"
#include "server/store/store.h"
#include "server/util/clock.h"
#include "server/util/log.h"
#include "server/util/thread.h"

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
    struct builds *builds;
    struct store *store;
    struct ticker *ticker;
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
    actor_enter(&actor);
    const bool found = keyspace_find(&actor, key) != NULL;
    actor_leave(&actor);
    return found;
}

static enum status put_filter(struct actor *actor, const struct preload_entry *entry,
                              const struct input_file *file, struct problem *problem)
{
    if (list_options_given(&entry->list) || entry->error_rate > 0) {
        problem_set(problem, "%s is a filter, not a list, so only allow-shrink applies to it",
                    printable(bytes_of(entry->path)).text);
        return STATUS_RANGE;
    }
    struct change change = {.type = CHANGE_PUT, .flags = CHANGE_REPLACE, .key = entry->key};
    enum status status = contents_read_filter(file, actor->keyspace, &change.filter, problem);
    if (status != STATUS_OK)
        return status;
    actor_enter(actor);
    const struct entry *const old = keyspace_find(actor, entry->key);
    if (old != NULL && !entry->allow_shrink)
        status = load_check_shrink(old->filter, filter_describe(change.filter).items, problem);
    if (status == STATUS_OK) {
        status = keyspace_commit(actor, &change, NULL);
        if (status != STATUS_OK)
            load_explain(status, problem);
    }
    actor_leave(actor);
    filter_release(change.filter);
    return status;
}

/* Takes the file over. */
static enum status load_list(struct builds *builds, struct actor *actor,
                             const struct preload_entry *entry, struct input_file *file,
                             struct problem *problem)
{
    file->list = list_options_copy(&entry->list);
    if (file->list == NULL)
        return load_explain(STATUS_NOMEM, problem);
    struct load *load = NULL;
    struct build_result result;
    actor_enter(actor);
    enum status status = load_open(builds, actor, entry->key, false, &load, &result.problem);
    if (status == STATUS_OK) {
        load->file = *file;
        *file = (struct input_file){0};
        load->refuses_shrink = !entry->allow_shrink;
        load_configure(load, actor, &(struct load_options){.error_rate = entry->error_rate});
        status = build_now(load, actor, &result);
    }
    actor_leave(actor);
    if (status != STATUS_OK)
        *problem = result.problem;
    return status;
}

/* A receipt must never vouch for a filter that a crash could take back. */
static void leave_receipt(const struct preload *preload, const struct watch *watch)
{
    const char *const dir = preload->builds->settings->dir;
    if (dir[0] == '\0' || !watch->has_checksum)
        return;
    struct problem problem;
    if (!store_sync(preload->store, &problem) ||
        !receipt_write(dir, watch->entry.key, watch->checksum, &problem))
        log_message(LOG_WARNING, "preload of %s will be repeated at the next start: %s",
                    printable(watch->entry.key).text, problem.text);
}

/* There is no receipt while it is unsure which file a restart would find loaded. */
static enum status replace(const struct preload *preload, struct watch *watch,
                           struct input_file *file, struct contents contents,
                           struct problem *problem)
{
    struct builds *const builds = preload->builds;
    const char *const dir = builds->settings->dir;
    if (dir[0] != '\0' && !receipt_remove(dir, watch->entry.key))
        return load_explain(STATUS_IO, problem);
    struct actor actor = {.keyspace = builds->keyspace, .may_block = true};
    const enum status status = contents.is_filter
                                   ? put_filter(&actor, &watch->entry, file, problem)
                                   : load_list(builds, &actor, &watch->entry, file, problem);
    if (status == STATUS_OK || status == STATUS_UNCERTAIN) {
        watch->has_checksum = status == STATUS_OK;
        watch->checksum = contents.checksum;
    }
    leave_receipt(preload, watch);
    if (status == STATUS_OK) {
        builds->n_preloads++;
        log_message(LOG_NOTICE, "preloaded %s from %s", printable(watch->entry.key).text,
                    watch->entry.path);
    }
    return status;
}

/* The same file under other options is another set, and so must be loaded again. */
static uint64_t mix_in_options(uint64_t checksum, const struct preload_entry *entry)
{
    if (entry->error_rate > 0)
        checksum = hash_bytes(checksum, &entry->error_rate, sizeof entry->error_rate);
    return list_options_given(&entry->list) ? list_options_hash(&entry->list, checksum) : checksum;
}

static enum status load_if_new(const struct preload *preload, struct watch *watch,
                               struct problem *problem)
{
    struct builds *const builds = preload->builds;
    struct input_file file;
    watch->tried = look_at(watch->entry.path);
    if (!input_file_open(watch->entry.path, &file, problem))
        return STATUS_IO;
    watch->tried = file.as_opened;
    struct contents contents = {0};
    enum status status = contents_identify(&file, &builds->keyspace->stopping, &contents, problem);
    contents.checksum = mix_in_options(contents.checksum, &watch->entry);
    if (status == STATUS_OK && (!watch->has_checksum || watch->checksum != contents.checksum ||
                                !has_filter(builds->keyspace, watch->entry.key)))
        status = replace(preload, watch, &file, contents, problem);
    input_file_close(&file);
    return status;
}

/* Returns whether the key has a filter. If not, the caller is left to tell of the problem. */
static bool attempt(const struct preload *preload, struct watch *watch, struct problem *problem)
{
    struct builds *const builds = preload->builds;
    const enum status status = load_if_new(preload, watch, problem);
    const bool may_pass = status == STATUS_NOMEM || status == STATUS_IO || status == STATUS_STALE ||
                          status == STATUS_UNCERTAIN || status == STATUS_LOADING;
    watch->retry_ms = may_pass && watch->tried.st_nlink > 0 ? clock_steady_ms() + RETRY_MS : 0;
    if (status == STATUS_OK || builds->keyspace->stopping)
        return true;
    problem_set(problem, "preload of %s failed: %s", printable(watch->entry.key).text,
                problem->text);
    const bool has_old = has_filter(builds->keyspace, watch->entry.key);
    if (has_old)
        log_message(LOG_WARNING, "%s; the old filter stays", problem->text);
    builds->n_failed_preloads++;
    return has_old;
}

/* A file must look the same at two polls running, so that one being written is left to finish. */
static enum pace poll_files(void *argument)
{
    struct preload *const preload = argument;
    for (size_t i = 0; i < preload->n_watches && !preload->builds->keyspace->stopping; i++) {
        struct watch *const watch = &preload->watches[i];
        const struct stat now = look_at(watch->entry.path);
        const bool is_settled = input_file_same_version(&now, &watch->seen);
        const bool is_due = !input_file_same_version(&now, &watch->tried) ||
                            (watch->retry_ms != 0 && clock_steady_ms() >= watch->retry_ms);
        watch->seen = now;
        struct problem problem;
        if (is_settled && is_due && !attempt(preload, watch, &problem))
            log_message(LOG_WARNING, "%s", problem.text);
    }
    return PACE_USUAL;
}

static struct preload *create(struct builds *builds, struct store *store, struct problem *problem)
{
    struct preloads setting;
    struct preload *preload = NULL;
    if (preloads_parse(bytes_of(builds->settings->preload), &setting, problem)) {
        preload = calloc(1, sizeof *preload + setting.n_entries * sizeof(struct watch));
        if (preload == NULL)
            problem_set(problem, "not enough memory");
    }
    if (preload == NULL) {
        preloads_fini(&setting);
        return NULL;
    }
    preload->builds = builds;
    preload->store = store;
    preload->setting = setting;
    preload->n_watches = setting.n_entries;
    for (size_t i = 0; i < setting.n_entries; i++)
        preload->watches[i].entry = setting.entries[i];
    return preload;
}

static bool check_keys(const struct preload *preload, struct problem *problem)
{
    for (size_t i = 0; i < preload->n_watches; i++) {
        const struct bytes key = preload->watches[i].entry.key;
        if (key.size > MAX_KEY_SIZE)
            return FAIL(problem, "a key to preload may be at most %d bytes long", MAX_KEY_SIZE);
        for (size_t j = 0; j < i; j++) {
            if (bytes_equal(key, preload->watches[j].entry.key))
                return FAIL(problem, "preload names %s twice", printable(key).text);
        }
    }
    return true;
}

static bool load_all(struct preload *preload, struct problem *problem)
{
    struct builds *const builds = preload->builds;
    const char *const dir = builds->settings->dir;
    for (size_t i = 0; i < preload->n_watches; i++) {
        struct watch *const watch = &preload->watches[i];
        watch->has_checksum =
            dir[0] != '\0' && receipt_read(dir, watch->entry.key, &watch->checksum);
        if (!attempt(preload, watch, problem))
            return false;
        if (builds->keyspace->stopping)
            return FAIL(problem, "the server is stopping");
    }
    preload->ticker = ticker_start("tamis-preload", POLL_MS, poll_files, preload);
    return preload->ticker != NULL || FAIL(problem, "cannot start a thread");
}

bool preload_start(struct builds *builds, struct store *store, struct preload **out,
                   struct problem *problem)
{
    *out = NULL;
    if (builds->settings->preload[0] == '\0')
        return true;
    struct preload *const preload = create(builds, store, problem);
    if (preload == NULL)
        return false;
    if (!check_keys(preload, problem) || !load_all(preload, problem)) {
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
    ticker_stop(preload->ticker);
    preloads_fini(&preload->setting);
    free(preload);
}
