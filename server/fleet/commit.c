/* Sending changes to the fleet. */
#include <assert.h>

#include "server/fleet/blob.h"
#include "server/fleet/fleet.h"
#include "server/fleet/state.h"
#include "server/util/log.h"

/* On a connection of its own, so that other writes do not queue behind it. */
static enum status send_filter(struct fleet *fleet, const struct change *change,
                               struct blob *attachment)
{
    struct engine_connection *const connection = engine_connection_create(&fleet->engine);
    if (connection == NULL)
        return STATUS_NOMEM;
    struct error error;
    const bool sent = engine_connect_to_write(connection, &error) &&
                      attachment_send(connection, change->filter, attachment, &error);
    enum status status = sent ? STATUS_OK : error.status;
    if (!sent && !connection->is_open) {
        log_message(LOG_WARNING, "cannot send %s to the fleet: %s", printable(change->key).text,
                    error.text);
        status = STATUS_STALE;
    }
    engine_connection_destroy(connection);
    return status;
}

void fleet_propose(struct fleet *fleet, struct proposal *proposal)
{
    proposals_submit(&fleet->proposals, proposal, health_takes_writes(&fleet->health));
}

/* A proposal of one change, which the caller's thread waits for. */
static enum status commit(struct fleet *fleet, struct actor *actor, const struct change *change,
                          struct change_result *result)
{
    if (!health_takes_writes(&fleet->health))
        return STATUS_STALE;
    if (!admission_allows_hashed(actor, change))
        return STATUS_NOMEM;
    struct write write = {.change = *change};
    struct proposal proposal = {.writes = &write, .n_writes = 1};
    keyspace_leave(actor);
    if (change->filter != NULL) {
        write.status = send_filter(fleet, change, &proposal.attachment);
        write.change.attachment = attachment_bytes(&proposal.attachment);
    }
    if (write.status == STATUS_OK) {
        progress_init(&proposal.progress);
        proposals_submit(&fleet->proposals, &proposal, true);
        progress_await(&proposal.progress, PROPOSAL_SETTLED);
        progress_fini(&proposal.progress);
    }
    if (result != NULL)
        result->number = write.result.number;
    keyspace_enter(actor);
    return write.status;
}

/* Applying any entry expires all the keys that are due by its time, so only the leader sends ticks.
 * A tick is declined while the engine's clock is behind this node's, or the caller would repeat it
 * without end. */
static enum status commit_tick(struct fleet *fleet, struct actor *actor, const struct change *tick)
{
    if (!fleet->appender.is_leader)
        return STATUS_DECLINED;
    const enum status status = commit(fleet, actor, tick, NULL);
    return status == STATUS_OK && fleet->applier.time_ms < tick->now_ms ? STATUS_DECLINED : status;
}

enum status fleet_commit(struct sequencer *sequencer, struct actor *actor,
                         const struct change *change, struct change_result *result)
{
    struct fleet *const fleet = CONTAINER_OF(sequencer, struct fleet, sequencer);
    assert(actor->may_block && !actor_is_pausing(actor));
    return change->type == CHANGE_TICK ? commit_tick(fleet, actor, change)
                                       : commit(fleet, actor, change, result);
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
