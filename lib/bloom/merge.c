/* The union of Bloom filters of one shape and seed is the OR of their bits. Only first layers take
 * part, so a filter that grows during a merge stays correct. */
#include "lib/bloom/bloom.h"
#include "lib/bloom/scalable.h"

enum { RECOUNT_STEP_WORDS = 32768 };

static uint64_t words_in(const struct layer *layer)
{
    return layer->shape.n_lines * LINE_WORDS;
}

static uint64_t word_at(const struct layer *layer, uint64_t index)
{
    return atomic_load_explicit(&layer->words[index], memory_order_relaxed); /* See layer.h. */
}

const char *bloom_merge_problem(const struct filter *dest, const struct filter *source)
{
    if (dest->ops != &bloom_ops || source->ops != &bloom_ops)
        return "window, counting, imported and other kinds of filter cannot be merged";
    const struct bloom *const a = const_bloom_of(dest);
    const struct bloom *const b = const_bloom_of(source);
    if (b->newest != &b->first)
        return "a source has grown past its first layer";
    if (a->newest != &a->first)
        return "the destination has grown past its first layer";
    if (dest->seed != source->seed)
        return "the seeds differ";
    if (a->first.capacity != b->first.capacity)
        return "the capacities differ";
    if (a->error_rate != b->error_rate)
        return "the error rates differ";
    if ((a->expansion == 0) != (b->expansion == 0))
        return "one filter is non-scaling and the other is not";
    return shape_equal(&a->first.shape, &b->first.shape) ? NULL : "the tables differ in shape";
}

size_t bloom_merge_operands(const struct filter *source, uint64_t *cursor,
                            uint64_t operands[static FILTER_MAX_OPERANDS])
{
    const struct layer *const layer = &const_bloom_of(source)->first;
    if (*cursor >= words_in(layer))
        return 0;
    const size_t n_words = min_u64(words_in(layer) - *cursor, FILTER_MAX_OPERANDS - 1);
    operands[0] = *cursor;
    for (size_t i = 0; i < n_words; i++)
        operands[1 + i] = word_at(layer, *cursor + i);
    *cursor += n_words;
    return 1 + n_words;
}

bool bloom_recount_step(const struct filter *filter, struct bloom_recount *recount)
{
    const struct layer *const layer = &const_bloom_of(filter)->first;
    const uint64_t end = min_u64(recount->cursor + RECOUNT_STEP_WORDS, words_in(layer));
    for (; recount->cursor < end; recount->cursor++)
        recount->bits_set += (uint64_t)__builtin_popcountll(word_at(layer, recount->cursor));
    if (end < words_in(layer))
        return true;
    recount->items = shape_items_for(&layer->shape, recount->bits_set);
    return false;
}

static bool merge_words(struct layer *layer, uint64_t offset, const uint64_t *bits, size_t n_words)
{
    if (offset > words_in(layer) || n_words > words_in(layer) - offset)
        return false;
    for (size_t i = 0; i < n_words; i++) {
        atomic_store_explicit(&layer->words[offset + i], word_at(layer, offset + i) | bits[i],
                              memory_order_relaxed);
    }
    return true;
}

static bool raise_count(struct bloom *bloom, uint64_t n_items)
{
    if (n_items > BLOOM_MAX_COUNT)
        return false;
    if (bloom->newest == &bloom->first)
        layer_set_count(&bloom->first, max_u64(bloom->first.used, n_items));
    else
        bloom->late_count = max_u64(bloom->late_count, n_items);
    return true;
}

enum status bloom_maintain(struct filter *filter, enum filter_op op, const uint64_t *words,
                           size_t n_words, uint64_t *result, struct effect_log *log)
{
    struct bloom *const bloom = bloom_of(filter);
    const bool done = op == OP_MERGE ? merge_words(&bloom->first, words[0], words + 1, n_words - 1)
                                     : n_words == 1 && raise_count(bloom, words[0]);
    if (!done)
        return STATUS_RANGE;
    if (log != NULL)
        log->append(log, &(struct effect){.op = op, .words = words, .n_words = n_words});
    *result = 0;
    return STATUS_OK;
}
