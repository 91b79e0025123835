#include "lib/xor/table.h"

#include <math.h>

#include "lib/shards.h"

/* Smaller shards waste slots; larger ones need more scratch memory and build out of cache. */
enum { MIN_SHARD_ITEMS = 1000000 };
enum { PADDING = RIBBON_PADDING, ENCODED_SHARD_SIZE = 16 };

const char *const xor_layout_names[LAYOUT_END] = {[LAYOUT_AUTO] = "auto",
                                                  [LAYOUT_XOR] = "xor",
                                                  [LAYOUT_FUSE] = "fuse",
                                                  [LAYOUT_RIBBON] = "ribbon"};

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

static uint64_t slots_size(struct geometry geometry, unsigned width)
{
    return divide_up(geometry_n_slots(geometry) * width, 8);
}

static uint64_t shard_size_for(uint64_t n_items, enum xor_layout layout, double error_rate)
{
    return layout == LAYOUT_RIBBON
               ? ribbon_size(ribbon_for(n_items, error_rate))
               : slots_size(geometry_for(n_items, layout, 0), fingerprint_width_for(error_rate));
}

enum xor_layout table_choose_layout(uint64_t n_items, enum xor_layout asked, double error_rate)
{
    if (asked != LAYOUT_AUTO)
        return asked;
    const uint64_t share = n_items >> table_shard_bits_for(n_items);
    enum xor_layout best = LAYOUT_XOR;
    for (enum xor_layout layout = LAYOUT_FUSE; layout < LAYOUT_END; layout++) {
        if (shard_size_for(share, layout, error_rate) < shard_size_for(share, best, error_rate))
            best = layout;
    }
    return best;
}

uint64_t table_size_for(uint64_t n_items, enum xor_layout asked, double error_rate)
{
    if (n_items == 0)
        return 0;
    const unsigned bits = table_shard_bits_for(n_items);
    const enum xor_layout layout = table_choose_layout(n_items, asked, error_rate);
    return header_size(bits) + (shard_size_for(n_items >> bits, layout, error_rate) << bits) +
           PADDING;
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

/* Sets the offsets, and returns the size of the data. */
static size_t lay_out(struct table *table)
{
    size_t size = 0;
    for (uint32_t i = 0; i < n_shards(table); i++) {
        struct table_shard *const shard = &table->shards[i];
        shard->offset = size;
        size += table->layout == LAYOUT_RIBBON ? ribbon_size(shard->ribbon)
                                               : slots_size(shard->geometry, table->width);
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

bool table_measure(struct table *table)
{
    double sum = 0;
    table->n_slots = 0;
    for (uint32_t i = 0; i < n_shards(table); i++) {
        const struct table_shard *const shard = &table->shards[i];
        if (table->layout != LAYOUT_RIBBON) {
            table->n_slots += geometry_n_slots(shard->geometry);
            sum += ldexp(1, -(int)table->width);
        } else if (!ribbon_measure(shard->ribbon, table->data + shard->offset, table->width,
                                   &table->n_slots, &sum)) {
            return false;
        }
    }
    table->error_rate = sum / n_shards(table);
    return table->n_items <= table->n_slots;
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
        const uint64_t key = salted_key(shard->geometry.salt, hashes[i]);
        const struct triple triple = geometry_triple(shard->geometry, key);
        lookups->fingerprints[i] = key_fingerprint(key, width);
#pragma GCC unroll 3
        for (size_t j = 0; j < XOR_ARITY; j++) {
            lookups->positions[j][i] = shard->offset * 8 + triple.slots[j] * width;
            prefetch_line(&table->data[lookups->positions[j][i] / 8]);
        }
    }
}

struct bucket_lookup {
    uint64_t key;
    const uint32_t *words; /* Of the shard. */
    struct bucket bucket;
};

static ALWAYS_INLINE struct bucket_lookup find_bucket(const struct table *table, uint64_t hash)
{
    const struct table_shard *const shard = &table->shards[shard_of(hash, table->shard_bits)];
    const struct bucket *const buckets = (const void *)(table->data + shard->offset);
    const uint64_t key = salted_key(shard->ribbon.salt, hash);
    return (struct bucket_lookup){key, (const void *)(buckets + shard->ribbon.n_buckets),
                                  buckets[ribbon_bucket_of(shard->ribbon, key)]};
}

static ALWAYS_INLINE struct ribbon_probe probe_in_bucket(const struct bucket_lookup *lookup)
{
    const struct bucket bucket = lookup->bucket;
    const struct equation equation = bucket_equation(bucket, lookup->key);
    return (struct ribbon_probe){
        &lookup->words[bucket.offset + (size_t)equation.first_chunk * bucket.width],
        {equation.slots[0], equation.slots[1], equation.slots[2]},
        key_fingerprint(lookup->key, bucket.width),
        bucket.width};
}

/* Buckets are found in a loop of their own, where the loads overlap. Equations are then computed
 * and prefetched by turns, a few at a time, since each takes up to four lines. */
void table_locate_ribbon(const struct table *table, const uint64_t *hashes, size_t n_items,
                         struct ribbon_probe *restrict probes)
{
    struct bucket_lookup lookups[FILTER_BATCH];
    for (size_t i = 0; i < n_items; i++)
        lookups[i] = find_bucket(table, hashes[i]);
    const size_t n_words = (size_t)EQUATION_CHUNKS * table->width;
    for (size_t begin = 0, end; begin < n_items; begin = end) {
        end = min_u64(begin + PREFETCH_RUN / 4, n_items);
        for (size_t i = begin; i < end; i++)
            probes[i] = probe_in_bucket(&lookups[i]);
        for (size_t word = 0; word < n_words; word += CACHE_LINE / sizeof(uint32_t)) {
            for (size_t i = begin; i < end; i++)
                prefetch_line(probes[i].columns + word);
        }
        for (size_t i = begin; i < end; i++)
            prefetch_line(probes[i].columns + n_words);
    }
}

void table_prefetch(const struct table *table, const uint64_t *hashes, size_t n_items)
{
    struct lookups lookups;
    struct ribbon_probe probes[FILTER_BATCH];
    if (table != NULL && table->layout == LAYOUT_RIBBON)
        table_locate_ribbon(table, hashes, n_items, probes);
    else if (table != NULL)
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
    if (table->layout == LAYOUT_RIBBON) {
        struct ribbon_probe probes[FILTER_BATCH];
        table_locate_ribbon(table, hashes, n_items, probes);
        ribbon_check(probes, n_items, table->width, answers);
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
        const struct table_shard *const shard = &table->shards[i];
        const bool is_ribbon = table->layout == LAYOUT_RIBBON;
        encode_u64(encoder, is_ribbon ? shard->ribbon.salt : shard->geometry.salt);
        encode_u32(encoder, is_ribbon ? shard->ribbon.n_buckets : shard->geometry.n_starts);
        encode_u32(encoder, is_ribbon ? shard->ribbon.n_words : shard->geometry.band_length);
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

static struct ribbon decode_ribbon(struct decoder *decoder)
{
    struct ribbon ribbon;
    ribbon.salt = decode_u64(decoder);
    ribbon.n_buckets = decode_u32(decoder);
    ribbon.n_words = decode_u32(decoder);
    decoder_require(decoder, ribbon.salt % 2 == 1 && ribbon.n_buckets > 0);
    return ribbon;
}

static void decode_shards(struct decoder *decoder, struct table *table)
{
    for (uint32_t i = 0; i < n_shards(table); i++) {
        if (table->layout == LAYOUT_RIBBON)
            table->shards[i].ribbon = decode_ribbon(decoder);
        else
            table->shards[i].geometry = decode_geometry(decoder, table->layout);
    }
    if (!decoder_expect(decoder, lay_out(table), 1))
        return;
    if (!table_allocate(table, 0)) {
        decoder_fail(decoder, STATUS_NOMEM);
        return;
    }
    decode_bytes(decoder, table->data, table->data_size);
    decoder_require(decoder, table_measure(table));
}

struct table *table_decode(struct decoder *decoder, unsigned width, struct budget *budget)
{
    const uint64_t n_items = decode_u64(decoder);
    if (n_items == 0)
        return NULL;
    const enum xor_layout layout = decode_u8(decoder);
    const unsigned shard_bits = decode_u8(decoder);
    if (!decoder_require(decoder, layout != LAYOUT_AUTO && layout < LAYOUT_END &&
                                      shard_bits <= TABLE_MAX_SHARD_BITS) ||
        !decoder_expect(decoder, (uint64_t)1 << shard_bits, ENCODED_SHARD_SIZE))
        return NULL;

    struct table *const table = table_create(n_items, layout, width, shard_bits, budget);
    if (decoder_allocated(decoder, table))
        decode_shards(decoder, table);
    return table;
}
