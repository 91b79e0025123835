#include "server/builds/preload.h"

#include <errno.h>
#include <stdlib.h>

#include "server/builds/build.h"
#include "server/builds/contents.h"
#include "server/builds/receipt.h"
#include "server/builds/state.h"
#include "server/store/store.h"
#include "server/util/clock.h"
#include "server/util/log.h"
#include "server/util/thread.h"

enum { POLL_MS = 500, RETRY_MS = 10000 };

struct watch {
    struct bytes key;
    const char *path;
    struct stat seen;  /* At the last poll. Like the next, zeroed for a path that names nothing. */
    struct stat tried; /* At the last attempt, whatever came of it. */
    uint64_t retry_ms; /* After a failure that was not the file's fault; otherwise 0. */
    bool has_checksum; /* Of the file that the key's filter came from. */
    uint64_t checksum;
};

struct preload {
    struct builds *builds;
    struct store *store;
    struct ticker *ticker;
    char *pairs; /* A copy of the setting, cut up into the keys and paths. */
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

static enum status put_filter(struct actor *actor, struct bytes key, const struct input_file *file,
                              struct problem *problem)
{
    struct change change = {.type = CHANGE_PUT, .flags = CHANGE_REPLACE, .key = key};
    enum status status = contents_read_filter(file, actor->keyspace, &change.filter, problem);
    if (status != STATUS_OK)
        return status;
    actor_enter(actor);
    status = keyspace_commit(actor, &change, NULL);
    if (status != STATUS_OK)
        load_explain(status, problem);
    actor_leave(actor);
    filter_release(change.filter);
    return status;
}

/* Takes the file over. */
static enum status load_list(struct builds *builds, struct actor *actor, struct bytes key,
                             struct input_file *file, struct problem *problem)
{
    struct load *load = NULL;
    struct build_result result;
    actor_enter(actor);
    enum status status = load_open(builds, actor, key, false, &load, &result.problem);
    if (status == STATUS_OK) {
        load->file = *file;
        *file = (struct input_file){0};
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
        !receipt_write(dir, watch->key, watch->checksum, &problem))
        log_message(LOG_WARNING, "preload of %s will be repeated at the next start: %s",
                    printable(watch->key).text, problem.text);
}

/* There is no receipt while it is unsure which file a restart would find loaded. */
static enum status replace(const struct preload *preload, struct watch *watch,
                           struct input_file *file, struct contents contents,
                           struct problem *problem)
{
    struct builds *const builds = preload->builds;
    const char *const dir = builds->settings->dir;
    if (dir[0] != '\0' && !receipt_remove(dir, watch->key))
        return load_explain(STATUS_IO, problem);
    struct actor actor = {.keyspace = builds->keyspace, .may_block = true};
    const enum status status = contents.is_filter
                                   ? put_filter(&actor, watch->key, file, problem)
                                   : load_list(builds, &actor, watch->key, file, problem);
    if (status == STATUS_OK || status == STATUS_UNCERTAIN) {
        watch->has_checksum = status == STATUS_OK;
        watch->checksum = contents.checksum;
    }
    leave_receipt(preload, watch);
    if (status == STATUS_OK) {
        builds->n_preloads++;
        log_message(LOG_NOTICE, "preloaded %s from %s", printable(watch->key).text, watch->path);
    }
    return status;
}

static enum status load_if_new(const struct preload *preload, struct watch *watch,
                               struct problem *problem)
{
    struct builds *const builds = preload->builds;
    struct input_file file;
    watch->tried = look_at(watch->path);
    if (!input_file_open(watch->path, &file, problem))
        return STATUS_IO;
    watch->tried = file.as_opened;
    struct contents contents;
    enum status status = contents_identify(&file, &builds->keyspace->stopping, &contents, problem);
    if (status == STATUS_OK && (!watch->has_checksum || watch->checksum != contents.checksum ||
                                !has_filter(builds->keyspace, watch->key)))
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
    problem_set(problem, "preload of %s failed: %s", printable(watch->key).text, problem->text);
    const bool has_old = has_filter(builds->keyspace, watch->key);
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
        const struct stat now = look_at(watch->path);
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

static struct preload *create(struct builds *builds, struct store *store)
{
    const char *const setting = builds->settings->preload;
    size_t n_pairs = 1;
    for (const char *c = setting; *c != '\0'; c++)
        n_pairs += *c == ',';
    struct preload *const preload = calloc(1, sizeof *preload + n_pairs * sizeof(struct watch));
    if (preload == NULL)
        return NULL;
    preload->builds = builds;
    preload->store = store;
    preload->pairs = strdup(setting);
    if (preload->pairs == NULL) {
        free(preload);
        return NULL;
    }
    for (char *rest = preload->pairs; rest != NULL;) {
        char *path = strsep(&rest, ",");
        const struct bytes key = bytes_of(strsep(&path, "="));
        preload->watches[preload->n_watches++] = (struct watch){.key = key, .path = path};
    }
    return preload;
}

static bool check_keys(const struct preload *preload, struct problem *problem)
{
    for (size_t i = 0; i < preload->n_watches; i++) {
        const struct bytes key = preload->watches[i].key;
        if (key.size > MAX_KEY_SIZE)
            return FAIL(problem, "a key to preload may be at most %d bytes long", MAX_KEY_SIZE);
        for (size_t j = 0; j < i; j++) {
            if (bytes_equal(key, preload->watches[j].key))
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
        watch->has_checksum = dir[0] != '\0' && receipt_read(dir, watch->key, &watch->checksum);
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
    struct preload *const preload = create(builds, store);
    if (preload == NULL)
        return FAIL(problem, "not enough memory");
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
    free(preload->pairs);
    free(preload);
}
