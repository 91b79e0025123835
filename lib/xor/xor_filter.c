/* The Xor kind's struct filter_ops. */
#include "lib/xor/xor_filter.h"

static size_t filter_size(size_t max_segments)
{
    return sizeof(struct xor_filter) + max_segments * sizeof(struct segment *);
}

struct xor_filter *xor_filter_allocate(const struct filter_spec *spec, uint64_t generation,
                                       struct table *table, size_t max_segments,
                                       struct budget *budget)
{
    struct xor_filter *const filter = budget_alloc(budget, filter_size(max_segments));
    if (filter == NULL)
        return NULL;
    filter_init(&filter->base, &xor_ops, spec->seed, budget);
    filter->spec = *spec;
    filter->spec.expansion = 0;
    filter->generation = generation;
    filter->table = table_retain(table);
    filter->max_segments = max_segments;
    if (layout_of(spec) == LAYOUT_RIBBON || (table != NULL && table->layout == LAYOUT_RIBBON))
        filter->base.file_version = 2;
    return filter;
}

static void xor_destroy(struct filter *base)
{
    const struct xor_filter *const filter = xor_filter_of(base);
    for (size_t i = 0; i < filter->n_segments; i++)
        segment_release(filter->segments[i]);
    table_release(filter->table);
    budget_free(base->budget, base, filter_size(filter->max_segments));
}

enum status xor_filter_finish(struct xor_filter *filter, uint64_t epoch, struct filter **out)
{
    if (filter == NULL)
        return STATUS_NOMEM;
    struct segment *const segment = segment_create(epoch, filter->base.budget);
    if (segment == NULL) {
        xor_destroy(&filter->base);
        return STATUS_NOMEM;
    }
    filter->segments[filter->n_segments++] = segment;
    *out = &filter->base;
    return STATUS_OK;
}

static const struct stored_parameter stored[FILTER_PARAMETERS] = {
    [XOR_LAYOUT] = {4, LAYOUT_END - 1}};

static const char *xor_spec_problem(const struct filter_spec *spec)
{
    if (spec->error_rate < 0x1p-32)
        return "an Xor filter's error rate cannot be below 2^-32";
    return spec->parameters[XOR_LAYOUT] >= LAYOUT_END ? "unknown layout" : NULL;
}

static struct filter *xor_create(const struct filter_spec *spec, struct budget *budget)
{
    struct filter *filter = NULL;
    return xor_filter_finish(xor_filter_allocate(spec, 0, NULL, 1, budget), 0, &filter) == STATUS_OK
               ? filter
               : NULL;
}

/* The result is that of a load of nothing, which begins and ends at once. */
static enum status xor_clear(const struct filter *base, struct budget *budget, struct filter **out)
{
    const struct xor_filter *const old = xor_filter_of(base);
    return xor_filter_finish(xor_filter_allocate(&old->spec, old->generation + 1, NULL, 1, budget),
                             xor_filter_newest(old)->epoch + 1, out);
}

static uint64_t xor_size_for(const struct filter_spec *spec)
{
    return filter_size(1) + sizeof(struct segment) +
           table_size_for(spec->capacity, layout_of(spec), spec->error_rate);
}

uint64_t xor_table_bytes(const struct filter *filter)
{
    return table_bytes(xor_filter_of(filter)->table);
}

/* Finding an item's slots is most of a check, so a batch that is long enough to overlap its own
 * fetches is left to do them itself. */
static void xor_prefetch(const struct filter *base, const uint64_t *hashes, size_t n_items)
{
    const struct xor_filter *const filter = xor_filter_of(base);
    if (n_items >= XOR_LONG_BATCH)
        return;
    table_prefetch(filter->table, hashes, n_items);
    for (size_t i = filter->n_dormant; i < filter->n_segments; i++)
        segment_prefetch(filter->segments[i], hashes, n_items);
}

/* Answers as the table and the segments before `end` do. Each overrules all that is older. */
static void check_before(const struct xor_filter *filter, size_t end, const uint64_t *hashes,
                         size_t n_items, uint8_t *answers)
{
    table_check(filter->table, hashes, n_items, answers);
    for (size_t i = filter->n_dormant; i < end; i++)
        segment_overrule(filter->segments[i], hashes, n_items, answers);
}

static void xor_check(const struct filter *base, const uint64_t *hashes, size_t n_items,
                      uint8_t *answers)
{
    const struct xor_filter *const filter = xor_filter_of(base);
    check_before(filter, filter->n_segments, hashes, n_items, answers);
}

/* The table and the older segments cannot change, so they are asked before any lock is taken. */
static void xor_write(struct filter *base, enum filter_op op, const uint64_t *hashes,
                      size_t n_items, uint8_t *outcomes, struct effect_log *log)
{
    assert(op == OP_ADD || op == OP_DELETE);
    const struct xor_filter *const filter = xor_filter_of(base);
    check_before(filter, filter->n_segments - 1, hashes, n_items, outcomes);
    /* A delete takes an entry as an add does, but users rely on deleting when memory is full. */
    const bool was_exempt = budget_exempt(true);
    budget_exempt(was_exempt || (op == OP_DELETE && budget_may_overdraw(base->budget)));
    segment_write(xor_filter_newest(filter), op, hashes, n_items, outcomes, log);
    budget_exempt(was_exempt);
}

/* The last write to an item wins, so a repeated effect is corrected by those that follow it. */
static enum status xor_replay(struct filter *base, const struct effect *effect)
{
    uint8_t outcomes[FILTER_BATCH];
    xor_write(base, effect->op, effect->words, effect->n_words, outcomes, NULL);
    return memchr(outcomes, OUTCOME_NOMEM, effect->n_words) != NULL ? STATUS_NOMEM : STATUS_OK;
}

static void xor_describe(const struct filter *base, struct filter_info *info)
{
    const struct xor_filter *const filter = xor_filter_of(base);
    struct segment_totals totals = {0};
    for (size_t i = filter->n_dormant; i < filter->n_segments; i++)
        segment_add_totals(filter->segments[i], &totals);

    info->spec = filter->spec;
    info->generation = filter->generation;
    info->as.xor_table.fingerprint_bits = fingerprint_width_for(filter->spec.error_rate);
    info->as.xor_table.layout =
        xor_layout_names[table_choose_layout(0, layout_of(&filter->spec), filter->spec.error_rate)];
    info->layers = 1;
    info->shards = 1;
    info->pending_adds = totals.adds;
    info->pending_deletes = totals.deletes;
    info->bytes = filter_size(filter->max_segments) + filter->n_segments * sizeof(struct segment) +
                  xor_table_bytes(base) + xor_overlay_ops.bytes(base);

    const struct table *const table = filter->table;
    if (table != NULL) {
        info->as.xor_table.layout = xor_layout_names[table->layout];
        info->shards <<= table->shard_bits;
        info->capacity = table->n_items;
        info->fill_ratio = (double)table->n_items / (double)table->n_slots;
        info->estimated_error_rate = table->error_rate;
    }
    /* Deleting false positives can take away more than there ever was. */
    const uint64_t n_entered = info->capacity + totals.gained;
    info->items = n_entered - min_u64(totals.lost, n_entered);
    info->estimated_error_rate += hash_collision_rate(info->items);
}

static double xor_growth(const struct filter *base, uint64_t n_adds)
{
    (void)base;
    return (double)n_adds * OVERLAY_ENTRY_SIZE;
}

static void xor_encode(struct filter *base, uint64_t mark, struct encoder *encoder)
{
    (void)mark;
    const struct xor_filter *const filter = xor_filter_of(base);
    encode_f64(encoder, filter->spec.error_rate);
    encode_u64(encoder, filter->spec.capacity);
    encode_u8(encoder, (uint8_t)filter->spec.parameters[XOR_LAYOUT]);
    encode_u8(encoder, filter->spec.keep_hashes);
    encode_u64(encoder, filter->generation);
    encode_u64(encoder, filter->n_segments);
    encode_u64(encoder, filter->n_dormant);
    table_encode(filter->table, encoder);
    for (size_t i = 0; i < filter->n_segments; i++)
        segment_encode(filter->segments[i], encoder);
}

/* A counter of up to this value cannot wrap round during the life of a filter. */
#define MAX_COUNTER ((uint64_t)INT64_MAX)

static void decode_segments(struct decoder *decoder, struct xor_filter *filter)
{
    uint64_t min_epoch = 0;
    while (filter->n_segments < filter->max_segments && decoder->status == STATUS_OK) {
        struct segment *const segment = segment_decode(decoder, filter->base.budget);
        if (segment == NULL)
            return;
        filter->segments[filter->n_segments++] = segment;
        decoder_require(decoder, segment->epoch >= min_epoch && segment->epoch <= MAX_COUNTER);
        min_epoch = segment->epoch + 1;
    }
}

static struct filter *xor_decode(struct decoder *decoder, struct filter_spec spec,
                                 struct budget *budget)
{
    spec.error_rate = decode_f64(decoder);
    spec.capacity = decode_u64(decoder);
    spec.parameters[XOR_LAYOUT] = decode_u8(decoder);
    const uint8_t keep_hashes = decode_u8(decoder);
    spec.keep_hashes = keep_hashes != 0;
    decoder_require(decoder, keep_hashes <= 1 && filter_spec_problem(&spec) == NULL);
    const uint64_t generation = decode_u64(decoder);
    const uint64_t n_segments = decode_u64(decoder);
    const uint64_t n_dormant = decode_u64(decoder);
    if (!decoder_require(decoder, generation <= MAX_COUNTER && n_dormant < n_segments) ||
        !decoder_expect(decoder, n_segments, SEGMENT_MIN_ENCODED_SIZE))
        return NULL;

    struct table *const table =
        table_decode(decoder, fingerprint_width_for(spec.error_rate), budget);
    struct xor_filter *const filter =
        decoder->status == STATUS_OK
            ? xor_filter_allocate(&spec, generation, table, n_segments, budget)
            : NULL;
    table_release(table);
    if (!decoder_allocated(decoder, filter))
        return NULL;
    filter->n_dormant = n_dormant;
    decode_segments(decoder, filter);
    decoder_require(decoder, generation > 0 || filter->table == NULL);
    return &filter->base;
}

const struct filter_ops xor_ops =
    FILTER_OPS(.kind = KIND_XOR, .family = FAMILY_XOR, .name = "xor", .hash = &hash_xxh3,
               .supported = 1U << OP_ADD | 1U << OP_DELETE, .overlay = &xor_overlay_ops,
               .stored = &stored, .spec_problem = xor_spec_problem, .size_for = xor_size_for,
               .create = xor_create, .clear = xor_clear, .destroy = xor_destroy,
               .prefetch = xor_prefetch, .check = xor_check, .count = NULL, .write = xor_write,
               .maintain = NULL, .replay = xor_replay, .next_turn_ms = NULL, .turn = NULL,
               .describe = xor_describe, .growth = xor_growth, .mark = NULL, .encode = xor_encode,
               .decode = xor_decode);
