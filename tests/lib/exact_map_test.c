#include "lib/exact_map.h"

#include <criterion/criterion.h>

#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(exact_map);

enum { N_KEYS = 300 };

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
    for (uint64_t cursor = 0; exact_map_next(map, &cursor, &entry);)
        sum_stepped += entry.value * (entry.hash + 1);
    for (uint64_t rank = 0; exact_map_seek(map, rank, &entry); rank = hash_mix(entry.hash) + 1)
        sum_sought += entry.value * (entry.hash + 1);
    return exact_map_count(map) == count && sum_stepped == sum && sum_sought == sum;
}

Test(exact_map, follows_a_model_through_puts_and_removals)
{
    struct exact_map map = {0};
    uint64_t model[N_KEYS] = {0};
    uint64_t random = 1, n_wrong = !matches(&map, model);
    for (uint64_t step = 1; step < 5000; step++) {
        const uint64_t key = random_below(&random, min_u64(step / 8 + 2, N_KEYS));
        if (random_below(&random, 3) == 0) {
            n_wrong += exact_map_remove(&map, hash_of(key)) != (model[key] != 0);
            model[key] = 0;
        } else if (exact_map_reserve(&map, NULL, 1)) {
            exact_map_put(&map, hash_of(key), step);
            model[key] = step;
        }
        n_wrong += !matches(&map, model);
    }
    cr_assert_eq(n_wrong, 0);
    cr_assert_gt(exact_map_count(&map), N_KEYS / 2);
    exact_map_fini(&map, NULL);
}

Test(exact_map, accounts_for_its_memory_and_gives_it_back)
{
    struct budget budget = {.limit = BUDGET_UNLIMITED};
    struct exact_map map = {0};
    cr_assert(exact_map_reserve(&map, &budget, 0) && exact_map_is_unused(&map));
    cr_assert(exact_map_reserve(&map, &budget, 1));
    exact_map_put(&map, 7, 8);
    cr_assert(exact_map_reserve(&map, &budget, 100));
    const uint64_t grown = budget.used;
    cr_assert_eq(exact_map_bytes(&map), grown);

    budget.limit = grown;
    cr_assert(exact_map_reserve(&map, &budget, 100));
    cr_assert_not(exact_map_reserve(&map, &budget, 1000));
    cr_assert_not(exact_map_reserve(&map, &budget, UINT64_MAX));

    exact_map_trim(&map, &budget);
    cr_assert_lt(budget.used, grown);
    cr_assert(exact_map_remove(&map, 7));
    exact_map_trim(&map, &budget);
    cr_assert_eq(budget.used, 0);
    cr_assert(exact_map_is_unused(&map));
}

Test(exact_map, a_sketch_admits_every_entry_and_few_strangers)
{
    enum { N = 3072 }; /* As full as a table gets. */
    struct exact_map map = {0};
    cr_assert_not(exact_sketch_admits(exact_map_sketch(&map), test_hash(0)));
    for (uint64_t i = 0; i < N && exact_map_reserve(&map, NULL, 1); i++)
        exact_map_put(&map, test_hash(i), i);
    uint64_t n_admitted[2] = {0};
    for (uint64_t i = 0; i < (uint64_t)2 * N; i++)
        n_admitted[i / N] += exact_sketch_admits(exact_map_sketch(&map), test_hash(i));
    cr_assert_eq(n_admitted[0], N);
    cr_assert_lt(n_admitted[1], N / 16);
    exact_map_fini(&map, NULL);
}
