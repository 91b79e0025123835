#include "lib/cuckoo/layer.h"

#define NO_SLOT UINT32_MAX

/* The most buckets that one search looks at, however many iterations it is allowed. */
enum { MAX_STEPS = 2048 };

/* A bucket that a search has reached, by moving an entry out of its parent. */
struct step {
    uint64_t address;
    uint16_t parent;
    uint16_t offset; /* Of that entry in the parent bucket, in bits. */
};

static uint64_t ones(unsigned n_bits)
{
    return UINT64_MAX >> (64 - n_bits);
}

void cuckoo_layer_init(struct layer *layer, const struct layer_plan *plan, uint32_t bucket_size,
                       _Atomic uint64_t *words, struct layer *older)
{
    const unsigned window_bits = (unsigned)min_u64(bucket_size, 64 / plan->width) * plan->width;
    *layer = (struct layer){
        .words = words,
        .older = older,
        .low_bits = ones(window_bits) / ones(plan->width),
        .bucket_bits = (uint16_t)(bucket_size * plan->width),
        .window_bits = (uint8_t)window_bits,
        .width = plan->width,
        .address_shift = (uint8_t)(ADDRESS_SPARE_BITS - plan->doublings),
        .index = (uint8_t)(older != NULL ? older->index + 1 : 0),
        .limit = plan->limit,
    };
}

uint64_t cuckoo_layer_n_slots(const struct layer *layer, const struct geometry *geometry)
{
    return bucket_at(layer, geometry->n_addresses) / layer->width;
}

uint64_t cuckoo_layer_n_words(const struct layer *layer, const struct geometry *geometry)
{
    return divide_up(bucket_at(layer, geometry->n_addresses), 64);
}

static uint64_t read_slot(const struct layer *layer, uint64_t position)
{
    return load_bits(layer, position, layer->width) & ones(layer->width);
}

static void edit_slot(struct layer *layer, const struct edit *edit, uint64_t position,
                      uint64_t bits)
{
    if (edit->freezes != NULL) {
        freezes_save(edit->freezes, layer->index, position / 8);
        freezes_save(edit->freezes, layer->index, (position + layer->width - 1) / 8);
    }
    flip_slot(layer, position, bits);
}

/* As match_slots, for the window at `position` of a run of slots that stops at `end`. */
static ALWAYS_INLINE uint64_t match_window(const struct layer *layer, uint64_t position,
                                           uint64_t end, uint64_t entry)
{
    const unsigned n_bits = (unsigned)min_u64(layer->window_bits, end - position);
    return match_slots(layer, load_bits(layer, position, n_bits), entry) & ones(n_bits);
}

/* The offset in bits of the bucket's first slot that holds `entry`, or NO_SLOT. */
static ALWAYS_INLINE uint32_t find_slot(const struct layer *layer, uint64_t bucket, uint64_t entry)
{
    for (uint32_t offset = 0; offset < layer->bucket_bits; offset += layer->window_bits) {
        const uint64_t matches =
            match_window(layer, bucket + offset, bucket + layer->bucket_bits, entry);
        if (matches != 0)
            return offset + lowest_bit(matches) + 1 - layer->width;
    }
    return NO_SLOT;
}

static ALWAYS_INLINE uint32_t count_slots(const struct layer *layer, uint64_t bucket,
                                          uint64_t entry)
{
    const uint64_t end = bucket + layer->bucket_bits;
    uint32_t count = 0;
    for (uint64_t position = bucket; position < end; position += layer->window_bits) {
        for (uint64_t rest = match_window(layer, position, end, entry); rest != 0; rest &= rest - 1)
            count++;
    }
    return count;
}

struct slot_totals {
    uint64_t n_used;
    uint64_t invalid; /* Not zero if some entry has none of its first `base_width` bits set. */
};

/* Counts windows of `n_slots` slots from `position` on, while they lie wholly before `end`. Returns
 * where it stopped. This bounds how fast a file loads, so it takes the widest windows it can, and
 * adds their flags up by a multiplication: popcount is a call on processors that may lack it. */
static ALWAYS_INLINE uint64_t count_windows(const struct layer *layer, unsigned base_width,
                                            unsigned n_slots, uint64_t position, uint64_t end,
                                            struct slot_totals *totals)
{
    const unsigned width = layer->width;
    const unsigned n_bits = n_slots * width;
    struct layer wide = {.words = layer->words, .width = layer->width};
    for (unsigned slot = 0; slot < n_slots; slot++)
        wide.low_bits |= (uint64_t)1 << (slot * width);
    const uint64_t base_bits = (ones(base_width) << (width - base_width)) * wide.low_bits;
    const uint64_t slot_mask = ones(width);

    struct slot_totals sum = *totals;
    for (; position + n_bits <= end; position += n_bits) {
        const uint64_t window = load_bits(&wide, position, n_bits);
        const uint64_t used = match_slots(&wide, window, 0) ^ high_bits_of(&wide);
        sum.n_used += ((used >> (width - 1)) * wide.low_bits >> (n_bits - width)) & slot_mask;
        if (base_width < width)
            sum.invalid |= used & match_slots(&wide, window & base_bits, 0);
    }
    *totals = sum;
    return position;
}

bool cuckoo_layer_recount(struct layer *layer, const struct geometry *geometry)
{
    const uint64_t end = bucket_at(layer, geometry->n_addresses);
    const unsigned n_slots =
        (unsigned)min_u64(64U / layer->width, ones(layer->width)); /* So that their sum fits one. */
    struct slot_totals totals = {0};
    const uint64_t tail = count_windows(layer, geometry->base_width, n_slots, 0, end, &totals);
    count_windows(layer, geometry->base_width, 1, tail, end, &totals);
    layer->count = totals.n_used;
    const uint64_t padding = end % 64 != 0 ? layer->words[end / 64] >> (end % 64) : 0;
    return totals.n_used <= layer->limit && totals.invalid == 0 && padding == 0;
}

uint32_t cuckoo_layer_copies(const struct layer *layer, const struct probe *probe)
{
    const uint64_t entry = entry_of(layer, probe);
    const uint64_t a = bucket_at(layer, probe->addresses[0]);
    const uint64_t b = bucket_at(layer, probe->addresses[1]);
    return count_slots(layer, a, entry) + (b != a ? count_slots(layer, b, entry) : 0);
}

bool cuckoo_layer_remove(struct layer *layer, const struct probe *probe, const struct edit *edit)
{
    const uint64_t entry = entry_of(layer, probe);
    for (size_t i = 0; i < COUNT_OF(probe->addresses); i++) {
        const uint64_t bucket = bucket_at(layer, probe->addresses[i]);
        const uint32_t offset = find_slot(layer, bucket, entry);
        if (offset != NO_SLOT) {
            /* The entry may be the one that a reader of a colliding item was about to find. */
            version_step(edit->version);
            edit_slot(layer, edit, bucket + offset, entry);
            version_step(edit->version);
            counter_add(&layer->count, -1);
            return true;
        }
    }
    return false;
}

bool cuckoo_layer_entry(const struct layer *layer, const struct geometry *geometry, uint64_t slot,
                        struct probe *probe)
{
    const uint64_t position = slot * layer->width;
    const uint64_t entry = read_slot(layer, position);
    if (entry != 0)
        *probe = probe_at(geometry, position / layer->bucket_bits << layer->address_shift,
                          entry << (64 - layer->width));
    return entry != 0;
}

/* Moves each entry on the path to steps[last] one bucket on, starting with the one that goes to the
 * free slot at `hole`. Returns the slot that this frees, in one of the first two steps. */
static uint64_t shift_path(struct layer *layer, const struct step *steps, size_t last,
                           uint64_t hole, struct edit *edit)
{
    version_step(edit->version);
    for (size_t i = last; i >= 2; i = steps[i].parent) {
        const uint64_t source = bucket_at(layer, steps[steps[i].parent].address) + steps[i].offset;
        const uint64_t entry = read_slot(layer, source);
        edit_slot(layer, edit, hole, entry);
        edit_slot(layer, edit, source, entry);
        hole = source;
        edit->n_relocations++;
    }
    version_step(edit->version);
    return hole;
}

/* Frees a slot in one of two full buckets. The search is breadth first (Li, Andersen, Kaminsky and
 * Freedman, "Algorithmic Improvements for Fast Concurrent Cuckoo Hashing"): its cache misses
 * overlap, and it moves nothing until it has a whole path, so giving up leaves nothing to undo.
 * That path is a shortest one, and so never passes through a bucket twice. */
static bool make_room(struct layer *layer, const struct probe *probe, struct edit *edit,
                      uint64_t *position)
{
    struct step steps[MAX_STEPS];
    steps[0] = (struct step){.address = probe->addresses[0], .parent = 1};
    steps[1] = (struct step){.address = probe->addresses[1], .parent = 0};
    size_t n_steps = 2;
    for (size_t i = 0; i < n_steps && i < edit->max_iterations && n_steps < MAX_STEPS; i++) {
        const size_t first_new = n_steps;
        const uint64_t bucket = bucket_at(layer, steps[i].address);
        for (unsigned offset = 0; offset < layer->bucket_bits && n_steps < MAX_STEPS;
             offset += layer->width) {
            const uint64_t fingerprint = load_bits(layer, bucket + offset, layer->width)
                                         << (64 - layer->width);
            const uint64_t address = other_address(edit->geometry, steps[i].address, fingerprint);
            prefetch_bucket(layer, address);
            steps[n_steps] = (struct step){address, (uint16_t)i, (uint16_t)offset};
            n_steps += address != steps[steps[i].parent].address; /* Never straight back. */
        }
        edit->n_buckets_seen += n_steps - first_new;

        for (size_t next = first_new; next < n_steps; next++) {
            const uint64_t target = bucket_at(layer, steps[next].address);
            const uint32_t offset = find_slot(layer, target, 0);
            if (offset != NO_SLOT) {
                *position = shift_path(layer, steps, next, target + offset, edit);
                return true;
            }
        }
    }
    return false;
}

bool cuckoo_layer_place(struct layer *layer, const struct probe *probe, struct edit *edit)
{
    /* Buckets fill from the front, so the earlier free slot is in the emptier one. */
    const uint64_t a = bucket_at(layer, probe->addresses[0]);
    const uint64_t b = bucket_at(layer, probe->addresses[1]);
    const uint32_t free_a = find_slot(layer, a, 0);
    const uint32_t free_b = find_slot(layer, b, 0);
    uint64_t position = free_a <= free_b ? a + free_a : b + free_b;
    if (free_a == NO_SLOT && free_b == NO_SLOT && !make_room(layer, probe, edit, &position))
        return false;
    edit_slot(layer, edit, position, entry_of(layer, probe));
    counter_add(&layer->count, 1);
    return true;
}
