/* A scalable Bloom filter's part of a filter file. See docs/formats/bloom.md. */
#include "lib/bloom/scalable.h"
#include "lib/bloom/schedule.h"

void bloom_encode_parameters(const struct filter_spec *spec, struct encoder *encoder)
{
    encode_f64(encoder, spec->error_rate);
    encode_u64(encoder, spec->capacity);
    encode_u16(encoder, (uint16_t)spec->expansion);
    encode_u16(encoder, spec->sizing);
}

bool bloom_decode_parameters(struct decoder *decoder, struct filter_spec *spec)
{
    spec->error_rate = decode_f64(decoder);
    spec->capacity = decode_u64(decoder);
    spec->expansion = decode_u16(decoder);
    const uint16_t sizing = decode_u16(decoder);
    spec->sizing = (uint8_t)sizing;
    return decoder_require(decoder, spec->sizing == sizing && filter_spec_problem(spec) == NULL);
}

/* The layers and counts are those at the mark, so that replay from there counts each item once and
 * grows at the same moments. The bits may be later ones, which replay sets again. */
void bloom_encode_layers(const struct filter *filter, uint64_t mark, struct encoder *encoder)
{
    const struct bloom *const bloom = const_bloom_of(filter);
    const struct layer *layers[FILTER_MAX_LAYERS];
    uint8_t n_layers = 0;
    for (const struct layer *layer = bloom->newest; layer != NULL; layer = layer->older) {
        if (layer->older == NULL || layer->items_before < mark)
            layers[n_layers++] = layer;
    }

    encode_u64(encoder, bloom->late_count);
    encode_u8(encoder, n_layers);
    while (n_layers > 0) {
        const struct layer *const layer = layers[--n_layers];
        encode_u64(encoder, layer->capacity);
        encode_u64(encoder, min_u64(layer->claimed, mark - layer->items_before));
        shape_encode(&layer->shape, encoder);
        encode_live_words(encoder, layer->words, layer->shape.n_lines * LINE_WORDS);
    }
}

/* Heavy traffic makes a window's generation begin larger than its parameters say. */
static bool may_begin(const struct filter_spec *spec, uint64_t least_capacity)
{
    return spec->sizing == SIZING_GENERATION
               ? spec->capacity >= least_capacity && schedule_has_budget(spec)
               : spec->capacity == least_capacity;
}

/* Reads the next layer into *bloom, which the first layer creates. */
static void decode_layer(struct decoder *decoder, const struct filter_spec *spec,
                         struct budget *budget, struct bloom **bloom)
{
    const uint64_t capacity = decode_u64(decoder);
    const uint64_t count = decode_u64(decoder);
    const struct shape shape = shape_decode(decoder, CELLS_BITS, capacity);
    const bool first = *bloom == NULL;
    struct filter_spec as_stored = *spec;
    as_stored.capacity = capacity;
    const bool is_valid = first ? may_begin(&as_stored, spec->capacity) && count <= BLOOM_MAX_COUNT
                                : layer_is_full((*bloom)->newest) &&
                                      capacity <= FILTER_MAX_CAPACITY && count >= 1 &&
                                      count <= capacity;
    if (!decoder_require(decoder, is_valid))
        return;

    if (first)
        *bloom = bloom_allocate(&as_stored, &shape, budget);
    if (*bloom == NULL || (!first && !bloom_push_layer(*bloom, &shape, capacity))) {
        decoder_fail(decoder, STATUS_NOMEM);
        return;
    }
    struct layer *const layer = (*bloom)->newest;
    layer_set_count(layer, count);
    decode_bytes(decoder, layer->words, shape_bytes(&shape));
}

struct filter *bloom_decode_layers(struct decoder *decoder, const struct filter_spec *spec,
                                   struct budget *budget)
{
    const uint64_t late_count = decode_u64(decoder);
    const unsigned n_layers = decode_u8(decoder);
    const unsigned max_layers = spec->expansion == 0 ? 1 : FILTER_MAX_LAYERS;
    decoder_require(decoder, late_count <= BLOOM_MAX_COUNT);
    decoder_require(decoder, n_layers >= 1 && n_layers <= max_layers);

    struct bloom *bloom = NULL;
    for (unsigned i = 0; i < n_layers && decoder->status == STATUS_OK; i++)
        decode_layer(decoder, spec, budget, &bloom);
    if (bloom == NULL)
        return NULL;
    bloom->late_count = late_count;
    return &bloom->filter;
}

void bloom_encode(struct filter *filter, uint64_t mark, struct encoder *encoder)
{
    const struct filter_spec spec = bloom_spec(bloom_of(filter));
    bloom_encode_parameters(&spec, encoder);
    bloom_encode_layers(filter, mark, encoder);
}

struct filter *bloom_decode(struct decoder *decoder, struct filter_spec spec, struct budget *budget)
{
    if (!bloom_decode_parameters(decoder, &spec))
        return NULL;
    return bloom_decode_layers(decoder, &spec, budget);
}
