#include "lib/xor/geometry.h"

#include <math.h>

static uint64_t with_room(uint64_t n_slots, unsigned extra_room)
{
    return n_slots + extra_room * divide_up(n_slots, 32);
}

/* The paper's size. Three bands peel up to a load of 1/1.222. */
static struct geometry classic_geometry(uint64_t n_items, unsigned extra_room)
{
    const uint64_t n_slots = with_room(n_items * 123 / 100 + 32, extra_room);
    return (struct geometry){.n_starts = 1, .band_length = (uint32_t)divide_up(n_slots, XOR_ARITY)};
}

/* Many bands peel up to a load of 1/1.089 in the limit. Short of it, long bands waste room at the
 * ends, while short ones stall the peel by their uneven loads; a length near the root of the size
 * balances the two. The paper's formula counts the two extra bands against its margin, which leaves
 * too little near 11,500 items. Here they come on top. */
static struct geometry fuse_geometry(uint64_t n_items, unsigned extra_room)
{
    /* Unlike a logarithm, a square root rounds alike everywhere. */
    const uint64_t root = (uint64_t)sqrt((double)n_items) + 1;
    uint32_t length = 1;
    while (length < 6 * root)
        length *= 2;
    const uint64_t n_slots = with_room(n_items * 1105 / 1000 + 6 * root, extra_room);
    return (struct geometry){.n_starts = (uint32_t)divide_up(n_slots, length),
                             .band_length = length};
}

struct geometry geometry_for(uint64_t n_items, enum xor_layout layout, unsigned extra_room)
{
    return layout == LAYOUT_FUSE ? fuse_geometry(n_items, extra_room)
                                 : classic_geometry(n_items, extra_room);
}

uint64_t geometry_salt(uint64_t seed, uint32_t attempt)
{
    return hash_mix(hash_mix(seed) + attempt + 1) | 1;
}

unsigned fingerprint_width_for(double error_rate)
{
    return (unsigned)-ilogb(error_rate);
}
