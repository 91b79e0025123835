/* Every kind of filter, behind one table of operations on batches of hashes.
 *
 * Any number of threads may check, write, describe and encode one filter at once, and a filter
 * grows by itself meanwhile. Only filter_maintain, filter_turn and filter_mark need exclusive
 * access. A change of structure that would free memory that a reader uses (a window's turn, a new
 * Xor table) makes a new filter instead, which shares what it can with the old one. */
#ifndef LIB_FILTER_H
#define LIB_FILTER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/budget.h"
#include "lib/bytes.h"
#include "lib/family.h"
#include "lib/hash.h"
#include "lib/kinds.h"
#include "lib/status.h"

/* The most items in one call. A batch's cache lines fit the first-level cache together. */
enum { FILTER_BATCH = 256 };

/* Stored in files: never renumber these. */
enum filter_op {
    /* On items, by filter_write. */
    OP_ADD = 1,     /* Yes if the item was absent; always yes in a Cuckoo filter. */
    OP_ADD_NEW = 2, /* Cuckoo: adds only an item that is absent, and says whether it did. */
    OP_DELETE = 3,  /* Yes if the item seemed present. */
    /* On the filter, by filter_maintain. */
    OP_COMPACT = 4, /* Cuckoo: {cursor}, from 0. The result is the next cursor, or 0 at the end. */
    OP_MERGE = 5,   /* Bloom: {word offset, bits...}, to be ORed in. */
    OP_RECOUNT = 6, /* Bloom: {items}, raising the count to that after a merge. */
    OP_END,         /* One more than the last op. */
};

/* Whether the op works on the whole filter, through filter_maintain, and not on items. */
static inline bool filter_op_is_maintenance(enum filter_op op)
{
    return op == OP_COMPACT || op == OP_MERGE || op == OP_RECOUNT;
}

/* What became of one item. The first two are also a check's answers. */
enum outcome { OUTCOME_NO = 0, OUTCOME_YES = 1, OUTCOME_FULL, OUTCOME_NOMEM };

#define FILTER_MAX_CAPACITY ((uint64_t)1 << 42)
#define FILTER_MAX_WINDOW_MS ((uint64_t)100 * 365 * 24 * 3600 * 1000)
enum {
    FILTER_PARAMETERS = 2,
    FILTER_MAX_LAYERS = 48,
    FILTER_MAX_EXPANSION = 32768,
    FILTER_MAX_BUCKET_SIZE = 255,
    FILTER_MAX_ITERATIONS = 65535,
    FILTER_MAX_FINGERPRINT_BITS = 32, /* Of an Xor filter. */
};

/* The rules by which a Bloom filter or a window is sized as it grows and turns. Replay must repeat
 * them exactly, so a filter keeps its own for life. Stored in files: never renumber these. */
enum sizing {
    SIZING_ORIGINAL = 0,   /* Release 1.0's, and that of every other filter. */
    SIZING_LEAN = 1,       /* It needs version 2 of any format that holds it. */
    SIZING_GENERATION = 2, /* Only of the scalable filters inside a lean window. */
};

/* All that is needed to make an empty filter. Fields that a kind does not use are zero. */
struct filter_spec {
    enum filter_kind kind;
    uint64_t seed;
    double error_rate;  /* An upper bound, however far the filter grows. Xor: sets the width. */
    uint64_t capacity;  /* Of the first layer. */
    uint32_t expansion; /* Each layer's capacity over the last one's; 0 makes the filter fixed. */
    bool keep_hashes;   /* Loaded whole: whether the owner keeps the set's hashes, for rebuilds. */
    uint8_t sizing;     /* An enum sizing. */
    uint64_t parameters[FILTER_PARAMETERS]; /* The kind's own, which its header names. */
};

/* The sizing to give a new filter, which its other fields decide. */
static inline uint8_t filter_best_sizing(const struct filter_spec *spec)
{
    const bool is_scalable = spec->kind == KIND_BLOOM || spec->kind == KIND_WINDOW;
    return is_scalable && spec->expansion > 0 ? SIZING_LEAN : SIZING_ORIGINAL;
}

/* The earliest version of the filter file, and of a log, that can hold the spec's sizing. */
static inline uint32_t filter_sizing_version(const struct filter_spec *spec)
{
    return spec->sizing == SIZING_ORIGINAL ? 1 : 2;
}

/* A record holds a spec's parameters among this many numbers. The others are zero. */
enum { SPEC_STORED_NUMBERS = 5 };

struct stored_parameter {
    unsigned position; /* Among those numbers. */
    uint64_t max;      /* A record with a larger value is damaged. 0 if the kind does not use it. */
};

/* A filter's present state. Fields that do not apply are zero. */
struct filter_info {
    struct filter_spec spec; /* Makes an empty native filter with the same parameters. */
    uint64_t items;
    uint64_t deletes;
    uint64_t capacity; /* Of all layers. */
    uint64_t bytes;
    uint32_t layers;
    uint32_t shards;
    bool has_grown; /* It has had to add a layer. */
    bool is_fixed;  /* It refuses adds for good once it is full. */
    double estimated_error_rate;
    double fill_ratio; /* Of its bits or slots. */
    /* Of the overlay, in a kind that is loaded whole. */
    uint64_t generation, pending_adds, pending_deletes;
    union family_info as;
};

/* What a write did to one shard. Replaying a filter's effects, in the order they were logged, on an
 * earlier encoding of it gives the same bytes as the original: also when that encoding was taken
 * during some of them, for each kind either is unchanged by a repeated effect or recognises it by
 * `sequence`. */
struct effect {
    enum filter_op op;
    uint64_t sequence;     /* The shard's writes before this one; 0 in kinds that do not count. */
    const uint64_t *words; /* Hashes of the items that changed something, or the op's operands. */
    size_t n_words;        /* Over all effects of one call, at most the words it was given. */
};

/* The log receives each effect under the lock that orders it. It must not fail or call the filter.
 * An item that changed nothing is not logged: its answer follows from earlier effects. */
struct effect_log {
    void (*append)(struct effect_log *log, const struct effect *effect);
};

struct decoder;
struct encoder;
struct filter;
struct overlay_ops;

/* A kind of filter. The functions below give the contracts. An entry that does not apply to the
 * kind is NULL, where its comment allows that. */
struct filter_ops {
    enum filter_kind kind;
    enum filter_family family;
    const char *name;
    const struct hash_function *hash;
    unsigned supported;                /* A bit for each enum filter_op. */
    const struct overlay_ops *overlay; /* NULL unless the kind is loaded whole: lib/overlay.h. */

    /* How records hold each of the spec's parameters. NULL if the kind has none. */
    const struct stored_parameter (*stored)[FILTER_PARAMETERS];
    /* Checks what is particular to the kind, once the common fields have passed. May be NULL. */
    const char *(*spec_problem)(const struct filter_spec *);
    /* These two are NULL in a kind that is only imported. `create` returns NULL without memory. */
    uint64_t (*size_for)(const struct filter_spec *);
    struct filter *(*create)(const struct filter_spec *, struct budget *);
    enum status (*clear)(const struct filter *, struct budget *, struct filter **);
    void (*destroy)(struct filter *);

    void (*prefetch)(const struct filter *, const uint64_t *hashes, size_t n_items);
    void (*check)(const struct filter *, const uint64_t *hashes, size_t n_items, uint8_t *answers);
    uint64_t (*count)(const struct filter *, const uint64_t *hash); /* NULL unless Cuckoo. */
    void (*write)(struct filter *, enum filter_op, const uint64_t *hashes, size_t n_items,
                  uint8_t *outcomes, struct effect_log *);
    /* NULL if the kind supports no maintenance op. */
    enum status (*maintain)(struct filter *, enum filter_op, const uint64_t *words, size_t n_words,
                            uint64_t *result, struct effect_log *);
    enum status (*replay)(struct filter *, const struct effect *);

    /* These two are NULL unless the kind forgets items over time. */
    uint64_t (*next_turn_ms)(const struct filter *);
    enum status (*turn)(struct filter *, uint64_t now_ms, struct filter **);

    void (*describe)(const struct filter *, struct filter_info *); /* Given a zeroed info. */
    /* The memory that more adds are likely to take. It is a double, since a few terms of a series
     * of layers can pass any integer. */
    double (*growth)(const struct filter *, uint64_t n_adds);

    uint64_t (*mark)(const struct filter *); /* NULL if `encode` needs no mark. */
    /* The body of a filter file. `decode` is given a spec with only the kind and the seed. If it
     * fails the decoder, it returns NULL or a partial filter, which the caller releases. */
    void (*encode)(struct filter *, uint64_t mark, struct encoder *);
    struct filter *(*decode)(struct decoder *, struct filter_spec, struct budget *);
};

/* Initialises a struct filter_ops from designated entries. It has a parameter for every member, so
 * a kind that leaves one out does not compile. */
// clang-format off
#define FILTER_OPS(kind, family, name, hash, supported, overlay, stored, spec_problem, size_for,   \
                   create, clear, destroy, prefetch, check, count, write, maintain, replay,        \
                   next_turn_ms, turn, describe, growth, mark, encode, decode)                     \
    {kind, family, name, hash, supported, overlay, stored, spec_problem, size_for, create, clear,  \
     destroy, prefetch, check, count, write, maintain, replay, next_turn_ms, turn, describe,       \
     growth, mark, encode, decode}
// clang-format on

/* The first member of every kind's own struct. */
struct filter {
    const struct filter_ops *ops;
    struct budget *budget; /* Is charged for the filter's memory, and outlives it. */
    uint64_t seed;
    _Atomic uint32_t references;
    uint32_t file_version; /* The earliest that can hold it. */
};

/* For a kind's own constructors. Leaves one reference. */
void filter_init(struct filter *filter, const struct filter_ops *ops, uint64_t seed,
                 struct budget *budget);

/* NULL for a number that is no kind. */
const struct filter_ops *filter_ops_of(unsigned kind);

static inline const struct family *filter_family_of(const struct filter *filter)
{
    return &filter_families[filter->ops->family];
}

/* These convert between a spec's parameters and the numbers in a record. Decoding needs spec->kind,
 * and returns false if that is no kind or a number is too large. */
void filter_spec_encode(const struct filter_spec *spec,
                        uint64_t numbers[static SPEC_STORED_NUMBERS]);
MUST_CHECK bool filter_spec_decode(struct filter_spec *spec,
                                   const uint64_t numbers[static SPEC_STORED_NUMBERS]);

/* NULL if `spec` can be built, otherwise a static phrase that says what is wrong with it. */
const char *filter_spec_problem(const struct filter_spec *spec);

/* The bytes that a filter takes once it holds spec->capacity items; a window, if they come at a
 * steady rate. `spec` is valid. */
uint64_t filter_size_for(const struct filter_spec *spec);

/* Makes an empty filter, with one reference. Fails with STATUS_RANGE or STATUS_NOMEM. */
MUST_CHECK enum status filter_create(const struct filter_spec *spec, struct budget *budget,
                                     struct filter **out);

/* Makes the empty filter that succeeds this one, which is left untouched and may be in use. A
 * filter that is loaded whole moves on by a generation and an epoch. Fails with STATUS_NOMEM, or
 * STATUS_RANGE if no native filter has the parameters of an imported one. */
MUST_CHECK static inline enum status filter_clear(const struct filter *filter,
                                                  struct budget *budget, struct filter **out)
{
    return filter->ops->clear(filter, budget, out);
}

/* The `clear` of a kind that carries nothing over but its spec. */
enum status filter_recreate(const struct filter *filter, struct budget *budget,
                            struct filter **out);

struct filter *filter_retain(struct filter *filter);
void filter_release(struct filter *filter); /* The last one destroys it. Accepts NULL. */

static inline bool filter_supports(const struct filter *filter, enum filter_op op)
{
    return op < OP_END && (filter->ops->supported >> op & 1) != 0;
}

/* Fills `hashes` with ops->hash->n_words words an item. */
static inline void filter_hash(const struct filter *filter, const struct bytes *items,
                               size_t n_items, uint64_t *hashes)
{
    filter->ops->hash->hash(filter->seed, items, n_items, hashes);
}

/* Starts fetching the memory that these items will touch. Checks and writes are right without it,
 * but may be slow. It is separate so that a caller can overlap the fetches of many filters. */
static inline void filter_prefetch(const struct filter *filter, const uint64_t *hashes,
                                   size_t n_items)
{
    filter->ops->prefetch(filter, hashes, n_items);
}

/* Does both of those, by turns. The processor drops many of a long run of prefetches, and waits for
 * the others; in short runs they all arrive while the next items are hashed. Takes any number. */
void filter_hash_and_prefetch(const struct filter *filter, const struct bytes *items,
                              size_t n_items, uint64_t *hashes);

/* Sets each answer to 1 for "maybe" or 0 for "no". Takes no lock. */
static inline void filter_check(const struct filter *filter, const uint64_t *hashes, size_t n_items,
                                uint8_t *answers)
{
    filter->ops->check(filter, hashes, n_items, answers);
}

/* How many times the item may have been added; never too few. For the Cuckoo family. */
static inline uint64_t filter_count(const struct filter *filter, const uint64_t *hash)
{
    return filter->ops->count(filter, hash);
}

/* Applies a supported item op and sets an enum outcome for each item. Each item is atomic, and a
 * refused one changes nothing. A lone caller gets the outcomes and bytes it would get by writing
 * the items one at a time. `log` may be NULL. */
static inline void filter_write(struct filter *filter, enum filter_op op, const uint64_t *hashes,
                                size_t n_items, uint8_t *outcomes, struct effect_log *log)
{
    filter->ops->write(filter, op, hashes, n_items, outcomes, log);
}

enum { FILTER_MAX_OPERANDS = 8192 };

/* Does one step of maintenance, a fraction of a millisecond long. No other thread may be checking,
 * writing or describing the filter; encoding may go on. Bad operands are STATUS_RANGE. */
MUST_CHECK enum status filter_maintain(struct filter *filter, enum filter_op op,
                                       const uint64_t *words, size_t n_words, uint64_t *result,
                                       struct effect_log *log);

/* Repeats a logged effect, and needs exclusive access. Fails with STATUS_NOMEM, or STATUS_CORRUPT
 * for an effect that cannot follow from the filter's state. As with a write, prefetch first. */
MUST_CHECK enum status filter_replay(struct filter *filter, const struct effect *effect);

/* When the filter is next due to forget something; 0 if it never does. */
uint64_t filter_next_turn_ms(const struct filter *filter);

/* Makes the filter that succeeds this one at `now_ms`, at or after its next turn. The old one stays
 * valid for checks and encoding but must take no more writes or turns, and the caller releases it
 * next: its successor is charged in its place. So a turn needs room in the budget only while
 * another reference keeps what it drops in memory. Fails only with STATUS_NOMEM. */
MUST_CHECK enum status filter_turn(struct filter *filter, uint64_t now_ms, struct filter **out);

/* Reads counters, never the table, so it is quick at any size. */
struct filter_info filter_describe(const struct filter *filter);

/* The `growth` of a kind that adds layers as its spec's expansion says. */
double filter_layer_growth(const struct filter *filter, uint64_t n_adds);

/* Notes the present moment for filter_file_write. To replay effects on top of that file, take the
 * mark while nobody writes, and replay from there on. */
uint64_t filter_mark(const struct filter *filter);

#endif
