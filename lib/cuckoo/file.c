/* A Cuckoo filter's part of the filter file. See docs/formats/cuckoo.md. */
#include "lib/cuckoo/shard.h"

/* What starts a shard in the file. Its layers follow, oldest first, and then its overflow. */
struct shard_header {
    uint64_t sequence;
    uint64_t deletes;
    uint64_t relocations;
    uint64_t failed_searches;
    uint64_t n_layers;
    uint64_t n_overflow_entries;
};

/* What starts a layer. */
static uint64_t layer_tag(const struct layer *layer)
{
    return layer->width | (uint64_t)(ADDRESS_SPARE_BITS - layer->address_shift) << 32;
}

static void encode_shard(const struct cuckoo *cuckoo, struct shard *shard, struct encoder *encoder)
{
    struct freeze freeze;
    uint64_t tags[FILTER_MAX_LAYERS] = {0};
    struct exact_copy overflow;

    lock_acquire(&shard->lock);
    exact_copy_begin(&overflow, &shard->overflow.counts);
    const struct shard_header header = {
        .sequence = shard->sequence,
        .deletes = shard->deletes,
        .relocations = shard->relocations,
        .failed_searches = shard->failed_searches,
        .n_layers = shard->newest->index + 1U,
        .n_overflow_entries = overflow.n_entries,
    };
    freeze_begin(&freeze, &shard->freezes, &shard->lock, header.n_layers);
    for (const struct layer *layer = shard->newest; layer != NULL; layer = layer->older) {
        tags[layer->index] = layer_tag(layer);
        freeze_table(&freeze, layer->index, layer->words,
                     cuckoo_layer_n_words(layer, &cuckoo->geometry) * sizeof(uint64_t));
    }
    lock_release(&shard->lock);

    encode_bytes(encoder, &header, sizeof header);
    for (size_t i = 0; i < header.n_layers; i++) {
        encode_u64(encoder, tags[i]);
        freeze_encode(&freeze, i, encoder);
    }
    freeze_end(&freeze);
    overflow_encode(&overflow, &shard->lock, encoder);
}

void cuckoo_encode(struct filter *filter, uint64_t mark, struct encoder *encoder)
{
    (void)mark; /* Each shard's sequence says which writes it holds. */
    const struct cuckoo *const cuckoo = CONTAINER_OF(filter, struct cuckoo, filter);
    encode_f64(encoder, cuckoo->spec.error_rate);
    encode_u64(encoder, cuckoo->spec.capacity);
    encode_u32(encoder, cuckoo->spec.expansion);
    encode_u32(encoder, bucket_size_of(&cuckoo->spec));
    encode_u32(encoder, (uint32_t)cuckoo->spec.parameters[CUCKOO_MAX_ITERATIONS]);
    encode_u32(encoder, cuckoo->geometry.shard_bits);
    encode_u64(encoder, cuckoo->geometry.n_addresses >> ADDRESS_SPARE_BITS);

    for (size_t i = 0; i < cuckoo_n_shards(cuckoo) && encoder->status == STATUS_OK; i++)
        encode_shard(cuckoo, &cuckoo->shards[i], encoder);
}

static void decode_layer(struct cuckoo *cuckoo, struct shard *shard, unsigned index,
                         struct decoder *decoder)
{
    struct layer_plan plan = {0};
    const bool possible = cuckoo_plan_layer(&cuckoo->spec, &cuckoo->geometry, index, &plan);
    if (!decoder_require(decoder, possible) ||
        !decoder_expect(decoder, plan.n_words, sizeof(uint64_t)))
        return;
    struct layer *const layer = index == 0 ? &shard->first : shard_grow(cuckoo, shard);
    if (!decoder_allocated(decoder, layer))
        return;
    decoder_require(decoder, decode_u64(decoder) == layer_tag(layer));
    decode_bytes(decoder, layer->words, plan.n_words * sizeof(uint64_t));
    decoder_require(decoder, cuckoo_layer_recount(layer, &cuckoo->geometry));
}

static void decode_shard(struct cuckoo *cuckoo, struct shard *shard, struct decoder *decoder)
{
    struct shard_header header = {0};
    decode_bytes(decoder, &header, sizeof header);
    decoder_require(decoder, header.n_layers > 0 && header.sequence <= INT64_MAX);
    shard->sequence = header.sequence;
    shard->deletes = header.deletes;
    shard->relocations = header.relocations;
    shard->failed_searches = header.failed_searches;
    for (unsigned i = 0; i < header.n_layers && decoder->status == STATUS_OK; i++)
        decode_layer(cuckoo, shard, i, decoder);
    overflow_decode(&shard->overflow, cuckoo->filter.budget, header.n_overflow_entries,
                    (uint32_t)(shard - cuckoo->shards), cuckoo->geometry.shard_bits, decoder);
    if (cuckoo->spec.expansion == 0)
        cuckoo->fixed_items += shard_items(shard);
}

/* Returns whether the spec is valid, and the source long enough for such a filter. */
static bool decode_spec(struct decoder *decoder, struct filter_spec *spec)
{
    spec->error_rate = decode_f64(decoder);
    spec->capacity = decode_u64(decoder);
    spec->expansion = decode_u32(decoder);
    spec->parameters[CUCKOO_BUCKET_SIZE] = decode_u32(decoder);
    spec->parameters[CUCKOO_MAX_ITERATIONS] = decode_u32(decoder);
    const uint32_t shard_bits = decode_u32(decoder);
    const uint64_t n_buckets = decode_u64(decoder);
    if (!decoder_require(decoder, filter_spec_problem(spec) == NULL))
        return false;

    const struct geometry geometry = cuckoo_geometry(spec);
    struct layer_plan first = {0};
    cuckoo_plan_layer(spec, &geometry, 0, &first);
    decoder_require(decoder, shard_bits == geometry.shard_bits && n_buckets == first.n_buckets);
    return decoder_expect(decoder, first.n_words << geometry.shard_bits, sizeof(uint64_t));
}

struct filter *cuckoo_decode(struct decoder *decoder, struct filter_spec spec,
                             struct budget *budget)
{
    if (!decode_spec(decoder, &spec))
        return NULL;
    struct filter *const filter = cuckoo_ops.create(&spec, budget);
    if (!decoder_allocated(decoder, filter))
        return NULL;

    struct cuckoo *const cuckoo = CONTAINER_OF(filter, struct cuckoo, filter);
    for (size_t i = 0; i < cuckoo_n_shards(cuckoo) && decoder->status == STATUS_OK; i++)
        decode_shard(cuckoo, &cuckoo->shards[i], decoder);
    return filter;
}
