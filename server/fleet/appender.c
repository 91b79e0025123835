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
    standing_set_problem(appender->standing, ACTIVITY_WRITING, is_down(appender) ? error : NULL);
    if (is_down(appender))
        proposals_refuse_queued(appender->proposals);
}

/* Returns how long it is until the next. */
static uint64_t beat(struct appender *appender)
{
    struct engine_connection *const connection = appender->connection;
    const struct standing *const standing = appender->standing;
    struct duties duties = {0};
    if (standing->is_attached) {
        struct buffer tokens = registry_tokens(appender->loads);
        struct error error;
        const bool ok = engine_connect_to_write(connection, &error) &&
                        ledger_beat(connection, standing_membership(standing),
                                    standing->keyspace->readiness == READINESS_READY,
                                    (const uint64_t *)(const void *)tokens.data,
                                    tokens.size / sizeof(uint64_t), &duties, &error);
        buffer_fini(&tokens);
        note(appender, ok ? NULL : &error);
    }
    appender->holds_lease = duties.holds_lease;
    appender->checkpoint_is_due = duties.checkpoint_is_due;
    const uint64_t beat_ms = fleet_beat_ms(standing->settings);
    return appender->n_failures > 0 || !standing->is_attached ? beat_ms / 4 : beat_ms;
}

static bool attempt(struct appender *appender, const struct outgoing_batch *batch, uint64_t *token,
                    bool *may_be_in_log, struct error *error)
{
    struct engine_connection *const connection = appender->connection;
    if (!engine_connect_to_write(connection, error))
        return false;
    const bool appended =
        ledger_append(connection, standing_membership(appender->standing), batch->sequence,
                      buffer_bytes(&batch->bytes), batch->attachment, token, error);
    *may_be_in_log |= appended || error->status != STATUS_DECLINED;
    return appended && engine_await_replicas(connection, error);
}

/* A batch that may have arrived is sent again until its fate is known or its writers have given up.
 * The engine knows a repeat by its sequence. */
static void deliver(struct appender *appender, const struct outgoing_batch *batch)
{
    struct engine *const engine = appender->connection->engine;
    const uint64_t deadline_ms = clock_steady_ms() + fleet_patience_ms(engine->settings);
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
            engine_rest(engine, fleet_beat_ms(engine->settings) / 4);
    } while (!engine->is_interrupted && clock_steady_ms() < deadline_ms);
    proposals_fail(appender->proposals, batch->sequence,
                   may_be_in_log ? STATUS_UNCERTAIN : STATUS_STALE);
}

void *appender_run(void *argument)
{
    struct appender *const appender = argument;
    uint64_t next_beat_ms = 0;
    while (!appender->connection->engine->is_interrupted) {
        if (clock_steady_ms() >= next_beat_ms) {
            const uint64_t interval_ms = beat(appender);
            next_beat_ms = clock_steady_ms() + interval_ms;
        }
        const uint64_t wait_ms = next_beat_ms - min_u64(clock_steady_ms(), next_beat_ms);
        struct outgoing_batch batch = {0};
        if (proposals_take(appender->proposals, &batch, wait_ms))
            deliver(appender, &batch);
        buffer_fini(&batch.bytes);
    }
    return NULL;
}
