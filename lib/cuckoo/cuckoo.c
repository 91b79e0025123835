/* The Cuckoo filter takes deletes, counts repeats, and grows without passing its error bound. */
#include <math.h>
#include <string.h>

#include "lib/cuckoo/probes.h"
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

/* The size of the block that holds the shards, their first layers and a spare word. */
static size_t plan_block(const struct filter_spec *spec, const struct geometry *geometry,
                         struct layer_plan *first)
{
    cuckoo_plan_layer(spec, geometry, 0, first);
    const size_t shard_size = sizeof(struct shard) + first->n_words * sizeof(uint64_t);
    return (shard_size << geometry->shard_bits) + sizeof(uint64_t);
}

static uint64_t size_for(const struct filter_spec *spec)
{
    const struct geometry geometry = cuckoo_geometry(spec);
    struct layer_plan first = {0};
    return sizeof(struct cuckoo) + plan_block(spec, &geometry, &first);
}

static struct filter *create(const struct filter_spec *spec, struct budget *budget)
{
    const struct geometry geometry = cuckoo_geometry(spec);
    struct layer_plan first = {0};
    const size_t block_size = plan_block(spec, &geometry, &first);
    struct cuckoo *const cuckoo = budget_alloc(budget, sizeof *cuckoo);
    struct shard *const shards = cuckoo != NULL ? budget_alloc(budget, block_size) : NULL;
    if (shards == NULL) {
        budget_free(budget, cuckoo, sizeof *cuckoo);
        return NULL;
    }

    filter_init(&cuckoo->filter, &cuckoo_ops, spec->seed, budget);
    cuckoo->geometry = geometry;
    cuckoo->shards = shards;
    cuckoo->block_size = block_size;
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
    budget_free(filter->budget, cuckoo->shards, cuckoo->block_size);
    budget_free(filter->budget, cuckoo, sizeof *cuckoo);
}

/* NULL unless vectors can take the batch, all but a few items at its end. */
static const struct flat_prober *flat_prober_of(const struct cuckoo *cuckoo, size_t n_items)
{
    return n_items >= N_LANES && cuckoo->n_later_layers == 0
               ? flat_prober_for(&cuckoo->shards->first)
               : NULL;
}

static void prefetch_each(const struct cuckoo *cuckoo, const uint64_t *hashes, size_t n_items)
{
    struct probes probes;
    probes_init(&probes, &cuckoo->geometry, hashes, n_items);
    for (size_t i = 0; i < n_items; i++) {
        const struct probe probe = probes_get(&probes, i);
        const struct layer *layer = cuckoo_shard_of(cuckoo, hashes[i])->newest;
        for (unsigned n = 0; n < PREFETCHED_LAYERS && layer != NULL; n++, layer = layer->older) {
            prefetch_bucket(layer, probe.addresses[0]);
            prefetch_bucket(layer, probe.addresses[1]);
        }
    }
}

static void prefetch(const struct filter *filter, const uint64_t *hashes, size_t n_items)
{
    const struct cuckoo *const cuckoo = const_cuckoo_of(filter);
    const struct flat_prober *const flat = flat_prober_of(cuckoo, n_items);
    const size_t n_flat = flat != NULL ? n_items - n_items % N_LANES : 0;
    prefetch_each(cuckoo, hashes + n_flat, n_items - n_flat);
    if (flat != NULL)
        flat->prefetch(&cuckoo->shards->first, &cuckoo->geometry, hashes, n_flat);
}

/* Kept out of line, where it takes no registers from the loop below. */
__attribute__((noinline)) static bool
check_anywhere(struct shard *shard, const struct probes *probes, size_t index, uint64_t hash)
{
    const struct probe probe = probes_get(probes, index);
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

/* In a shard that has only a narrow first layer, no branch depends on the answer. */
static void check_each(const struct cuckoo *cuckoo, const uint64_t *hashes, size_t n_items,
                       uint8_t *answers)
{
    struct probes probes;
    probes_init(&probes, &cuckoo->geometry, hashes, n_items);
    for (size_t i = 0; i < n_items; i++) {
        struct shard *const shard = cuckoo_shard_of(cuckoo, hashes[i]);
        const uint64_t before = version_read(&shard->version);
        if (shard->newest == &shard->first && exact_map_is_unused(&shard->overflow.counts) &&
            layer_is_narrow(&shard->first)) {
            answers[i] = narrow_layer_holds(&shard->first, probes_get(&probes, i));
            if (version_held(&shard->version, before))
                continue;
        }
        answers[i] = check_anywhere(shard, &probes, i, hashes[i]);
    }
}

/* An item whose shard changed meanwhile is checked again, alone. */
static void check_flat(const struct cuckoo *cuckoo, const struct flat_prober *flat,
                       const uint64_t *hashes, size_t n_items, uint8_t *restrict answers)
{
    const struct shard *const shards = cuckoo->shards;
    const unsigned shard_bits = cuckoo->geometry.shard_bits;
    uint64_t before[FILTER_BATCH];
    for (size_t i = 0; i < n_items; i++)
        before[i] = version_read(&shards[shard_of(hashes[i], shard_bits)].version);
    flat->check(&shards->first, &cuckoo->geometry, hashes, n_items, answers);
    for (size_t i = 0; i < n_items; i++) {
        const struct shard *const shard = &shards[shard_of(hashes[i], shard_bits)];
        if (!exact_map_is_unused(&shard->overflow.counts))
            answers[i] |= overflow_count(&shard->overflow, hashes[i]) > 0;
        if (!version_held(&shard->version, before[i]))
            check_each(cuckoo, &hashes[i], 1, &answers[i]);
    }
}

static void check(const struct filter *filter, const uint64_t *hashes, size_t n_items,
                  uint8_t *answers)
{
    const struct cuckoo *const cuckoo = const_cuckoo_of(filter);
    const struct flat_prober *const flat = flat_prober_of(cuckoo, n_items);
    const size_t n_flat = flat != NULL ? n_items - n_items % N_LANES : 0;
    if (flat != NULL)
        check_flat(cuckoo, flat, hashes, n_flat, answers);
    check_each(cuckoo, hashes + n_flat, n_items - n_flat, answers + n_flat);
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
    probes_init(&batch->probes, &cuckoo->geometry, hashes, n_items);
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
    info->bytes = sizeof *cuckoo + cuckoo->block_size;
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
