/* Checkpoints, and the lapse of orphaned loads. */
#include "server/fleet/checkpoint.h"
#include "server/fleet/fleet.h"
#include "server/fleet/state.h"
#include "server/fleet/timing.h"
#include "server/loads/orphans.h"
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

static bool query_renewal(void *connection, uint64_t token, bool *is_renewed)
{
    struct error error;
    return engine_connect(connection, &error) &&
           ledger_is_vouched_for(connection, token, is_renewed, &error);
}

uint64_t keeper_tick(void *argument)
{
    struct fleet *const fleet = argument;
    struct keeper *const keeper = &fleet->keeper;
    const unsigned patience_ms = fleet_patience_ms(fleet->settings);
    if (fleet->appender.checkpoint_is_due && clock_steady_ms() >= keeper->next_checkpoint_ms &&
        !write_checkpoint(fleet, keeper->connection, false, &(struct error){0}))
        keeper->next_checkpoint_ms = clock_steady_ms() + patience_ms;
    if (clock_steady_ms() >= keeper->next_orphans_ms) {
        if (fleet->appender.holds_lease)
            orphans_close_unrenewed(fleet->keyspace, query_renewal, keeper->connection,
                                    &keeper->suspects);
        else
            buffer_fini(&keeper->suspects);
        keeper->next_orphans_ms = clock_steady_ms() + patience_ms;
    }
    return FLEET_TICK_MS;
}
