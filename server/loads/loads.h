/* Everything by which a whole filter comes into this server or leaves it: uploads, Xor builds,
 * folds, and dumps in transit. docs/xor.md describes the life cycle of a load.
 *
 * Each layer of this folder uses only those below it:
 *
 *     loads                                 starts and stops the rest, and runs its tasks
 *     uploads, folding, build, work, load   Xor loads, from the client's items to a new table
 *     inbox, merging                        dumps that are arriving; epochs of abandoned loads
 *     registry, orphans, outbox             tokens and time-outs; dumps that are being fetched
 *     history, kept, capture, chunk, backup, input_file */
#ifndef SERVER_LOADS_LOADS_H
#define SERVER_LOADS_LOADS_H

#include "server/loads/registry.h"
#include "server/util/report.h"

/* Call it before any other thread uses the keyspace. Both arguments outlive it. NULL if out of
 * memory. */
struct loads *loads_create(const struct settings *settings, struct keyspace *keyspace);

/* The two steps of stopping. Both accept NULL. */
void loads_interrupt(struct loads *loads); /* Once the keyspace is stopping: cancels every build. */
void loads_destroy(struct loads *loads);   /* Once no command runs, and before the store closes. */

void loads_report(struct loads *loads, struct report *report);

#endif
