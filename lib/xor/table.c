#include "lib/xor/table.h"

#include <math.h>

#include "lib/shards.h"

/* Smaller shards waste slots; larger ones need more scratch memory and build out of cache. */
enum { MIN_SHARD_ITEMS = 1000000 };
enum { PADDING = sizeof(uint64_t), ENCODED_SHARD_SIZE = 16 };

unsigned table_width_for(double error_rate)
{
    return (unsigned)-ilogb(error_rate);
}

unsigned table_shard_bits_for(uint64_t n_items)
{
    unsigned bits = 0;
    while (bits < TABLE_MAX_SHARD_BITS && n_items >> (bits + 1) >= MIN_SHARD_ITEMS)
        bits++;
    return bits;
}

static uint32_t n_shards(const struct table *table)
{
    return (uint32_t)1 << table->shard_bits;
}

static size_t header_size(unsigned shard_bits)
{
    return sizeof(struct table) + (sizeof(struct table_shard) << shard_bits);
}

static uint64_t shard_size(struct geometry geometry, unsigned width)
{
    return divide_up(geometry_n_slots(geometry) * width, 8);
}

uint64_t table_size_for(uint64_t n_items, enum xor_layout layout, unsigned width)
{
    if (n_items == 0)
        return 0;
    const unsigned bits = table_shard_bits_for(n_items);
    const uint64_t share = n_items >> bits;
    const struct geometry geometry = geometry_for(share, geometry_choose_layout(share, layout), 0);
    return header_size(bits) + (shard_size(geometry, width) << bits) + PADDING;
}

struct table *table_create(uint64_t n_items, enum xor_layout layout, unsigned width,
                           unsigned shard_bits, struct budget *budget)
{
    struct table *const table = budget_alloc(budget, header_size(shard_bits));
    if (table == NULL)
        return NULL;
    atomic_init(&table->references, 1);
    table->budget = budget;
    table->n_items = n_items;
    table->layout = layout;
    table->width = width;
    table->shard_bits = shard_bits;
    return table;
}

/* Sets the offsets and the number of slots, and returns the size of the data. */
static size_t lay_out(struct table *table)
{
    size_t size = 0;
    table->n_slots = 0;
    for (uint32_t i = 0; i < n_shards(table); i++) {
        table->shards[i].offset = size;
        table->n_slots += geometry_n_slots(table->shards[i].geometry);
        size += shard_size(table->shards[i].geometry, table->width);
    }
    return size;
}

bool table_allocate(struct table *table, uint32_t n_kept)
{
    const size_t size = lay_out(table);
    uint8_t *const data = budget_alloc(table->budget, size + PADDING);
    if (data == NULL)
        return false;
    if (n_kept > 0)
        memcpy(data, table->data, table->shards[n_kept].offset);
    budget_free(table->budget, table->data, table->data_size + PADDING);
    table->data = data;
    table->data_size = size;
    return true;
}

struct table *table_retain(struct table *table)
{
    if (table != NULL)
        table->references++;
    return table;
}

void table_release(struct table *table)
{
    if (table == NULL || --table->references > 0)
        return;
    budget_free(table->budget, table->data, table->data_size + PADDING);
    budget_free(table->budget, table, header_size(table->shard_bits));
}

uint64_t table_bytes(const struct table *table)
{
    return table != NULL ? header_size(table->shard_bits) + table->data_size + PADDING : 0;
}

/* Where a batch's slots lie, in bits from the start of the data, and what they must XOR to. */
struct lookups {
    uint64_t positions[XOR_ARITY][FILTER_BATCH];
    uint32_t fingerprints[FILTER_BATCH];
};

static void locate(const struct table *table, const uint64_t *hashes, size_t n_items,
                   struct lookups *restrict lookups)
{
    const unsigned width = table->width;
    for (size_t i = 0; i < n_items; i++) {
        const struct table_shard *const shard =
            &table->shards[shard_of(hashes[i], table->shard_bits)];
        const uint64_t key = geometry_key(shard->geometry, hashes[i]);
        const struct triple triple = geometry_triple(shard->geometry, key);
        lookups->fingerprints[i] = key_fingerprint(key, width);
#pragma GCC unroll 3
        for (size_t j = 0; j < XOR_ARITY; j++) {
            lookups->positions[j][i] = shard->offset * 8 + triple.slots[j] * width;
            prefetch_line(&table->data[lookups->positions[j][i] / 8]);
        }
    }
}

void table_prefetch(const struct table *table, const uint64_t *hashes, size_t n_items)
{
    struct lookups lookups;
    if (table != NULL)
        locate(table, hashes, n_items, &lookups);
}

static ALWAYS_INLINE void compare(const struct table *table, const struct lookups *lookups,
                                  size_t load_size, size_t n_items, uint8_t *restrict answers)
{
    const uint32_t mask = UINT32_MAX >> (32 - table->width);
    for (size_t i = 0; i < n_items; i++) {
        const uint64_t sum = bits_load(table->data, lookups->positions[0][i], load_size) ^
                             bits_load(table->data, lookups->positions[1][i], load_size) ^
                             bits_load(table->data, lookups->positions[2][i], load_size);
        answers[i] = (sum & mask) == lookups->fingerprints[i];
    }
}

void table_check(const struct table *table, const uint64_t *hashes, size_t n_items,
                 uint8_t *restrict answers)
{
    if (table == NULL) {
        memset(answers, 0, n_items);
        return;
    }
    struct lookups lookups;
    locate(table, hashes, n_items, &lookups);
    /* A load that is wider than it need be often reaches into a line that was not prefetched. */
    if (table->width <= 16 - 7)
        compare(table, &lookups, sizeof(uint16_t), n_items, answers);
    else if (table->width <= 32 - 7)
        compare(table, &lookups, sizeof(uint32_t), n_items, answers);
    else
        compare(table, &lookups, sizeof(uint64_t), n_items, answers);
}

void table_encode(const struct table *table, struct encoder *encoder)
{
    encode_u64(encoder, table != NULL ? table->n_items : 0);
    if (table == NULL)
        return;
    encode_u8(encoder, (uint8_t)table->layout);
    encode_u8(encoder, (uint8_t)table->shard_bits);
    for (uint32_t i = 0; i < n_shards(table); i++) {
        const struct geometry geometry = table->shards[i].geometry;
        encode_u64(encoder, geometry.salt);
        encode_u32(encoder, geometry.n_starts);
        encode_u32(encoder, geometry.band_length);
    }
    encode_bytes(encoder, table->data, table->data_size);
}

static struct geometry decode_geometry(struct decoder *decoder, enum xor_layout layout)
{
    struct geometry geometry;
    geometry.salt = decode_u64(decoder);
    geometry.n_starts = decode_u32(decoder);
    geometry.band_length = decode_u32(decoder);
    const uint64_t n_bands = (uint64_t)geometry.n_starts + XOR_ARITY - 1;
    const uint32_t length = geometry.band_length;
    decoder_require(decoder, geometry.salt % 2 == 1 && geometry.n_starts > 0);
    decoder_require(decoder, length > 0 && length <= TABLE_MAX_SHARD_SLOTS / n_bands);
    decoder_require(decoder,
                    layout == LAYOUT_FUSE ? (length & (length - 1)) == 0 : geometry.n_starts == 1);
    return geometry;
}

static void decode_shards(struct decoder *decoder, struct table *table)
{
    for (uint32_t i = 0; i < n_shards(table); i++)
        table->shards[i].geometry = decode_geometry(decoder, table->layout);
    if (!decoder_expect(decoder, lay_out(table), 1) ||
        !decoder_require(decoder, table->n_items <= table->n_slots))
        return;
    if (table_allocate(table, 0))
        decode_bytes(decoder, table->data, table->data_size);
    else
        decoder_fail(decoder, STATUS_NOMEM);
}

struct table *table_decode(struct decoder *decoder, unsigned width, struct budget *budget)
{
    const uint64_t n_items = decode_u64(decoder);
    if (n_items == 0)
        return NULL;
    const enum xor_layout layout = decode_u8(decoder);
    const unsigned shard_bits = decode_u8(decoder);
    if (!decoder_require(decoder, (layout == LAYOUT_XOR || layout == LAYOUT_FUSE) &&
                                      shard_bits <= TABLE_MAX_SHARD_BITS) ||
        !decoder_expect(decoder, (uint64_t)1 << shard_bits, ENCODED_SHARD_SIZE))
        return NULL;

    struct table *const table = table_create(n_items, layout, width, shard_bits, budget);
    if (decoder_allocated(decoder, table))
        decode_shards(decoder, table);
    return table;
}
