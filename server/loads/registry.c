#include "server/loads/registry.h"

#include "lib/xor/hash_list.h"
#include "server/util/clock.h"
#include "server/util/numbers.h"
#include "server/util/spool.h"

struct load *registry_add(struct loads *loads, struct bytes key, struct bytes name)
{
    struct load *const load =
        budget_alloc(keyspace_budget(loads->keyspace), sizeof *load + key.size + name.size);
    if (load == NULL)
        return NULL;
    load->loads = loads;
    load->token = random_u64();
    load->key = (struct bytes){memcpy(load->storage, key.data, key.size), key.size};
    load->name = (struct bytes){memcpy(load->storage + key.size, name.data, name.size), name.size};
    load->type = LOAD_BUILD;
    pthread_mutex_lock(&loads->mutex);
    list_append(&loads->list, &load->link);
    pthread_mutex_unlock(&loads->mutex);
    return load;
}

struct load *registry_next(const struct loads *loads, const struct load *previous, unsigned types)
{
    struct link *link = previous != NULL ? previous->link.next : loads->list.next;
    while (link != &loads->list && (CONTAINER_OF(link, struct load, link)->type & types) == 0)
        link = link->next;
    return link != &loads->list ? CONTAINER_OF(link, struct load, link) : NULL;
}

uint64_t registry_count(const struct loads *loads, unsigned types, uint64_t *size)
{
    uint64_t count = 0;
    for (const struct load *load = NULL; (load = registry_next(loads, load, types)) != NULL;) {
        count++;
        if (size != NULL)
            *size += load->size;
    }
    return count;
}

void registry_take(struct load *load)
{
    load->phase = PHASE_TAKEN;
    if (load->type == LOAD_UPLOAD)
        load->type = LOAD_BUILD;
}

void registry_set_phase(struct load *load, enum load_phase phase)
{
    struct loads *const loads = load->loads;
    pthread_mutex_lock(&loads->mutex);
    if (phase == PHASE_UNCLOSED)
        registry_take(load);
    load->phase = phase;
    load->active_ms = clock_steady_ms();
    load->is_cancelled = keyspace_is_stopping(loads->keyspace);
    pthread_mutex_unlock(&loads->mutex);
}

const struct entry *load_entry(const struct load *load, const struct actor *actor)
{
    const struct entry *const entry = keyspace_find_any(actor, load->key);
    return entry != NULL && !entry_has_expired(entry, actor->now_ms) &&
                   entry_find_load(entry, load->token) != NULL
               ? entry
               : NULL;
}

/* It comes before the close, for these may be what filled the disk or the memory. */
static void release_data(struct load *load, struct actor *actor)
{
    keyspace_leave(actor);
    hash_list_destroy(load->hashes);
    input_file_close(&load->file);
    spool_release(load->spool);
    spool_release(load->kept);
    load->hashes = NULL;
    load->spool = load->kept = NULL;
    keyspace_enter(actor);
}

static void destroy(struct load *load)
{
    struct loads *const loads = load->loads;
    pthread_mutex_lock(&loads->mutex);
    list_remove(&load->link);
    pthread_mutex_unlock(&loads->mutex);
    budget_free(keyspace_budget(loads->keyspace), load,
                sizeof *load + load->key.size + load->name.size);
}

/* A token left open would keep its filter "building", and its overlay in memory, for good. Once the
 * server is stopping it is left as an orphan, which the next start closes. */
static void close_token(struct load *load, struct actor *actor)
{
    const struct change change = {.type = CHANGE_CLOSE, .key = load->key, .token = load->token};
    const enum status status = keyspace_commit(actor, &change, NULL);
    if (status == STATUS_OK || status == STATUS_CANCELLED || keyspace_is_stopping(actor->keyspace))
        destroy(load);
    else
        registry_set_phase(load, PHASE_UNCLOSED);
}

void registry_end(struct load *load, struct actor *actor)
{
    release_data(load, actor);
    if (load_entry(load, actor) != NULL)
        close_token(load, actor);
    else
        destroy(load);
}

enum status registry_open(struct load *load, struct actor *actor, unsigned flags,
                          const struct filter_spec *spec)
{
    const struct change change = {
        .type = CHANGE_OPEN, .flags = flags, .key = load->key, .token = load->token, .spec = spec};
    const enum status status = keyspace_commit(actor, &change, NULL);
    if (status == STATUS_UNCERTAIN) { /* The fleet may still open the token. */
        release_data(load, actor);
        registry_set_phase(load, PHASE_UNCLOSED);
    } else if (status != STATUS_OK) {
        registry_end(load, actor);
    }
    return status;
}

void registry_cancel_builds(struct loads *loads, const struct actor *actor)
{
    pthread_mutex_lock(&loads->mutex);
    for (struct load *load = NULL; (load = registry_next(loads, load, LOAD_ANY)) != NULL;) {
        if (load->phase == PHASE_BUILDING && (actor == NULL || load_entry(load, actor) == NULL)) {
            load->is_cancelled = true;
            pthread_cond_broadcast(&loads->may_go_ahead);
        }
    }
    pthread_mutex_unlock(&loads->mutex);
}

/* Why an idle load must end, or STATUS_OK if it goes on. */
static enum status cause_to_end(const struct load *load, const struct actor *actor, uint64_t now_ms)
{
    if (keyspace_is_stopping(actor->keyspace) || load_entry(load, actor) == NULL)
        return STATUS_CANCELLED;
    if (load->lacks_items)
        return STATUS_NOMEM;
    const uint64_t timeout_ms = load->loads->settings->xf_upload_timeout_s * 1000;
    return now_ms >= load->active_ms + timeout_ms ? STATUS_EXPIRED : STATUS_OK;
}

/* Returns whether it found a load to deal with. A close that fails again waits for a later sweep.
 */
static bool sweep_one(struct loads *loads, struct actor *actor, unsigned types, uint64_t start_ms)
{
    enum status cause = STATUS_OK;
    struct load *load = NULL;
    pthread_mutex_lock(&loads->mutex);
    while ((load = registry_next(loads, load, types)) != NULL) {
        cause = load->phase == PHASE_IDLE ? cause_to_end(load, actor, start_ms) : STATUS_OK;
        if (cause != STATUS_OK ||
            (load->phase == PHASE_UNCLOSED &&
             (load->active_ms < start_ms || keyspace_is_stopping(actor->keyspace)))) {
            registry_take(load);
            break;
        }
    }
    pthread_mutex_unlock(&loads->mutex);
    if (cause != STATUS_OK)
        load->end(load, actor, cause);
    else if (load != NULL)
        close_token(load, actor);
    return load != NULL;
}

void registry_sweep(struct loads *loads, struct actor *actor, unsigned types)
{
    const uint64_t start_ms = clock_steady_ms();
    while (sweep_one(loads, actor, types, start_ms))
        keyspace_yield(actor);
}

struct buffer registry_tokens(struct loads *loads)
{
    struct buffer tokens = {0};
    pthread_mutex_lock(&loads->mutex);
    for (const struct load *load = NULL; (load = registry_next(loads, load, LOAD_ANY)) != NULL;) {
        if (load->phase != PHASE_UNCLOSED)
            buffer_append(&tokens, &load->token, sizeof load->token);
    }
    pthread_mutex_unlock(&loads->mutex);
    return tokens;
}

void registry_flush(const struct loads *loads)
{
    struct recorder *const recorder = keyspace_recorder(loads->keyspace);
    if (recorder != NULL)
        recorder->flush(recorder);
}
