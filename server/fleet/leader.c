/* The leader's periodic work: checkpoints, and closing the loads of nodes that have died. */
#include "server/fleet/checkpoint.h"
#include "server/fleet/fleet.h"
#include "server/fleet/state.h"
#include "server/fleet/timing.h"
#include "server/loads/orphans.h"
#include "server/util/clock.h"
#include "server/util/log.h"

static bool write_checkpoint(struct fleet *fleet, struct engine_connection *connection,
                             bool take_over, struct error *error)
{
    pthread_mutex_lock(&fleet->checkpoint_mutex);
    const bool written = engine_connect_to_write(connection, error) &&
                         checkpoint_write(&fleet->applier, connection,
                                          health_membership(&fleet->health), take_over, error);
    pthread_mutex_unlock(&fleet->checkpoint_mutex);
    if (written) {
        fleet->n_checkpoints++;
        fleet->appender.checkpoint_is_due = false;
    } else if (!keyspace_is_stopping(fleet->keyspace)) {
        fleet->n_failed_checkpoints++;
        log_message(LOG_WARNING, "cannot write a checkpoint: %s", error->text);
    }
    return written;
}

bool fleet_checkpoint(struct fleet *fleet, struct error *error)
{
    if (!fleet->health.is_ready)
        return FAIL(error, "this node is out of touch with its fleet");
    struct engine_connection *const connection = engine_connection_create(&fleet->engine);
    if (connection == NULL)
        return FAIL(error, "not enough memory");
    const bool written = write_checkpoint(fleet, connection, true, error);
    engine_connection_destroy(connection);
    return written;
}

static bool query_renewal(void *connection, uint64_t token, bool *is_renewed)
{
    struct error error;
    return engine_connect(connection, &error) &&
           engine_log_is_load_renewed(connection, token, is_renewed, &error);
}

uint64_t leader_tick(void *argument)
{
    struct fleet *const fleet = argument;
    struct leader *const leader = &fleet->leader;
    const unsigned timeout_ms = fleet_timeout_ms(fleet->settings);
    if (fleet->appender.checkpoint_is_due && clock_steady_ms() >= leader->next_checkpoint_ms &&
        !write_checkpoint(fleet, leader->connection, false, &(struct error){0}))
        leader->next_checkpoint_ms = clock_steady_ms() + timeout_ms;
    if (clock_steady_ms() >= leader->next_orphans_ms) {
        if (fleet->appender.is_leader)
            orphans_close_unrenewed(fleet->keyspace, query_renewal, leader->connection,
                                    &leader->suspects);
        else
            buffer_fini(&leader->suspects);
        leader->next_orphans_ms = clock_steady_ms() + timeout_ms;
    }
    return FLEET_TICK_MS;
}
