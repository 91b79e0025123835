/* The data directory as the rest of the server sees it. See docs/durability.md. */
#ifndef SERVER_STORE_STORE_H
#define SERVER_STORE_STORE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "lib/base.h"
#include "server/util/error.h"

struct keyspace;
struct report;
struct settings;
struct store;

/* Makes and locks the directory, and clears out temporary files. With a `dir` of "" the store keeps
 * nothing. `dir` and the keyspace must outlive it. */
MUST_CHECK bool store_open(const char *dir, struct keyspace *keyspace, struct store **out,
                           struct error *error);

/* Call at most one of these two, on a thread that may block, while the keyspace is empty, loading
 * and without a memory limit. Both recover the directory into it, set its default seed and close
 * the loads that were open, and both give up once it is stopping.
 *
 * store_start goes on to keep every change as the settings ask. store_read leaves the directory as
 * it is, and keeps nothing. */
MUST_CHECK bool store_start(struct store *store, const struct settings *settings,
                            struct error *error);
MUST_CHECK bool store_read(struct store *store, const struct settings *settings,
                           struct error *error);

/* Syncs the journal, or without one saves a snapshot, and frees the store. Call it when no other
 * thread will make changes. False, with a line in the log, if data may be lost. Accepts NULL. */
bool store_close(struct store *store);

/* Whether store_start has succeeded with a directory; only then can snapshots be taken. */
bool store_keeps_data(const struct store *store);

/* Waits until a power cut could not lose the changes made before the call, if the store keeps data
 * at all. Without a journal that takes a snapshot. Call it outside the gate. */
MUST_CHECK bool store_sync(struct store *store, struct error *error);

/* Waits for a snapshot that holds every change made before the call. Call it outside the gate. */
MUST_CHECK bool store_save(struct store *store, struct error *error);
void store_save_soon(struct store *store);
bool store_is_saving(const struct store *store);       /* Or about to. */
uint64_t store_last_save_s(const struct store *store); /* Unix time; at first, that of the start. */

void store_report(const struct store *store, struct report *report);

/* Moves a lone server's files, from which a fleet has been seeded, into a subdirectory. A failure
 * is logged, since the node can work on regardless. */
void store_retire(const char *dir, uint64_t fleet_id);

/* For the command line, with no server. */

/* Verifies every file, by recovering the directory into memory, and describes it. Writes nothing
 * in it, and takes no lock. */
MUST_CHECK bool store_inspect(const char *dir, FILE *out, struct error *error);

/* Makes a damaged directory fit to start from, at the price of the writes that follow the damage.
 * The old files are kept in a subdirectory. */
MUST_CHECK bool store_repair(const char *dir, FILE *out, struct error *error);

#endif
