/* The Redis or Valkey that holds a fleet's log, and this node's connections to its master. */
#ifndef SERVER_FLEET_ENGINE_H
#define SERVER_FLEET_ENGINE_H

#include <pthread.h>
#include <stdatomic.h>

#include "server/client/client.h"
#include "server/config/settings.h"
#include "server/fleet/address.h"
#include "server/util/error.h"
#include "server/util/list.h"

enum { MAX_FLEET_NAME_SIZE = 64 };

struct engine {
    const struct settings *settings;
    struct engine_address address;
    char prefix[MAX_FLEET_NAME_SIZE + 16]; /* Of all the fleet's keys. It holds their hash tag. */
    _Atomic bool is_interrupted;
    _Atomic uint64_t n_moves; /* Counts the changes of `master`. */

    pthread_mutex_t mutex; /* Guards all below. */
    pthread_cond_t interrupted;
    struct link connections;
    struct url_label master;
};

/* Fails if fleet-url or fleet-name is bad. */
MUST_CHECK bool engine_init(struct engine *engine, const struct settings *settings,
                            struct error *error);

/* Ends every wait on the engine, now and to come. Any thread may call. */
void engine_interrupt(struct engine *engine);

void engine_rest(struct engine *engine, uint64_t duration_ms); /* Or until interrupted. */
struct url_label engine_master(struct engine *engine);

/* One thread's connection. A call on it that fails closes it. */
struct engine_connection {
    struct link link;
    struct engine *engine;
    struct client *client;
    bool is_open;

    uint64_t n_moves;      /* The engine's, when this was opened. */
    uint64_t inspected_ms; /* When the next two were learnt, on the steady clock. */
    uint64_t n_replicas;
    char eviction_policy[32];
};

struct engine_connection *engine_connection_create(struct engine *engine); /* Or NULL. */
void engine_connection_destroy(struct engine_connection *connection);      /* Accepts NULL. */

/* Makes sure that it is open, and to the master. It costs nothing most of the time. */
MUST_CHECK bool engine_connect(struct engine_connection *connection, struct error *error);

/* engine_connect, and fails if the engine could evict what is stored in it. */
MUST_CHECK bool engine_connect_to_write(struct engine_connection *connection, struct error *error);

/* Fails unless every replica has all that this connection wrote, or soon gets it. */
MUST_CHECK bool engine_await_replicas(struct engine_connection *connection, struct error *error);

/* Asks the Sentinels. If they name a new master, every connection moves to it. */
MUST_CHECK bool engine_locate(struct engine_connection *connection, struct url *master,
                              struct error *error);

/* The reply to the command queued on connection->client, as client_expect gives it. */
MUST_CHECK bool engine_expect(struct engine_connection *connection, int type, redisReply **reply,
                              struct error *error);

/* FAIL_AS, which also closes the connection. */
#define ENGINE_FAIL(connection, ...) ((connection)->is_open = false, FAIL_AS(__VA_ARGS__))

#endif
