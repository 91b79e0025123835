#include "lib/redisbloom/dump.h"

#include "lib/redisbloom/imported.h"

enum { BLOOM_HEADER_SIZE = 20, BLOOM_LAYER_SIZE = 53, CUCKOO_HEADER_SIZE = 38 };
enum { OLD_CUCKOO_HEADER_SIZE = 46 };
enum { OPTION_UNROUNDED = 1, OPTION_HASH_64 = 4, OPTION_FIXED = 8 };

/* A header chunk, read as far as one of its layers. */
struct header {
    struct decoder decoder;
    struct memory_source memory;
    enum filter_family family;
    struct imported_options options;
    uint64_t n_items, n_deletes, n_layers, n_buckets;

    struct table_shape layer;
    uint64_t n_layer_items; /* Bloom. */
};

static const char *open_bloom(struct header *header, size_t size)
{
    header->n_items = decode_u64(&header->decoder);
    header->n_layers = decode_u32(&header->decoder);
    const uint32_t options = decode_u32(&header->decoder);
    const uint32_t expansion = decode_u32(&header->decoder);
    header->options.expansion = options & OPTION_FIXED ? 0 : expansion;
    if (size != BLOOM_HEADER_SIZE + header->n_layers * BLOOM_LAYER_SIZE)
        return "the header is not that of a Bloom filter";
    if (!(options & OPTION_HASH_64))
        return "filters with the old 32-bit hash are not supported";
    if (!(options & OPTION_UNROUNDED))
        return "filters whose size is rounded to a power of two are not supported";
    if (options & ~(uint32_t)(OPTION_UNROUNDED | OPTION_HASH_64 | OPTION_FIXED))
        return "the header has options that are not known";
    return NULL;
}

static const char *open_cuckoo(struct header *header, size_t size)
{
    header->n_items = decode_u64(&header->decoder);
    header->n_buckets = decode_u64(&header->decoder);
    header->n_deletes = decode_u64(&header->decoder);
    header->n_layers = decode_u64(&header->decoder);
    header->options.bucket_size = decode_u16(&header->decoder);
    header->options.max_iterations = decode_u16(&header->decoder);
    header->options.expansion = decode_u16(&header->decoder);
    if (size == OLD_CUCKOO_HEADER_SIZE)
        return "Cuckoo dumps of RedisBloom 2.2.0 to 2.2.10 are not supported; upgrade the source";
    return size != CUCKOO_HEADER_SIZE ? "the header is not that of a Cuckoo filter" : NULL;
}

/* These two return a problem, or NULL. */

static const char *open_header(struct header *header, enum filter_family family, struct bytes bytes)
{
    *header = (struct header){.memory = memory_source_of(bytes), .family = family};
    decoder_init(&header->decoder, &header->memory.source);
    if (family != FAMILY_BLOOM && family != FAMILY_CUCKOO)
        return "RedisBloom has no such filters";
    const char *const problem =
        family == FAMILY_BLOOM ? open_bloom(header, bytes.size) : open_cuckoo(header, bytes.size);
    if (problem != NULL)
        return problem;
    if (header->n_layers < 1 || header->n_layers > IMPORTED_MAX_DUMPED_TABLES)
        return "the number of layers is not from 1 to 1024";
    return imported_options_problem(family, &header->options);
}

static const char *next_layer(struct header *header)
{
    const struct table_shape older = header->layer;
    const bool is_first = older.n_bytes == 0;
    struct table_shape *const layer = &header->layer;
    if (header->family == FAMILY_BLOOM) {
        layer->n_bytes = decode_u64(&header->decoder);
        layer->n_cells = decode_u64(&header->decoder);
        header->n_layer_items = decode_u64(&header->decoder);
        layer->error_rate = decode_f64(&header->decoder);
        layer->bits_per_item = decode_f64(&header->decoder);
        layer->n_hashes = decode_u32(&header->decoder);
        layer->capacity = decode_u64(&header->decoder);
        if (decode_u8(&header->decoder) != 0)
            return "layers whose size is rounded to a power of two are not supported";
        if (header->n_layer_items > FILTER_MAX_CAPACITY)
            return "a layer's number of items is out of range";
    } else {
        layer->n_cells =
            is_first ? header->n_buckets : older.n_cells * max_u64(header->options.expansion, 1);
        layer->n_bytes = layer->n_cells * header->options.bucket_size;
    }
    return imported_shape_problem(header->family, &header->options, is_first ? NULL : &older,
                                  layer);
}

const char *redisbloom_header_problem(enum filter_family family, struct bytes bytes,
                                      uint64_t *data_size)
{
    struct header header;
    const char *problem = open_header(&header, family, bytes);
    uint64_t size = 0, n_items = 0;
    for (uint64_t i = 0; i < header.n_layers && problem == NULL; i++) {
        problem = next_layer(&header);
        size += header.layer.n_bytes;
        n_items += header.n_layer_items;
    }
    if (problem != NULL)
        return problem;
    if (family == FAMILY_BLOOM ? header.n_items != n_items : header.n_items > size)
        return "the number of items does not match the layers";
    *data_size = size;
    return NULL;
}

/* A dump has no checksum, so its counts are the only check on the data. */
static void read_layers(struct imported *imported, struct header *header, struct decoder *data)
{
    uint64_t n_used = 0;
    for (uint64_t i = 0; i < header->n_layers; i++) {
        decoder_require(data, next_layer(header) == NULL);
        const struct table *const table =
            imported_read_table(imported, &header->layer, header->n_layer_items, data);
        if (table == NULL)
            return;
        n_used += table->n_used;
        if (header->family == FAMILY_BLOOM) /* Each item that counts set a new bit, or up to k. */
            decoder_require(data, table->n_used >= table->n_items &&
                                      table->n_used <= table->n_items * table->shape.n_hashes);
    }
    decoder_require(data, header->family == FAMILY_BLOOM || n_used == header->n_items);
}

enum status redisbloom_load(enum filter_family family, struct bytes bytes, struct source *data,
                            uint64_t seed, struct budget *budget, struct filter **out)
{
    uint64_t data_size = 0;
    struct header header;
    if (redisbloom_header_problem(family, bytes, &data_size) != NULL ||
        open_header(&header, family, bytes) != NULL || data->remaining > data_size)
        return STATUS_CORRUPT;
    if (data->remaining < data_size)
        return STATUS_TRUNCATED;

    struct decoder decoder;
    decoder_init(&decoder, data);
    struct imported *const imported =
        imported_create(family == FAMILY_BLOOM ? &redis_bloom_ops : &redis_cuckoo_ops,
                        header.options, seed, budget, &decoder);
    if (imported == NULL)
        return STATUS_NOMEM;
    imported->deletes = header.n_deletes;
    read_layers(imported, &header, &decoder);
    if (decoder.status == STATUS_OK)
        *out = &imported->filter;
    else
        filter_release(&imported->filter);
    return decoder.status;
}
