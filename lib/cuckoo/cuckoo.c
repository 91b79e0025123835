/* The Cuckoo filter takes deletes, counts repeats, and grows without passing its error bound. */
#include <math.h>
#include <string.h>

#include "lib/cuckoo/shard.h"

/* How often a check that a writer disturbed tries again before it waits for the lock. */
enum { MAX_RETRIES = 4 };

/* Older layers are a small part of a grown filter, and more likely to be in the cache. */
enum { PREFETCHED_LAYERS = 3 };

static struct cuckoo *cuckoo_of(struct filter *filter)
{
    return CONTAINER_OF(filter, struct cuckoo, filter);
}

static const struct cuckoo *const_cuckoo_of(const struct filter *filter)
{
    return (const struct cuckoo *)filter;
}

static const struct stored_parameter stored[FILTER_PARAMETERS] = {
    [CUCKOO_BUCKET_SIZE] = {0, UINT32_MAX}, [CUCKOO_MAX_ITERATIONS] = {1, UINT32_MAX}};

static const char *spec_problem(const struct filter_spec *spec)
{
    const uint64_t *const values = spec->parameters;
    if (values[CUCKOO_BUCKET_SIZE] < 1 || values[CUCKOO_BUCKET_SIZE] > FILTER_MAX_BUCKET_SIZE)
        return "the bucket size must be from 1 to 255";
    if (values[CUCKOO_MAX_ITERATIONS] < 1 || values[CUCKOO_MAX_ITERATIONS] > FILTER_MAX_ITERATIONS)
        return "the number of iterations must be from 1 to 65535";
    return NULL;
}

/* The block holds the shards, and then their first layers. */
static size_t block_size(const struct geometry *geometry, uint64_t first_words)
{
    return (sizeof(struct shard) + first_words * sizeof(uint64_t)) << geometry->shard_bits;
}

static uint64_t size_for(const struct filter_spec *spec)
{
    const struct geometry geometry = cuckoo_geometry(spec);
    struct layer_plan first = {0};
    cuckoo_plan_layer(spec, &geometry, 0, &first);
    return sizeof(struct cuckoo) + block_size(&geometry, first.n_words);
}

static struct filter *create(const struct filter_spec *spec, struct budget *budget)
{
    const struct geometry geometry = cuckoo_geometry(spec);
    struct layer_plan first = {0};
    cuckoo_plan_layer(spec, &geometry, 0, &first);
    struct cuckoo *const cuckoo = budget_alloc(budget, sizeof *cuckoo);
    struct shard *const shards =
        cuckoo != NULL ? budget_alloc(budget, block_size(&geometry, first.n_words)) : NULL;
    if (shards == NULL) {
        budget_free(budget, cuckoo, sizeof *cuckoo);
        return NULL;
    }

    filter_init(&cuckoo->filter, &cuckoo_ops, spec->seed, budget);
    cuckoo->geometry = geometry;
    cuckoo->shards = shards;
    cuckoo->first_words = first.n_words;
    cuckoo->spec = *spec;
    _Atomic uint64_t *const words = (void *)&shards[cuckoo_n_shards(cuckoo)];
    for (size_t i = 0; i < cuckoo_n_shards(cuckoo); i++) {
        cuckoo_layer_init(&shards[i].first, &first, bucket_size_of(spec), &words[i * first.n_words],
                          NULL);
        shards[i].newest = &shards[i].first;
    }
    return &cuckoo->filter;
}

static void destroy(struct filter *filter)
{
    struct cuckoo *const cuckoo = cuckoo_of(filter);
    for (size_t i = 0; i < cuckoo_n_shards(cuckoo); i++) {
        struct shard *const shard = &cuckoo->shards[i];
        while (shard->newest != &shard->first)
            shard_shrink(cuckoo, shard);
        exact_map_fini(&shard->overflow.counts, filter->budget);
    }
    budget_free(filter->budget, cuckoo->shards, block_size(&cuckoo->geometry, cuckoo->first_words));
    budget_free(filter->budget, cuckoo, sizeof *cuckoo);
}

/* The first layers of all shards are alike and lie end to end. This copy of what they share stays
 * in registers, and takes no load to find a shard's words. */
struct first_layers {
    struct layer layer;
    _Atomic uint64_t *words;
    uint64_t n_words; /* Of each. */
    unsigned shard_bits;
};

static ALWAYS_INLINE struct first_layers first_layers_of(const struct cuckoo *cuckoo)
{
    const struct layer *const first = &cuckoo->shards->first;
    return (struct first_layers){{.low_bits = first->low_bits,
                                  .bucket_bits = first->bucket_bits,
                                  .width = first->width,
                                  .address_shift = ADDRESS_SPARE_BITS},
                                 first->words,
                                 cuckoo->first_words,
                                 cuckoo->geometry.shard_bits};
}

/* It is valid until the next call. */
static ALWAYS_INLINE const struct layer *first_layer_for(struct first_layers *firsts, uint64_t hash)
{
    firsts->layer.words = firsts->words + shard_of(hash, firsts->shard_bits) * firsts->n_words;
    return &firsts->layer;
}

static ALWAYS_INLINE void prefetch_probe(const struct layer *layer, struct probe probe)
{
    prefetch_bucket(layer, probe.addresses[0]);
    prefetch_bucket(layer, probe.addresses[1]);
}

/* Computes the probes and prefetches their buckets by turns, so that each hides the other. */
static void fetch(const struct cuckoo *cuckoo, const uint64_t *hashes, size_t n_items,
                  struct probe *restrict probes)
{
    if (cuckoo->n_later_layers == 0) {
        struct first_layers firsts = first_layers_of(cuckoo);
        for (size_t i = 0; i < n_items; i++) {
            probes[i] = probe_of(&cuckoo->geometry, hashes[i]);
            prefetch_probe(first_layer_for(&firsts, hashes[i]), probes[i]);
        }
        return;
    }
    for (size_t i = 0; i < n_items; i++) {
        probes[i] = probe_of(&cuckoo->geometry, hashes[i]);
        const struct layer *layer = cuckoo_shard_of(cuckoo, hashes[i])->newest;
        for (unsigned n = 0; n < PREFETCHED_LAYERS && layer != NULL; n++, layer = layer->older)
            prefetch_probe(layer, probes[i]);
    }
}

/* Finding an item's buckets is a third of a check, so a batch that is long enough to overlap its
 * own fetches is left to do them itself. */
static void prefetch(const struct filter *filter, const uint64_t *hashes, size_t n_items)
{
    struct probe probes[PREFETCH_RUN];
    if (n_items < PREFETCH_RUN)
        fetch(const_cuckoo_of(filter), hashes, n_items, probes);
}

static bool check_anywhere(struct shard *shard, struct probe probe, uint64_t hash)
{
    for (unsigned i = 0; i < MAX_RETRIES; i++) {
        const uint64_t before = version_read(&shard->version);
        if (shard_holds(shard, &probe, hash))
            return true;
        if (version_held(&shard->version, before))
            return false;
    }
    lock_acquire(&shard->lock);
    const bool found = shard_holds(shard, &probe, hash);
    lock_release(&shard->lock);
    return found;
}

/* Answers up to 64 items from `begin` on by their shards' first layers, which are narrow. Returns a
 * bit for each "no" that those cannot settle. No branch depends on an answer. */
static uint64_t check_first_layers(const struct cuckoo *cuckoo, const struct probe *probes,
                                   const uint64_t *hashes, size_t begin, size_t end,
                                   uint8_t *restrict answers)
{
    struct first_layers firsts = first_layers_of(cuckoo);
    const struct shard *const shards = cuckoo->shards;
    uint64_t unsettled = 0;
    for (size_t i = end; i-- > begin;) {
        const struct shard *const shard = &shards[shard_of(hashes[i], firsts.shard_bits)];
        const uint64_t before = version_read(&shard->version);
        const bool has_more =
            (shard->newest != &shard->first) | !exact_map_is_unused(&shard->overflow.counts);
        const bool is_held = narrow_layer_holds(first_layer_for(&firsts, hashes[i]), probes[i]);
        const bool has_changed = !version_held(&shard->version, before);
        answers[i] = is_held;
        unsettled = 2 * unsettled + ((has_more | has_changed) > is_held);
    }
    return unsettled;
}

static void check(const struct filter *filter, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers)
{
    const struct cuckoo *const cuckoo = const_cuckoo_of(filter);
    const bool first_layers_suffice =
        layer_is_narrow(&cuckoo->shards->first) && cuckoo->n_later_layers < cuckoo_n_shards(cuckoo);
    struct probe probes[FILTER_BATCH];
    fetch(cuckoo, hashes, n_items, probes);
    for (size_t begin = 0, end; begin < n_items; begin = end) {
        end = min_u64(begin + 64, n_items);
        uint64_t unsettled = first_layers_suffice
                                 ? check_first_layers(cuckoo, probes, hashes, begin, end, answers)
                                 : UINT64_MAX >> (64 - (end - begin));
        for (; unsettled != 0; unsettled &= unsettled - 1) {
            const size_t i = begin + lowest_bit(unsettled);
            answers[i] = check_anywhere(cuckoo_shard_of(cuckoo, hashes[i]), probes[i], hashes[i]);
        }
    }
}

static uint64_t count(const struct filter *filter, const uint64_t *hash)
{
    const struct cuckoo *const cuckoo = const_cuckoo_of(filter);
    const struct probe probe = probe_of(&cuckoo->geometry, *hash);
    struct shard *const shard = cuckoo_shard_of(cuckoo, *hash);
    lock_acquire(&shard->lock);
    const uint64_t n_copies = shard_count(shard, &probe, *hash);
    lock_release(&shard->lock);
    return n_copies;
}

/* Items `begin` to `end` of the batch all belong to one shard. */
static void write_group(struct cuckoo *cuckoo, struct write_batch *batch, size_t begin, size_t end,
                        struct effect_log *log)
{
    struct shard *const shard = cuckoo_shard_of(cuckoo, batch->hashes[begin]);
    lock_acquire(&shard->lock);
    const uint64_t sequence = shard->sequence;
    shard_write(cuckoo, shard, batch, begin, end);
    if (log != NULL && shard->sequence != sequence) {
        uint64_t changed[FILTER_BATCH];
        size_t n_changed = 0;
        for (size_t i = begin; i < end; i++) {
            changed[n_changed] = batch->hashes[i];
            n_changed += batch->outcomes[i] == OUTCOME_YES;
        }
        log->append(log, &(struct effect){batch->op, sequence, changed, n_changed});
    }
    lock_release(&shard->lock);
}

static void batch_init(struct write_batch *batch, const struct cuckoo *cuckoo, enum filter_op op,
                       const uint64_t *hashes, size_t n_items)
{
    batch->op = op;
    batch->replaying = false;
    batch->hashes = hashes;
    fetch(cuckoo, hashes, n_items, batch->probes);
}

static void write_items(struct filter *filter, enum filter_op op, const uint64_t *hashes,
                        size_t n_items, uint8_t *outcomes, struct effect_log *log)
{
    struct cuckoo *const cuckoo = cuckoo_of(filter);
    struct write_batch batch;
    /* A fixed filter's last places go to the batch's first items, not to its first shards. */
    const bool may_fill = op != OP_DELETE && cuckoo->spec.expansion == 0 &&
                          cuckoo->fixed_items + n_items > cuckoo->spec.capacity;
    if (n_items == 1 || may_fill) {
        batch_init(&batch, cuckoo, op, hashes, n_items);
        for (size_t i = 0; i < n_items; i++) {
            write_group(cuckoo, &batch, i, i + 1, log);
            outcomes[i] = batch.outcomes[i];
        }
        return;
    }

    struct shard_order order;
    shard_order_init(&order, hashes, n_items, cuckoo->geometry.shard_bits);
    batch_init(&batch, cuckoo, op, order.hashes, n_items);
    for (struct shard_group group = {0}; shard_order_next(&order, &group);) {
        write_group(cuckoo, &batch, group.begin, group.end, log);
        for (size_t i = group.begin; i < group.end; i++)
            outcomes[order.origins[i]] = batch.outcomes[i];
    }
}

static enum status maintain(struct filter *filter, enum filter_op op, const uint64_t *words,
                            size_t n_words, uint64_t *result, struct effect_log *log)
{
    struct cuckoo *const cuckoo = cuckoo_of(filter);
    struct shard *const shard = compact_shard_at(cuckoo, words[0]);
    if (n_words != 1 || shard == NULL)
        return STATUS_RANGE;
    lock_acquire(&shard->lock);
    const struct effect effect = {op, shard->sequence, words, 1};
    *result = compact_step(cuckoo, words[0]);
    if (log != NULL && shard->sequence != effect.sequence)
        log->append(log, &effect);
    lock_release(&shard->lock);
    return STATUS_OK;
}

static enum status replay_step(struct cuckoo *cuckoo, const struct effect *effect)
{
    struct shard *const shard = compact_shard_at(cuckoo, effect->words[0]);
    if (effect->n_words != 1 || shard == NULL)
        return STATUS_CORRUPT;
    lock_acquire(&shard->lock);
    if (effect->sequence == shard->sequence)
        compact_step(cuckoo, effect->words[0]);
    const bool held = effect->sequence < shard->sequence;
    lock_release(&shard->lock);
    return held ? STATUS_OK : STATUS_CORRUPT;
}

static enum status replay_items(struct cuckoo *cuckoo, const struct effect *effect)
{
    struct shard *const shard = cuckoo_shard_of(cuckoo, effect->words[0]);
    for (size_t i = 1; i < effect->n_words; i++) {
        if (cuckoo_shard_of(cuckoo, effect->words[i]) != shard)
            return STATUS_CORRUPT;
    }
    struct write_batch batch;
    batch_init(&batch, cuckoo, effect->op, effect->words, effect->n_words);
    batch.replaying = true;

    lock_acquire(&shard->lock);
    const bool follows = effect->sequence <= shard->sequence;
    const size_t n_held = min_u64(shard->sequence - effect->sequence, effect->n_words);
    if (follows)
        shard_write(cuckoo, shard, &batch, n_held, effect->n_words);
    const bool held = follows && shard->sequence - effect->sequence >= effect->n_words;
    lock_release(&shard->lock);
    if (held)
        return STATUS_OK;
    return follows && memchr(&batch.outcomes[n_held], OUTCOME_NOMEM, effect->n_words - n_held)
               ? STATUS_NOMEM
               : STATUS_CORRUPT;
}

static enum status replay(struct filter *filter, const struct effect *effect)
{
    struct cuckoo *const cuckoo = cuckoo_of(filter);
    return effect->op == OP_COMPACT ? replay_step(cuckoo, effect) : replay_items(cuckoo, effect);
}

static void describe(const struct filter *filter, struct filter_info *info)
{
    const struct cuckoo *const cuckoo = const_cuckoo_of(filter);
    const struct geometry *const geometry = &cuckoo->geometry;
    info->spec = cuckoo->spec;
    info->capacity = cuckoo->spec.capacity;
    info->bytes = sizeof *cuckoo + block_size(&cuckoo->geometry, cuckoo->first_words);
    info->shards = (uint32_t)cuckoo_n_shards(cuckoo);
    info->as.cuckoo.buckets = (geometry->n_addresses >> ADDRESS_SPARE_BITS) * info->shards;
    info->as.cuckoo.failed_inserts = cuckoo->refusals;

    uint64_t n_slots = 0, n_entries = 0;
    double error_sum = 0;
    for (const struct shard *shard = cuckoo->shards; shard < cuckoo->shards + info->shards;
         shard++) {
        info->bytes += shard_bytes(cuckoo, shard);
        info->deletes += shard->deletes;
        info->as.cuckoo.relocations += shard->relocations;
        info->as.cuckoo.relocation_limit_hits += shard->failed_searches;
        info->as.cuckoo.overflow_items += shard->overflow.n_items;
        for (const struct layer *layer = shard->newest; layer != NULL; layer = layer->older) {
            const uint64_t n_buckets = geometry->n_addresses >> layer->address_shift;
            info->layers = (uint32_t)max_u64(info->layers, layer->index + 1U);
            info->as.cuckoo.fingerprint_bits =
                (uint32_t)max_u64(info->as.cuckoo.fingerprint_bits, layer->width);
            info->capacity += layer->index > 0 ? layer->limit : 0;
            n_slots += n_buckets * bucket_size_of(&cuckoo->spec);
            n_entries += layer->count;
            error_sum +=
                (double)layer->count * cuckoo_entry_error(geometry, n_buckets, layer->width);
        }
    }
    info->has_grown = info->layers > 1;
    info->is_fixed = cuckoo->spec.expansion == 0;
    info->items = n_entries + info->as.cuckoo.overflow_items;
    info->fill_ratio = (double)n_entries / (double)n_slots;
    info->estimated_error_rate = -expm1(-error_sum / info->shards) + hash_collision_rate(n_entries);
}

const struct filter_ops cuckoo_ops =
    FILTER_OPS(.kind = KIND_CUCKOO, .family = FAMILY_CUCKOO, .name = "cuckoo", .hash = &hash_xxh3,
               .supported = 1U << OP_ADD | 1U << OP_ADD_NEW | 1U << OP_DELETE | 1U << OP_COMPACT,
               .overlay = NULL, .stored = &stored, .spec_problem = spec_problem,
               .size_for = size_for, .create = create, .clear = filter_recreate, .destroy = destroy,
               .prefetch = prefetch, .check = check, .count = count, .write = write_items,
               .maintain = maintain, .replay = replay, .next_turn_ms = NULL, .turn = NULL,
               .describe = describe, .growth = overflow_growth, .mark = NULL,
               .encode = cuckoo_encode, .decode = cuckoo_decode);
