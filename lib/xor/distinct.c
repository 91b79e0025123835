#include "lib/xor/distinct.h"

#include <string.h>

#include "lib/hash.h"

void distinct_fini(struct distinct *distinct)
{
    budget_free(distinct->budget, distinct->seen, sizeof(uint64_t) << distinct->seen_bits);
    distinct->seen = NULL;
}

/* Makes an empty set of 2^bits places. */
static bool reset(struct distinct *distinct, unsigned bits)
{
    if (distinct->seen != NULL && bits <= distinct->seen_bits) {
        memset(distinct->seen, 0, sizeof(uint64_t) << bits);
        return true;
    }
    distinct_fini(distinct);
    distinct->seen = budget_alloc(distinct->budget, sizeof(uint64_t) << bits);
    distinct->seen_bits = bits;
    return distinct->seen != NULL;
}

/* Returns whether the hash, which is not zero, is new. */
static bool insert(uint64_t *seen, unsigned bits, uint64_t hash)
{
    const uint64_t mask = ((uint64_t)1 << bits) - 1;
    uint64_t place = hash_mix(hash) & mask;
    while (seen[place] != 0) {
        if (seen[place] == hash)
            return false;
        place = (place + 1) & mask;
    }
    seen[place] = hash;
    return true;
}

/* Passes a bin through the empty set. Returns false if that would fill more than half of it. */
static bool deduplicate(const struct distinct *distinct, uint32_t bin, unsigned bits,
                        uint64_t *count, uint64_t *out)
{
    const uint64_t limit = (uint64_t)1 << (bits - 1);
    uint64_t n_found = 0;
    bool seen_zero = false;
    struct hash_list_run run = {0};
    while (hash_list_next_run(distinct->hash_list, bin, &run) && !cancel_is_set(distinct->cancel)) {
        for (size_t i = 0; i < run.n_hashes; i++) {
            const uint64_t hash = run.hashes[i];
            if (hash == 0 ? seen_zero : !insert(distinct->seen, bits, hash))
                continue;
            if (n_found == limit)
                return false;
            seen_zero |= hash == 0;
            if (out != NULL)
                out[n_found] = hash;
            n_found++;
        }
    }
    *count = n_found;
    return true;
}

static enum status deduplicate_with_room(struct distinct *distinct, uint32_t bin, uint64_t expected,
                                         uint64_t *count, uint64_t *out)
{
    unsigned bits = 2;
    while (((uint64_t)1 << bits) < 4 * expected)
        bits++;
    for (;; bits++) {
        if (!reset(distinct, bits))
            return STATUS_NOMEM;
        if (deduplicate(distinct, bin, bits, count, out))
            return cancel_is_set(distinct->cancel) ? STATUS_CANCELLED : STATUS_OK;
    }
}

enum status distinct_count(struct distinct *distinct, uint32_t bin, uint64_t *count)
{
    /* A bin far above the mean nearly always holds many repeats. */
    const uint64_t mean =
        hash_list_count(distinct->hash_list) >> hash_list_bin_bits(distinct->hash_list);
    const uint64_t expected = min_u64(hash_list_bin_count(distinct->hash_list, bin), mean);
    return deduplicate_with_room(distinct, bin, expected, count, NULL);
}

enum status distinct_copy(struct distinct *distinct, uint32_t bin, uint64_t count, uint64_t *out)
{
    if (count < hash_list_bin_count(distinct->hash_list, bin))
        return deduplicate_with_room(distinct, bin, count, &count, out);
    for (struct hash_list_run run = {0}; hash_list_next_run(distinct->hash_list, bin, &run);
         out += run.n_hashes)
        memcpy(out, run.hashes, run.n_hashes * sizeof *out);
    return cancel_is_set(distinct->cancel) ? STATUS_CANCELLED : STATUS_OK;
}

enum status distinct_count_all(const struct hash_list *hash_list, struct budget *budget,
                               const _Atomic bool *cancel, uint64_t *count)
{
    struct distinct distinct = {hash_list, budget, cancel};
    enum status status = STATUS_OK;
    *count = 0;
    for (uint32_t bin = 0; status == STATUS_OK && bin >> hash_list_bin_bits(hash_list) == 0;
         bin++) {
        uint64_t n_in_bin = 0;
        status = distinct_count(&distinct, bin, &n_in_bin);
        *count += n_in_bin;
    }
    distinct_fini(&distinct);
    return status;
}
