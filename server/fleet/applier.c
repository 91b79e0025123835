#include "server/fleet/applier.h"

#include <assert.h>

#include "server/fleet/blob.h"
#include "server/fleet/merged_loads.h"
#include "server/keyspace/dry_run.h"
#include "server/log/replay.h"
#include "server/util/log.h"

/* Fetching a larger filter would keep writers waiting for too long. */
#define MAX_LEASED_FETCH (4 * BLOB_CHUNK_SIZE)

/* One entry, while it is being applied. */
struct application {
    struct replayer replayer;
    struct applier *applier;
    struct engine_connection *connection;
    const struct log_entry *entry;
    struct error *error;
    bool is_merging;
    bool is_overtaken; /* In a merge: the node has applied entries that were appended later. */
    struct batch_reader batch;
    struct proposal *proposal; /* Of the present part, if this node made it and still waits. */
    struct dry_run *dry_run;   /* While a block is judged. */
    struct buffer outcomes;    /* Of the last change. */
    bool has_attachment;
    bool has_begun; /* To change the keyspace. */
};

static struct application *application_of(struct replayer *replayer)
{
    return CONTAINER_OF(replayer, struct application, replayer);
}

void applier_init(struct applier *applier, struct proposals *proposals, struct health *health)
{
    *applier = (struct applier){.keyspace = health->keyspace,
                                .proposals = proposals,
                                .health = health,
                                .is_whole = true,
                                .mutex = PTHREAD_MUTEX_INITIALIZER};
    recent_init(&applier->recent);
}

void applier_fini(struct applier *applier)
{
    recent_clear(&applier->recent);
}

struct entry_id applier_last(struct applier *applier)
{
    pthread_mutex_lock(&applier->mutex);
    const struct entry_id last = applier->last;
    pthread_mutex_unlock(&applier->mutex);
    return last;
}

/* A checkpoint that went on from here would be exact at no entry. */
static void move_to(struct applier *applier, struct entry_id last)
{
    applier->last = last;
    recent_clear(&applier->recent);
    spool_release(tail_stop(&applier->tail));
}

void applier_set_last(struct applier *applier, struct entry_id last)
{
    pthread_mutex_lock(&applier->mutex);
    move_to(applier, last);
    pthread_mutex_unlock(&applier->mutex);
}

void applier_restart(struct applier *applier, struct entry_id base, const struct timeline *engine)
{
    applier_set_last(applier, base);
    applier->is_whole = true;
    applier->timeline = timeline_at_checkpoint(engine, base.position);
}

/* Time passes only here, and for all keys at once, so one entry serves any number that are due. */
static enum status advance_time(struct application *application)
{
    application->has_begun = true;
    const enum status status =
        keyspace_advance_time(&application->replayer.actor, application->entry->time_ms);
    application->applier->time_ms = application->entry->time_ms;
    return status;
}

static bool fetch_from_engine(const struct application *application, struct change *change)
{
    const struct applier *const applier = application->applier;
    struct blob blob = {0};
    if (change->attachment.size == sizeof blob)
        memcpy(&blob, change->attachment.data, sizeof blob);
    if (blob.size > MAX_LEASED_FETCH && applier->health->is_reader) {
        log_message(LOG_NOTICE, "giving up the lease to fetch %s", printable(change->key).text);
        if (!health_give_up_lease(applier->health, application->connection, application->error))
            return false;
    }
    return attachment_fetch(application->connection, change->attachment,
                            keyspace_budget(applier->keyspace), &change->filter,
                            application->error);
}

/* The origin has the filter at hand, and with it the kept hashes that no other node gets. */
static enum status fetch(struct replayer *replayer, struct change *change)
{
    struct application *const application = application_of(replayer);
    application->has_attachment = true;
    if (application->proposal == NULL)
        return fetch_from_engine(application, change) ? STATUS_OK : application->error->status;
    const struct change *const proposed = &application->proposal->writes->change;
    change->filter = filter_retain(proposed->filter);
    change->kept = proposed->kept != NULL ? spool_retain(proposed->kept) : NULL;
    return STATUS_OK;
}

/* A merge makes a conditional add unconditional. Its client may have been told that it stored a
 * copy, and a later delete of either that item or the one it now meets would remove both. */
static enum status apply_at_log_time(struct application *application, const struct change *change,
                                     struct change_result *result)
{
    const size_t most_items = change->effect.n_words;
    if (!buffer_reserve(&application->outcomes, most_items + 1))
        return STATUS_NOMEM;
    result->outcomes = memset(application->outcomes.data, OUTCOME_NO, most_items);
    struct change timed = *change;
    timed.now_ms = application->entry->time_ms;
    if (application->is_merging && timed.effect.op == OP_ADD_NEW)
        timed.effect.op = OP_ADD;
    if (application->is_overtaken && timed.type == CHANGE_EXPIRE && timed.expire_at_ms != 0)
        timed.flags |= CHANGE_IF_LATER;
    const enum status status = change_apply(&application->replayer.actor, &timed, result);
    return memchr(result->outcomes, OUTCOME_NOMEM, most_items) != NULL ? STATUS_NOMEM : status;
}

/* The key that a change may bring items to. */
static struct bytes destination_of(const struct change *change)
{
    return change->type == CHANGE_RENAME ? change->target : change->key;
}

static enum status suspect(struct replayer *replayer, const struct change *change)
{
    const struct change suspicion = {.type = CHANGE_SUSPECT, .key = destination_of(change)};
    return change_apply(&replayer->actor, &suspicion, NULL);
}

static bool brings_filter(const struct change *change)
{
    return change->filter != NULL || change->type == CHANGE_RENAME;
}

/* A key that the change would have created has no filter to mark, so all are marked. That goes for
 * a placeholder too, which is deleted when suspicion cancels its loads. */
static enum status suspect_skipped(struct replayer *replayer, const struct change *change)
{
    const struct entry *const entry = keyspace_find_any(&replayer->actor, destination_of(change));
    if ((change->spec == NULL && !brings_filter(change)) ||
        (entry != NULL && (!entry->is_placeholder || entry->is_declared)))
        return suspect(replayer, change);
    const struct change suspicion = {.type = CHANGE_SUSPECT_ALL, .key = bytes_of("")};
    return change_apply(&replayer->actor, &suspicion, NULL);
}

/* Whether a change that was meant to bring items to a key has failed to. */
static bool has_dropped_items(const struct change *change, enum status status,
                              const struct change_result *result)
{
    if (change->type != CHANGE_WRITE)
        return status != STATUS_OK && brings_filter(change);
    return change->effect.op != OP_DELETE && status != STATUS_MISSING &&
           (status != STATUS_OK ||
            memchr(result->outcomes, OUTCOME_FULL, change->effect.n_words) != NULL);
}

/* Whether a change could undo a later add, or hide the loss of one, if it were applied after it. */
static bool must_keep_its_order(const struct change *change)
{
    return brings_filter(change) || change->type == CHANGE_DELETE || change->type == CHANGE_CLEAR ||
           change->type == CHANGE_FLUSH || change->type == CHANGE_ACCEPT_LOSS ||
           (change->type == CHANGE_WRITE && change->effect.op == OP_DELETE);
}

/* A change that fails on every node, as on a key of the wrong type, has been applied. The step
 * fails only if this node fared otherwise than the rest, so that its filters are no longer theirs.
 */
static enum status apply_change(struct replayer *replayer, const struct change *change)
{
    struct application *const application = application_of(replayer);
    if (application->is_overtaken && must_keep_its_order(change))
        return brings_filter(change) ? suspect_skipped(replayer, change) : STATUS_OK;
    struct change_result result = {0};
    if (application->proposal != NULL)
        round_before_change(application->proposal, &replayer->actor);
    const enum status status = apply_at_log_time(application, change, &result);
    if (application->proposal != NULL)
        round_after_change(application->proposal, status, &result);
    if (status == STATUS_NOMEM || status_is_io(status) || status == STATUS_CORRUPT)
        return status;
    if (!application->is_merging || !has_dropped_items(change, status, &result))
        return STATUS_OK;
    return change->filter != NULL ? suspect_skipped(replayer, change) : suspect(replayer, change);
}

/* Time advances after the fetch, so that a fetch which fails leaves the keyspace as it was. */
static enum status apply_single(struct replayer *replayer, const struct change *change)
{
    struct application *const application = application_of(replayer);
    enum status status = advance_time(application);
    if (status != STATUS_OK)
        return status;
    if (!application->is_merging)
        return apply_change(replayer, change);
    if (merged_loads_drop_rebuild(&replayer->actor, change))
        return STATUS_OK;
    status = apply_change(replayer, change);
    return status == STATUS_OK
               ? merged_loads_keep_adds(&replayer->actor, change, application->entry->time_ms)
               : status;
}

static bool needs_rehash(const struct filter *filter, const struct change *change)
{
    return change->type == CHANGE_WRITE && filter != NULL &&
           filter_serves(filter, change->family, change->effect.op) &&
           (filter->ops->hash->id != change->hash_id || filter->seed != change->seed);
}

static enum status copy_keys(struct replayer *replayer, const struct change *change)
{
    return dry_run_takes(change) ? dry_run_copy_keys(application_of(replayer)->dry_run, change)
                                 : STATUS_CORRUPT;
}

static enum status judge_change(struct replayer *replayer, const struct change *change)
{
    const struct application *const application = application_of(replayer);
    enum status status = STATUS_OK;
    if (batch_judges(application->batch.version, change))
        status = dry_run_apply(application->dry_run, change);
    if (status == STATUS_OK &&
        needs_rehash(dry_run_find(application->dry_run, change->key), change))
        status = STATUS_REHASH;
    return status;
}

/* A block cannot stop half-way to have items hashed again, so every node first finds out whether
 * that would be needed. Fails with STATUS_REHASH if so. */
static enum status judge_block(struct application *application, struct bytes records)
{
    struct replayer *const replayer = &application->replayer;
    application->dry_run = dry_run_create(&replayer->actor, application->entry->time_ms);
    enum status status =
        application->dry_run != NULL ? replay_run(replayer, records, copy_keys) : STATUS_NOMEM;
    if (status == STATUS_OK)
        status = replay_run(replayer, records, judge_change);
    dry_run_destroy(application->dry_run);
    return status;
}

static enum status apply_block(struct application *application, struct bytes records)
{
    struct actor *const actor = &application->replayer.actor;
    enum status status = advance_time(application);
    if (status == STATUS_OK)
        status = judge_block(application, records);
    keyspace_pause(actor);
    actor->now_ms = application->entry->time_ms;
    if (status == STATUS_OK)
        status = replay_run(&application->replayer, records, apply_change);
    else if (status == STATUS_REHASH && application->is_merging)
        status = replay_run(&application->replayer, records, suspect_skipped);
    if (application->proposal != NULL)
        round_after_block(application->proposal, status, actor);
    keyspace_resume(actor);
    return status == STATUS_REHASH ? STATUS_OK : status;
}

static enum status apply_part(struct application *application, struct batch_part part)
{
    if (!part.is_block && part.records.size == 0)
        return STATUS_CORRUPT;
    struct proposals *const proposals = application->applier->proposals;
    const bool is_own = application->batch.node_id == proposals->node_id;
    struct proposal *const proposal = is_own ? proposals_claim(proposals, part.ticket) : NULL;
    application->proposal = proposal;
    keyspace_enter(&application->replayer.actor);
    const enum status status = part.is_block
                                   ? apply_block(application, part.records)
                                   : replay_run(&application->replayer, part.records, apply_single);
    keyspace_leave(&application->replayer.actor);
    if (proposal != NULL) {
        const bool is_applied = status == STATUS_OK && round_is_applied(proposal);
        proposals_release(proposals, proposal, is_applied ? application->entry->id.token : 0);
    }
    return status;
}

static bool apply_entry(struct application *application, uint64_t term)
{
    struct applier *const applier = application->applier;
    const struct log_entry *const entry = application->entry;
    application->replayer.actor = (struct actor){.keyspace = applier->keyspace, .may_block = true};
    application->replayer.fetch = fetch;
    pthread_mutex_lock(&applier->mutex);
    enum status status = batch_open(entry->batch, &application->batch);
    while (status == STATUS_OK && application->batch.rest.size > 0) {
        struct batch_part part;
        status = batch_next(&application->batch, &part);
        if (status == STATUS_OK)
            status = apply_part(application, part);
    }
    status = replay_finish(&application->replayer, status);
    buffer_fini(&application->outcomes);
    if (status == STATUS_OK)
        timeline_add(&applier->timeline, (struct term_position){term, entry->id.position});
    else if (application->has_begun)
        applier->timeline.n_terms = 0;
    if (status == STATUS_OK && !application->is_merging)
        applier->last = entry->id;
    else if (application->has_begun || status == STATUS_MISSING)
        move_to(applier, (struct entry_id){0});
    tail_drain(&applier->tail);
    pthread_mutex_unlock(&applier->mutex);
    return blob_succeeded(application->connection, status, application->error);
}

/* An engine that has lost an entry may have lost its attachment too, so that is never put back. */
bool applier_apply(struct applier *applier, const struct log_entry *entry, uint64_t term,
                   struct engine_connection *connection, struct error *error)
{
    struct application application = {.applier = applier, connection, entry, error};
    const bool applied = apply_entry(&application, term);
    if (applied && application.has_attachment)
        recent_clear(&applier->recent);
    else if (applied)
        recent_add(&applier->recent, entry);
    return applied;
}

bool applier_merge(struct applier *applier, const struct log_entry *entry, uint64_t term,
                   struct engine_connection *connection, struct error *error)
{
    struct application application = {.applier = applier, connection, entry, error, true};
    application.is_overtaken = timeline_has_left(&applier->timeline, term);
    return apply_entry(&application, term);
}

void applier_suspect_all(struct applier *applier)
{
    struct actor actor = {.keyspace = applier->keyspace, .may_block = true};
    const struct change change = {.type = CHANGE_SUSPECT_ALL, .key = bytes_of("")};
    const enum status status = change_apply(&actor, &change, NULL);
    assert(status == STATUS_OK); /* It needs no memory, and a node has no journal. */
    (void)status;
}
