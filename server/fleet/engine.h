/* The Redis or Valkey that holds a fleet's log, and this node's connections to its master.
 *
 * engine.c has the connections and their calls, engine_connect.c finds the master, and
 * engine_replicas.c decides when a write is safe from a failover. */
#ifndef SERVER_FLEET_ENGINE_H
#define SERVER_FLEET_ENGINE_H

#include <pthread.h>
#include <stdatomic.h>

#include "server/client/client.h"
#include "server/config/settings.h"
#include "server/fleet/cluster.h"
#include "server/fleet/sentinels.h"
#include "server/fleet/server_info.h"
#include "server/util/list.h"

enum { MAX_FLEET_NAME_SIZE = 64 };

/* This key, after the prefix, never exists. Every script must declare it. While a cluster moves the
 * fleet's slot it refuses a command that names a missing key, so no script runs on half the keys.
 */
#define ENGINE_ABSENT_KEY "absent"

/* When this node last saw that a replica had left the master, perhaps to be promoted. */
struct departures {
    uint64_t server_id;
    uint64_t count;   /* As in struct replication. */
    uint64_t seen_ms; /* On the steady clock; 0 if no replica is known to have left. */
};

struct engine {
    const struct settings *settings;
    struct engine_address address;
    char prefix[MAX_FLEET_NAME_SIZE + 16]; /* Of all the fleet's keys. It holds their hash tag. */
    struct sentinels sentinels;
    struct cluster cluster;
    _Atomic bool is_interrupted;

    pthread_mutex_t mutex; /* Guards all below. The Sentinels' mutex may be taken inside it. */
    pthread_cond_t changed;
    _Atomic uint64_t n_moves; /* Counts the changes of `master`. */
    _Atomic uint64_t n_news;  /* Counts those, and the Sentinels' answers. */
    struct endpoint master;
    struct link connections;
    struct departures departures;
};

/* Starts to poll the Sentinels, if there are any. Fails if fleet-url or fleet-name is bad. */
MUST_CHECK bool engine_init(struct engine *engine, const struct settings *settings,
                            struct error *error);
void engine_fini(struct engine *engine);

/* Ends every wait on the engine, now and to come. Any thread may call. */
void engine_interrupt(struct engine *engine);

/* Sleeps for that long, or until the master changes or the engine is interrupted. */
void engine_rest(struct engine *engine, uint64_t duration_ms);

struct url_label engine_master(struct engine *engine); /* Empty until the Sentinels agree on one. */

/* One thread's connection. A call on it that fails closes it. It never changes servers by itself:
 * when the master changes, the call in progress fails, and engine_connect goes to the new one. */
struct engine_connection {
    struct engine *engine;
    struct client *client;
    bool is_open;
    uint64_t server_id; /* A hash of the server's run_id, and never 0, while it is open. */

    /* The rest is private to the engine's files. Times are on the steady clock. */
    struct link link;
    struct endpoint endpoint;
    uint64_t n_moves;          /* The engine's, when this was opened. */
    uint64_t failing_since_ms; /* 0 if the last attempt to connect succeeded. */
    uint64_t last_call_end_ms; /* 0 unless engine_connect_last has been called. */
    bool was_redirected;       /* The last failure was a cluster's "elsewhere" or "later". */
    bool is_cluster;
    uint64_t inspected_ms;
    char eviction_policy[32];
    struct replication replication;
    bool has_new_replica; /* One has come online, and no WAIT has asked for its offset yet. */
};

struct engine_connection *engine_connection_create(struct engine *engine); /* Or NULL. */
void engine_connection_destroy(struct engine_connection *connection);      /* Accepts NULL. */

/* Makes sure that the connection is open, and to the master: with Sentinels, the one that a
 * majority of them has lately named. It costs little most of the time. It waits for a failover or
 * the move of a slot to end, but fails at once when that has lasted fleet_timeout_ms. */
MUST_CHECK bool engine_connect(struct engine_connection *connection, struct error *error);

/* As engine_connect, and also waits while any Sentinel is replacing the master. It fails if the
 * engine could evict what is stored in it. */
MUST_CHECK bool engine_connect_to_write(struct engine_connection *connection, struct error *error);

/* For a node that is stopping: connects to the last known master in spite of engine_interrupt. This
 * call and all later ones on the connection share half a second. */
MUST_CHECK bool engine_connect_last(struct engine_connection *connection, struct error *error);

/* The latest time on the steady clock such that a majority of the listed Sentinels, each asked then
 * or later, named this connection's server. It is 0 once they name another, and UINT64_MAX if there
 * are no Sentinels. */
uint64_t engine_agreed_ms(const struct engine_connection *connection);

/* Waits until every replica has all that this connection wrote. A replica counts from when it has
 * acknowledged an offset until it disconnects. */
MUST_CHECK bool engine_await_copies(struct engine_connection *connection, struct error *error);

/* Succeeds when all that this connection wrote may be acknowledged: every replica has it, none that
 * has left is being promoted, and the Sentinels agree on this master. It waits fleet_timeout_ms at
 * most for the copies, and as long for the rest. */
MUST_CHECK bool engine_await_replicas(struct engine_connection *connection, struct error *error);

/* The reply to the next command queued on connection->client, as client_expect gives it. After
 * STATUS_DECLINED, which includes a cluster's redirections, the engine has not run the command. */
MUST_CHECK bool engine_expect(struct engine_connection *connection, int type, redisReply **reply,
                              struct error *error);

/* FAIL_AS, which also closes the connection. */
#define ENGINE_FAIL(connection, ...) ((connection)->is_open = false, FAIL_AS(__VA_ARGS__))

/* The rest is only for the three files that implement this header. */

/* Takes that server for the master. If it is a new one, every connection's call is interrupted. */
void engine_move(struct engine *engine, const struct endpoint *master);

/* Sleeps for that long, or until engine->n_news has passed `n_seen` or the engine is interrupted.
 */
void engine_await_news(struct engine *engine, uint64_t n_seen, uint64_t duration_ms);

/* Fails if the node is stopping, or the master has changed since the connection was opened. */
MUST_CHECK bool engine_check_current(struct engine_connection *connection, struct error *error);

/* Connects and logs in to connection->endpoint, and asks the server nothing. */
MUST_CHECK bool engine_dial(struct engine_connection *connection, struct error *error);

/* Updates connection->replication and the engine's departures. Fails if the server is a replica. */
MUST_CHECK bool engine_inspect_replication(struct engine_connection *connection,
                                           struct error *error);

/* Whether another server can take this one's place without the URL's changing. */
static inline bool engine_can_fail_over(const struct engine_connection *connection)
{
    return connection->engine->address.n_sentinels > 0 || connection->is_cluster;
}

#endif
