/* Everything by which a whole filter comes into this server or leaves it: uploads, Xor builds,
 * folds, and dumps in transit. docs/xor.md describes the life cycle of a load.
 *
 * Each module of this folder uses only those that come after it:
 *
 *     loads                        starts and stops the rest, and runs its tasks
 *     maintenance                  folds and merges overlays unasked
 *     uploads, build, work, load   Xor loads, from the client's items to a new table
 *     inbox                        dumps that are arriving
 *     registry, orphans            tokens and time-outs
 *     declared, freshness          the filters that the configuration declares
 *     history, outbox              past builds; dumps that are being fetched
 *     backup, capture, chunk, input_file   formats and files */
#ifndef SERVER_LOADS_LOADS_H
#define SERVER_LOADS_LOADS_H

#include "server/loads/registry.h"
#include "server/util/report.h"

/* Call it before any other thread uses the keyspace. The settings and the keyspace outlive it.
 * NULL if the declarations contradict each other, or if out of memory. */
struct loads *loads_create(const struct settings *settings, struct keyspace *keyspace,
                           struct error *error);

/* The two steps of stopping. Both accept NULL. */
void loads_interrupt(struct loads *loads); /* Once the keyspace is stopping: cancels every build. */
void loads_destroy(struct loads *loads);   /* Once no command runs, and before the store closes. */

void loads_report(struct loads *loads, struct report *report);

#endif
