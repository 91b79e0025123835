/* Keys to entries, and which entry is due next. It is a plain structure that the gate guards.
 * The functions that have no comment here are described in actor.h. */
#ifndef SERVER_KEYSPACE_CATALOG_H
#define SERVER_KEYSPACE_CATALOG_H

#include <stdint.h>

#include "server/keyspace/entry.h"

struct catalog;

struct catalog_counts {
    uint64_t entries;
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

/* Frees the catalog, and gives each entry to `take`, which then owns it. */
void catalog_dismantle(struct catalog *catalog, entry_visitor *take, void *context);

struct catalog_counts catalog_counts(const struct catalog *catalog);
struct entry *catalog_find(const struct catalog *catalog, struct bytes key);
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

struct entry *catalog_next_due(const struct catalog *catalog);
struct entry *catalog_next_loading(const struct catalog *catalog, const struct entry *previous);
struct entry *catalog_next_rebuildable(struct catalog *catalog);
uint64_t catalog_scan(const struct catalog *catalog, uint64_t cursor, uint64_t count,
                      entry_visitor *visit, void *context);
void catalog_visit_all(const struct catalog *catalog, entry_visitor *visit, void *context);

/* Visits the entries whose catalog_hash is from `first` to `last`, both included. */
uint64_t catalog_hash(const struct catalog *catalog, struct bytes key);
void catalog_visit_range(const struct catalog *catalog, uint64_t first, uint64_t last,
                         entry_visitor *visit, void *context);

#endif
