/* One client's socket: reading requests, pacing them, and writing replies. */
#ifndef SERVER_NET_CONNECTION_H
#define SERVER_NET_CONNECTION_H

#include "server/net/connection_state.h"

/* Hands an accepted socket to a loop. If it fails, the caller still owns `fd` and `tls`. */
MUST_CHECK bool connection_open(struct loop *loop, int fd, enum transport transport,
                                struct tls *tls);

/* The rest are for the connection's own loop. */

void connection_arrive(struct connection *connection); /* From the arrivals. */
void connection_resume(struct connection *connection); /* From the runnable list. */
void connection_synced(struct connection *connection); /* From the unsynced list. */
void connection_flushed(struct connection *connection, uint64_t journal_position);

/* Does whatever the connection's state now allows: send, read, run or close. */
void connection_advance(struct connection *connection);

/* Drops it if it has been idle or stalled for too long, or holds too much. */
void connection_enforce_limits(struct connection *connection);
void connection_close(struct connection *connection);
void connection_close_if_killed(struct connection *connection);

#endif
