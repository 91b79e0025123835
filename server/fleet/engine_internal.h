/* What the files that implement engine.h share. */
#ifndef SERVER_FLEET_ENGINE_INTERNAL_H
#define SERVER_FLEET_ENGINE_INTERNAL_H

#include "server/fleet/engine.h"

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
