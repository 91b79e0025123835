/* What a key holds. Read it inside the gate; only its stats change outside a pause. */
#ifndef SERVER_KEYSPACE_ENTRY_H
#define SERVER_KEYSPACE_ENTRY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/filter.h"
#include "server/keyspace/load_marks.h"
#include "server/util/list.h"

struct spool;

enum { MAX_KEY_SIZE = 4096, MAX_OPEN_LOADS = 16, KEYSPACE_MAX_PREFETCH = 64 };

/* A replacement for a key's filter that is being made: a load, a rebuild or a dump. */
struct open_load {
    uint64_t token; /* Chosen at random by whoever opened it. */
    uint64_t epoch; /* The overlay epoch that began with it; 0 for a dump. */
    bool is_rebuild;
};

/* The part of an entry that only filters which are loaded whole, and arriving dumps, need. */
struct load_state {
    struct open_load open[MAX_OPEN_LOADS]; /* Oldest first. */
    size_t n_open;
    struct spool *kept; /* The hashes in this generation's table, or NULL. */
    struct load_marks marks;

    struct entry *entry; /* These three are for the catalog's lists. */
    struct link loading, rebuildable;

    /* Memory from the budget, or NULL. Only server/loads/history.c uses it; the entry frees it. */
    struct history *history;
    _Atomic size_t history_size;
};

struct entry_stats {
    _Atomic uint64_t checks;
    _Atomic uint64_t hits;
    _Atomic uint64_t reported_false_positives;
};

struct entry {
    struct entry *next;
    struct filter *filter;    /* NULL while a dump is arriving. */
    uint64_t due_ms;          /* See entry_next_due_ms. */
    uint64_t expire_at_ms;    /* 0 for never. */
    struct load_state *loads; /* Or NULL. */
    uint32_t deadline_index;
    uint16_t key_size;
    /* It waits for its first load; to most commands there is no such key. */
    bool is_placeholder : 1;
    bool is_suspect : 1; /* It may lack acknowledged writes, and so cannot say "no". */
    /* A declaration made it. Such a placeholder outlasts its loads, and such a window is removed
     * when a turn leaves it empty. */
    bool is_declared : 1;
    _Atomic uint8_t warned;   /* For the log's warnings, so that each is given once. */
    struct entry_stats stats; /* Of a const entry, use entry_stats. */
    char key[];
};

/* It is shown every entry that keyspace_find_any would find, and keeps none. */
typedef void entry_visitor(void *context, struct entry *entry);

/* Sanitizer builds lend out copies of entries, so that a use after the hold is a use after free. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { ENTRY_CHECKS = true };
#else
enum { ENTRY_CHECKS = false };
#endif

/* The deadline_index of a copy, whose `next` is the original. */
#define ENTRY_IS_COPY UINT32_MAX

/* Any thread inside the gate may add to these. */
static inline struct entry_stats *entry_stats(const struct entry *entry)
{
    if (ENTRY_CHECKS && entry->deadline_index == ENTRY_IS_COPY)
        return &entry->next->stats;
    const union {
        const struct entry_stats *borrowed;
        struct entry_stats *writable;
    } stats = {&entry->stats};
    return stats.writable;
}

static inline struct bytes entry_key(const struct entry *entry)
{
    return (struct bytes){entry->key, entry->key_size};
}

static inline bool entry_is_due(const struct entry *entry, uint64_t now_ms)
{
    return entry->due_ms != 0 && entry->due_ms <= now_ms;
}

static inline bool entry_has_expired(const struct entry *entry, uint64_t now_ms)
{
    return entry->expire_at_ms != 0 && entry->expire_at_ms <= now_ms;
}

/* Whether the entry holds a window whose turn has come, dormant or not. */
static inline bool entry_must_turn(const struct entry *entry, uint64_t now_ms)
{
    const uint64_t turn_ms =
        entry->due_ms != 0 && entry->filter != NULL ? filter_next_turn_ms(entry->filter) : 0;
    return turn_ms != 0 && turn_ms <= now_ms;
}

/* The sooner of the entry's expiry and its filter's turn; 0 for neither. An empty window has
 * nothing to forget, so it is *dormant*: its turn is postponed until the next
 * write. It keeps its place among the deadlines, so that waking it needs no memory. */
uint64_t entry_next_due_ms(const struct entry *entry);

/* Whether due_ms leaves the filter's turn out. */
static inline bool entry_is_dormant(const struct entry *entry)
{
    return entry->due_ms != 0 && entry_must_turn(entry, entry->due_ms - 1);
}

/* Whether clients see the key. */
static inline bool entry_is_visible(const struct entry *entry, uint64_t now_ms)
{
    return !entry->is_placeholder && !entry_has_expired(entry, now_ms);
}

/* Makes an entry that holds nothing. NULL if the budget refuses. */
struct entry *entry_create(struct budget *budget, struct bytes key);
void entry_destroy(struct budget *budget,
                   struct entry *entry); /* And all it holds. Accepts NULL. */

/* Gives the entry its `loads` if it has none. */
MUST_CHECK bool entry_need_loads(struct budget *budget, struct entry *entry);

static inline struct spool *entry_kept(const struct entry *entry)
{
    return entry->loads != NULL ? entry->loads->kept : NULL;
}

static inline size_t entry_n_open_loads(const struct entry *entry)
{
    return entry->loads != NULL ? entry->loads->n_open : 0;
}

/* The epoch that the oldest open load began with, or UINT64_MAX. */
static inline uint64_t entry_oldest_epoch(const struct entry *entry)
{
    return entry_n_open_loads(entry) > 0 ? entry->loads->open[0].epoch : UINT64_MAX;
}

/* The entry's first or last mark. If it has none, the epoch is UINT64_MAX and the time 0. */
struct load_mark entry_first_mark(const struct entry *entry);
struct load_mark entry_last_mark(const struct entry *entry);

static inline size_t entry_n_marks(const struct entry *entry)
{
    return entry->loads != NULL ? entry->loads->marks.count : 0;
}

/* NULL if no such load is open. */
const struct open_load *entry_find_load(const struct entry *entry, uint64_t token);

/* The memory behind the key, its filter's included. */
uint64_t entry_bytes(const struct entry *entry);

#endif
