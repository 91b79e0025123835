#include "server/fleet/appender.h"

#include "server/fleet/timing.h"
#include "server/loads/registry.h"
#include "server/util/clock.h"

/* One failure is only a connection that has been cut, and writes wait for the next attempt. After a
 * second they are refused. */
static bool is_down(const struct appender *appender)
{
    return appender->n_failures > 1;
}

/* `error` is NULL after a success. */
static void note(struct appender *appender, const struct error *error)
{
    appender->n_failures = error == NULL ? 0 : appender->n_failures + 1;
    health_set_problem(appender->health, ACTIVITY_WRITING, is_down(appender) ? error : NULL);
    if (is_down(appender))
        proposals_refuse_queued(appender->proposals);
}

/* Returns the time until the next heartbeat. */
static uint64_t heartbeat(struct appender *appender)
{
    struct engine_connection *const connection = appender->connection;
    const struct health *const health = appender->health;
    struct leadership leadership = {0};
    if (health->is_attached) {
        struct buffer tokens = registry_tokens(appender->loads);
        struct error error;
        const bool ok =
            engine_connect_to_write(connection, &error) &&
            engine_log_heartbeat(connection, health_membership(health), health->is_ready,
                                 (const uint64_t *)(const void *)tokens.data,
                                 tokens.size / sizeof(uint64_t), &leadership, &error);
        buffer_fini(&tokens);
        note(appender, ok ? NULL : &error);
    }
    appender->is_leader = leadership.is_leader;
    appender->checkpoint_is_due = leadership.checkpoint_is_due;
    const uint64_t heartbeat_ms = fleet_heartbeat_ms(health->settings);
    return appender->n_failures > 0 || !health->is_attached ? heartbeat_ms / 4 : heartbeat_ms;
}

static bool attempt(struct appender *appender, const struct outgoing_batch *batch, uint64_t *token,
                    bool *may_be_in_log, struct error *error)
{
    struct engine_connection *const connection = appender->connection;
    if (!engine_connect_to_write(connection, error))
        return false;
    const bool appended =
        engine_log_append(connection, health_membership(appender->health), batch->sequence,
                          buffer_bytes(&batch->bytes), batch->attachment, token, error);
    *may_be_in_log |= appended || error->status != STATUS_DECLINED;
    return appended && engine_await_replicas(connection, error);
}

/* A batch that may have arrived is sent again until it is acknowledged or has timed out.
 * The engine knows a repeat by its sequence. */
static void deliver(struct appender *appender, const struct outgoing_batch *batch)
{
    struct engine *const engine = appender->connection->engine;
    const uint64_t deadline_ms = clock_steady_ms() + fleet_timeout_ms(engine->settings);
    bool may_be_in_log = false;
    do {
        uint64_t token = 0;
        struct error error;
        const bool ok = attempt(appender, batch, &token, &may_be_in_log, &error);
        note(appender, ok ? NULL : &error);
        if (ok) {
            proposals_acknowledge(appender->proposals, batch->sequence, token);
            return;
        }
        if (is_down(appender) && !may_be_in_log)
            break;
        if (is_down(appender))
            engine_rest(engine, fleet_heartbeat_ms(engine->settings) / 4);
    } while (!engine->is_interrupted && clock_steady_ms() < deadline_ms);
    proposals_fail(appender->proposals, batch->sequence,
                   may_be_in_log ? STATUS_UNCERTAIN : STATUS_STALE);
}

void *appender_run(void *argument)
{
    struct appender *const appender = argument;
    uint64_t next_heartbeat_ms = 0;
    while (!appender->connection->engine->is_interrupted) {
        if (clock_steady_ms() >= next_heartbeat_ms) {
            const uint64_t interval_ms = heartbeat(appender);
            next_heartbeat_ms = clock_steady_ms() + interval_ms;
        }
        const uint64_t wait_ms = next_heartbeat_ms - min_u64(clock_steady_ms(), next_heartbeat_ms);
        struct outgoing_batch batch = {0};
        if (proposals_take(appender->proposals, &batch, wait_ms))
            deliver(appender, &batch);
        buffer_fini(&batch.bytes);
    }
    return NULL;
}
