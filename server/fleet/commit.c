#include "server/fleet/commit.h"

#include <assert.h>

#include "lib/hash.h"
#include "server/fleet/admission.h"
#include "server/fleet/blob.h"
#include "server/fleet/block.h"
#include "server/fleet/fleet.h"
#include "server/fleet/state.h"
#include "server/fleet/timing.h"
#include "server/util/log.h"

static bool takes_writes(const struct fleet *fleet, const struct actor *actor)
{
    return !actor_is_stale(actor) && standing_takes_writes(&fleet->standing);
}

/* On a connection of its own, so that other writes do not queue behind it. */
static enum status send_filter(struct fleet *fleet, const struct change *change,
                               struct blob *parcel)
{
    struct engine_connection *const connection = engine_connection_create(&fleet->engine);
    if (connection == NULL)
        return STATUS_NOMEM;
    enum status status = engine_connect_to_write(connection);
    if (status == STATUS_OK)
        status = parcel_send(connection, change->filter, parcel);
    if (status != STATUS_OK && !connection->is_open) {
        log_message(LOG_WARNING, "cannot send %s to the fleet: %s", printable(change->key).text,
                    connection->problem.text);
        status = STATUS_STALE;
    }
    engine_connection_destroy(connection);
    return status;
}

/* The actor is outside the gate. */
static enum status send_round(struct fleet *fleet, const struct change *change,
                              struct change_result *result)
{
    struct proposal proposal = {.change = change, .result = result};
    struct change stored = *change;
    stored.now_ms = 0; /* The entry's time is the one that counts. */
    if (change->filter != NULL) {
        const enum status status = send_filter(fleet, change, &proposal.parcel);
        if (status != STATUS_OK)
            return status;
        stored.parcel = parcel_bytes(&proposal.parcel);
    }

    struct record_writer writer;
    struct buffer records = {0};
    record_writer_reset(&writer);
    record_append(&writer, &stored, &records);
    proposal.records = buffer_bytes(&records);
    const enum status status =
        records.failed
            ? STATUS_NOMEM
            : proposals_submit(&fleet->proposals, &proposal, fleet_patience_ms(fleet->settings));
    buffer_fini(&records);
    fleet->n_uncertain_writes += status == STATUS_UNCERTAIN && change->type != CHANGE_TICK;
    return status == STATUS_OK ? proposal.status : status;
}

static enum status commit(struct fleet *fleet, struct actor *actor, const struct change *change,
                          struct change_result *result)
{
    if (!takes_writes(fleet, actor))
        return STATUS_STALE;
    const size_t slot =
        hash_bytes(0, change->key.data, change->key.size) % COUNT_OF(fleet->n_items_ahead);
    const uint64_t n_items = change_count_items(change);
    const double memory_needed =
        admission_estimate(actor, change, atomic_fetch_add(&fleet->n_items_ahead[slot], n_items));
    actor_leave(actor);
    const enum status status = admission_allows(&fleet->keyspace->budget, memory_needed)
                                   ? send_round(fleet, change, result)
                                   : STATUS_NOMEM;
    fleet->n_items_ahead[slot] -= n_items;
    actor_enter(actor);
    return status;
}

/* Any entry brings about all that is due by its time, so one node's ticks do for the fleet. It is
 * declined while the engine's clock is short of this node's, or the caller would ask without end.
 */
static enum status commit_tick(struct fleet *fleet, struct actor *actor, const struct change *tick)
{
    if (!fleet->appender.holds_lease)
        return STATUS_DECLINED;
    const enum status status = commit(fleet, actor, tick, NULL);
    return status == STATUS_OK && fleet->mirror.time_ms < tick->now_ms ? STATUS_DECLINED : status;
}

/* A load is vouched for from when it is known to be open until its end is attempted. If either
 * fails half-way, it lapses. */
enum status fleet_commit(struct sequencer *sequencer, struct actor *actor,
                         const struct change *change, struct change_result *result)
{
    struct fleet *const fleet = CONTAINER_OF(sequencer, struct fleet, sequencer);
    assert(actor->may_block && !actor->pinned);
    if (change->type == CHANGE_TICK)
        return commit_tick(fleet, actor, change);
    const enum status status = commit(fleet, actor, change, result);
    if (change->type == CHANGE_CLOSE || change->type == CHANGE_PUBLISH)
        held_loads_remove(&fleet->held_loads, change->token);
    if (change->type == CHANGE_OPEN && status == STATUS_OK &&
        !held_loads_add(&fleet->held_loads, change->key, change->token))
        return STATUS_NOMEM;
    return status;
}

/* Whatever was acknowledged is in the log before this tick. */
enum status fleet_catch_up(struct fleet *fleet, struct actor *actor)
{
    if (fleet == NULL)
        return STATUS_OK;
    const struct change tick = {.type = CHANGE_TICK, .key = bytes_of("")};
    const enum status status = commit(fleet, actor, &tick, NULL);
    return status == STATUS_UNCERTAIN ? STATUS_STALE : status;
}

enum status fleet_commit_block(struct fleet *fleet, struct actor *actor, struct block *block)
{
    if (!takes_writes(fleet, actor))
        return STATUS_STALE;
    const enum status status =
        block_commit(block, actor, &fleet->proposals, fleet_patience_ms(fleet->settings));
    fleet->n_uncertain_writes += status == STATUS_UNCERTAIN;
    return status;
}
