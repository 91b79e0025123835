/* Keys to entries, and which entry is due next. A plain structure: the gate guards it. */
#ifndef SERVER_KEYSPACE_CATALOG_H
#define SERVER_KEYSPACE_CATALOG_H

#include <stdint.h>

#include "server/keyspace/entry.h"

struct catalog;

struct catalog_counts {
    uint64_t keys; /* Placeholders are left out. */
    uint64_t expiring;
    uint64_t open_loads;
    uint64_t rebuildable; /* Filters that have their kept hashes. */
    uint64_t moved;       /* Entries that resizing has ever moved. */
};

/* An insert or a removal moves the entries of at most this many buckets. */
enum { CATALOG_BUCKETS_PER_STEP = 16 };

struct catalog *catalog_create(struct budget *budget); /* NULL if out of memory. */
void catalog_destroy(struct catalog *catalog);         /* And its entries. Accepts NULL. */

struct catalog_counts catalog_counts(const struct catalog *catalog);

struct entry *catalog_find(const struct catalog *catalog, struct bytes key);

/* Starts fetching what a look-up of each key, and a first use of its filter, will read. */
enum { CATALOG_MAX_PREFETCH = 64 };
void catalog_prefetch(const struct catalog *catalog, const struct bytes *keys, size_t n_keys);

/* Makes room for one more deadline. */
MUST_CHECK bool catalog_reserve(struct catalog *catalog);

/* The key is absent. An entry with an expiry or a turn needs the room that catalog_reserve makes.
 * Its filter, open loads, kept hashes, expiry and is_placeholder change only while it is out of
 * the catalog. */
void catalog_insert(struct catalog *catalog, struct entry *entry);
void catalog_remove(struct catalog *catalog, struct entry *entry);

/* Follows every write to an entry's filter. If that is a dormant window, it schedules the turn, and
 * needs a pause. */
void catalog_wake(struct catalog *catalog, struct entry *entry);

/* The entry with the soonest due_ms, or NULL. */
struct entry *catalog_next_due(const struct catalog *catalog);

/* The entries that have open loads, one after another. `previous` is NULL at first. */
struct entry *catalog_next_loading(const struct catalog *catalog, const struct entry *previous);

/* Gives each rebuildable entry in turn, without end; NULL if there is none. It needs no pause,
 * but only one thread may ever call it. */
struct entry *catalog_next_rebuildable(struct catalog *catalog);

/* Visits about `count` entries from `cursor`, which starts at 0, and returns the next cursor, 0 at
 * the end. Whatever happens to the catalog between calls, an entry that is there throughout is
 * visited exactly once. */
uint64_t catalog_scan(const struct catalog *catalog, uint64_t cursor, uint64_t count,
                      void (*visit)(void *context, struct entry *entry), void *context);

/* Visits every entry in one go, several times as fast as a scan. */
void catalog_visit_all(const struct catalog *catalog,
                       void (*visit)(void *context, struct entry *entry), void *context);

#endif
