/* Following in a fleet. One node at a time runs the follower, whose loads and adds reach the others
 * through the log. On every node a relay turns the news of its fences into the filter's freshness.
 */
#ifndef SERVER_SOURCES_POSTGRES_RELAY_H
#define SERVER_SOURCES_POSTGRES_RELAY_H

#include "server/sources/postgres/follower.h"

struct fleet;
struct relay;

/* The source's max-lag is above 0. NULL if the relay cannot be started. */
struct relay *relay_start(struct filter_source *source, struct fleet *fleet, struct pacing *pacing);

/* Call it once the fleet is interrupted. Accepts NULL. */
void relay_stop(struct relay *relay);

#endif
