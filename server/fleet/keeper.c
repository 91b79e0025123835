/* Checkpoints, and the lapse of orphaned loads. */
#include "server/fleet/checkpoint.h"
#include "server/fleet/fleet.h"
#include "server/fleet/state.h"
#include "server/fleet/timing.h"
#include "server/util/clock.h"
#include "server/util/log.h"

static bool write_checkpoint(struct fleet *fleet, struct engine_connection *connection, bool seize,
                             struct error *error)
{
    pthread_mutex_lock(&fleet->checkpoint_mutex);
    const bool written = engine_connect_to_write(connection, error) &&
                         checkpoint_write(&fleet->mirror, connection,
                                          standing_membership(&fleet->standing), seize, error);
    pthread_mutex_unlock(&fleet->checkpoint_mutex);
    if (written) {
        fleet->n_checkpoints++;
        fleet->appender.checkpoint_is_due = false;
    } else if (!fleet->keyspace->stopping) {
        fleet->n_failed_checkpoints++;
        log_message(LOG_WARNING, "cannot write a checkpoint: %s", error->text);
    }
    return written;
}

bool fleet_checkpoint(struct fleet *fleet, struct error *error)
{
    if (fleet->keyspace->readiness != READINESS_READY)
        return FAIL(error, "this node is out of touch with its fleet");
    struct engine_connection *const connection = engine_connection_create(&fleet->engine);
    if (connection == NULL)
        return FAIL(error, "not enough memory");
    const bool written = write_checkpoint(fleet, connection, true, error);
    engine_connection_destroy(connection);
    return written;
}

static void look_after_loads(struct fleet *fleet)
{
    struct keeper *const keeper = &fleet->keeper;
    struct actor actor = {.keyspace = fleet->keyspace, .may_block = true};
    actor_enter(&actor);
    if (!actor_is_stale(&actor))
        held_loads_prune(&fleet->held_loads, &actor);
    actor_leave(&actor);

    const uint64_t n_openings = fleet->mirror.n_openings;
    if (!fleet->appender.holds_lease)
        buffer_fini(&keeper->suspects);
    else if (n_openings != keeper->n_openings_seen &&
             held_loads_close_orphans(&actor, keeper->connection, &keeper->suspects))
        keeper->n_openings_seen = n_openings;
}

uint64_t keeper_tick(void *argument)
{
    struct fleet *const fleet = argument;
    struct keeper *const keeper = &fleet->keeper;
    const unsigned patience_ms = fleet_patience_ms(fleet->settings);
    if (fleet->appender.checkpoint_is_due && clock_steady_ms() >= keeper->next_checkpoint_ms &&
        !write_checkpoint(fleet, keeper->connection, false, &(struct error){0}))
        keeper->next_checkpoint_ms = clock_steady_ms() + patience_ms;
    if (clock_steady_ms() >= keeper->next_census_ms) {
        look_after_loads(fleet);
        keeper->next_census_ms = clock_steady_ms() + patience_ms;
    }
    return FLEET_TICK_MS;
}
