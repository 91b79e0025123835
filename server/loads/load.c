#include "server/loads/load.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "server/loads/shrink.h"
#include "server/loads/state.h"
#include "server/util/log.h"
#include "server/util/numbers.h"

#define DEFAULT_ERROR_RATE 0x1p-8

enum status load_explain(enum status status, struct problem *problem)
{
    if (status == STATUS_NOMEM)
        problem_set(problem, "not enough memory for this load within 'maxmemory'");
    else if (status == STATUS_IO)
        problem_set(problem, "the load could not be stored: %s", strerror(errno));
    else if (status == STATUS_CANCELLED)
        problem_set(problem, "the load was cancelled: the key was deleted or replaced, or a load "
                             "that began later was published");
    else
        problem_set(problem, "%s", status_text(status));
    return status;
}

enum status load_check_shrink(const struct filter *old, uint64_t n_new, struct problem *problem)
{
    const uint64_t n_old = filter_describe(old).items;
    if (!shrink_is_suspect(n_old, n_new))
        return STATUS_OK;
    problem_set(problem,
                "the load would shrink the set from %" PRIu64 " items to %" PRIu64
                ", which usually means a failed export; if that is right, say --allow-shrink to "
                "tamis load, or \"allow-shrink yes\" after a preload's path",
                n_old, n_new);
    return STATUS_RANGE;
}

static uint64_t hash_of_key(struct bytes key)
{
    return hash_bytes(0, key.data, key.size);
}

static struct problem *find_first_failure(struct builds *builds, struct bytes key)
{
    const uint64_t key_hash = hash_of_key(key);
    for (size_t i = 0; i < COUNT_OF(builds->first_failures); i++) {
        struct first_failure *const failure = &builds->first_failures[i];
        if (failure->key_hash == key_hash && failure->problem.text[0] != '\0')
            return &failure->problem;
    }
    return NULL;
}

/* A NULL problem only forgets the key's last one. */
static void set_first_failure(struct builds *builds, struct bytes key,
                              const struct problem *problem)
{
    pthread_mutex_lock(&builds->mutex);
    struct problem *const earlier = find_first_failure(builds, key);
    if (earlier != NULL)
        earlier->text[0] = '\0';
    if (problem != NULL)
        builds->first_failures[builds->n_first_failures++ % COUNT_OF(builds->first_failures)] =
            (struct first_failure){hash_of_key(key), *problem};
    pthread_mutex_unlock(&builds->mutex);
}

bool load_first_failure(struct builds *builds, struct bytes key, struct problem *problem)
{
    pthread_mutex_lock(&builds->mutex);
    const struct problem *const found = find_first_failure(builds, key);
    if (found != NULL)
        *problem = *found;
    pthread_mutex_unlock(&builds->mutex);
    return found != NULL;
}

static struct load *create(struct builds *builds, struct bytes key)
{
    struct budget *const budget = &builds->keyspace->budget;
    struct load *const load = budget_alloc(budget, sizeof *load + key.size);
    if (load == NULL)
        return NULL;
    load->builds = builds;
    load->token = random_u64();
    load->key = (struct bytes){memcpy(load->key_data, key.data, key.size), key.size};
    load->hash_list = hash_list_create(budget);
    if (load->hash_list != NULL)
        return load;
    load_destroy(load);
    return NULL;
}

void load_destroy(struct load *load)
{
    if (load == NULL)
        return;
    hash_list_destroy(load->hash_list);
    input_file_close(&load->file);
    budget_free(&load->builds->keyspace->budget, load, sizeof *load + load->key.size);
}

struct entry *load_entry(const struct load *load, const struct actor *actor)
{
    struct entry *const entry = catalog_find(actor->keyspace->catalog, load->key);
    return entry != NULL && !entry_has_expired(entry, actor->now_ms) &&
                   entry_find_load(entry, load->token) != NULL
               ? entry
               : NULL;
}

/* A load left open would keep its filter "building", and its overlay in memory, for good. */
static void defer_close(struct load *load)
{
    struct builds *const builds = load->builds;
    pthread_mutex_lock(&builds->mutex);
    list_append(&builds->unclosed, &load->link);
    pthread_mutex_unlock(&builds->mutex);
}

static enum status commit_open(struct load *load, struct actor *actor)
{
    const struct filter_spec placeholder = {.kind = KIND_XOR,
                                            .seed = actor->keyspace->default_seed,
                                            .error_rate = DEFAULT_ERROR_RATE,
                                            .keep_hashes = true};
    const struct change change = {.type = CHANGE_OPEN,
                                  .flags = load->is_rebuild ? CHANGE_REBUILD : 0,
                                  .key = load->key,
                                  .token = load->token,
                                  .spec = load->is_rebuild ? NULL : &placeholder};
    const enum status status = keyspace_commit(actor, &change, NULL);
    if (status != STATUS_OK)
        return status;
    const struct entry *const entry = load_entry(load, actor);
    if (entry == NULL)
        return STATUS_CANCELLED;
    load->spec = filter_describe(entry->filter).spec;
    return STATUS_OK;
}

enum status load_open(struct builds *builds, struct actor *actor, struct bytes key, bool is_rebuild,
                      struct load **out, struct problem *problem)
{
    struct load *const load = create(builds, key);
    if (load == NULL)
        return load_explain(STATUS_NOMEM, problem);
    load->is_rebuild = is_rebuild;
    const enum status status = commit_open(load, actor);
    if (status == STATUS_OK) {
        set_first_failure(builds, key, NULL);
        *out = load;
        return STATUS_OK;
    }
    if (status == STATUS_RANGE)
        problem_set(problem, "at most %d loads and uploads may be open on one key", MAX_OPEN_LOADS);
    else
        load_explain(status, problem);
    if (status == STATUS_UNCERTAIN)
        defer_close(load);
    else
        load_destroy(load);
    return status;
}

void load_configure(struct load *load, const struct actor *actor,
                    const struct load_options *options)
{
    const struct entry *const entry = load_entry(load, actor);
    if (entry != NULL)
        load->spec = filter_describe(entry->filter).spec;
    if (options->error_rate > 0)
        load->spec.error_rate = options->error_rate;
    if (options->has_layout)
        load->spec.layout = options->layout;
    if (options->has_keep_hashes)
        load->spec.keep_hashes = options->keep_hashes;
}

enum status load_add_hashed(struct load *load, const struct bytes *items, const uint64_t *hashes,
                            size_t n_items)
{
    for (size_t i = 0; i < n_items; i++)
        load->has_empty_item |= items[i].size == 0;
    return hash_list_add(load->hash_list, hashes, n_items);
}

enum status load_add(struct load *load, const struct bytes *items, size_t n_items)
{
    enum status status = STATUS_OK;
    for (size_t done = 0; done < n_items && status == STATUS_OK; done += FILTER_BATCH) {
        uint64_t hashes[FILTER_BATCH];
        const size_t n = min_u64(n_items - done, FILTER_BATCH);
        hash_xxh3.hash(load->spec.seed, items + done, n, hashes);
        status = load_add_hashed(load, items + done, hashes, n);
    }
    return status;
}

static void close_or_defer(struct load *load, struct actor *actor)
{
    const struct change change = {.type = CHANGE_CLOSE, .key = load->key, .token = load->token};
    const enum status status = keyspace_commit(actor, &change, NULL);
    if (status == STATUS_OK || status == STATUS_CANCELLED)
        load_destroy(load);
    else
        defer_close(load);
}

static void record_failure(const struct load *load, struct actor *actor,
                           const struct problem *problem)
{
    actor_pause(actor);
    const struct entry *const entry = load_entry(load, actor);
    if (entry == NULL)
        return;
    struct loads *const loads = entry->loads;
    snprintf(loads->last_error, sizeof loads->last_error, "%.*s", (int)sizeof loads->last_error - 1,
             problem->text);
    loads->last_error_is_rebuilds = load->is_rebuild;
    if (entry->is_placeholder)
        set_first_failure(load->builds, load->key, problem);
}

void load_abandon(struct load *load, struct actor *actor, enum status status,
                  const struct problem *problem)
{
    const bool cancelled = status == STATUS_CANCELLED;
    actor_leave(actor);
    hash_list_destroy(load->hash_list);
    load->hash_list = NULL;
    input_file_close(&load->file);
    if (cancelled)
        load->builds->n_cancelled++;
    else
        load->builds->n_failed++;
    log_message(!cancelled         ? LOG_WARNING
                : load->is_rebuild ? LOG_VERBOSE
                                   : LOG_NOTICE,
                "%s was not %s: %s", printable(load->key).text,
                load->is_rebuild ? "rebuilt" : "loaded", problem->text);

    if (!cancelled)
        record_failure(load, actor, problem);
    actor_yield(actor);
    if (load_entry(load, actor) != NULL)
        close_or_defer(load, actor);
    else
        load_destroy(load);
}

void load_retry_closes(struct builds *builds, struct actor *actor)
{
    struct link unclosed;
    pthread_mutex_lock(&builds->mutex);
    list_take(&unclosed, &builds->unclosed);
    pthread_mutex_unlock(&builds->mutex);
    while (!list_is_empty(&unclosed)) {
        actor_enter(actor);
        close_or_defer(CONTAINER_OF(list_pop(&unclosed), struct load, link), actor);
        actor_leave(actor);
    }
}

void load_flush(const struct keyspace *keyspace)
{
    if (keyspace->recorder != NULL)
        keyspace->recorder->flush(keyspace->recorder);
}
