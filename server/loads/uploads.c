/* An upload stays idle while items are appended, so the registry's mutex guards its hashes too.
 * Items are hashed outside the mutex, which leaves a few nanoseconds each within. */
#include "server/loads/uploads.h"

#include <inttypes.h>

#include "server/util/clock.h"
#include "server/util/log.h"

enum { MAX_UPLOADS = 1024, MAX_NAME_SIZE = 128, APPEND_BATCH = 8192 };

/* Finds an upload that is being opened (PHASE_TAKEN) or that is open (PHASE_IDLE), but not one that
 * is over and waits for the sweep. The mutex is held. */
static struct load *find(const struct loads *loads, const struct actor *actor, struct upload_id id,
                         enum load_phase phase)
{
    struct load *load = NULL;
    while ((load = registry_next(loads, load, LOAD_UPLOAD)) != NULL) {
        if (load->phase == phase && bytes_equal(load->name, id.name) &&
            bytes_equal(load->key, id.key) &&
            (phase == PHASE_TAKEN || (!load->lacks_items && load_entry(load, actor) != NULL)))
            break;
    }
    return load;
}

static bool fail_not_open(struct upload_id id, struct error *error)
{
    return FAIL_AS(error, STATUS_CANCELLED,
                   "no upload %s is open on this key; one ends when it is loaded, aborted or idle "
                   "for xf-upload-timeout, when the key is deleted or replaced, when a load "
                   "that began later is published, and when the fleet loses writes",
                   printable(id.name).text);
}

static void end_upload(struct load *load, struct actor *actor, enum status cause)
{
    struct error error;
    if (cause == STATUS_CANCELLED)
        error_set(&error, cause, "upload %s was cancelled", printable(load->name).text);
    else if (cause == STATUS_EXPIRED)
        error_set(&error, cause,
                  "upload %s lapsed after %" PRIu64 " idle seconds, with %" PRIu64 " items",
                  printable(load->name).text, (uint64_t)load->loads->settings->xf_upload_timeout_s,
                  hash_list_count(load->hashes));
    else
        load_succeeded(cause, &error);
    load_abandon(load, actor, &error);
}

/* Makes the load an upload, if its name is free and there is room. The mutex is held. */
static bool admit(struct load *load, const struct actor *actor, struct upload_id id,
                  struct error *error)
{
    const struct loads *const loads = load->loads;
    if (find(loads, actor, id, PHASE_IDLE) != NULL || find(loads, actor, id, PHASE_TAKEN) != NULL)
        return FAIL(error, "upload %s is already open on this key", printable(id.name).text);
    if (registry_count(loads, LOAD_UPLOAD, NULL) >= MAX_UPLOADS)
        return FAIL(error, "at most %d uploads may be open", MAX_UPLOADS);
    if (keyspace_is_stopping(actor->keyspace))
        return FAIL(error, "the server is stopping");
    load->type = LOAD_UPLOAD;
    load->end = end_upload;
    return true;
}

bool uploads_begin(struct loads *loads, struct actor *actor, struct upload_id id, bool keeps_adds,
                   struct error *error)
{
    if (id.name.size > MAX_NAME_SIZE)
        return FAIL(error, "an upload's name may be at most %d bytes long", MAX_NAME_SIZE);
    struct load *const load = registry_add(loads, id.key, id.name);
    if (load == NULL)
        return load_succeeded(STATUS_NOMEM, error);
    load->keeps_adds = keeps_adds;
    pthread_mutex_lock(&loads->mutex);
    const bool is_admitted = admit(load, actor, id, error);
    pthread_mutex_unlock(&loads->mutex);
    if (!is_admitted)
        registry_end(load, actor);
    if (!is_admitted || !load_open(load, actor, error))
        return false;
    registry_set_phase(load, PHASE_IDLE);
    return true;
}

/* The progress of one XF.APPEND. */
struct append {
    struct upload_id id;
    bool has_begun;
    uint64_t token; /* Once it has begun: the name may come to mean another upload. */
    uint64_t n_received;
};

/* A filter keeps its seed for as long as a load is open on it. */
static enum status append_batch(struct loads *loads, struct actor *actor, struct append *append,
                                const struct bytes *items, size_t n_items)
{
    const struct entry *const entry = keyspace_find_any(actor, append->id.key);
    if (entry == NULL || entry->filter == NULL)
        return STATUS_CANCELLED;
    uint64_t hashes[APPEND_BATCH];
    const uint64_t seed = entry->filter->seed;
    keyspace_leave(actor);
    hash_xxh3.hash(seed, items, n_items, hashes);
    keyspace_enter(actor);

    enum status status = STATUS_CANCELLED;
    pthread_mutex_lock(&loads->mutex);
    struct load *const load = find(loads, actor, append->id, PHASE_IDLE);
    if (load != NULL && load->spec.seed == seed &&
        (!append->has_begun || load->token == append->token)) {
        status = load_add_hashed(load, items, hashes, n_items);
        load->lacks_items = status != STATUS_OK && append->has_begun;
        load->active_ms = clock_steady_ms();
        *append = (struct append){append->id, true, load->token, hash_list_count(load->hashes)};
    }
    pthread_mutex_unlock(&loads->mutex);
    return status;
}

bool uploads_append(struct loads *loads, struct actor *actor, struct upload_id id,
                    const struct bytes *items, size_t n_items, uint64_t *n_received,
                    struct error *error)
{
    struct append append = {.id = id};
    enum status status = STATUS_OK;
    for (size_t done = 0; done < n_items && status == STATUS_OK; done += APPEND_BATCH)
        status = append_batch(loads, actor, &append, items + done,
                              min_u64(n_items - done, APPEND_BATCH));
    *n_received = append.n_received;
    return status == STATUS_CANCELLED ? fail_not_open(id, error) : load_succeeded(status, error);
}

struct load *uploads_take(struct loads *loads, const struct actor *actor, struct upload_id id,
                          uint64_t n_items, struct error *error)
{
    pthread_mutex_lock(&loads->mutex);
    struct load *load = find(loads, actor, id, PHASE_IDLE);
    if (load == NULL) {
        fail_not_open(id, error);
    } else if (hash_list_count(load->hashes) == n_items) {
        registry_take(load);
    } else {
        error_set(error, STATUS_DECLINED,
                  "upload %s has received %" PRIu64 " items, not %" PRIu64 "%s",
                  printable(id.name).text, hash_list_count(load->hashes), n_items,
                  n_items == 0 ? "; to load them, say UPLOAD" : "; it is still open");
        load = NULL;
    }
    pthread_mutex_unlock(&loads->mutex);
    return load;
}

bool uploads_abort(struct loads *loads, struct actor *actor, struct upload_id id,
                   const struct bytes *failure)
{
    pthread_mutex_lock(&loads->mutex);
    struct load *const load = find(loads, actor, id, PHASE_IDLE);
    if (load != NULL)
        registry_take(load);
    pthread_mutex_unlock(&loads->mutex);
    if (load == NULL)
        return false;
    struct error error;
    if (failure != NULL)
        error_set(&error, STATUS_DECLINED, "its source failed: %s", printable(*failure).text);
    else
        error_set(&error, STATUS_CANCELLED, "upload %s was aborted", printable(id.name).text);
    load_abandon(load, actor, &error);
    return true;
}
