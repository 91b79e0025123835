/* Everything by which this server makes Xor filters: uploads, builds and automatic rebuilds.
 * docs/xor.md describes the life cycle. */
#ifndef SERVER_LOADS_BUILDS_H
#define SERVER_LOADS_BUILDS_H

#include "server/config/settings.h"
#include "server/keyspace/keyspace.h"
#include "server/util/report.h"

struct builds;

/* Both arguments outlive it. NULL if there is no memory or no thread for it. */
struct builds *builds_start(const struct settings *settings, struct keyspace *keyspace);

/* Call once the keyspace is stopping and while it still takes changes. Waits for the builds in the
 * background to give up, and closes the uploads. Both accept NULL. */
void builds_stop(struct builds *builds);
void builds_destroy(struct builds *builds); /* Once no command is running. */

void builds_report(const struct builds *builds, struct report *report);

#endif
