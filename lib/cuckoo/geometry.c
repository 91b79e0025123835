/* Only correctly rounded arithmetic is used here, so that every machine gets the same sizes. */
#include "lib/cuckoo/geometry.h"

#include <math.h>

#include "lib/cuckoo/overflow.h"

enum {
    SHARDED_CAPACITY = 1024,
    MIN_SHARD_BITS = 3,
    MAX_SHARD_ITEMS = 1 << 21,
    MIN_WIDTH = 7, /* Fewer bits give too few pivots for a table to fill. */
    MAX_WIDTH = 64,
    FIRST_DOUBLING_LAYER = 8,
};

_Static_assert(FILTER_MAX_CAPACITY >> MAX_SHARD_BITS <= MAX_SHARD_ITEMS, "shards stay small");

/* How near its limit a large first layer is at the filter's capacity. The last tenth is all
 * relocation: filling it takes longer than filling the rest. */
#define PLANNED_FILL 0.89

/* A little under the load at which inserts into a large table start to fail. */
static double max_load(uint32_t bucket_size)
{
    static const double loads[] = {0.48, 0.84, 0.92, 0.95, 0.96, 0.97};
    return loads[min_u64(bucket_size, COUNT_OF(loads)) - 1];
}

/* Inserts into a small table start to fail at a lower load, by chance. */
static uint64_t limit_of(uint64_t n_buckets, uint32_t bucket_size)
{
    const double n_slots = (double)(n_buckets * bucket_size);
    return (uint64_t)fmax(0, n_slots * max_load(bucket_size) - sqrt(n_slots));
}

static unsigned shard_bits_for(uint64_t capacity)
{
    if (capacity < SHARDED_CAPACITY)
        return 0;
    unsigned bits = MIN_SHARD_BITS;
    while (capacity >> bits > MAX_SHARD_ITEMS)
        bits++;
    return bits;
}

/* A shard has room for six standard deviations above its mean share, so that none grows before the
 * whole capacity is in. */
static uint64_t first_buckets(const struct filter_spec *spec, unsigned shard_bits)
{
    uint64_t n_items = divide_up(spec->capacity, (uint64_t)1 << shard_bits);
    if (shard_bits > 0)
        n_items = max_u64(n_items + (uint64_t)(6 * sqrt((double)n_items)) + 6,
                          (uint64_t)((double)n_items / PLANNED_FILL));
    n_items = max_u64(n_items, MAX_COPIES);

    const double n_slots =
        ((double)n_items + sqrt((double)n_items)) / max_load(bucket_size_of(spec));
    uint64_t n_buckets = (uint64_t)n_slots / bucket_size_of(spec);
    while (limit_of(n_buckets, bucket_size_of(spec)) < n_items)
        n_buckets++;
    return n_buckets;
}

static double n_fingerprints(unsigned width, unsigned base_width)
{
    return ldexp(1, (int)width) - ldexp(1, (int)(width - base_width));
}

/* A check compares its fingerprint with the entries of two buckets. */
static double full_layer_error(const struct filter_spec *spec, unsigned width, unsigned base_width)
{
    return 2 * bucket_size_of(spec) * max_load(bucket_size_of(spec)) /
           n_fingerprints(width, base_width);
}

static double error_allowance(const struct filter_spec *spec)
{
    return spec->error_rate - hash_collision_rate(spec->capacity);
}

/* The first layer may use four fifths of the allowance, or all of it if no other can follow. */
static unsigned base_width_for(const struct filter_spec *spec)
{
    const double share = error_allowance(spec) * (spec->expansion > 0 ? 0.8 : 1);
    unsigned width = MIN_WIDTH;
    while (width < MAX_WIDTH && full_layer_error(spec, width, width) > share)
        width++;
    return width;
}

/* A later layer may use an eighth of what older layers left, so the allowance never runs out, and a
 * thousandfold growth at 1% still has buckets that fit a word. */
static unsigned width_of(const struct filter_spec *spec, unsigned base_width, unsigned index)
{
    double left = error_allowance(spec);
    unsigned width = base_width;
    for (unsigned i = 1; i <= index; i++) {
        left -= full_layer_error(spec, width, base_width);
        while (width < MAX_WIDTH && full_layer_error(spec, width, base_width) > left / 8)
            width++;
    }
    return width;
}

/* The expansion is rounded up to a power of two, for a layer's buckets to be address prefixes. */
static unsigned doublings_of(const struct filter_spec *spec, unsigned index)
{
    unsigned step = 0;
    while ((uint32_t)1 << step < spec->expansion)
        step++;
    if (step == 0 && index >= FIRST_DOUBLING_LAYER)
        return index - FIRST_DOUBLING_LAYER + 1;
    return index * step;
}

struct geometry cuckoo_geometry(const struct filter_spec *spec)
{
    const unsigned shard_bits = shard_bits_for(spec->capacity);
    const unsigned base_width = base_width_for(spec);
    return (struct geometry){
        .n_addresses = first_buckets(spec, shard_bits) << ADDRESS_SPARE_BITS,
        .least_fingerprint = (uint64_t)1 << (64 - base_width),
        .base_width = (uint8_t)base_width,
        .shard_bits = (uint8_t)shard_bits,
    };
}

bool cuckoo_plan_layer(const struct filter_spec *spec, const struct geometry *geometry,
                       unsigned index, struct layer_plan *plan)
{
    const unsigned doublings = doublings_of(spec, index);
    if (index >= (spec->expansion > 0 ? FILTER_MAX_LAYERS : 1) || doublings > ADDRESS_SPARE_BITS)
        return false;
    const uint64_t n_buckets = geometry->n_addresses >> (ADDRESS_SPARE_BITS - doublings);
    if (n_buckets >= ((uint64_t)1 << MAX_SLOT_BITS) / bucket_size_of(spec))
        return false;

    const unsigned width = width_of(spec, geometry->base_width, index);
    *plan = (struct layer_plan){
        .n_buckets = n_buckets,
        .n_words = divide_up(n_buckets * bucket_size_of(spec) * width, 64),
        .limit = limit_of(n_buckets, bucket_size_of(spec)),
        .width = (uint8_t)width,
        .doublings = (uint8_t)doublings,
    };
    return true;
}

double cuckoo_entry_error(const struct geometry *geometry, uint64_t n_buckets, unsigned width)
{
    return (double)min_u64(2, n_buckets) / (double)n_buckets /
           n_fingerprints(width, geometry->base_width);
}
