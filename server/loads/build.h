/* A build takes an open Xor load to its end: it waits for a slot, makes the table and publishes it.
 *
 * Each call takes the load over, and abandons it on failure. The actor is inside the gate before
 * and after. */
#ifndef SERVER_LOADS_BUILD_H
#define SERVER_LOADS_BUILD_H

#include "server/loads/load.h"

struct build_result {
    uint64_t n_items;
    uint64_t cost_ms; /* The processor's time for the table, and the wait for it to be stored. */
};

/* Waits, outside the gate, until the table is published. The actor may block and is not pinned. */
MUST_CHECK bool build_now(struct load *load, struct actor *actor, struct build_result *result,
                          struct error *error);

/* Does the same on another thread. */
MUST_CHECK bool build_later(struct load *load, struct actor *actor, struct error *error);

/* Fails with STATUS_UNSUPPORTED unless the entry has the kept hashes that a rebuild needs. */
MUST_CHECK bool build_require_kept(const struct entry *entry, struct error *error);

#endif
