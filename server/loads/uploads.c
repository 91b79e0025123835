/* The builds' mutex guards every upload, hash list and all. Items are hashed outside it, which
 * leaves a few nanoseconds each within. */
#include "server/loads/uploads.h"

#include <inttypes.h>
#include <stdlib.h>

#include "server/loads/state.h"
#include "server/util/clock.h"
#include "server/util/log.h"

enum { APPEND_BATCH = 8192 };

struct upload {
    struct link link;
    struct load *load;
    uint64_t active_ms;
    bool is_spoiled; /* Memory ran out part-way through an append. */
    size_t name_size;
    char name[MAX_UPLOAD_NAME_SIZE];
};

static struct bytes name_of(const struct upload *upload)
{
    return (struct bytes){upload->name, upload->name_size};
}

/* One that is over but not yet swept away is not found. The mutex is held. */
static struct upload *find(struct builds *builds, const struct actor *actor, struct upload_id id)
{
    for (struct link *link = builds->uploads.next; link != &builds->uploads; link = link->next) {
        struct upload *const upload = CONTAINER_OF(link, struct upload, link);
        if (bytes_equal(name_of(upload), id.name) && bytes_equal(upload->load->key, id.key) &&
            !upload->is_spoiled && load_entry(upload->load, actor) != NULL)
            return upload;
    }
    return NULL;
}

/* The mutex is held. */
static struct load *unwrap(struct builds *builds, struct upload *upload)
{
    struct load *const load = upload->load;
    list_remove(&upload->link);
    builds->n_uploads--;
    free(upload);
    return load;
}

static enum status explain_not_open(struct upload_id id, struct problem *problem)
{
    problem_set(problem,
                "no upload %s is open on this key; one ends when it is loaded, aborted or idle for "
                "xf-upload-timeout, when the key is deleted or replaced, and when a load that "
                "began later is published",
                printable(id.name).text);
    return STATUS_CANCELLED;
}

/* The mutex is held. */
static enum status admit(struct builds *builds, const struct actor *actor, struct upload_id id,
                         struct problem *problem)
{
    if (id.name.size > MAX_UPLOAD_NAME_SIZE)
        problem_set(problem, "an upload's name may be at most %d bytes long", MAX_UPLOAD_NAME_SIZE);
    else if (find(builds, actor, id) != NULL)
        problem_set(problem, "upload %s is already open on this key", printable(id.name).text);
    else if (builds->n_uploads >= MAX_UPLOADS)
        problem_set(problem, "at most %d uploads may be open", MAX_UPLOADS);
    else if (builds->pool == NULL)
        problem_set(problem, "the server is stopping");
    else
        return STATUS_OK;
    return STATUS_DECLINED;
}

static enum status enlist(struct load *load, const struct actor *actor, struct upload_id id,
                          struct problem *problem)
{
    struct upload *const upload = malloc(sizeof *upload);
    if (upload == NULL)
        return load_explain(STATUS_NOMEM, problem);
    *upload =
        (struct upload){.load = load, .active_ms = clock_steady_ms(), .name_size = id.name.size};
    memcpy(upload->name, id.name.data, id.name.size);

    struct builds *const builds = load->builds;
    pthread_mutex_lock(&builds->mutex);
    const enum status status = admit(builds, actor, id, problem);
    if (status == STATUS_OK) {
        list_append(&builds->uploads, &upload->link);
        builds->n_uploads++;
    } else {
        free(upload);
    }
    pthread_mutex_unlock(&builds->mutex);
    return status;
}

/* Others may run while the load opens, so the upload is admitted both before and after. */
enum status uploads_begin(struct builds *builds, struct actor *actor, struct upload_id id,
                          struct problem *problem)
{
    pthread_mutex_lock(&builds->mutex);
    enum status status = admit(builds, actor, id, problem);
    pthread_mutex_unlock(&builds->mutex);
    struct load *load = NULL;
    if (status == STATUS_OK)
        status = load_open(builds, actor, id.key, false, &load, problem);
    if (status != STATUS_OK)
        return status;
    status = enlist(load, actor, id, problem);
    if (status != STATUS_OK)
        load_abandon(load, actor, STATUS_CANCELLED, problem);
    return status;
}

/* One XF.APPEND, on its way. */
struct append {
    struct upload_id id;
    bool has_begun;
    uint64_t token; /* Once it has begun: the name may come to mean another upload. */
    uint64_t n_received;
};

/* A filter keeps its seed for as long as a load is open on it. */
static enum status append_batch(struct builds *builds, struct actor *actor, struct append *append,
                                const struct bytes *items, size_t n_items)
{
    const struct entry *const entry = catalog_find(actor->keyspace->catalog, append->id.key);
    if (entry == NULL || entry->filter == NULL)
        return STATUS_CANCELLED;
    uint64_t hashes[APPEND_BATCH];
    const uint64_t seed = entry->filter->seed;
    actor_leave(actor);
    hash_xxh3.hash(seed, items, n_items, hashes);
    actor_enter(actor);

    enum status status = STATUS_CANCELLED;
    pthread_mutex_lock(&builds->mutex);
    struct upload *const upload = find(builds, actor, append->id);
    if (upload != NULL && upload->load->spec.seed == seed &&
        (!append->has_begun || upload->load->token == append->token)) {
        status = load_add_hashed(upload->load, items, hashes, n_items);
        upload->is_spoiled = status != STATUS_OK && append->has_begun;
        upload->active_ms = clock_steady_ms();
        append->has_begun = true;
        append->token = upload->load->token;
        append->n_received = hash_list_count(upload->load->hash_list);
    }
    pthread_mutex_unlock(&builds->mutex);
    return status;
}

enum status uploads_append(struct builds *builds, struct actor *actor, struct upload_id id,
                           const struct bytes *items, size_t n_items, uint64_t *n_received,
                           struct problem *problem)
{
    struct append append = {.id = id};
    for (size_t done = 0; done < n_items; done += APPEND_BATCH) {
        const enum status status = append_batch(builds, actor, &append, items + done,
                                                min_u64(n_items - done, APPEND_BATCH));
        if (status == STATUS_CANCELLED)
            return explain_not_open(id, problem);
        if (status != STATUS_OK)
            return load_explain(status, problem);
    }
    *n_received = append.n_received;
    return STATUS_OK;
}

enum status uploads_take(struct builds *builds, const struct actor *actor, struct upload_id id,
                         uint64_t n_items, struct load **out, struct problem *problem)
{
    enum status status = STATUS_DECLINED;
    pthread_mutex_lock(&builds->mutex);
    struct upload *const upload = find(builds, actor, id);
    if (upload == NULL) {
        status = explain_not_open(id, problem);
    } else if (hash_list_count(upload->load->hash_list) != n_items) {
        problem_set(problem, "upload %s has received %" PRIu64 " items, not %" PRIu64 "%s",
                    printable(id.name).text, hash_list_count(upload->load->hash_list), n_items,
                    n_items == 0 ? "; to load them, say UPLOAD" : "; it is still open");
    } else {
        *out = unwrap(builds, upload);
        status = STATUS_OK;
    }
    pthread_mutex_unlock(&builds->mutex);
    return status;
}

bool uploads_abort(struct builds *builds, struct actor *actor, struct upload_id id)
{
    pthread_mutex_lock(&builds->mutex);
    struct upload *const upload = find(builds, actor, id);
    struct load *const load = upload != NULL ? unwrap(builds, upload) : NULL;
    pthread_mutex_unlock(&builds->mutex);
    if (load == NULL)
        return false;
    struct problem problem;
    problem_set(&problem, "upload %s was aborted", printable(id.name).text);
    load_abandon(load, actor, STATUS_CANCELLED, &problem);
    return true;
}

/* STATUS_OK for an upload that goes on. The mutex is held. */
static enum status judge(const struct builds *builds, const struct actor *actor,
                         const struct upload *upload, uint64_t now_ms, struct problem *problem)
{
    const uint64_t timeout_s = builds->settings->xf_upload_timeout_s;
    if (builds->pool == NULL || load_entry(upload->load, actor) == NULL) {
        problem_set(problem, "upload %s was cancelled", printable(name_of(upload)).text);
        return STATUS_CANCELLED;
    }
    if (upload->is_spoiled)
        return load_explain(STATUS_NOMEM, problem);
    if (now_ms - upload->active_ms < timeout_s * 1000)
        return STATUS_OK;
    problem_set(problem, "upload %s lapsed after %" PRIu64 " idle seconds, with %" PRIu64 " items",
                printable(name_of(upload)).text, timeout_s,
                hash_list_count(upload->load->hash_list));
    return STATUS_TRUNCATED;
}

static bool end_one(struct builds *builds, struct actor *actor)
{
    struct problem problem;
    enum status status = STATUS_OK;
    struct load *load = NULL;
    pthread_mutex_lock(&builds->mutex);
    const uint64_t now_ms = clock_steady_ms();
    for (struct link *link = builds->uploads.next; link != &builds->uploads; link = link->next) {
        struct upload *const upload = CONTAINER_OF(link, struct upload, link);
        status = judge(builds, actor, upload, now_ms, &problem);
        if (status != STATUS_OK) {
            load = unwrap(builds, upload);
            break;
        }
    }
    pthread_mutex_unlock(&builds->mutex);
    if (load != NULL)
        load_abandon(load, actor, status, &problem);
    return load != NULL;
}

void uploads_sweep(struct builds *builds, struct actor *actor)
{
    for (bool more = true; more;) {
        actor_enter(actor);
        more = end_one(builds, actor);
        actor_leave(actor);
    }
}
