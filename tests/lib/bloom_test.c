/* The scalable Bloom filter's answers, growth and replay. */
#include <criterion/criterion.h>
#include <inttypes.h>

#include "lib/bloom/layer.h"
#include "lib/bloom/scalable.h"
#include "tests/support/filters.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(bloom);

static struct filter_spec spec_of(double error_rate, uint64_t capacity, uint32_t expansion)
{
    struct filter_spec spec = {
        .kind = KIND_BLOOM, .error_rate = error_rate, .capacity = capacity, .expansion = expansion};
    spec.sizing = filter_best_sizing(&spec);
    return spec;
}

/* Adds items from number `next` on until the filter counts `n_items`. Returns the next number. */
static uint64_t fill_to(struct filter *filter, uint64_t next, uint64_t n_items)
{
    while (filter_mark(filter) < n_items) {
        const uint64_t end = next + n_items - filter_mark(filter);
        write_range(filter, OP_ADD, next, end, NULL);
        next = end;
    }
    return next;
}

static uint64_t first_absent(const struct filter *filter, uint64_t number)
{
    while (holds(filter, test_hash(number)))
        number++;
    return number;
}

/* One filter takes random batches with repeats, and its twin the same items one at a time. */
static void compare_with_exact_set(struct filter_spec spec, uint64_t seed)
{
    enum { UNIVERSE = 30000 };
    bool members[UNIVERSE] = {0};
    struct filter *const batched = must_create(spec);
    struct filter *const single = must_create(spec);
    struct effect_tape tape = effect_tape_empty();
    uint64_t n_wrong = 0;
    uint64_t n_yes = 0;

    for (uint64_t round = 0; round < 300; round++) {
        uint64_t numbers[FILTER_BATCH];
        uint64_t hashes[FILTER_BATCH];
        uint8_t outcomes[FILTER_BATCH];
        const size_t n = random_below(&seed, FILTER_BATCH + 1);
        for (size_t i = 0; i < n; i++) {
            numbers[i] = random_below(&seed, (round + 1) * UNIVERSE / 300);
            hashes[i] = test_hash(numbers[i]);
        }
        filter_write(batched, OP_ADD, hashes, n, outcomes, &tape.log);
        for (size_t i = 0; i < n; i++) {
            const bool seemed_present = holds(single, hashes[i]);
            n_wrong += outcomes[i] != write_one(single, OP_ADD, hashes[i]);
            n_wrong += (outcomes[i] == OUTCOME_NO) != seemed_present;
            n_wrong += members[numbers[i]] && !seemed_present;
            members[numbers[i]] |= outcomes[i] <= OUTCOME_YES;
            n_yes += outcomes[i] == OUTCOME_YES;
        }
    }
    for (uint64_t number = 0; number < UNIVERSE; number++)
        n_wrong += members[number] && !holds(batched, test_hash(number));
    cr_assert_eq(n_wrong, 0, "capacity %" PRIu64, spec.capacity);
    cr_assert_eq(filter_describe(batched).items, n_yes);
    cr_assert(same_bytes(batched, single));

    struct filter *const replayed = must_create(filter_describe(batched).spec);
    effect_tape_replay(&tape, replayed);
    cr_assert(same_bytes(batched, replayed));
    filter_release(replayed);
    effect_tape_fini(&tape);
    filter_release(single);
    filter_release(batched);
}

Test(bloom, agrees_with_an_exact_set_however_it_is_batched)
{
    compare_with_exact_set(spec_of(0.01, 100, 2), 0);
    compare_with_exact_set(spec_of(0.5, 1, 1), 1);
    compare_with_exact_set(spec_of(1e-9, 7, 4), 2);
    compare_with_exact_set(spec_of(0.1, 5000, 0), 3);
    compare_with_exact_set(spec_of(0.001, 17000, 2), 4);
    compare_with_exact_set(spec_of(0.01, 17000, 0), 5);
    compare_with_exact_set(spec_of(0.01, 3, 32768), 6);
}

Test(bloom, fixed_filter_takes_exactly_its_capacity)
{
    const uint64_t capacities[] = {1, 10, 1000, 20000};
    for (size_t i = 0; i < COUNT_OF(capacities); i++) {
        struct filter *const filter = must_create(spec_of(0.01, capacities[i], 0));
        cr_assert_eq(write_range(filter, OP_ADD, 0, 2 * capacities[i], NULL), capacities[i]);
        cr_assert_eq(write_one(filter, OP_ADD, test_hash(first_absent(filter, 0))), OUTCOME_FULL);
        cr_assert_eq(write_one(filter, OP_ADD, test_hash(0)), OUTCOME_NO);
        cr_assert_eq(filter_describe(filter).items, capacities[i]);
        filter_release(filter);
    }
}

Test(bloom, grows_only_when_a_new_item_needs_it)
{
    struct filter *const filter = must_create(spec_of(0.01, 100, 3));
    const uint64_t end = fill_to(filter, 0, 100);
    cr_assert_eq(write_range(filter, OP_ADD, 0, end, NULL), 0);
    cr_assert_eq(filter_describe(filter).layers, 1);

    cr_assert_eq(write_one(filter, OP_ADD, test_hash(first_absent(filter, end))), OUTCOME_YES);
    cr_assert_eq(filter_describe(filter).layers, 2);
    cr_assert_eq(filter_describe(filter).capacity, 400);
    filter_release(filter);
}

Test(bloom, at_least_doubles_from_the_ninth_layer)
{
    struct filter *const filter = must_create(spec_of(0.01, 10, 1));
    const uint64_t next = fill_to(filter, 0, 80);
    cr_assert_eq(filter_describe(filter).layers, 8);
    fill_to(filter, next, 101);
    cr_assert_eq(filter_describe(filter).capacity, 80 + 20 + 40);
    filter_release(filter);
}

Test(bloom, stops_growing_before_hash_collisions_break_its_rate)
{
    struct filter *const filter = must_create(spec_of(1e-15, 100, 2));
    cr_assert_eq(write_range(filter, OP_ADD, 0, 3000, NULL), 1844); /* 1e-15 * 2^64 / 10 */
    cr_assert_eq(write_one(filter, OP_ADD, test_hash(3000)), OUTCOME_FULL);
    cr_assert_leq(filter_describe(filter).estimated_error_rate, 1e-15);
    filter_release(filter);
}

Test(bloom, refused_growth_changes_nothing)
{
    struct budget budget = {.limit = BUDGET_UNLIMITED};
    const struct filter_spec spec = spec_of(0.01, 100, 2);
    struct filter *filter = NULL;
    cr_assert_eq(filter_create(&spec, &budget, &filter), STATUS_OK);
    struct filter *const twin = must_create(spec);
    fill_to(twin, 0, 100);
    const uint64_t hashes[] = {test_hash(first_absent(filter, fill_to(filter, 0, 100))),
                               test_hash(0)};

    const uint64_t used = budget.used;
    struct effect_tape tape = effect_tape_empty();
    uint8_t outcomes[2];
    for (budget.limit = used;; budget.limit += 16) {
        filter_write(filter, OP_ADD, hashes, 2, outcomes, &tape.log);
        cr_assert_eq(outcomes[1], OUTCOME_NO);
        if (outcomes[0] != OUTCOME_NOMEM)
            break;
        cr_assert(budget.used == used && tape.effects.size == 0 && same_bytes(filter, twin));
    }
    cr_assert(outcomes[0] == OUTCOME_YES && budget.limit > used);
    cr_assert_eq(filter_describe(filter).bytes, budget.used);
    filter_release(filter);
    cr_assert_eq(budget.used, 0);
    filter_release(twin);
    effect_tape_fini(&tape);
}

/* Encodes a filter at the last moment of a write, when other threads can already see the item. */
struct spy {
    struct effect_log log;
    struct filter *filter;
    struct buffer file;
};

static void encode_now(struct effect_log *log, const struct effect *effect)
{
    (void)effect;
    struct spy *const spy = CONTAINER_OF(log, struct spy, log);
    spy->file = must_encode(spy->filter);
}

Test(bloom, a_file_holds_a_layer_from_the_moment_its_first_item_is_visible)
{
    struct spy spy = {.log = {encode_now}, .filter = must_create(spec_of(1e-9, 10, 2))};
    write_range(spy.filter, OP_ADD, 0, 10, NULL);
    write_range(spy.filter, OP_ADD, 10, 11, &spy.log);
    struct filter *const copy = must_decode(buffer_bytes(&spy.file));
    cr_assert(same_bytes(copy, spy.filter));
    filter_release(copy);
    filter_release(spy.filter);
    buffer_fini(&spy.file);
}

Test(bloom, replay_refuses_what_cannot_have_happened)
{
    struct filter *const filter = must_create(spec_of(0.01, 2, 0));
    const uint64_t hashes[] = {test_hash(1), test_hash(2)};
    const struct effect effect = {.op = OP_ADD, .words = hashes, .n_words = 2};
    cr_assert_eq(filter_replay(filter, &effect), STATUS_OK);
    cr_assert_eq(filter_replay(filter, &effect), STATUS_CORRUPT);
    filter_release(filter);
}

/* The plain twin of the screen: each layer is asked alone. */
static bool any_layer_holds(const struct layer *layer, uint64_t hash)
{
    uint8_t answer = 0;
    for (; layer != NULL && answer == 0; layer = layer->older)
        prober_portable.check(&(struct layer){.shape = layer->shape, .words = layer->words}, &hash,
                              1, &answer);
    return answer != 0;
}

Test(bloom, screening_any_number_of_layers_matches_asking_each)
{
    const double rates[] = {0.25, 0.01, 1e-4, 1e-9};
    uint64_t random = 1, n_different = 0;
    for (size_t r = 0; r < COUNT_OF(rates); r++) {
        struct filter *const filter = must_create(spec_of(rates[r], 50, 1));
        for (uint64_t n_added = 50; filter_describe(filter).layers < 14; n_added += 50) {
            write_range(filter, OP_ADD, n_added - 50, n_added, NULL);
            uint64_t hashes[FILTER_BATCH];
            uint8_t portable[FILTER_BATCH], best[FILTER_BATCH];
            const size_t n = 1 + random_below(&random, FILTER_BATCH);
            for (size_t i = 0; i < n; i++)
                hashes[i] = test_hash(random_below(&random, 2 * n_added));
            const struct layer *const newest = bloom_of(filter)->newest;
            prober_portable.check(newest, hashes, n, portable);
            prober_best()->check(newest, hashes, n, best);
            for (size_t i = 0; i < n; i++)
                n_different +=
                    portable[i] != any_layer_holds(newest, hashes[i]) || best[i] != portable[i];
        }
        filter_release(filter);
    }
    cr_assert_eq(n_different, 0);
}

Test(bloom, vector_loops_match_the_portable_ones)
{
    const double rates[] = {0.25, 0.1, 0.05, 0.02, 0.01, 1e-3, 1e-6, 1e-12};
    uint64_t n_different = 0;
    for (size_t r = 0; r < COUNT_OF(rates); r++) {
        struct filter *const a = must_create(spec_of(rates[r], 2000, 2));
        struct filter *const b = must_create(spec_of(rates[r], 2000, 2));
        for (uint64_t round = 0; round < 60; round++) {
            uint64_t hashes[FILTER_BATCH];
            uint8_t plain[2][FILTER_BATCH] = {0};
            uint8_t best[2][FILTER_BATCH] = {0};
            const size_t n = FILTER_BATCH - round;
            for (size_t i = 0; i < n; i++)
                hashes[i] = test_hash(round * 100 + i);
            prober_portable.check(bloom_of(a)->newest, hashes, n, plain[0]);
            prober_best()->check(bloom_of(b)->newest, hashes, n, best[0]);
            prober_portable.add(bloom_of(a)->newest, hashes, n / 2, plain[1]);
            prober_best()->add(bloom_of(b)->newest, hashes, n / 2, best[1]);
            n_different += memcmp(plain, best, sizeof plain) != 0;

            const uint64_t others = (round + 1) << 20; /* These make the filters grow. */
            write_range(a, OP_ADD, others, others + 200, NULL);
            write_range(b, OP_ADD, others, others + 200, NULL);
        }
        cr_assert_gt(filter_describe(a).layers, 1);
        cr_assert(same_bytes(a, b));
        filter_release(a);
        filter_release(b);
    }
    cr_assert_eq(n_different, 0);
}
