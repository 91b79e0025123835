/* The `preload` setting: keys that follow files, from before the server is ready until it stops. */
#ifndef SERVER_SOURCES_PRELOAD_H
#define SERVER_SOURCES_PRELOAD_H

#include "server/loads/registry.h"

struct preload;
struct store;

/* Loads each file that the recovered keyspace does not already hold, and then watches them all.
 * Fails if a key is left without a filter. Call it outside the gate. *out is left as it is if
 * there is nothing to watch, and otherwise needs preload_stop even if this fails. */
MUST_CHECK bool preload_start(struct loads *loads, struct store *store, struct preload **out,
                              struct error *error);

/* Call it once the keyspace is stopping, and before loads_destroy. Accepts NULL. */
void preload_stop(struct preload *preload);

#endif
