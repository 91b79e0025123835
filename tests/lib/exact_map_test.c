#include "lib/exact_map.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#include "lib/lock.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(exact_map);

enum { N_KEYS = 3000 }; /* Enough for several splits. */

/* Key 0 is hash 0, and key 1 the hash under which the map files it. */
static uint64_t hash_of(uint64_t key)
{
    return key < 2 ? key : test_hash(key);
}

/* In the model a value of 0 means absent. */
static bool matches(const struct exact_map *map, const uint64_t model[static N_KEYS])
{
    uint64_t count = 0, sum = 0;
    for (uint64_t key = 0; key < N_KEYS; key++) {
        uint64_t value = 0;
        if (exact_map_get(map, hash_of(key), &value) != (model[key] != 0) || value != model[key])
            return false;
        count += value != 0;
        sum += value * (hash_of(key) + 1);
    }
    struct exact_entry entry;
    uint64_t sum_stepped = 0, sum_sought = 0;
    for (struct exact_cursor cursor = {0}; exact_map_next(map, &cursor, &entry);)
        sum_stepped += entry.value * (entry.hash + 1);
    for (uint64_t rank = 0; exact_map_seek(map, rank, &entry); rank = hash_mix(entry.hash) + 1)
        sum_sought += entry.value * (entry.hash + 1);
    return exact_map_count(map) == count && sum_stepped == sum && sum_sought == sum;
}

static void must_put(struct exact_map *map, struct budget *budget, uint64_t hash, uint64_t value)
{
    if (!exact_map_put(map, budget, hash, value))
        cr_assert_fail("a put was refused");
}

/* Puts or removes one of the first `n_keys`. Returns whether the map answered as the model did. */
static bool write_one(struct exact_map *map, uint64_t model[static N_KEYS], uint64_t n_keys,
                      uint64_t *random)
{
    const uint64_t key = random_below(random, n_keys);
    const bool was_present = model[key] != 0;
    model[key] = random_below(random, 3) == 0 ? 0 : 1 + random_below(random, 1000);
    return model[key] == 0 ? exact_map_remove(map, hash_of(key)) == was_present
                           : exact_map_put(map, NULL, hash_of(key), model[key]);
}

Test(exact_map, follows_a_model_through_puts_and_removals)
{
    struct exact_map map = {NULL};
    uint64_t model[N_KEYS] = {0};
    uint64_t random = 1, n_wrong = !matches(&map, model);
    for (uint64_t step = 1; step <= 40000; step++) {
        n_wrong += !write_one(&map, model, min_u64(step / 8 + 2, N_KEYS), &random);
        if (step < 1000 || step % 100 == 0)
            n_wrong += !matches(&map, model);
    }
    cr_assert_eq(n_wrong, 0);
    cr_assert_gt(exact_map_count(&map), N_KEYS / 2);
    exact_map_fini(&map, NULL);
}

Test(exact_map, a_refused_put_changes_no_entry_and_all_memory_comes_back)
{
    struct budget budget = {0};
    struct exact_map map = {NULL};
    uint64_t model[N_KEYS] = {0};
    uint64_t n_wrong = 0;
    for (uint64_t key = 0; key < N_KEYS; model[key++] = 1) {
        for (; !exact_map_put(&map, &budget, hash_of(key), 1); budget.limit += 128)
            n_wrong += !matches(&map, model) || exact_map_bytes(&map) != budget.used;
    }
    cr_assert_eq(n_wrong, 0);

    const uint64_t grown = budget.used;
    budget.limit = 0;
    must_put(&map, &budget, hash_of(7), 1);
    exact_map_trim(&map, &budget);
    cr_assert(budget.used < grown && budget.used == exact_map_bytes(&map) && matches(&map, model));
    for (uint64_t key = 0; key < N_KEYS; key++)
        exact_map_remove(&map, hash_of(key));
    exact_map_trim(&map, &budget);
    cr_assert_eq(budget.used, 0);
    cr_assert(exact_map_is_unused(&map));
}

/* Entries move only into memory that the put has just taken, or into one spare leaf. */
Test(exact_map, no_put_takes_more_than_a_few_kilobytes)
{
    enum { N = 300000 };
    struct exact_map map = {NULL};
    uint64_t most = 0;
    for (uint64_t i = 0; i < N; i++) {
        const uint64_t before = exact_map_bytes(&map);
        must_put(&map, NULL, test_hash(i), i);
        most = max_u64(most, exact_map_bytes(&map) - before);
    }
    cr_assert_leq(most, 32 * KIB);
    cr_assert_leq(exact_map_bytes(&map) / N, 48);
    exact_map_fini(&map, NULL);
}

Test(exact_map, hashes_that_share_a_prefix_do_not_blow_the_directory_up)
{
    enum { N = 2000 };
    struct exact_map map = {NULL};
    uint64_t hashes[N];
    for (uint64_t hash = 1, n = 0; n < N; hash++) {
        if (hash_mix(hash) >> 51 == 0)
            must_put(&map, NULL, hashes[n++] = hash, hash);
    }
    uint64_t n_found = 0;
    for (uint64_t i = 0, value = 0; i < N; i++)
        n_found += exact_map_get(&map, hashes[i], &value) && value == hashes[i];
    cr_assert_eq(n_found, N);
    cr_assert_lt(exact_map_bytes(&map), 256 * KIB);
    exact_map_fini(&map, NULL);
}

static void expect_copy(struct exact_copy *copy, const uint64_t model[static N_KEYS])
{
    struct exact_entry *const entries = exact_copy_finish(copy, &(struct lock){0});
    struct exact_map copied = {NULL};
    for (size_t i = 0; i < copy->n_entries; i++) {
        if (i > 0 && entries[i - 1].hash >= entries[i].hash)
            cr_assert_fail("the entries are out of order");
        must_put(&copied, NULL, entries[i].hash, entries[i].value);
    }
    cr_assert(matches(&copied, model));
    exact_map_fini(&copied, NULL);
    free(entries);
}

Test(exact_map, overlapping_copies_are_each_of_one_moment_and_a_write_copies_one_leaf)
{
    static const uint64_t n_writes_before[] = {0, 1500, 9000, 2, 1};
    enum { N_COPIES = COUNT_OF(n_writes_before) };
    struct exact_map map = {NULL};
    struct exact_copy copies[N_COPIES];
    uint64_t model[N_KEYS] = {0};
    static uint64_t moments[N_COPIES][N_KEYS];
    uint64_t random = 1;
    for (size_t i = 0; i < N_COPIES; i++) {
        for (uint64_t n = 0; n < n_writes_before[i]; n++)
            write_one(&map, model, N_KEYS, &random);
        exact_copy_begin(&copies[i], &map);
        memcpy(moments[i], model, sizeof model);
    }
    cr_assert_eq(copies[N_COPIES - 1].n_copied, 0);
    cr_assert(copies[N_COPIES - 2].n_copied > 0 && copies[N_COPIES - 2].n_copied <= 384);
    expect_copy(&copies[N_COPIES - 2], moments[N_COPIES - 2]);

    for (uint64_t key = 0; key < N_KEYS; key++)
        exact_map_remove(&map, hash_of(key));
    exact_map_trim(&map, NULL);
    for (size_t i = 0; i < N_COPIES; i++) {
        if (i != N_COPIES - 2)
            expect_copy(&copies[i], moments[i]);
    }
}

/* Key 0 has no bit but the prefix's, so under prefix 0 it is hash 0. */
static uint64_t with_prefix(uint8_t prefix, uint64_t key)
{
    return (uint64_t)prefix << (64 - EXACT_PREFIX_BITS) |
           (key != 0 ? test_hash(key) : 0) >> EXACT_PREFIX_BITS;
}

/* Returns whether both maps have the same entries, in the order of exact_map_seek. */
static bool same_entries(const struct exact_map *a, const struct exact_map *b)
{
    struct exact_entry x, y;
    for (uint64_t rank = 0, value = 0; exact_map_seek(a, rank, &x); rank = hash_mix(x.hash) + 1) {
        if (!exact_map_seek(b, rank, &y) || x.hash != y.hash || x.value != y.value ||
            !exact_map_get(b, x.hash, &value) || value != x.value)
            return false;
    }
    return exact_map_count(a) == exact_map_count(b);
}

Test(exact_map, a_packed_map_holds_what_an_ordinary_one_does)
{
    static const uint8_t prefixes[] = {0, 1, 15};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        struct exact_map plain = {NULL}, packed = {NULL};
        cr_assert(exact_map_pack(&packed, NULL, prefixes[i]));
        uint64_t random = i, n_wrong = 0;
        for (uint64_t step = 1; step <= 20000; step++) {
            const uint64_t hash = with_prefix(prefixes[i], random_below(&random, step / 8 + 2));
            const uint64_t value = random_below(&random, EXACT_PACKED_VALUES + 3);
            if (value < EXACT_PACKED_VALUES) {
                must_put(&plain, NULL, hash, value);
                must_put(&packed, NULL, hash, value);
            } else {
                n_wrong += exact_map_remove(&plain, hash) != exact_map_remove(&packed, hash);
            }
            if (step < 500 || step % 200 == 0)
                n_wrong += !same_entries(&plain, &packed);
        }
        cr_assert_eq(n_wrong, 0, "prefix %u", prefixes[i]);
        cr_assert_lt(exact_map_bytes(&packed), exact_map_bytes(&plain) / 2);
        exact_map_fini(&plain, NULL);
        exact_map_fini(&packed, NULL);
    }
}
