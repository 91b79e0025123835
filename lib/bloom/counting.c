/* A fixed Bloom filter of four-bit counters, so that items can be deleted, after Fan et al.,
 * "Summary Cache". A counter that reaches 15 no longer knows its count, and stays there.
 *
 * Counters change by a relaxed load and store of their word under the shard's lock, and are read
 * with no lock: in every value that a word ever has, a member's counters are above zero. */
#include <string.h>

#include "lib/bloom/shape.h"
#include "lib/lock.h"
#include "lib/shards.h"

enum { COUNTER_BITS = 4, SATURATED = 15, WORD_COUNTERS = 64 / COUNTER_BITS };

struct shard_stats {
    uint64_t sequence; /* Adds and deletes. */
    uint64_t deletes;
    uint64_t live;     /* Adds not yet deleted. */
    uint64_t occupied; /* Counters above zero, saturated ones included. */
};

struct shard {
    union {
        struct {
            struct lock lock; /* Guards the stats, and writes to the shard's counters. */
            struct shard_stats stats;
        };
        char line[CACHE_LINE];
    };
};

struct counting {
    struct filter filter;
    struct shape shape;
    _Atomic uint64_t *words;
    struct shard *shards;
    double error_rate;
    uint64_t capacity;
    _Atomic uint64_t claimed; /* The shards' live adds, and those under way. */
};

static struct counting *counting_of(struct filter *filter)
{
    return (struct counting *)filter;
}

static const struct counting *const_counting_of(const struct filter *filter)
{
    return (const struct counting *)filter;
}

static size_t shards_bytes(const struct shape *shape)
{
    return shape_shards(shape) * sizeof(struct shard);
}

static size_t words_per_shard(const struct shape *shape)
{
    return (shape->n_lines >> shape->shard_bits) * LINE_WORDS;
}

static uint64_t total_bytes(const struct shape *shape)
{
    return sizeof(struct counting) + shards_bytes(shape) + shape_bytes(shape);
}

static void destroy(struct filter *filter)
{
    struct counting *const counting = counting_of(filter);
    budget_free(filter->budget, counting->words, shape_bytes(&counting->shape));
    budget_free(filter->budget, counting->shards, shards_bytes(&counting->shape));
    budget_free(filter->budget, counting, sizeof *counting);
}

static struct counting *allocate(const struct filter_spec *spec, const struct shape *shape,
                                 struct budget *budget)
{
    struct counting *const counting = budget_alloc(budget, sizeof *counting);
    if (counting == NULL)
        return NULL;
    filter_init(&counting->filter, &counting_ops, spec->seed, budget);
    counting->shape = *shape;
    counting->error_rate = spec->error_rate;
    counting->capacity = spec->capacity;
    counting->words = budget_alloc(budget, shape_bytes(shape));
    if (counting->words != NULL)
        counting->shards = budget_alloc(budget, shards_bytes(shape));
    if (counting->shards != NULL)
        return counting;
    destroy(&counting->filter);
    return NULL;
}

static struct shape shape_of_spec(const struct filter_spec *spec)
{
    return shape_for(CELLS_COUNTERS, spec->capacity,
                     spec->error_rate - hash_collision_rate(spec->capacity));
}

static struct filter *create(const struct filter_spec *spec, struct budget *budget)
{
    const struct shape shape = shape_of_spec(spec);
    return (struct filter *)allocate(spec, &shape, budget);
}

static uint64_t size_for(const struct filter_spec *spec)
{
    const struct shape shape = shape_of_spec(spec);
    return total_bytes(&shape);
}

/* Steps each of an item's counters by -1, 0 or 1, and returns whether all were above zero. A step
 * of 0 writes nothing, and needs neither the lock nor the stats. */
static ALWAYS_INLINE bool step_counters(const struct counting *counting, uint64_t hash, int step,
                                        struct shard_stats *stats)
{
    const struct shape shape = counting->shape;
    bool all = true;
    uint64_t key = hash;
    for (unsigned probe = 0; probe < shape.n_probes; probe++, key = probe_next(key)) {
        _Atomic uint64_t *const line = &counting->words[probe_line(&shape, hash, key)];
        uint64_t picks = probe_picks(key);
        for (unsigned pick = 0; pick < shape.n_picks; pick++, picks >>= CELLS_COUNTERS) {
            _Atomic uint64_t *const word = &line[picks / WORD_COUNTERS % LINE_WORDS];
            const unsigned shift = picks % WORD_COUNTERS * COUNTER_BITS;
            const uint64_t old = atomic_load_explicit(word, memory_order_relaxed);
            const uint64_t counter = old >> shift & SATURATED;
            all &= counter != 0;
            if (step > 0 && counter != SATURATED) {
                atomic_store_explicit(word, old + ((uint64_t)1 << shift), memory_order_relaxed);
                stats->occupied += counter == 0;
            } else if (step < 0 && counter != SATURATED && counter != 0) {
                atomic_store_explicit(word, old - ((uint64_t)1 << shift), memory_order_relaxed);
                stats->occupied -= counter == 1;
            }
        }
    }
    return all;
}

static bool holds(const struct counting *counting, uint64_t hash)
{
    return step_counters(counting, hash, 0, NULL);
}

/* Returns the item's answer. An add always counts; a delete, if the answer is yes. */
static bool apply(struct counting *counting, enum filter_op op, uint64_t hash,
                  struct shard_stats *stats)
{
    if (op == OP_ADD) {
        stats->sequence++;
        stats->live++;
        return !step_counters(counting, hash, 1, stats);
    }
    if (!holds(counting, hash))
        return false;
    step_counters(counting, hash, -1, stats);
    stats->sequence++;
    stats->deletes++;
    stats->live -= stats->live > 0; /* Saturated counters allow any number of deletes. */
    return true;
}

static void prefetch(const struct filter *filter, const uint64_t *hashes, size_t n_items)
{
    const struct counting *const counting = const_counting_of(filter);
    shape_prefetch(&counting->shape, counting->words, counting->shape.n_probes, hashes, n_items);
}

static void check(const struct filter *filter, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers)
{
    for (size_t i = 0; i < n_items; i++)
        answers[i] = holds(const_counting_of(filter), hashes[i]);
}

static void write_group(struct counting *counting, enum filter_op op,
                        const struct shard_order *order, const struct shard_group *group,
                        uint8_t *outcomes, struct effect_log *log)
{
    struct shard *const shard = &counting->shards[group->shard];
    uint64_t written[FILTER_BATCH];
    size_t n_written = 0;

    lock_acquire(&shard->lock);
    const struct shard_stats before = shard->stats;
    for (size_t i = group->begin; i < group->end; i++) {
        const bool answer = apply(counting, op, order->hashes[i], &shard->stats);
        outcomes[order->origins[i]] = answer;
        written[n_written] = order->hashes[i];
        n_written += op == OP_ADD || answer;
    }
    if (log != NULL && n_written > 0)
        log->append(log, &(struct effect){op, before.sequence, written, n_written});
    if (op == OP_DELETE)
        counting->claimed -= before.live - shard->stats.live;
    lock_release(&shard->lock);
}

static void write_items(struct filter *filter, enum filter_op op, const uint64_t *hashes,
                        size_t n_items, uint8_t *outcomes, struct effect_log *log)
{
    struct counting *const counting = counting_of(filter);
    const size_t n_taken =
        op == OP_ADD ? counter_claim(&counting->claimed, counting->capacity, n_items) : n_items;
    memset(outcomes + n_taken, OUTCOME_FULL, n_items - n_taken);

    struct shard_order order;
    shard_order_init(&order, hashes, n_taken, counting->shape.shard_bits);
    for (struct shard_group group = {0}; shard_order_next(&order, &group);)
        write_group(counting, op, &order, &group, outcomes, log);
}

/* The capacity is not enforced: shards encoded at different moments can exceed it between them. */
static enum status replay(struct filter *filter, const struct effect *effect)
{
    struct counting *const counting = counting_of(filter);
    const uint32_t shard = shard_of(effect->words[0], counting->shape.shard_bits);
    for (size_t i = 1; i < effect->n_words; i++) {
        if (shard_of(effect->words[i], counting->shape.shard_bits) != shard)
            return STATUS_CORRUPT;
    }
    struct shard_stats *const stats = &counting->shards[shard].stats;
    if (effect->sequence < stats->sequence && effect->n_words <= stats->sequence - effect->sequence)
        return STATUS_OK;
    if (effect->sequence != stats->sequence)
        return STATUS_CORRUPT;

    const uint64_t live_before = stats->live;
    prefetch(filter, effect->words, effect->n_words);
    for (size_t i = 0; i < effect->n_words; i++)
        apply(counting, effect->op, effect->words[i], stats);
    counting->claimed += stats->live - live_before;
    return stats->sequence - effect->sequence == effect->n_words ? STATUS_OK : STATUS_CORRUPT;
}

/* The estimates come from occupied counters, so repeats and saturated counters do not skew them. */
static void describe(const struct filter *filter, struct filter_info *info)
{
    const struct counting *const counting = const_counting_of(filter);
    const struct shape *const shape = &counting->shape;
    uint64_t occupied = 0;
    for (uint32_t i = 0; i < shape_shards(shape); i++) {
        struct shard *const shard = &counting->shards[i];
        lock_acquire(&shard->lock);
        info->items += shard->stats.live;
        info->deletes += shard->stats.deletes;
        occupied += shard->stats.occupied;
        lock_release(&shard->lock);
    }
    info->spec = (struct filter_spec){
        .kind = KIND_COUNTING, .error_rate = counting->error_rate, .capacity = counting->capacity};
    info->capacity = counting->capacity;
    info->bytes = total_bytes(shape);
    info->layers = 1;
    info->is_fixed = true;
    info->as.bloom.is_counting = true;
    info->shards = shape_shards(shape);
    info->as.bloom.bits = shape_cells(shape) * COUNTER_BITS;
    info->as.bloom.hashes = (uint32_t)shape->n_probes * shape->n_picks;
    info->fill_ratio = (double)occupied / (double)shape_cells(shape);
    info->as.bloom.estimated_items = shape_items_for(shape, occupied);
    const double rate = shape_error_rate(shape, (double)info->as.bloom.estimated_items);
    info->estimated_error_rate =
        rate + (1 - rate) * hash_collision_rate(info->as.bloom.estimated_items);
}

static void encode(struct filter *filter, uint64_t mark, struct encoder *encoder)
{
    (void)mark;
    const struct counting *const counting = counting_of(filter);
    const struct shape *const shape = &counting->shape;
    const size_t n_words = words_per_shard(shape);
    const size_t size = n_words * sizeof(uint64_t);
    /* Outside the budget, so that a server at its limit can still save. */
    uint64_t *const copy = budget_alloc(NULL, size);
    if (copy == NULL) {
        encoder_fail(encoder, STATUS_NOMEM);
        return;
    }

    encode_f64(encoder, counting->error_rate);
    encode_u64(encoder, counting->capacity);
    shape_encode(shape, encoder);
    for (uint32_t i = 0; i < shape_shards(shape) && encoder->status == STATUS_OK; i++) {
        struct shard *const shard = &counting->shards[i];
        lock_acquire(&shard->lock);
        const struct shard_stats stats = shard->stats;
        memcpy(copy, &counting->words[i * n_words], size);
        lock_release(&shard->lock);

        encode_u64(encoder, stats.sequence);
        encode_u64(encoder, stats.deletes);
        encode_u64(encoder, stats.live);
        encode_bytes(encoder, copy, size);
    }
    budget_free(NULL, copy, size);
}

static uint64_t count_occupied(const _Atomic uint64_t *words, size_t n_words)
{
    uint64_t occupied = 0;
    for (size_t i = 0; i < n_words; i++) {
        uint64_t word = atomic_load_explicit(&words[i], memory_order_relaxed);
        word |= word >> 2;
        word |= word >> 1;
        occupied += (uint64_t)__builtin_popcountll(word & 0x1111111111111111);
    }
    return occupied;
}

static void decode_shard(struct decoder *decoder, struct counting *counting, uint32_t index)
{
    const size_t n_words = words_per_shard(&counting->shape);
    _Atomic uint64_t *const words = &counting->words[index * n_words];
    struct shard_stats *const stats = &counting->shards[index].stats;
    stats->sequence = decode_u64(decoder);
    stats->deletes = decode_u64(decoder);
    stats->live = decode_u64(decoder);
    decoder_require(decoder, stats->deletes <= stats->sequence &&
                                 stats->live <= stats->sequence - stats->deletes &&
                                 stats->live <= counting->capacity);
    decode_bytes(decoder, words, n_words * sizeof *words);
    stats->occupied = count_occupied(words, n_words);
    counting->claimed += stats->live;
}

static struct filter *decode(struct decoder *decoder, struct filter_spec spec,
                             struct budget *budget)
{
    spec.error_rate = decode_f64(decoder);
    spec.capacity = decode_u64(decoder);
    const struct shape shape = shape_decode(decoder, CELLS_COUNTERS, spec.capacity);
    if (!decoder_require(decoder, filter_spec_problem(&spec) == NULL))
        return NULL;
    struct counting *const counting = allocate(&spec, &shape, budget);
    if (!decoder_allocated(decoder, counting))
        return NULL;

    for (uint32_t i = 0; i < shape_shards(&shape) && decoder->status == STATUS_OK; i++)
        decode_shard(decoder, counting, i);
    return &counting->filter;
}

const struct filter_ops counting_ops =
    FILTER_OPS(.kind = KIND_COUNTING, .family = FAMILY_BLOOM, .name = "counting",
               .hash = &hash_xxh3, .supported = 1U << OP_ADD | 1U << OP_DELETE, .overlay = NULL,
               .stored = NULL, .spec_problem = NULL, .size_for = size_for, .create = create,
               .clear = filter_recreate, .destroy = destroy, .prefetch = prefetch, .check = check,
               .count = NULL, .write = write_items, .maintain = NULL, .replay = replay,
               .next_turn_ms = NULL, .turn = NULL, .describe = describe,
               .growth = filter_layer_growth, .mark = NULL, .encode = encode, .decode = decode);
