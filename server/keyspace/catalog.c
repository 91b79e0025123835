/* A key's place is the top bits of its hash: eight choose a part, the next ones a bucket. Parts
 * resize separately, and a few buckets with each insert or removal, so no step grows with the
 * number of keys. Buckets lie in hash order at every size, so a scan's cursor is simply a hash. */
#include "server/keyspace/catalog.h"

#include <assert.h>
#include <stdlib.h>

#include "server/keyspace/deadlines.h"
#include "server/util/numbers.h"

enum { PART_BITS = 8, N_PARTS = 1 << PART_BITS };

struct table {
    struct entry **buckets;
    uint32_t bits;
};

/* During a resize, the hashes of the first `n_moved` buckets of `table` are in `resized`. */
struct part {
    struct table table;
    struct table resized; /* Zeroed between resizes. */
    uint32_t n_moved;
    uint32_t n_entries;
    struct entry *only_bucket; /* Serves while table.bits is 0, so an insert never allocates. */
};

struct catalog {
    struct budget *budget;
    uint64_t seed; /* Random, so that no one can choose keys that collide. */
    struct catalog_counts counts;
    struct deadlines deadlines;
    struct link loading, rebuildable; /* Of struct load_state. */
    struct part parts[N_PARTS];
};

/* Cursors have 53 bits, because JavaScript clients pass them through a double. */
enum { CURSOR_SHIFT = 64 - 53 };

uint64_t catalog_hash(const struct catalog *catalog, struct bytes key)
{
    return hash_bytes(catalog->seed, key.data, key.size);
}

static size_t part_index(uint64_t hash)
{
    return hash >> (64 - PART_BITS);
}

static size_t bucket_index(const struct table *table, uint64_t hash)
{
    return (hash << PART_BITS) >> 32 >> (32 - table->bits);
}

static const struct table *table_of(const struct part *part, uint64_t hash)
{
    return bucket_index(&part->table, hash) < part->n_moved ? &part->resized : &part->table;
}

static struct entry **bucket_of(const struct part *part, uint64_t hash)
{
    const struct table *const table = table_of(part, hash);
    return &table->buckets[bucket_index(table, hash)];
}

static size_t n_buckets(const struct table *table)
{
    return table->buckets != NULL ? (size_t)1 << table->bits : 0;
}

static void free_buckets(struct catalog *catalog, const struct table *table)
{
    if (table->bits > 0)
        budget_free(catalog->budget, table->buckets, sizeof(struct entry *) << table->bits);
}

static void dismantle_table(struct catalog *catalog, const struct table *table, entry_visitor *take,
                            void *context)
{
    for (size_t i = 0; i < n_buckets(table); i++) {
        for (struct entry *entry = table->buckets[i], *next; entry != NULL; entry = next) {
            next = entry->next;
            take(context, entry);
        }
    }
    free_buckets(catalog, table);
}

struct catalog *catalog_create(struct budget *budget)
{
    struct catalog *const catalog = calloc(1, sizeof *catalog);
    if (catalog == NULL)
        return NULL;
    catalog->budget = budget;
    catalog->seed = random_u64();
    catalog->deadlines.heap.budget = budget;
    list_init(&catalog->loading);
    list_init(&catalog->rebuildable);
    for (size_t i = 0; i < N_PARTS; i++)
        catalog->parts[i].table.buckets = &catalog->parts[i].only_bucket;
    return catalog;
}

void catalog_dismantle(struct catalog *catalog, entry_visitor *take, void *context)
{
    for (struct part *part = catalog->parts; part < catalog->parts + N_PARTS; part++) {
        dismantle_table(catalog, &part->table, take, context);
        dismantle_table(catalog, &part->resized, take, context);
    }
    buffer_fini(&catalog->deadlines.heap);
    free(catalog);
}

static void destroy_entry(void *budget, struct entry *entry)
{
    entry_destroy(budget, entry);
}

void catalog_destroy(struct catalog *catalog)
{
    if (catalog != NULL)
        catalog_dismantle(catalog, destroy_entry, catalog->budget);
}

struct catalog_counts catalog_counts(const struct catalog *catalog)
{
    return catalog->counts;
}

struct entry *catalog_find(const struct catalog *catalog, struct bytes key)
{
    const uint64_t hash = catalog_hash(catalog, key);
    struct entry *entry = *bucket_of(&catalog->parts[part_index(hash)], hash);
    while (entry != NULL && !bytes_equal(entry_key(entry), key))
        entry = entry->next;
    return entry;
}

static void prefetch_entry(const struct entry *entry)
{
    prefetch_line(entry);
    prefetch_line(entry->key + sizeof(uint64_t));
}

/* Every kind keeps what a probe needs to know near its start. */
static void prefetch_filter(const struct filter *filter)
{
    for (size_t line = 0; line < 3; line++)
        prefetch_line((const char *)filter + line * CACHE_LINE);
}

/* Each pass follows one more pointer for every key, so that the misses of a pass overlap. */
void catalog_prefetch(const struct catalog *catalog, const struct bytes *keys, size_t n_keys)
{
    assert(n_keys <= KEYSPACE_MAX_PREFETCH);
    struct search {
        struct bytes key;
        struct entry *const *link;
    } searches[KEYSPACE_MAX_PREFETCH];
    for (size_t i = 0; i < n_keys; i++) {
        const uint64_t hash = catalog_hash(catalog, keys[i]);
        searches[i] = (struct search){keys[i], bucket_of(&catalog->parts[part_index(hash)], hash)};
        prefetch_line(searches[i].link);
    }

    for (size_t n_left = n_keys; n_left > 0;) {
        for (size_t i = 0; i < n_left; i++) {
            if (*searches[i].link != NULL)
                prefetch_entry(*searches[i].link);
        }
        const size_t n_searches = n_left;
        n_left = 0;
        for (size_t i = 0; i < n_searches; i++) {
            const struct entry *const entry = *searches[i].link;
            if (entry == NULL)
                continue;
            if (!bytes_equal(entry_key(entry), searches[i].key))
                searches[n_left++] = (struct search){searches[i].key, &entry->next};
            else if (entry->filter != NULL)
                prefetch_filter(entry->filter);
        }
    }
}

/* If memory is refused the part stays as it is, and is only slower. */
static void begin_resize(struct catalog *catalog, struct part *part, uint32_t bits)
{
    if (part->resized.buckets != NULL)
        return;
    struct entry **const buckets = budget_alloc(catalog->budget, sizeof(struct entry *) << bits);
    if (buckets != NULL)
        part->resized = (struct table){buckets, bits};
}

/* A step ends on a bucket's edge in both tables, which a scan needs. */
_Static_assert(CATALOG_BUCKETS_PER_STEP % 4 == 0, "four buckets shrink into one");

static void continue_resize(struct catalog *catalog, struct part *part)
{
    if (part->resized.buckets == NULL)
        return;
    const size_t end = min_u64(part->n_moved + CATALOG_BUCKETS_PER_STEP, n_buckets(&part->table));
    while (part->n_moved < end) {
        struct entry **const from = &part->table.buckets[part->n_moved++];
        for (struct entry *entry; (entry = *from) != NULL;) {
            struct entry **const to = bucket_of(part, catalog_hash(catalog, entry_key(entry)));
            *from = entry->next;
            entry->next = *to;
            *to = entry;
            catalog->counts.moved++;
        }
    }
    if (end == n_buckets(&part->table)) {
        free_buckets(catalog, &part->table);
        *part = (struct part){.table = part->resized, .n_entries = part->n_entries};
    }
}

bool catalog_reserve(struct catalog *catalog)
{
    return deadlines_reserve(&catalog->deadlines);
}

void catalog_insert(struct catalog *catalog, struct entry *entry)
{
    const uint64_t hash = catalog_hash(catalog, entry_key(entry));
    struct part *const part = &catalog->parts[part_index(hash)];
    if (++part->n_entries > n_buckets(&part->table))
        begin_resize(catalog, part, part->table.bits + 1);
    continue_resize(catalog, part);
    struct entry **const bucket = bucket_of(part, hash);
    entry->next = *bucket;
    *bucket = entry;
    catalog->counts.entries++;
    catalog->counts.keys += !entry->is_placeholder;
    catalog->counts.expiring += entry->expire_at_ms != 0;
    struct load_state *const loads = entry->loads;
    if (loads != NULL) {
        loads->entry = entry;
        catalog->counts.open_loads += loads->n_open;
        catalog->counts.rebuildable += loads->kept != NULL;
        if (loads->n_open > 0)
            list_append(&catalog->loading, &loads->loading);
        if (loads->kept != NULL)
            list_append(&catalog->rebuildable, &loads->rebuildable);
    }

    entry->due_ms = entry_next_due_ms(entry);
    if (entry->due_ms != 0)
        deadlines_add(&catalog->deadlines, entry);
}

void catalog_remove(struct catalog *catalog, struct entry *entry)
{
    const uint64_t hash = catalog_hash(catalog, entry_key(entry));
    struct part *const part = &catalog->parts[part_index(hash)];
    struct entry **link = bucket_of(part, hash);
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    part->n_entries--;
    catalog->counts.entries--;
    catalog->counts.keys -= !entry->is_placeholder;
    catalog->counts.expiring -= entry->expire_at_ms != 0;
    struct load_state *const loads = entry->loads;
    if (loads != NULL) {
        catalog->counts.open_loads -= loads->n_open;
        catalog->counts.rebuildable -= loads->kept != NULL;
        if (loads->n_open > 0)
            list_remove(&loads->loading);
        if (loads->kept != NULL)
            list_remove(&loads->rebuildable);
    }
    if (entry->due_ms != 0)
        deadlines_remove(&catalog->deadlines, entry);
    if (part->table.bits > 3 && part->n_entries < n_buckets(&part->table) / 8)
        begin_resize(catalog, part, part->table.bits - 2);
    continue_resize(catalog, part);
}

void catalog_wake(struct catalog *catalog, struct entry *entry)
{
    if (!entry_is_dormant(entry))
        return;
    deadlines_remove(&catalog->deadlines, entry);
    entry->due_ms = entry_next_due_ms(entry);
    deadlines_add(&catalog->deadlines, entry);
}

struct entry *catalog_next_due(const struct catalog *catalog)
{
    return deadlines_first(&catalog->deadlines);
}

struct entry *catalog_next_loading(const struct catalog *catalog, const struct entry *previous)
{
    struct link *const link =
        previous != NULL ? previous->loads->loading.next : catalog->loading.next;
    return link != &catalog->loading ? CONTAINER_OF(link, struct load_state, loading)->entry : NULL;
}

struct entry *catalog_next_rebuildable(struct catalog *catalog)
{
    if (list_is_empty(&catalog->rebuildable))
        return NULL;
    struct link *const link = list_pop(&catalog->rebuildable);
    list_append(&catalog->rebuildable, link);
    return CONTAINER_OF(link, struct load_state, rebuildable)->entry;
}

/* The greatest hash that shares a bucket with this one. */
static uint64_t last_in_bucket(const struct part *part, uint64_t hash)
{
    return hash | UINT64_MAX >> (PART_BITS + table_of(part, hash)->bits);
}

uint64_t catalog_scan(const struct catalog *catalog, uint64_t cursor, uint64_t count,
                      entry_visitor *visit, void *context)
{
    uint64_t from = cursor << CURSOR_SHIFT;
    uint64_t n_visited = 0;
    do {
        const struct part *const part = &catalog->parts[part_index(from)];
        for (struct entry *entry = *bucket_of(part, from); entry != NULL; entry = entry->next) {
            /* If the part has shrunk, the cursor may point into the middle of a bucket. */
            if (catalog_hash(catalog, entry_key(entry)) >= from) {
                visit(context, entry);
                n_visited++;
            }
        }
        from = last_in_bucket(part, from) + 1;
    } while (from != 0 && n_visited < count);
    return from >> CURSOR_SHIFT;
}

/* Entries pass through two queues, so that the misses of many overlap. While one waits in the
 * first it is being fetched; while it waits in the second, its filter is. */
enum { QUEUE_SIZE = 16 };

struct queue {
    struct entry *entries[QUEUE_SIZE];
    size_t n_passed;
};

/* Returns what was put in QUEUE_SIZE calls ago, at first NULL. */
static struct entry *pass_through(struct queue *queue, struct entry *entry)
{
    struct entry **const slot = &queue->entries[queue->n_passed++ % QUEUE_SIZE];
    struct entry *const oldest = *slot;
    *slot = entry;
    return oldest;
}

struct traversal {
    struct queue fetching_entries, fetching_filters;
    size_t n_waiting;
    const struct catalog *catalog;
    uint64_t first, last; /* The buckets at either end may hold other hashes too. */
    entry_visitor *visit;
    void *context;
};

/* Queues an entry or NULL. As an entry leaves the first queue, the next in its bucket is queued. */
static void advance(struct traversal *traversal, struct entry *entry)
{
    do {
        if (entry != NULL) {
            prefetch_entry(entry);
            traversal->n_waiting++;
        }
        struct entry *const fetched = pass_through(&traversal->fetching_entries, entry);
        if (fetched != NULL && fetched->filter != NULL)
            prefetch_filter(fetched->filter);
        struct entry *const ready = pass_through(&traversal->fetching_filters, fetched);
        if (ready != NULL) {
            const uint64_t hash = catalog_hash(traversal->catalog, entry_key(ready));
            if (hash >= traversal->first && hash <= traversal->last)
                traversal->visit(traversal->context, ready);
            traversal->n_waiting--;
        }
        entry = fetched != NULL ? fetched->next : NULL;
    } while (entry != NULL);
}

void catalog_visit_range(const struct catalog *catalog, uint64_t first, uint64_t last,
                         entry_visitor *visit, void *context)
{
    struct traversal traversal = {
        .catalog = catalog, .first = first, .last = last, .visit = visit, .context = context};
    uint64_t from = first;
    do {
        const struct part *const part = &catalog->parts[part_index(from)];
        struct entry *const entry = *bucket_of(part, from);
        if (entry != NULL)
            advance(&traversal, entry);
        from = last_in_bucket(part, from) + 1;
    } while (from != 0 && from <= last);
    while (traversal.n_waiting > 0)
        advance(&traversal, NULL);
}

void catalog_visit_all(const struct catalog *catalog, entry_visitor *visit, void *context)
{
    catalog_visit_range(catalog, 0, UINT64_MAX, visit, context);
}
