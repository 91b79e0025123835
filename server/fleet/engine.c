#include "server/fleet/engine.h"

#include <stdio.h>
#include <stdlib.h>

#include "server/fleet/timing.h"
#include "server/util/clock.h"
#include "server/util/thread.h"

/* The caller holds the mutex, as for move_locked. */
static void interrupt_connections(struct engine *engine)
{
    for (struct link *at = engine->connections.next; at != &engine->connections; at = at->next)
        client_interrupt(CONTAINER_OF(at, struct engine_connection, link)->client);
}

static void move_locked(struct engine *engine, const struct endpoint *master)
{
    if (!endpoint_equal(master, &engine->master)) {
        engine->master = *master;
        engine->n_moves++;
        interrupt_connections(engine);
    }
    engine->n_news++;
    pthread_cond_broadcast(&engine->changed);
}

void engine_move(struct engine *engine, const struct endpoint *master)
{
    pthread_mutex_lock(&engine->mutex);
    move_locked(engine, master);
    pthread_mutex_unlock(&engine->mutex);
}

/* The majority is read under the mutex, so that an older one cannot overwrite a newer. */
static void follow_sentinels(struct sentinels *sentinels)
{
    struct engine *const engine = CONTAINER_OF(sentinels, struct engine, sentinels);
    pthread_mutex_lock(&engine->mutex);
    const struct majority majority = sentinels_majority(sentinels);
    move_locked(engine, majority.agreed_ms != 0 ? &majority.master : &engine->master);
    pthread_mutex_unlock(&engine->mutex);
}

static bool is_good_name(const char *name)
{
    const size_t size =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:");
    return size > 0 && size <= MAX_FLEET_NAME_SIZE && name[size] == '\0';
}

bool engine_init(struct engine *engine, const struct settings *settings, struct error *error)
{
    *engine = (struct engine){.settings = settings,
                              .cluster.mutex = PTHREAD_MUTEX_INITIALIZER,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    list_init(&engine->connections);
    if (!engine_address_parse(settings->fleet_url, &engine->address, error))
        return FAIL_WHILE(error, "fleet-url is not valid");
    if (!is_good_name(settings->fleet_name))
        return FAIL(error, "fleet-name must be 1 to %d letters, digits and any of _-.:",
                    MAX_FLEET_NAME_SIZE);
    snprintf(engine->prefix, sizeof engine->prefix, "tamis:{%s}:", settings->fleet_name);
    return sentinels_start(&engine->sentinels, &engine->address, follow_sentinels) ||
           FAIL(error, "not enough memory or file descriptors");
}

void engine_fini(struct engine *engine)
{
    sentinels_stop(&engine->sentinels);
}

void engine_interrupt(struct engine *engine)
{
    pthread_mutex_lock(&engine->mutex);
    engine->is_interrupted = true;
    interrupt_connections(engine);
    pthread_cond_broadcast(&engine->changed);
    pthread_mutex_unlock(&engine->mutex);
}

static void await_count(struct engine *engine, const _Atomic uint64_t *count, uint64_t n_seen,
                        uint64_t duration_ms)
{
    uint64_t now_ms = clock_steady_ms();
    const uint64_t end_ms = now_ms + duration_ms;
    pthread_mutex_lock(&engine->mutex);
    for (; !engine->is_interrupted && *count == n_seen && now_ms < end_ms;
         now_ms = clock_steady_ms())
        thread_wait_ms(&engine->changed, &engine->mutex, end_ms - now_ms);
    pthread_mutex_unlock(&engine->mutex);
}

void engine_rest(struct engine *engine, uint64_t duration_ms)
{
    await_count(engine, &engine->n_moves, engine->n_moves, duration_ms);
}

void engine_await_news(struct engine *engine, uint64_t n_seen, uint64_t duration_ms)
{
    await_count(engine, &engine->n_news, n_seen, duration_ms);
}

struct url_label engine_master(struct engine *engine)
{
    pthread_mutex_lock(&engine->mutex);
    const struct endpoint master = engine->master;
    pthread_mutex_unlock(&engine->mutex);
    if (master.port == 0 && engine->address.n_sentinels > 0)
        return (struct url_label){""};
    const struct url url = engine_address_url(&engine->address, &master);
    return url_label(&url);
}

uint64_t engine_agreed_ms(const struct engine_connection *connection)
{
    if (connection->engine->address.n_sentinels == 0)
        return UINT64_MAX;
    const struct majority majority = sentinels_majority(&connection->engine->sentinels);
    return endpoint_equal(&majority.master, &connection->endpoint) ? majority.agreed_ms : 0;
}

struct engine_connection *engine_connection_create(struct engine *engine)
{
    struct engine_connection *const connection = calloc(1, sizeof *connection);
    if (connection == NULL)
        return NULL;
    connection->engine = engine;
    connection->client = client_create();
    if (connection->client == NULL) {
        free(connection);
        return NULL;
    }
    pthread_mutex_lock(&engine->mutex);
    list_append(&engine->connections, &connection->link);
    pthread_mutex_unlock(&engine->mutex);
    return connection;
}

void engine_connection_destroy(struct engine_connection *connection)
{
    if (connection == NULL)
        return;
    pthread_mutex_lock(&connection->engine->mutex);
    list_remove(&connection->link);
    pthread_mutex_unlock(&connection->engine->mutex);
    client_destroy(connection->client);
    free(connection);
}

bool engine_check_current(struct engine_connection *connection, struct error *error)
{
    const struct engine *const engine = connection->engine;
    const bool is_stopped = connection->last_call_end_ms != 0
                                ? clock_steady_ms() >= connection->last_call_end_ms
                                : engine->is_interrupted;
    if (is_stopped)
        return ENGINE_FAIL(connection, error, STATUS_CANCELLED, "the server is stopping");
    return connection->n_moves == engine->n_moves ||
           ENGINE_FAIL(connection, error, STATUS_IO, "the engine's master has changed");
}

static unsigned timeout_ms(const struct engine_connection *connection)
{
    if (connection->last_call_end_ms == 0)
        return fleet_timeout_ms(connection->engine->settings);
    const uint64_t now_ms = clock_steady_ms();
    return (unsigned)(max_u64(connection->last_call_end_ms, now_ms + 1) - now_ms);
}

/* An interruption that came while the client was idle cancels its next wait, although its cause may
 * be past. So here and in engine_expect, a cancelled call goes on if the connection is current. */
bool engine_dial(struct engine_connection *connection, struct error *error)
{
    const struct url url = engine_address_url(&connection->engine->address, &connection->endpoint);
    do {
        if (!engine_check_current(connection, error))
            return false;
        connection->is_open =
            client_connect(connection->client, &url, timeout_ms(connection), error);
    } while (!connection->is_open && error->status == STATUS_CANCELLED);
    return connection->is_open;
}

static void follow_redirection(struct engine_connection *connection, struct error *error)
{
    struct endpoint owner = connection->endpoint;
    const enum redirection redirection =
        cluster_redirection(client_refusal(connection->client), &owner);
    connection->was_redirected = redirection != REDIRECTION_NONE;
    if (redirection == REDIRECTION_MOVED)
        engine_move(connection->engine, &owner);
    else if (redirection == REDIRECTION_MIGRATING)
        error_prefix(error, "the cluster is moving the fleet's slot");
}

bool engine_expect(struct engine_connection *connection, int type, redisReply **reply,
                   struct error *error)
{
    if (!connection->is_open)
        return FAIL_AS(error, STATUS_IO, "the connection to the engine is closed");
    do {
        if (!engine_check_current(connection, error))
            return false;
        client_set_timeout(connection->client, timeout_ms(connection));
        if (client_expect(connection->client, type, reply, error))
            return true;
    } while (error->status == STATUS_CANCELLED);
    connection->is_open = false;
    if (error->status == STATUS_DECLINED)
        follow_redirection(connection, error);
    return false;
}
