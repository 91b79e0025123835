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

/* One batch, on its way. */
struct delivery {
    const struct outgoing_batch *batch;
    uint64_t server_id; /* Of the server that may have appended it; 0 while none can have. */
    struct append_result result;
};

/* A server that has taken the log over is asked for the entry, but is not given it anew: some node
 * may have applied the first copy, and would bring that back beside the second. */
static bool attempt(struct appender *appender, struct delivery *delivery, struct error *error)
{
    struct engine_connection *const connection = appender->connection;
    if (!engine_connect_to_write(connection, error))
        return false;
    const uint64_t server_id = connection->server_id;
    const bool may_append = delivery->server_id == 0 || delivery->server_id == server_id;
    const bool ok = engine_log_append(connection, health_membership(appender->health),
                                      delivery->batch, may_append, &delivery->result, error);
    const bool is_in_log = ok && delivery->result.outcome == APPEND_DONE;
    if (delivery->server_id == 0 && (is_in_log || (!ok && error->status != STATUS_DECLINED)))
        delivery->server_id = server_id;
    return is_in_log ? engine_await_replicas(connection, error) : ok;
}

static void acknowledge(const struct appender *appender, const struct delivery *delivery)
{
    const struct append_result *const result = &delivery->result;
    proposals_acknowledge(appender->proposals, delivery->batch->ticket, result->at, result->token);
    if (fleet_uses_leases(appender->health->settings))
        task_wake(appender->visibility);
}

/* A batch is sent again for as long as a proposal waits for it. The engine knows a repeat by its
 * ticket. */
static void deliver(struct appender *appender, const struct outgoing_batch *batch)
{
    struct engine *const engine = appender->connection->engine;
    struct delivery delivery = {batch};
    do {
        struct error error;
        const bool ok = attempt(appender, &delivery, &error);
        note(appender, ok ? NULL : &error);
        if (ok && delivery.result.outcome == APPEND_DONE) {
            acknowledge(appender, &delivery);
            return;
        }
        if (ok ? delivery.result.outcome == APPEND_ABSENT
               : is_down(appender) && delivery.server_id == 0)
            break;
        if (ok || is_down(appender))
            engine_rest(engine, fleet_heartbeat_ms(engine->settings) / 8);
    } while (!engine->is_interrupted && proposals_await_batch(appender->proposals, batch->ticket));
    proposals_fail(appender->proposals, batch->ticket,
                   delivery.server_id != 0 ? STATUS_UNCERTAIN : STATUS_STALE);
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
