/* Finding the master, and making sure that it is fit to hold a fleet. */
#include <stdio.h>

#include "lib/hash.h"
#include "server/fleet/engine.h"
#include "server/fleet/timing.h"
#include "server/util/clock.h"

enum { INSPECTION_INTERVAL_MS = 1000, RETRY_INTERVAL_MS = 250, LAST_CALL_MS = 500 };

static bool identify(struct engine_connection *connection, struct error *error)
{
    redisReply *info = NULL;
    client_appendf(connection->client, "INFO server");
    if (!engine_expect(connection, REDIS_REPLY_STRING, &info, error))
        return false;
    const struct bytes run_id = server_info_field(info->str, "run_id");
    const struct bytes version = server_info_field(info->str, "redis_version");
    connection->server_id = max_u64(hash_bytes(0, run_id.data, run_id.size), 1);
    connection->is_cluster = server_info_is_cluster(info->str);
    const bool is_supported =
        !server_info_is_older(info->str, 6, 2) ||
        ENGINE_FAIL(connection, error, STATUS_DECLINED,
                    "the engine is Redis %.*s, and a fleet needs Redis 6.2 or later, or Valkey",
                    (int)version.size, version.data);
    freeReplyObject(info);
    return is_supported;
}

static bool inspect_policy(struct engine_connection *connection, struct error *error)
{
    redisReply *info = NULL;
    client_appendf(connection->client, "INFO memory");
    if (!engine_expect(connection, REDIS_REPLY_STRING, &info, error))
        return false;
    const struct bytes found = server_info_field(info->str, "maxmemory_policy");
    const struct bytes policy = found.size > 0 ? found : bytes_of("unknown");
    snprintf(connection->eviction_policy, sizeof connection->eviction_policy, "%.*s",
             (int)policy.size, policy.data);
    freeReplyObject(info);
    return true;
}

static bool learn_cluster(struct engine_connection *connection, struct error *error)
{
    struct cluster *const cluster = &connection->engine->cluster;
    if (!connection->is_cluster || !cluster_needs_refresh(cluster))
        return true;
    redisReply *slots = NULL;
    client_appendf(connection->client, "CLUSTER SLOTS");
    if (!engine_expect(connection, REDIS_REPLY_ARRAY, &slots, error))
        return false;
    cluster_refresh(cluster, slots, &connection->endpoint);
    freeReplyObject(slots);
    return true;
}

/* A node of a cluster answers only if it serves the fleet's slot, and is not moving it. */
static bool probe_slot(struct engine_connection *connection, struct error *error)
{
    if (!connection->is_cluster)
        return true;
    client_appendf(connection->client, "EXISTS %s" ENGINE_ABSENT_KEY, connection->engine->prefix);
    return engine_expect(connection, REDIS_REPLY_INTEGER, NULL, error);
}

static bool inspect(struct engine_connection *connection, struct error *error)
{
    connection->inspected_ms = clock_steady_ms();
    return learn_cluster(connection, error) && probe_slot(connection, error) &&
           engine_inspect_replication(connection, error) && inspect_policy(connection, error);
}

static bool dial_master(struct engine_connection *connection, struct error *error)
{
    struct engine *const engine = connection->engine;
    pthread_mutex_lock(&engine->mutex);
    connection->endpoint = engine->master;
    connection->n_moves = engine->n_moves;
    pthread_mutex_unlock(&engine->mutex);
    connection->replication = (struct replication){0};
    if (connection->endpoint.port == 0 && engine->address.n_sentinels > 0)
        return ENGINE_FAIL(connection, error, STATUS_IO, "the Sentinels have named no master");
    return engine_dial(connection, error) && identify(connection, error);
}

/* The node that is asked either redirects, which moves the engine, or is itself the master now. */
static void ask_another_cluster_node(struct engine_connection *connection)
{
    struct error ignored;
    connection->is_cluster = true;
    connection->endpoint = cluster_next_node(&connection->engine->cluster, &connection->endpoint);
    if (engine_dial(connection, &ignored) && probe_slot(connection, &ignored))
        engine_move(connection->engine, &connection->endpoint);
    connection->is_open = false;
}

static bool try_to_connect(struct engine_connection *connection, enum purpose purpose,
                           struct error *error)
{
    struct engine *const engine = connection->engine;
    connection->was_redirected = false;
    if (!sentinels_allow(&engine->sentinels, purpose, error))
        return false;
    if (connection->is_open && connection->n_moves == engine->n_moves &&
        (clock_steady_ms() - connection->inspected_ms < INSPECTION_INTERVAL_MS ||
         inspect(connection, error)))
        return true;
    if (dial_master(connection, error) && inspect(connection, error))
        return true;
    if (cluster_is_known(&engine->cluster) && connection->n_moves == engine->n_moves)
        ask_another_cluster_node(connection);
    return false;
}

static bool is_transient(const struct engine_connection *connection, const struct error *error)
{
    return connection->was_redirected ||
           (status_is_io(error->status) && engine_can_fail_over(connection));
}

static bool connect_for(struct engine_connection *connection, enum purpose purpose,
                        struct error *error)
{
    struct engine *const engine = connection->engine;
    for (unsigned n_attempts = 1;; n_attempts++) {
        const uint64_t began_ms = clock_steady_ms();
        const uint64_t n_news = engine->n_news;
        if (try_to_connect(connection, purpose, error)) {
            connection->failing_since_ms = 0;
            return true;
        }
        if (engine->is_interrupted)
            return ENGINE_FAIL(connection, error, STATUS_CANCELLED, "the server is stopping");
        if (connection->failing_since_ms == 0)
            connection->failing_since_ms = began_ms;
        const uint64_t failing_ms = clock_steady_ms() - connection->failing_since_ms;
        if (!is_transient(connection, error) || failing_ms >= fleet_timeout_ms(engine->settings)) {
            connection->is_open = false;
            return false;
        }
        /* Two nodes of a cluster can redirect to each other for a moment, which is always news. */
        if (connection->is_cluster && n_attempts > 1)
            engine_rest(engine, RETRY_INTERVAL_MS);
        else
            engine_await_news(engine, n_news, RETRY_INTERVAL_MS);
    }
}

bool engine_connect(struct engine_connection *connection, struct error *error)
{
    return connect_for(connection, PURPOSE_READ, error);
}

bool engine_connect_to_write(struct engine_connection *connection, struct error *error)
{
    if (!connect_for(connection, PURPOSE_WRITE, error))
        return false;
    return strcmp(connection->eviction_policy, "noeviction") == 0 ||
           ENGINE_FAIL(connection, error, STATUS_DECLINED,
                       "the engine could evict the fleet's log: its maxmemory-policy is %s, and "
                       "must be noeviction",
                       connection->eviction_policy);
}

bool engine_connect_last(struct engine_connection *connection, struct error *error)
{
    connection->last_call_end_ms = clock_steady_ms() + LAST_CALL_MS;
    return (connection->is_open && connection->n_moves == connection->engine->n_moves) ||
           dial_master(connection, error);
}
