/* All of a server's followed filters. */
#ifndef SERVER_SOURCES_POSTGRES_FOLLOWERS_H
#define SERVER_SOURCES_POSTGRES_FOLLOWERS_H

#include "server/loads/declared.h"

struct fleet;
struct followers;

/* Starts to follow each table, and does not wait for any. Call it once the keyspace is recovered,
 * and followers_stop whether or not it succeeds. `fleet` is NULL on a lone server. */
MUST_CHECK bool followers_start(struct declared *declared, struct fleet *fleet,
                                struct followers **out, struct error *error);

/* Call it once the keyspace is stopping, and the fleet interrupted. Accepts NULL. */
void followers_stop(struct followers *followers);

#endif
