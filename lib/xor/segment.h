/* One epoch of an Xor filter's overlay: for each item written in it, what the last write said.
 * Entries are never removed, so readers need no lock. Filters share segments by reference. */
#ifndef LIB_XOR_SEGMENT_H
#define LIB_XOR_SEGMENT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/codec.h"
#include "lib/exact_map.h"
#include "lib/filter.h"

/* The bits of an entry's value. Stored in files. */
enum {
    ENTRY_PRESENT = 1,     /* The last write was an add. */
    ENTRY_WAS_PRESENT = 2, /* The item seemed present before the epoch's first write to it. */
    ENTRY_STATES = 4,
};

enum { XOR_LONG_BATCH = 16 }; /* Items. */

struct segment {
    _Atomic uint32_t references;
    struct budget *budget;
    uint64_t epoch;
    struct segment_shard *_Atomic shards; /* NULL until the first write. */
};

/* Counted from the entries alone, so they are the same after a merge or a reload. */
struct segment_totals {
    uint64_t adds, deletes;
    uint64_t gained, lost; /* Those of them that changed an answer. */
};

/* Has one reference. NULL if the budget refuses. */
MUST_CHECK struct segment *segment_create(uint64_t epoch, struct budget *budget);
struct segment *segment_retain(struct segment *segment);
void segment_release(struct segment *segment); /* Accepts NULL. */

void segment_prefetch(const struct segment *segment, const uint64_t *hashes, size_t n_items);

/* Replaces the answer of each item that has an entry. With none, the whole call is one load. */
void segment_overrule(const struct segment *segment, const uint64_t *hashes, size_t n_items,
                      uint8_t *answers);

/* As filter_write, given in `outcomes` the answers of everything older than the segment. */
void segment_write(struct segment *segment, enum filter_op op, const uint64_t *hashes,
                   size_t n_items, uint8_t *outcomes, struct effect_log *log);

void segment_add_totals(const struct segment *segment, struct segment_totals *totals);
uint64_t segment_count(const struct segment *segment);
uint64_t segment_bytes(const struct segment *segment); /* Beyond the struct itself. */

/* Steps a zeroed cursor through a segment that takes no more writes. */
struct segment_cursor {
    uint32_t shard;
    struct exact_cursor place;
};

bool segment_next(const struct segment *segment, struct segment_cursor *cursor,
                  struct exact_entry *entry);

/* Makes one segment with the effect of two that take no more writes. `cancel` may be NULL. Fails
 * with STATUS_NOMEM or STATUS_CANCELLED. */
MUST_CHECK enum status segment_merge(struct segment *older, struct segment *newer,
                                     const _Atomic bool *cancel, struct segment **out);

/* Writes may go on meanwhile. */
void segment_encode(struct segment *segment, struct encoder *encoder);
enum { SEGMENT_MIN_ENCODED_SIZE = 16 };
/* The caller releases the result, which is partial or NULL if the decoder has failed. */
struct segment *segment_decode(struct decoder *decoder, struct budget *budget);

#endif
