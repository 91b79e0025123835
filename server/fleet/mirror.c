#include "server/fleet/mirror.h"

#include "server/fleet/blob.h"
#include "server/fleet/block.h"

enum { TICKS_PER_SLICE = 128 };

/* One entry, while it is being applied. */
struct application {
    struct mirror *mirror;
    struct engine_connection *connection;
    const struct log_entry *entry;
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
        return parcel_fetch(application->connection, change->parcel,
                            &application->mirror->keyspace->budget, &change->filter);
    change->filter = filter_retain(proposal->change->filter);
    change->kept = proposal->change->kept;
    return STATUS_OK;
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
    if (status == STATUS_OK) {
        const enum status outcome = playback_apply(playback, &application->actor, &change,
                                                   proposal != NULL ? proposal->result : NULL);
        if (proposal != NULL)
            proposal->status = outcome;
        application->mirror->n_openings += change.type == CHANGE_OPEN;
    }
    actor_leave(&application->actor);
    filter_release(change.filter);
    return status == STATUS_OK ? playback->failure : status;
}

static enum status apply_block(struct application *application, struct proposal *proposal)
{
    struct playback *const playback = &application->mirror->playback;
    const enum status status = let_time_pass(application);
    if (status == STATUS_OK) {
        const enum status outcome = block_apply(playback, &application->actor, proposal);
        if (proposal != NULL)
            proposal->status = outcome;
    }
    actor_leave(&application->actor);
    return status == STATUS_OK ? playback->failure : status;
}

static enum status apply_part(struct application *application, struct batch_part part, bool is_own)
{
    struct mirror *const mirror = application->mirror;
    struct proposal *const proposal =
        is_own ? proposals_claim(mirror->proposals, part.ticket) : NULL;
    playback_start(&mirror->playback, part.records, application->entry->time_ms);
    const enum status status =
        part.is_block ? apply_block(application, proposal) : apply_single(application, proposal);
    if (proposal != NULL)
        proposals_release(mirror->proposals, proposal,
                          status == STATUS_OK ? application->entry->place.token : 0);
    return status;
}

enum status mirror_apply(struct mirror *mirror, const struct log_entry *entry,
                         struct engine_connection *connection)
{
    struct application application = {mirror, connection, entry,
                                      .actor = {.keyspace = mirror->keyspace, .may_block = true}};
    pthread_mutex_lock(&mirror->mutex);
    struct batch_reader batch = {0};
    enum status status = batch_open(entry->batch, &batch);
    while (status == STATUS_OK && batch.rest.size > 0) {
        struct batch_part part;
        status = batch_next(&batch, &part);
        if (status == STATUS_OK)
            status = apply_part(&application, part, batch.node_id == mirror->proposals->node_id);
    }
    if (status == STATUS_OK)
        mirror->place = entry->place;
    else if (application.has_begun || status == STATUS_MISSING)
        move_to(mirror, (struct place){0});
    tail_drain(&mirror->tail);
    pthread_mutex_unlock(&mirror->mutex);
    return status;
}
