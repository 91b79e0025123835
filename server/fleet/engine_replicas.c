/* When a write is safe from a failover.
 *
 * It is safe once every replica has it, whichever of them is promoted. But a replica that is
 * promoted disconnects, and its old master goes on taking writes for seconds, and reports that all
 * its remaining replicas have them. So the master's replicas are listed after every write, and when
 * one has left, nothing is acknowledged until it is sure that this was no promotion. */
#include <inttypes.h>

#include "server/fleet/engine.h"
#include "server/fleet/timing.h"
#include "server/util/clock.h"

enum {
    /* Each WAIT is short, so that a replica that leaves is soon no longer waited for. */
    WAIT_MS = 100,
    /* A promoted node of a cluster tells all the others at once, and its old master steps down. */
    CLUSTER_NEWS_MS = 1000,
};

/* On a master that is new to this node, any replica that the Sentinels know of may have just left.
 */
static void note_departures(const struct engine_connection *connection)
{
    struct engine *const engine = connection->engine;
    const struct replication *const replication = &connection->replication;
    struct departures *const known = &engine->departures;
    pthread_mutex_lock(&engine->mutex);
    const bool is_new = known->server_id != connection->server_id;
    if (connection->n_moves == engine->n_moves &&
        (is_new || known->count != replication->n_departures)) {
        const bool has_all =
            is_new && replication->n_counted >= sentinels_majority(&engine->sentinels).n_replicas;
        *known = (struct departures){connection->server_id, replication->n_departures,
                                     has_all ? 0 : clock_steady_ms()};
    }
    pthread_mutex_unlock(&engine->mutex);
}

static void ask_replication(struct engine_connection *connection)
{
    client_appendf(connection->client, "INFO replication");
    if (engine_can_fail_over(connection))
        client_appendf(connection->client, "INFO stats");
}

static bool read_replication(struct engine_connection *connection, struct error *error)
{
    const struct replication before = connection->replication;
    struct replication *const now = &connection->replication;
    redisReply *replication = NULL;
    redisReply *stats = NULL;
    const bool is_read = engine_expect(connection, REDIS_REPLY_STRING, &replication, error) &&
                         (!engine_can_fail_over(connection) ||
                          engine_expect(connection, REDIS_REPLY_STRING, &stats, error));
    if (is_read)
        *now = server_info_replication(replication->str, stats != NULL ? stats->str : "");
    freeReplyObject(replication);
    freeReplyObject(stats);
    if (!is_read)
        return false;
    if (!now->is_master)
        return ENGINE_FAIL(connection, error, STATUS_DECLINED, "%s is a replica, not a master",
                           engine_master(connection->engine).text);
    connection->has_new_replica |=
        now->n_online - now->n_counted > before.n_online - before.n_counted;
    if (engine_can_fail_over(connection))
        note_departures(connection);
    return true;
}

bool engine_inspect_replication(struct engine_connection *connection, struct error *error)
{
    ask_replication(connection);
    return read_replication(connection, error);
}

/* A replica that has acknowledged no offset may be loading its RDB file, or may only not have been
 * asked yet. It is given one WAIT in which to answer. */
static uint64_t count_wanted(const struct engine_connection *connection)
{
    const struct replication *const replication = &connection->replication;
    return connection->has_new_replica ? replication->n_online : replication->n_counted;
}

static bool wait_once(struct engine_connection *connection, uint64_t *n_confirmed,
                      struct error *error)
{
    client_appendf(connection->client, "WAIT %u %d", (unsigned)count_wanted(connection), WAIT_MS);
    connection->has_new_replica = false;
    ask_replication(connection);
    redisReply *count = NULL;
    if (!engine_expect(connection, REDIS_REPLY_INTEGER, &count, error))
        return false;
    *n_confirmed = (uint64_t)count->integer;
    freeReplyObject(count);
    return read_replication(connection, error);
}

/* Before Redis 7.2, each WAIT is for all that anyone had written by the connection's last command,
 * which a distant replica of a busy master never has. So the offset after the first is the goal. */
bool engine_await_copies(struct engine_connection *connection, struct error *error)
{
    const struct replication *const replication = &connection->replication;
    if (replication->n_online == 0 && !engine_can_fail_over(connection))
        return true;
    const uint64_t end_ms = clock_steady_ms() + fleet_timeout_ms(connection->engine->settings);
    uint64_t goal = UINT64_MAX;
    uint64_t n_confirmed = 0;
    do {
        if (!wait_once(connection, &n_confirmed, error))
            return false;
        goal = min_u64(goal, replication->offset);
        if (n_confirmed >= count_wanted(connection) ||
            (!connection->has_new_replica && replication->least_offset >= goal))
            return true;
    } while (clock_steady_ms() < end_ms);
    return ENGINE_FAIL(connection, error, STATUS_IO,
                       "only %" PRIu64 " of the engine's %" PRIu64 " replicas confirmed a write",
                       n_confirmed, count_wanted(connection));
}

static uint64_t departure_ms(struct engine *engine)
{
    pthread_mutex_lock(&engine->mutex);
    const uint64_t seen_ms = engine->departures.seen_ms;
    pthread_mutex_unlock(&engine->mutex);
    return seen_ms;
}

static bool await_sentinels(struct engine_connection *connection, struct error *error)
{
    struct engine *const engine = connection->engine;
    const uint64_t end_ms = clock_steady_ms() + fleet_timeout_ms(engine->settings);
    const uint64_t left_ms = departure_ms(engine);
    for (bool is_first = true;; is_first = false) {
        const uint64_t n_news = engine->n_news;
        if (!engine_check_current(connection, error))
            return false;
        if (sentinels_allow_acknowledging(&engine->sentinels, &connection->endpoint, left_ms,
                                          error))
            return true;
        const uint64_t now_ms = clock_steady_ms();
        if (now_ms >= end_ms) {
            connection->is_open = false;
            return false;
        }
        if (is_first)
            sentinels_ask_now(&engine->sentinels);
        engine_await_news(engine, n_news, end_ms - now_ms);
    }
}

static bool await_cluster(struct engine_connection *connection, struct error *error)
{
    const uint64_t left_ms = departure_ms(connection->engine);
    const uint64_t passed_ms = clock_steady_ms() - left_ms;
    if (left_ms == 0 || passed_ms >= CLUSTER_NEWS_MS)
        return engine_check_current(connection, error);
    engine_rest(connection->engine, CLUSTER_NEWS_MS - passed_ms);
    return engine_inspect_replication(connection, error);
}

bool engine_await_replicas(struct engine_connection *connection, struct error *error)
{
    if (!engine_await_copies(connection, error))
        return false;
    if (connection->engine->address.n_sentinels > 0)
        return await_sentinels(connection, error);
    return !connection->is_cluster || await_cluster(connection, error);
}
