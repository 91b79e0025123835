#include "server/fleet/mirror.h"

#include "server/fleet/blob.h"
#include "server/keyspace/dry_run.h"

enum { TICKS_PER_SLICE = 128 };

/* One entry, while it is being applied. */
struct application {
    struct mirror *mirror;
    struct engine_connection *connection;
    const struct log_entry *entry;
    struct batch_reader batch;
    struct actor actor;
    bool has_begun; /* To change the keyspace. */
};

void mirror_init(struct mirror *mirror, struct keyspace *keyspace, struct proposals *proposals)
{
    *mirror = (struct mirror){
        .keyspace = keyspace, .proposals = proposals, .mutex = PTHREAD_MUTEX_INITIALIZER};
    tail_init(&mirror->tail);
}

void mirror_fini(struct mirror *mirror)
{
    playback_fini(&mirror->playback);
}

struct place mirror_place(struct mirror *mirror)
{
    pthread_mutex_lock(&mirror->mutex);
    const struct place place = mirror->place;
    pthread_mutex_unlock(&mirror->mutex);
    return place;
}

/* A checkpoint that went on from here would be exact at no entry. */
static void move_to(struct mirror *mirror, struct place place)
{
    mirror->place = place;
    spool_release(tail_stop(&mirror->tail));
    mirror->n_openings++;
}

void mirror_set_place(struct mirror *mirror, struct place place)
{
    pthread_mutex_lock(&mirror->mutex);
    move_to(mirror, place);
    pthread_mutex_unlock(&mirror->mutex);
}

/* Time passes only here, and for all keys at once, so one entry does for any number that are due.
 */
static enum status let_time_pass(struct application *application)
{
    struct actor *const actor = &application->actor;
    const uint64_t time_ms = application->entry->time_ms;
    enum status status = STATUS_OK;
    application->has_begun = true;
    actor_enter(actor);
    for (unsigned n = 1; status == STATUS_OK; n++) {
        const struct entry *const entry = catalog_next_due(actor->keyspace->catalog);
        if (entry == NULL || !entry_is_due(entry, time_ms))
            break;
        char key[MAX_KEY_SIZE]; /* The entry's own copy may go while the change still needs it. */
        memcpy(key, entry->key, entry->key_size);
        const struct change tick = {
            .type = CHANGE_TICK, .key = {key, entry->key_size}, .now_ms = time_ms};
        status = change_apply(actor, &tick, NULL);
        if (n % TICKS_PER_SLICE == 0)
            actor_yield(actor);
    }
    application->mirror->time_ms = time_ms;
    return status;
}

/* The origin has the filter at hand, and with it the hashes that no other node gets. */
static enum status bring_filter(struct application *application, const struct proposal *proposal,
                                struct change *change)
{
    if (proposal == NULL)
        return attachment_fetch(application->connection, change->attachment,
                                &application->mirror->keyspace->budget, &change->filter);
    change->filter = filter_retain(proposal->writes->change.filter);
    change->kept = proposal->writes->change.kept;
    return STATUS_OK;
}

static void apply_change(struct application *application, struct proposal *proposal,
                         const struct change *change)
{
    struct change_result result = {0};
    if (proposal != NULL)
        round_before_change(proposal, &application->actor);
    const enum status status =
        playback_apply(&application->mirror->playback, &application->actor, change, &result);
    if (proposal != NULL)
        round_after_change(proposal, status, &result);
    application->mirror->n_openings += change->type == CHANGE_OPEN;
}

static enum status apply_single(struct application *application, struct proposal *proposal)
{
    struct playback *const playback = &application->mirror->playback;
    struct change change;
    if (!playback_next(playback, &change))
        return playback->failure != STATUS_OK ? playback->failure : STATUS_CORRUPT;
    enum status status =
        change_brings_filter(&change) ? bring_filter(application, proposal, &change) : STATUS_OK;
    if (status == STATUS_OK)
        status = let_time_pass(application);
    if (status == STATUS_OK)
        apply_change(application, proposal, &change);
    actor_leave(&application->actor);
    filter_release(change.filter);
    return status == STATUS_OK ? playback->failure : status;
}

static bool needs_rehash(const struct filter *filter, const struct change *change)
{
    return change->type == CHANGE_WRITE && filter != NULL &&
           filter->ops->family == change->family &&
           (filter->ops->hash->id != change->hash_id || filter->seed != change->seed);
}

/* A block cannot stop half-way to have items hashed again, so every node first finds out whether
 * that would be needed. Fails with STATUS_REHASH if so. */
static enum status judge_block(struct application *application, struct bytes records)
{
    struct playback *const playback = &application->mirror->playback;
    struct dry_run *const dry_run = dry_run_create(&application->actor, playback->time_ms);
    enum status status = dry_run != NULL ? STATUS_OK : STATUS_NOMEM;
    struct change change;
    while (status == STATUS_OK && playback_next(playback, &change))
        status = dry_run_copy_keys(dry_run, &change);
    record_reader_start(&playback->reader, records);
    while (status == STATUS_OK && playback_next(playback, &change)) {
        if (!dry_run_takes(&change))
            status = STATUS_CORRUPT;
        else if (batch_judges(application->batch.version, &change))
            status = dry_run_apply(dry_run, &change);
        if (status == STATUS_OK && needs_rehash(dry_run_find(dry_run, change.key), &change))
            status = STATUS_REHASH;
    }
    record_reader_start(&playback->reader, records);
    actor_leave(&application->actor);
    dry_run_destroy(dry_run);
    return playback->failure != STATUS_OK ? playback->failure : status;
}

static enum status apply_block(struct application *application, struct proposal *proposal,
                               struct bytes records)
{
    struct playback *const playback = &application->mirror->playback;
    struct actor *const actor = &application->actor;
    enum status status = let_time_pass(application);
    if (status == STATUS_OK)
        status = judge_block(application, records);
    if (status == STATUS_OK) {
        actor_pause(actor);
        actor->pinned = true;
        actor->now_ms = playback->time_ms;
        for (struct change change; playback_next(playback, &change);)
            apply_change(application, proposal, &change);
        status = playback->failure;
    }
    if (proposal != NULL)
        round_after_block(proposal, status, actor);
    actor->pinned = false;
    actor_leave(actor);
    return status == STATUS_REHASH ? STATUS_OK : status;
}

static enum status apply_part(struct application *application, struct batch_part part)
{
    struct mirror *const mirror = application->mirror;
    const bool is_own = application->batch.node_id == mirror->proposals->node_id;
    struct proposal *const proposal =
        is_own ? proposals_claim(mirror->proposals, part.ticket) : NULL;
    playback_start(&mirror->playback, part.records, application->entry->time_ms);
    const enum status status = part.is_block ? apply_block(application, proposal, part.records)
                                             : apply_single(application, proposal);
    if (proposal != NULL) {
        const bool is_applied = status == STATUS_OK && round_is_applied(proposal);
        proposals_release(mirror->proposals, proposal,
                          is_applied ? application->entry->place.token : 0);
    }
    return status;
}

enum status mirror_apply(struct mirror *mirror, const struct log_entry *entry,
                         struct engine_connection *connection)
{
    struct application application = {mirror, connection, entry,
                                      .actor = {.keyspace = mirror->keyspace, .may_block = true}};
    pthread_mutex_lock(&mirror->mutex);
    enum status status = batch_open(entry->batch, &application.batch);
    while (status == STATUS_OK && application.batch.rest.size > 0) {
        struct batch_part part;
        status = batch_next(&application.batch, &part);
        if (status == STATUS_OK)
            status = apply_part(&application, part);
    }
    if (status == STATUS_OK)
        mirror->place = entry->place;
    else if (application.has_begun || status == STATUS_MISSING)
        move_to(mirror, (struct place){0});
    tail_drain(&mirror->tail);
    pthread_mutex_unlock(&mirror->mutex);
    return status;
}
