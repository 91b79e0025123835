#include "server/fleet/engine.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/fleet/sentinels.h"
#include "server/fleet/timing.h"
#include "server/util/clock.h"
#include "server/util/thread.h"

enum { INSPECTION_INTERVAL_MS = 1000, REPLICA_WAIT_MS = 500 };

static bool is_good_name(const char *name)
{
    const size_t size =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:");
    return size > 0 && size <= MAX_FLEET_NAME_SIZE && name[size] == '\0';
}

bool engine_init(struct engine *engine, const struct settings *settings, struct error *error)
{
    *engine = (struct engine){.settings = settings,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .interrupted = PTHREAD_COND_INITIALIZER};
    list_init(&engine->connections);
    if (!engine_address_parse(settings->fleet_url, &engine->address, error))
        return FAIL_WHILE(error, "fleet-url is not valid");
    if (!is_good_name(settings->fleet_name))
        return FAIL(error, "fleet-name must be 1 to %d letters, digits and any of _-.:",
                    MAX_FLEET_NAME_SIZE);
    snprintf(engine->prefix, sizeof engine->prefix, "tamis:{%s}:", settings->fleet_name);
    if (engine->address.n_sentinels == 0)
        engine->master = url_label(&engine->address.server);
    return true;
}

void engine_interrupt(struct engine *engine)
{
    pthread_mutex_lock(&engine->mutex);
    engine->is_interrupted = true;
    for (struct link *at = engine->connections.next; at != &engine->connections; at = at->next)
        client_interrupt(CONTAINER_OF(at, struct engine_connection, link)->client);
    pthread_cond_broadcast(&engine->interrupted);
    pthread_mutex_unlock(&engine->mutex);
}

void engine_rest(struct engine *engine, uint64_t duration_ms)
{
    pthread_mutex_lock(&engine->mutex);
    if (!engine->is_interrupted)
        thread_wait_ms(&engine->interrupted, &engine->mutex, duration_ms);
    pthread_mutex_unlock(&engine->mutex);
}

struct url_label engine_master(struct engine *engine)
{
    pthread_mutex_lock(&engine->mutex);
    const struct url_label master = engine->master;
    pthread_mutex_unlock(&engine->mutex);
    return master;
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

/* A client forgets an interruption once it has reported it, so each wait is preceded by this. */
static bool check_interruption(struct engine_connection *connection, struct error *error)
{
    return !connection->engine->is_interrupted ||
           ENGINE_FAIL(connection, error, STATUS_CANCELLED, "the server is stopping");
}

bool engine_expect(struct engine_connection *connection, int type, redisReply **reply,
                   struct error *error)
{
    const bool ok = check_interruption(connection, error) &&
                    client_expect(connection->client, type, reply, error);
    connection->is_open &= ok;
    return ok;
}

bool engine_locate(struct engine_connection *connection, struct url *master, struct error *error)
{
    struct engine *const engine = connection->engine;
    connection->is_open = false;
    *master = engine->address.server;
    if (!check_interruption(connection, error))
        return false;
    if (engine->address.n_sentinels == 0)
        return true;
    if (!sentinels_find_master(&engine->address, connection->client, master, error))
        return false;

    const struct url_label label = url_label(master);
    pthread_mutex_lock(&engine->mutex);
    engine->n_moves += strcmp(label.text, engine->master.text) != 0;
    engine->master = label;
    connection->n_moves = engine->n_moves;
    pthread_mutex_unlock(&engine->mutex);
    return true;
}

static bool read_info(struct engine_connection *connection, const char *section, redisReply **info,
                      struct error *error)
{
    client_appendf(connection->client, "INFO %s", section);
    return engine_expect(connection, REDIS_REPLY_STRING, info, error);
}

static bool inspect_role(struct engine_connection *connection, struct error *error)
{
    redisReply *info = NULL;
    if (!read_info(connection, "replication", &info, error))
        return false;
    const bool is_master = strstr(info->str, "\nrole:master") != NULL;
    connection->n_replicas = 0;
    for (const char *at = info->str; (at = strstr(at, ",state=online")) != NULL; at++)
        connection->n_replicas++;
    freeReplyObject(info);
    return is_master ||
           ENGINE_FAIL(connection, error, STATUS_DECLINED, "%s is a replica, not a master",
                       engine_master(connection->engine).text);
}

static bool inspect_policy(struct engine_connection *connection, struct error *error)
{
    static const char label[] = "\nmaxmemory_policy:";
    redisReply *info = NULL;
    if (!read_info(connection, "memory", &info, error))
        return false;
    const char *const line = strstr(info->str, label);
    const char *const policy = line != NULL ? line + strlen(label) : "unknown";
    snprintf(connection->eviction_policy, sizeof connection->eviction_policy, "%.*s",
             (int)strcspn(policy, "\r\n"), policy);
    freeReplyObject(info);
    return true;
}

static bool inspect(struct engine_connection *connection, struct error *error)
{
    client_set_timeout(connection->client, fleet_timeout_ms(connection->engine->settings));
    connection->inspected_ms = clock_steady_ms();
    return inspect_role(connection, error) && inspect_policy(connection, error);
}

/* A master that has lost a replica may have lost it to promotion, and goes on taking writes for
 * seconds after that. Only the Sentinels know, so the connection is closed to have them asked. */
static bool inspect_again(struct engine_connection *connection, struct error *error)
{
    const uint64_t n_replicas = connection->n_replicas;
    if (!inspect(connection, error))
        return false;
    if (connection->n_replicas < n_replicas && connection->engine->address.n_sentinels > 0)
        return ENGINE_FAIL(connection, error, STATUS_IO, "the engine has lost a replica");
    return true;
}

bool engine_connect(struct engine_connection *connection, struct error *error)
{
    const struct engine *const engine = connection->engine;
    if (connection->is_open && connection->n_moves == engine->n_moves &&
        (clock_steady_ms() - connection->inspected_ms < INSPECTION_INTERVAL_MS ||
         inspect_again(connection, error)))
        return true;

    struct url master;
    connection->is_open =
        engine_locate(connection, &master, error) &&
        client_connect(connection->client, &master, fleet_timeout_ms(engine->settings), error) &&
        inspect(connection, error);
    return connection->is_open;
}

bool engine_connect_to_write(struct engine_connection *connection, struct error *error)
{
    if (!engine_connect(connection, error))
        return false;
    return strcmp(connection->eviction_policy, "noeviction") == 0 ||
           ENGINE_FAIL(connection, error, STATUS_DECLINED,
                       "the engine could evict the fleet's log: its maxmemory-policy is %s, and "
                       "must be noeviction",
                       connection->eviction_policy);
}

bool engine_await_replicas(struct engine_connection *connection, struct error *error)
{
    if (connection->n_replicas == 0)
        return true;
    redisReply *count = NULL;
    client_appendf(connection->client, "WAIT %u %d", (unsigned)connection->n_replicas,
                   REPLICA_WAIT_MS);
    if (!engine_expect(connection, REDIS_REPLY_INTEGER, &count, error))
        return false;
    const uint64_t n_confirmed = (uint64_t)count->integer;
    freeReplyObject(count);
    return n_confirmed >= connection->n_replicas ||
           ENGINE_FAIL(connection, error, STATUS_IO,
                       "only %" PRIu64 " of the engine's %" PRIu64 " replicas confirmed a write",
                       n_confirmed, connection->n_replicas);
}
