#include "server/keyspace/keyspace.h"

#include <assert.h>
#include <stdlib.h>
#include <time.h>

#include "server/keyspace/huge_pages.h"
#include "server/keyspace/lazy_free.h"
#include "server/keyspace/listing.h"
#include "server/keyspace/state.h"
#include "server/util/clock.h"

enum { MAX_FREE_THREADS = 4, TICK_REST_NS = 100 * 1000 };
enum { BY_CLOCK = 0 }; /* In place of a log's time. */

struct keyspace *keyspace_create(struct job_queue *promotions)
{
    struct keyspace *const keyspace = malloc(sizeof *keyspace);
    if (keyspace == NULL)
        return NULL;
    *keyspace = (struct keyspace){.gate = GATE_INITIALIZER,
                                  .budget = {.limit = BUDGET_UNLIMITED,
                                             .await_refunds = lazy_free_await,
                                             .wake = lazy_free_wake},
                                  .frees = {.max_running = MAX_FREE_THREADS},
                                  .promotions = promotions,
                                  .promoter = {promote_to_huge_pages}};
    keyspace->catalog = catalog_create(&keyspace->budget);
    if (keyspace->catalog != NULL)
        return keyspace;
    keyspace_destroy(keyspace);
    return NULL;
}

void keyspace_destroy(struct keyspace *keyspace)
{
    if (keyspace == NULL)
        return;
    if (keyspace->promotions != NULL)
        job_queue_drain(keyspace->promotions);
    job_queue_drain(&keyspace->frees);
    catalog_destroy(keyspace->catalog);
    free(keyspace);
}

void keyspace_subscribe(struct keyspace *keyspace, struct subscriber *subscriber)
{
    gate_pause(&keyspace->gate);
    subscriber->next = keyspace->subscribers;
    keyspace->subscribers = subscriber;
    gate_resume(&keyspace->gate);
}

void keyspace_unsubscribe(struct keyspace *keyspace, struct subscriber *subscriber)
{
    gate_pause(&keyspace->gate);
    struct subscriber **link = &keyspace->subscribers;
    while (*link != subscriber)
        link = &(*link)->next;
    *link = subscriber->next;
    gate_resume(&keyspace->gate);
}

void keyspace_set_recorder(struct keyspace *keyspace, struct recorder *recorder)
{
    if (keyspace->recorder != NULL)
        keyspace_unsubscribe(keyspace, &keyspace->recorder->subscriber);
    if (recorder != NULL)
        keyspace_subscribe(keyspace, &recorder->subscriber);
    gate_pause(&keyspace->gate);
    keyspace->recorder = recorder;
    gate_resume(&keyspace->gate);
}

void keyspace_set_sequencer(struct keyspace *keyspace, struct sequencer *sequencer)
{
    keyspace->sequencer = sequencer;
}

void keyspace_set_default_seed(struct keyspace *keyspace, uint64_t seed)
{
    gate_pause(&keyspace->gate);
    keyspace->default_seed = seed;
    gate_resume(&keyspace->gate);
}

struct recorder *keyspace_recorder(const struct keyspace *keyspace)
{
    return keyspace->recorder;
}

uint64_t keyspace_n_expired(const struct keyspace *keyspace)
{
    return keyspace->n_expired;
}

uint64_t keyspace_fresh_bytes(const struct keyspace *keyspace)
{
    return keyspace->fresh_bytes;
}

static enum status read_entries(struct catalog *catalog, struct budget *budget, entry_reader *read,
                                void *context)
{
    for (;;) {
        struct entry *entry = NULL;
        enum status status = read(context, &entry);
        if (status == STATUS_OK && entry != NULL && catalog_find(catalog, entry_key(entry)) != NULL)
            status = STATUS_CORRUPT;
        if (status == STATUS_OK && entry != NULL && !catalog_reserve(catalog))
            status = STATUS_NOMEM;
        if (status != STATUS_OK || entry == NULL) {
            entry_destroy(budget, entry);
            return status;
        }
        catalog_insert(catalog, entry);
    }
}

enum status keyspace_replace(struct keyspace *keyspace, uint64_t default_seed,
                             enum suspicion suspicion, entry_reader *read, void *context)
{
    struct catalog *catalog = catalog_create(&keyspace->budget);
    if (catalog == NULL)
        return STATUS_NOMEM;
    const enum status status =
        read != NULL ? read_entries(catalog, &keyspace->budget, read, context) : STATUS_OK;
    if (status == STATUS_OK) {
        gate_pause(&keyspace->gate);
        catalog = listings_replace_catalog(keyspace, catalog);
        keyspace->default_seed = default_seed;
        keyspace->suspicion = suspicion;
        gate_resume(&keyspace->gate);
    }
    catalog_destroy(catalog);
    return status;
}

void keyspace_observe_loads(struct keyspace *keyspace, struct load_observer *observer)
{
    keyspace->load_observer = observer;
}

struct budget *keyspace_budget(struct keyspace *keyspace)
{
    return &keyspace->budget;
}

void keyspace_stop(struct keyspace *keyspace)
{
    keyspace->stopping = true;
}

bool keyspace_is_stopping(const struct keyspace *keyspace)
{
    return keyspace->stopping;
}

const _Atomic bool *keyspace_stop_flag(const struct keyspace *keyspace)
{
    return &keyspace->stopping;
}

void keyspace_trust_until(struct keyspace *keyspace, uint64_t steady_ms)
{
    trust_until(&keyspace->trust, steady_ms);
}

enum suspicion keyspace_suspicion(const struct keyspace *keyspace)
{
    return keyspace->suspicion;
}

enum readiness keyspace_readiness(const struct keyspace *keyspace)
{
    return trust_readiness(&keyspace->trust, clock_wall_ms());
}

/* The change takes the time of its pause, since others may see its key expire until then. */
static enum status commit_in_pause(struct actor *actor, struct change *change,
                                   struct change_result *result)
{
    keyspace_pause(actor);
    change->now_ms = actor->now_ms;
    const enum status status = change_apply(actor, change, result);
    keyspace_resume(actor);
    return status;
}

/* The slow part, writing the filter out, is done before the pause and outside the gate. */
static enum status commit_with_attachment(struct actor *actor, struct recorder *recorder,
                                          struct change *change, struct change_result *result)
{
    assert(actor->may_block);
    struct buffer attachment = {0};
    keyspace_leave(actor);
    enum status status = recorder->pack(recorder, change, &attachment);
    if (status == STATUS_OK) {
        change->attachment = buffer_bytes(&attachment);
        status = commit_in_pause(actor, change, result);
        recorder->unpack(recorder, change->attachment, status == STATUS_OK);
    }
    buffer_fini(&attachment);
    keyspace_enter(actor);
    return status;
}

enum status keyspace_commit(struct actor *actor, const struct change *change,
                            struct change_result *result)
{
    const bool is_outside = !actor->is_inside;
    if (is_outside)
        keyspace_enter(actor);
    const struct keyspace *const keyspace = actor->keyspace;
    struct change timed = *change;
    timed.now_ms = actor->now_ms;
    struct sequencer *const sequencer = keyspace->sequencer;
    enum status status = STATUS_OK;
    if (sequencer != NULL)
        status = sequencer->commit(sequencer, actor, &timed, result);
    else if (change->filter != NULL && keyspace->recorder != NULL)
        status = commit_with_attachment(actor, keyspace->recorder, &timed, result);
    else if (change->type != CHANGE_WRITE)
        status = commit_in_pause(actor, &timed, result);
    else
        status = change_apply(actor, &timed, result);
    /* A recorder's refusal promises nothing, and must not wait for the disk that caused it. */
    actor->committed |= !status_is_io(status);
    if (is_outside)
        keyspace_leave(actor);
    return status;
}

/* Makes up to `max_ticks` ticks. It also ends after a millisecond, since a large window's turn
 * costs far more than an expiry. Returns false once nothing is due, or a tick has failed. */
static bool tick_some(struct actor *actor, uint64_t log_time_ms, uint64_t max_ticks,
                      enum status *status)
{
    const struct keyspace *const keyspace = actor->keyspace;
    const bool by_clock = log_time_ms == BY_CLOCK;
    for (uint64_t i = 0; i < max_ticks && (i == 0 || clock_wall_ms() == actor->now_ms); i++) {
        const struct entry *const entry = catalog_next_due(keyspace->catalog);
        if (entry == NULL || !entry_is_due(entry, by_clock ? actor->now_ms : log_time_ms) ||
            (by_clock && (actor->readiness != READINESS_READY || keyspace->stopping)))
            return false;
        char key[MAX_KEY_SIZE]; /* The entry's own copy may go while the change still needs it. */
        memcpy(key, entry->key, entry->key_size);
        const struct change tick = {
            .type = CHANGE_TICK, .key = {key, entry->key_size}, .now_ms = log_time_ms};
        *status = by_clock ? keyspace_commit(actor, &tick, NULL) : change_apply(actor, &tick, NULL);
        if (*status != STATUS_OK)
            return false;
    }
    return true;
}

/* It rests between pauses, or every other thread would wait for a pause before each of its slices.
 */
enum status keyspace_advance_time(struct actor *actor, uint64_t log_time_ms)
{
    enum status status = STATUS_OK;
    for (uint64_t n_new = 0; tick_some(actor, log_time_ms, TICKS_PER_PAUSE + n_new, &status);) {
        const uint64_t n_before = keyspace_n_expiring(actor);
        keyspace_leave(actor);
        nanosleep(&(struct timespec){.tv_nsec = TICK_REST_NS}, NULL);
        keyspace_enter(actor);
        n_new = max_u64(keyspace_n_expiring(actor), n_before) - n_before;
    }
    return status;
}

bool keyspace_tick(struct keyspace *keyspace, uint64_t soon_ms)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    keyspace_enter(&actor);
    const enum status status = keyspace_advance_time(&actor, BY_CLOCK);
    (void)status; /* The next call tries a failed tick again. */
    const struct entry *const next = catalog_next_due(keyspace->catalog);
    const bool is_due_soon = next != NULL && entry_is_due(next, actor.now_ms + soon_ms);
    keyspace_leave(&actor);
    return is_due_soon;
}
