#include <criterion/criterion.h>
#include <inttypes.h>

#include "tests/support/filters.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(counting);

static struct filter *counting_of(double error_rate, uint64_t capacity)
{
    return must_create((struct filter_spec){
        .kind = KIND_COUNTING, .error_rate = error_rate, .capacity = capacity});
}

enum { UNIVERSE = 20000, N_HOT = 8 };

/* A filter written in batches, its twin written singly, and the exact multiset. */
struct trial {
    struct filter *batched, *single;
    struct effect_tape tape;
    uint64_t capacity, live, n_wrong, n_refused, seed;
    uint32_t counts[UNIVERSE];
};

static void run_batch(struct trial *trial, enum filter_op op)
{
    uint64_t hashes[FILTER_BATCH];
    uint8_t expected[FILTER_BATCH];
    size_t n = 0;
    for (uint64_t left = random_below(&trial->seed, FILTER_BATCH + 1); left > 0; left--) {
        const bool hot = random_below(&trial->seed, 10) == 0; /* These saturate. */
        const uint64_t item = random_below(&trial->seed, hot ? N_HOT : UNIVERSE);
        if (op == OP_DELETE && trial->counts[item] == 0)
            continue;
        hashes[n] = test_hash(item);
        const bool present = holds(trial->single, hashes[n]);
        trial->n_wrong += trial->counts[item] > 0 && !present;
        if (op == OP_DELETE) {
            expected[n] = OUTCOME_YES;
            trial->counts[item]--;
            trial->live--;
        } else if (trial->live < trial->capacity) {
            expected[n] = !present;
            trial->counts[item]++;
            trial->live++;
        } else {
            expected[n] = OUTCOME_FULL;
            trial->n_refused++;
        }
        trial->n_wrong += write_one(trial->single, op, hashes[n]) != expected[n];
        n++;
    }
    uint8_t outcomes[FILTER_BATCH];
    filter_write(trial->batched, op, hashes, n, outcomes, &trial->tape.log);
    trial->n_wrong += memcmp(outcomes, expected, n) != 0;
}

static void compare_with_exact_multiset(double error_rate, uint64_t capacity)
{
    struct trial trial = {counting_of(error_rate, capacity), counting_of(error_rate, capacity),
                          effect_tape_empty(), capacity, .seed = capacity};
    for (int round = 0; round < 800; round++)
        run_batch(&trial, random_below(&trial.seed, 2) == 0 ? OP_ADD : OP_DELETE);
    for (uint64_t item = 0; item < UNIVERSE; item++)
        trial.n_wrong += trial.counts[item] > 0 && !holds(trial.batched, test_hash(item));
    cr_assert_eq(trial.n_wrong, 0, "capacity %" PRIu64, capacity);
    cr_assert_gt(trial.n_refused, 0, "capacity %" PRIu64, capacity);
    cr_assert_eq(filter_describe(trial.batched).items, trial.live);
    cr_assert(same_bytes(trial.batched, trial.single));

    /* The second replay must be recognised as a repeat. */
    struct filter *const replayed = counting_of(error_rate, capacity);
    effect_tape_replay(&trial.tape, replayed);
    effect_tape_replay(&trial.tape, replayed);
    cr_assert(same_bytes(trial.batched, replayed));
    write_range(replayed, OP_ADD, 0, capacity + 1, NULL);
    cr_assert_eq(filter_describe(replayed).items, capacity);
    filter_release(replayed);
    filter_release(trial.batched);
    filter_release(trial.single);
    effect_tape_fini(&trial.tape);
}

Test(counting, agrees_with_an_exact_multiset_however_it_is_batched)
{
    compare_with_exact_multiset(0.25, 50);
    compare_with_exact_multiset(1e-6, 3000);
    compare_with_exact_multiset(0.01, 17000);
}

Test(counting, deleting_everything_leaves_it_empty)
{
    struct filter *const filter = counting_of(0.01, 2000);
    write_range(filter, OP_ADD, 0, 2000, NULL);
    cr_assert_eq(write_range(filter, OP_DELETE, 0, 2000, NULL), 2000);
    cr_assert_eq(check_range(filter, 0, 2000), 0);
    const struct filter_info info = filter_describe(filter);
    cr_assert(info.items == 0 && info.deletes == 2000 && info.fill_ratio == 0);
    filter_release(filter);
}

Test(counting, deleting_an_absent_item_changes_nothing)
{
    struct filter *const filter = counting_of(1e-9, 1000);
    struct filter *const twin = counting_of(1e-9, 1000);
    write_range(filter, OP_ADD, 0, 1000, NULL);
    write_range(twin, OP_ADD, 0, 1000, NULL);
    struct effect_tape tape = effect_tape_empty();
    cr_assert_eq(write_range(filter, OP_DELETE, 1000, 9000, &tape.log), 0);
    cr_assert(tape.effects.size == 0 && same_bytes(filter, twin));
    filter_release(filter);
    filter_release(twin);
}

Test(counting, a_saturated_counter_sticks)
{
    struct filter *const filter = counting_of(0.01, 100);
    for (int i = 0; i < 40; i++)
        cr_assert_eq(write_one(filter, OP_ADD, test_hash(1)), i == 0);
    for (int i = 0; i < 50; i++)
        cr_assert_eq(write_one(filter, OP_DELETE, test_hash(1)), OUTCOME_YES);
    cr_assert_eq(filter_describe(filter).items, 0);
    cr_assert_eq(filter_describe(filter).as.bloom.estimated_items, 1);

    /* The surplus deletes made no extra room. */
    write_range(filter, OP_ADD, 100, 300, NULL);
    cr_assert_eq(filter_describe(filter).items, 100);
    filter_release(filter);
}

Test(counting, replay_refuses_what_cannot_have_happened)
{
    struct filter *const filter = counting_of(0.01, 20000);
    const uint64_t one_shard[] = {1, 2};
    const uint64_t two_shards[] = {1, UINT64_MAX};
    const struct effect impossible[] = {
        {OP_ADD, 2, one_shard, 2},
        {OP_ADD, 0, one_shard, 2},
        {OP_ADD, 1, two_shards, 2},
        {OP_DELETE, 1, &one_shard[1], 1},
    };
    cr_assert_eq(filter_replay(filter, &(struct effect){OP_ADD, 0, one_shard, 1}), STATUS_OK);
    for (size_t i = 0; i < COUNT_OF(impossible); i++)
        cr_assert_eq(filter_replay(filter, &impossible[i]), STATUS_CORRUPT, "case %zu", i);
    cr_assert_eq(filter_describe(filter).items, 1);
    filter_release(filter);
}

Test(counting, a_large_filter_has_small_shards)
{
    struct filter *const filter = counting_of(0.01, 100000000);
    const struct filter_info info = filter_describe(filter);
    cr_assert_leq(info.as.bloom.bits / 8 / info.shards, MIB);
    cr_assert_eq(info.bytes, filter_size_for(&info.spec));
    filter_release(filter);
}
