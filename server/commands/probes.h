/* What the server tells those who watch it, alike over HTTP, in INFO and by PING. Any thread may
 * call this, and it takes no lock. */
#ifndef SERVER_COMMANDS_PROBES_H
#define SERVER_COMMANDS_PROBES_H

#include "server/commands/services.h"
#include "server/keyspace/keyspace.h"

/* Whether checks are answered in that state. Under `missing-filter present` a stale node answers.
 */
bool probe_answers_checks(const struct services *services, enum readiness readiness);

#endif
