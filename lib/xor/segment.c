#include "lib/xor/segment.h"

#include <stdlib.h>
#include <string.h>

#include "lib/lock.h"
#include "lib/shards.h"
#include "lib/xor/screen.h"

enum { SEGMENT_SHARD_BITS = EXACT_PREFIX_BITS, SEGMENT_SHARDS = 1 << SEGMENT_SHARD_BITS };

struct segment_shard {
    _Alignas(CACHE_LINE) struct lock lock; /* Held to write the rest. */
    struct exact_map entries;              /* Packed. */
    struct screen screen;
    _Atomic uint64_t n_entries[ENTRY_STATES]; /* By value. */
};

#define SHARDS_SIZE (SEGMENT_SHARDS * sizeof(struct segment_shard))

_Static_assert(SHARDS_SIZE >= BUDGET_ALIGNED_SIZE, "no two shards share a cache line");
_Static_assert((int)ENTRY_STATES <= (int)EXACT_PACKED_VALUES, "a state fits a packed entry");

/* An encoded entry is its hash, then its state in a byte. */
enum { RECORD_SIZE = sizeof(uint64_t) + 1 };

struct segment *segment_create(uint64_t epoch, struct budget *budget)
{
    struct segment *const segment = budget_alloc(budget, sizeof *segment);
    if (segment == NULL)
        return NULL;
    atomic_init(&segment->references, 1);
    segment->budget = budget;
    segment->epoch = epoch;
    return segment;
}

struct segment *segment_retain(struct segment *segment)
{
    segment->references++;
    return segment;
}

void segment_release(struct segment *segment)
{
    if (segment == NULL || --segment->references > 0)
        return;
    struct segment_shard *const shards = segment->shards;
    for (uint32_t i = 0; shards != NULL && i < SEGMENT_SHARDS; i++) {
        exact_map_fini(&shards[i].entries, segment->budget);
        screen_fini(&shards[i].screen, segment->budget);
    }
    budget_free(segment->budget, shards, SHARDS_SIZE);
    budget_free(segment->budget, segment, sizeof *segment);
}

static const struct segment_shard *shard_for(const struct segment_shard *shards, uint64_t hash)
{
    return &shards[shard_of(hash, SEGMENT_SHARD_BITS)];
}

void segment_prefetch(const struct segment *segment, const uint64_t *hashes, size_t n_items)
{
    const struct segment_shard *const shards = segment->shards;
    for (size_t i = 0; shards != NULL && i < n_items; i++)
        screen_prefetch(screen_view_of(&shard_for(shards, hashes[i])->screen), hashes[i]);
}

static bool get_state(const struct segment_shard *shard, uint64_t hash, uint64_t *state)
{
    return screen_passes(screen_view_of(&shard->screen), hash) &&
           exact_map_get(&shard->entries, hash, state);
}

static void overrule(const struct segment_shard *shards, uint64_t hash, uint8_t *answer)
{
    uint64_t state = 0;
    if (get_state(shard_for(shards, hash), hash, &state))
        *answer = (state & ENTRY_PRESENT) != 0;
}

/* Few items have an entry. The screens reject the rest without a branch to mispredict. */
static void overrule_batch(const struct segment_shard *shards, const uint64_t *hashes,
                           size_t n_items, uint8_t *answers)
{
    struct screen_view views[SEGMENT_SHARDS];
    for (size_t i = 0; i < SEGMENT_SHARDS; i++)
        views[i] = screen_view_of(&shards[i].screen);
    uint64_t candidates[FILTER_BATCH / 64];
    for (size_t begin = 0; begin < n_items; begin += 64) {
        uint64_t bits = 0;
        for (size_t i = min_u64(begin + 64, n_items); i-- > begin;)
            bits =
                2 * bits + screen_passes(views[shard_of(hashes[i], SEGMENT_SHARD_BITS)], hashes[i]);
        candidates[begin / 64] = bits;
    }
    for (size_t begin = 0; begin < n_items; begin += 64) {
        for (uint64_t bits = candidates[begin / 64]; bits != 0; bits &= bits - 1) {
            const size_t i = begin + lowest_bit(bits);
            overrule(shards, hashes[i], &answers[i]);
        }
    }
}

void segment_overrule(const struct segment *segment, const uint64_t *hashes, size_t n_items,
                      uint8_t *answers)
{
    const struct segment_shard *const shards = segment->shards;
    if (shards == NULL)
        return;
    if (n_items >= XOR_LONG_BATCH) {
        overrule_batch(shards, hashes, n_items, answers);
        return;
    }
    for (size_t i = 0; i < n_items; i++)
        overrule(shards, hashes[i], &answers[i]);
}

/* Returns the shards, which the first write allocates; NULL if the budget refuses. */
static struct segment_shard *open_shards(struct segment *segment)
{
    struct segment_shard *shards = segment->shards;
    if (shards != NULL)
        return shards;
    struct segment_shard *const fresh = budget_alloc(segment->budget, SHARDS_SIZE);
    if (atomic_compare_exchange_strong(&segment->shards, &shards, fresh))
        return fresh;
    budget_free(segment->budget, fresh, SHARDS_SIZE); /* Another writer came first. */
    return shards;
}

/* Readies the shard for the entry of a new hash. */
static bool admit(struct segment_shard *shard, struct budget *budget, uint64_t hash)
{
    const uint8_t prefix = (uint8_t)shard_of(hash, SEGMENT_SHARD_BITS);
    return (!exact_map_is_unused(&shard->entries) ||
            exact_map_pack(&shard->entries, budget, prefix)) &&
           screen_add(&shard->screen, budget, &shard->entries, hash);
}

enum change { UNCHANGED, CHANGED, REFUSED };

/* Records an add or a delete. *was_present comes in as the answer of all that is older than the
 * segment, and goes out as the answer just before this write. */
static enum change put(struct segment_shard *shard, struct budget *budget, uint64_t hash,
                       bool present, bool *was_present)
{
    uint64_t old_state = *was_present ? ENTRY_WAS_PRESENT : 0;
    const bool has_entry = get_state(shard, hash, &old_state);
    if (has_entry) {
        *was_present = (old_state & ENTRY_PRESENT) != 0;
        if (*was_present == present)
            return UNCHANGED;
    }
    const uint64_t state = (old_state & ENTRY_WAS_PRESENT) | (present ? ENTRY_PRESENT : 0);
    if ((!has_entry && !admit(shard, budget, hash)) ||
        !exact_map_put(&shard->entries, budget, hash, state))
        return REFUSED;
    if (has_entry)
        counter_add(&shard->n_entries[old_state], -1);
    counter_add(&shard->n_entries[state], 1);
    return CHANGED;
}

/* A write that changes no answer is recorded all the same: the answer may have been a false
 * positive, or come from a table that is about to be replaced. */
void segment_write(struct segment *segment, enum filter_op op, const uint64_t *hashes,
                   size_t n_items, uint8_t *outcomes, struct effect_log *log)
{
    struct segment_shard *const shards = open_shards(segment);
    if (shards == NULL) {
        memset(outcomes, OUTCOME_NOMEM, n_items);
        return;
    }
    segment_prefetch(segment, hashes, n_items);
    for (size_t i = 0; i < n_items; i++)
        exact_map_prefetch(&shard_for(shards, hashes[i])->entries, hashes[i]);
    const bool present = op == OP_ADD;
    struct shard_order order;
    shard_order_init(&order, hashes, n_items, SEGMENT_SHARD_BITS);
    for (struct shard_group group = {0}; shard_order_next(&order, &group);) {
        struct segment_shard *const shard = &shards[group.shard];
        uint64_t changed[FILTER_BATCH];
        size_t n_changed = 0;
        lock_acquire(&shard->lock);
        for (size_t i = group.begin; i < group.end; i++) {
            uint8_t *const outcome = &outcomes[order.origins[i]];
            bool was_present = *outcome != 0;
            const enum change change =
                put(shard, segment->budget, order.hashes[i], present, &was_present);
            *outcome = change == REFUSED ? OUTCOME_NOMEM : was_present != present;
            if (change == CHANGED)
                changed[n_changed++] = order.hashes[i];
        }
        if (log != NULL && n_changed > 0)
            log->append(log, &(struct effect){.op = op, .words = changed, .n_words = n_changed});
        lock_release(&shard->lock);
    }
}

/* For a segment that no other thread has seen yet. */
static bool put_entry(struct segment *segment, struct exact_entry entry)
{
    struct segment_shard *const shards = open_shards(segment);
    bool was_present = (entry.value & ENTRY_WAS_PRESENT) != 0;
    return shards != NULL &&
           put(&shards[shard_of(entry.hash, SEGMENT_SHARD_BITS)], segment->budget, entry.hash,
               (entry.value & ENTRY_PRESENT) != 0, &was_present) != REFUSED;
}

void segment_add_totals(const struct segment *segment, struct segment_totals *totals)
{
    const struct segment_shard *const shards = segment->shards;
    for (uint32_t i = 0; shards != NULL && i < SEGMENT_SHARDS; i++) {
        const _Atomic uint64_t *const n_entries = shards[i].n_entries;
        const uint64_t gained = n_entries[ENTRY_PRESENT];
        const uint64_t lost = n_entries[ENTRY_WAS_PRESENT];
        totals->gained += gained;
        totals->lost += lost;
        totals->adds += gained + n_entries[ENTRY_PRESENT | ENTRY_WAS_PRESENT];
        totals->deletes += lost + n_entries[0];
    }
}

uint64_t segment_count(const struct segment *segment)
{
    struct segment_totals totals = {0};
    segment_add_totals(segment, &totals);
    return totals.adds + totals.deletes;
}

uint64_t segment_bytes(const struct segment *segment)
{
    const struct segment_shard *const shards = segment->shards;
    if (shards == NULL)
        return 0;
    uint64_t bytes = SHARDS_SIZE;
    for (uint32_t i = 0; i < SEGMENT_SHARDS; i++)
        bytes += exact_map_bytes(&shards[i].entries) + shards[i].screen.bytes;
    return bytes;
}

bool segment_next(const struct segment *segment, struct segment_cursor *cursor,
                  struct exact_entry *entry)
{
    const struct segment_shard *const shards = segment->shards;
    while (shards != NULL && cursor->shard < SEGMENT_SHARDS) {
        if (exact_map_next(&shards[cursor->shard].entries, &cursor->place, entry))
            return true;
        *cursor = (struct segment_cursor){.shard = cursor->shard + 1};
    }
    return false;
}

/* Frees the memory that a segment outgrew before any other thread saw it. */
static void trim(struct segment *segment)
{
    struct segment_shard *const shards = segment->shards;
    for (uint32_t i = 0; shards != NULL && i < SEGMENT_SHARDS; i++) {
        exact_map_trim(&shards[i].entries, segment->budget);
        screen_trim(&shards[i].screen, segment->budget);
    }
}

/* Returns the shard's entries in order of hash, for the caller to free; NULL without memory. */
static struct exact_entry *copy_shard(struct segment_shard *shard, size_t *n_entries)
{
    struct exact_copy copy;
    lock_acquire(&shard->lock);
    exact_copy_begin(&copy, &shard->entries);
    lock_release(&shard->lock);
    *n_entries = copy.n_entries;
    return exact_copy_finish(&copy, &shard->lock);
}

static enum status put_all(struct segment *segment, struct segment *from,
                           const _Atomic bool *cancel)
{
    struct segment_shard *const shards = from->shards;
    for (uint32_t i = 0; shards != NULL && i < SEGMENT_SHARDS; i++) {
        if (cancel_is_set(cancel))
            return STATUS_CANCELLED;
        size_t n_entries = 0;
        struct exact_entry *const entries = copy_shard(&shards[i], &n_entries);
        bool fits = entries != NULL;
        for (size_t j = 0; fits && j < n_entries; j++)
            fits = put_entry(segment, entries[j]);
        free(entries);
        if (!fits)
            return STATUS_NOMEM;
    }
    return STATUS_OK;
}

enum status segment_merge(struct segment *older, struct segment *newer, const _Atomic bool *cancel,
                          struct segment **out)
{
    struct segment *const merged = segment_create(older->epoch, older->budget);
    enum status status = merged != NULL ? put_all(merged, older, cancel) : STATUS_NOMEM;
    if (status == STATUS_OK)
        status = put_all(merged, newer, cancel);
    if (status != STATUS_OK) {
        segment_release(merged);
        return status;
    }
    trim(merged);
    *out = merged;
    return STATUS_OK;
}

static struct exact_entry read_record(const void *record)
{
    struct exact_entry entry = {.value = ((const uint8_t *)record)[sizeof entry.hash]};
    memcpy(&entry.hash, record, sizeof entry.hash);
    return entry;
}

/* A run of sorted records. Shards go by the top bits, so the whole segment is sorted too. */
static void encode_shard(struct segment_shard *shard, struct encoder *encoder)
{
    size_t n_entries = 0;
    struct exact_entry *const entries = copy_shard(shard, &n_entries);
    if (entries == NULL) {
        encoder_fail(encoder, STATUS_NOMEM);
    } else if (n_entries > 0) {
        char *const records = (char *)entries; /* A record is the first bytes of its entry. */
        for (size_t i = 0; i < n_entries; i++)
            memmove(&records[i * RECORD_SIZE], &entries[i], RECORD_SIZE);
        encode_u64(encoder, n_entries);
        encode_bytes(encoder, records, n_entries * RECORD_SIZE);
    }
    free(entries);
}

void segment_encode(struct segment *segment, struct encoder *encoder)
{
    encode_u64(encoder, segment->epoch);
    struct segment_shard *const shards = segment->shards;
    for (uint32_t i = 0; shards != NULL && i < SEGMENT_SHARDS && encoder->status == STATUS_OK; i++)
        encode_shard(&shards[i], encoder);
    encode_u64(encoder, 0);
}

static void decode_entries(struct decoder *decoder, struct segment *segment)
{
    bool first = true;
    uint64_t previous = 0;
    for (uint64_t n_left = decode_u64(decoder); n_left > 0;) {
        uint8_t records[256][RECORD_SIZE];
        const size_t n = min_u64(n_left, COUNT_OF(records));
        decode_bytes(decoder, records, n * RECORD_SIZE);
        for (size_t i = 0; i < n && decoder->status == STATUS_OK; i++) {
            const struct exact_entry entry = read_record(records[i]);
            const bool valid = entry.value < ENTRY_STATES && (first || entry.hash > previous);
            if (decoder_require(decoder, valid) && !put_entry(segment, entry))
                decoder_fail(decoder, STATUS_NOMEM);
            first = false;
            previous = entry.hash;
        }
        if (decoder->status != STATUS_OK)
            return;
        n_left = n < n_left ? n_left - n : decode_u64(decoder);
    }
}

struct segment *segment_decode(struct decoder *decoder, struct budget *budget)
{
    struct segment *const segment = segment_create(decode_u64(decoder), budget);
    if (!decoder_allocated(decoder, segment))
        return NULL;
    decode_entries(decoder, segment);
    trim(segment);
    return segment;
}
