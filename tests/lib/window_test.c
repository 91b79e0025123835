#include <criterion/criterion.h>
#include <inttypes.h>

#include "lib/bloom/bloom.h"
#include "lib/filter_file.h"
#include "tests/support/filters.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

enum { WINDOW_MS = 1000, START_MS = 1000000, STRANGERS = 100000000 };

SUITE(window);

static struct filter_spec spec_of(double error_rate, uint64_t capacity)
{
    return (struct filter_spec){.kind = KIND_WINDOW,
                                .error_rate = error_rate,
                                .capacity = capacity,
                                .expansion = 2,
                                .parameters[WINDOW_LENGTH_MS] = WINDOW_MS,
                                .parameters[WINDOW_START_MS] = START_MS};
}

/* What a window's owner does before each use. */
static void advance(struct filter **filter, uint64_t now_ms)
{
    struct filter *const old = *filter;
    if (now_ms < filter_next_turn_ms(old))
        return;
    cr_assert_eq(filter_turn(old, now_ms, filter), STATUS_OK);
    cr_assert_gt(filter_next_turn_ms(*filter), now_ms);
    filter_release(old);
}

/* The clock mostly creeps, and sometimes leaps or steps back. */
static uint64_t next_time(uint64_t now_ms, uint64_t window_ms, uint64_t *seed)
{
    const uint64_t dice = random_below(seed, 100);
    if (dice == 0)
        return now_ms - random_below(seed, window_ms);
    return now_ms + random_below(seed, dice < 3 ? 2 * window_ms : window_ms / 10 + 2);
}

Test(window, never_forgets_early_and_has_forgotten_by_one_and_a_half_windows)
{
    enum { UNIVERSE = 200 };
    const uint64_t lengths_ms[] = {2, 7, WINDOW_MS};
    for (uint64_t w = 0; w < COUNT_OF(lengths_ms); w++) {
        struct filter_spec spec = spec_of(1e-9, 10);
        spec.parameters[WINDOW_LENGTH_MS] = lengths_ms[w];
        struct filter *filter = must_create(spec);
        uint64_t added_ms[UNIVERSE] = {0}; /* By the latest time that the clock has shown. */
        uint64_t seed = w, now_ms = START_MS, latest_ms = START_MS, n_wrong = 0;
        for (int round = 0; round < 2000; round++) {
            now_ms = next_time(now_ms, spec.parameters[WINDOW_LENGTH_MS], &seed);
            latest_ms = max_u64(latest_ms, now_ms);
            advance(&filter, now_ms);
            for (uint64_t item = 0; item < UNIVERSE; item++) {
                const uint64_t age_ms = latest_ms - added_ms[item];
                const bool present = holds(filter, test_hash(item));
                n_wrong += present ? 2 * age_ms >= 3 * spec.parameters[WINDOW_LENGTH_MS]
                                   : age_ms < spec.parameters[WINDOW_LENGTH_MS];
                if (random_below(&seed, 30) == 0) {
                    n_wrong += write_one(filter, OP_ADD, test_hash(item)) != !present;
                    added_ms[item] = latest_ms;
                }
            }
        }
        cr_assert_eq(n_wrong, 0, "a window of %" PRIu64 " ms", spec.parameters[WINDOW_LENGTH_MS]);
        filter_release(filter);
    }
}

Test(window, memory_stays_flat_over_a_thousand_windows)
{
    struct budget budget = {.limit = BUDGET_UNLIMITED};
    const struct filter_spec spec = spec_of(0.01, 400);
    struct filter *filter = NULL;
    cr_assert_eq(filter_create(&spec, &budget, &filter), STATUS_OK);
    uint64_t most = 0;
    for (uint64_t quarter = 0; quarter < 4000; quarter++) {
        advance(&filter, START_MS + quarter * WINDOW_MS / 4);
        write_range(filter, OP_ADD, quarter * 100, (quarter + 1) * 100, NULL);
        most = max_u64(most, budget.used);
    }
    cr_assert_eq(most, filter_size_for(&spec));
    cr_assert_eq(filter_describe(filter).bytes, budget.used);
    filter_release(filter);
    cr_assert_eq(budget.used, 0);
}

Test(window, error_rate_holds_under_bursts_in_every_generation)
{
    for (uint64_t burst = 10000; burst <= 100000; burst *= 10) {
        struct filter *filter = must_create(spec_of(0.01, 10000));
        for (uint64_t half = 0; half < 3; half++) {
            advance(&filter, START_MS + half * WINDOW_MS / 2);
            write_range(filter, OP_ADD, half * burst, (half + 1) * burst, NULL);
        }
        cr_assert_eq(check_range(filter, 0, 3 * burst), 3 * burst);
        const double rate = (double)check_range(filter, STRANGERS, STRANGERS + 300000) / 300000;
        cr_assert_leq(rate, 0.01);
        cr_assert_float_eq(filter_describe(filter).estimated_error_rate, rate, rate / 5);
        filter_release(filter);
    }
}

Test(window, the_old_filter_stays_good_after_a_turn)
{
    struct filter *const old = must_create(spec_of(1e-9, 100));
    write_range(old, OP_ADD, 0, 100, NULL);
    struct buffer before = must_encode(old);
    struct filter *filter = filter_retain(old);
    advance(&filter, START_MS + WINDOW_MS);
    write_range(filter, OP_ADD, 50, 200, NULL);
    advance(&filter, START_MS + WINDOW_MS * 3 / 2);
    cr_assert_eq(check_range(filter, 0, 200), 150);
    filter_release(filter);

    struct buffer after = must_encode(old);
    cr_assert(bytes_equal(buffer_bytes(&before), buffer_bytes(&after)));
    buffer_fini(&before);
    buffer_fini(&after);
    filter_release(old);
}

Test(window, is_charged_in_full_from_the_start_and_turns_at_the_limit)
{
    const struct filter_spec spec = spec_of(0.01, 100);
    const uint64_t size = filter_size_for(&spec);
    struct budget budget = {.limit = size - 1};
    struct filter *filter = NULL;
    cr_assert_eq(filter_create(&spec, &budget, &filter), STATUS_NOMEM);
    budget.limit = size;
    cr_assert_eq(filter_create(&spec, &budget, &filter), STATUS_OK);

    uint64_t seed = 1;
    for (uint64_t item = 0; item < 200; item++) {
        if (random_below(&seed, 3) > 0)
            cr_assert_leq(write_one(filter, OP_ADD, test_hash(item)), OUTCOME_YES);
        struct filter *const old = filter;
        const uint64_t late_ms = random_below(&seed, 4) == 0 ? random_below(&seed, 2000) : 0;
        cr_assert_eq(filter_turn(old, filter_next_turn_ms(old) + late_ms, &filter), STATUS_OK);
        cr_assert_eq(budget.used, size);
        filter_release(old);
        cr_assert_eq(budget.used, size);
    }
    filter_release(filter);
    cr_assert_eq(budget.used, 0);
}

Test(window, a_turn_needs_room_while_what_it_drops_is_held_and_a_refused_one_changes_nothing)
{
    const struct filter_spec spec = spec_of(0.01, 100);
    const uint64_t size = filter_size_for(&spec);
    struct budget budget = {.limit = size};
    struct filter *filter = NULL;
    cr_assert_eq(filter_create(&spec, &budget, &filter), STATUS_OK);
    write_range(filter, OP_ADD, 0, 50, NULL);
    struct filter *const held = filter_retain(filter);
    advance(&filter, START_MS + WINDOW_MS / 2);
    advance(&filter, START_MS + WINDOW_MS);

    struct filter *turned = NULL;
    while (filter_turn(filter, START_MS + WINDOW_MS * 3 / 2, &turned) != STATUS_OK) {
        cr_assert(budget.used == size && turned == NULL);
        budget.limit++;
    }
    cr_assert_gt(budget.limit, size);
    filter_release(filter);
    cr_assert_eq(budget.used, budget.limit);
    cr_assert_eq(check_range(held, 0, 50), 50);
    filter_release(held);
    cr_assert_eq(budget.used, size);
    filter_release(turned);
    cr_assert_eq(budget.used, 0);
}

Test(window, a_fixed_window_refuses_a_renewal_that_it_cannot_keep)
{
    struct filter_spec spec = spec_of(1e-9, 10);
    spec.expansion = 0;
    struct filter *filter = must_create(spec);
    cr_assert_eq(write_range(filter, OP_ADD, 0, 20, NULL), 10);
    advance(&filter, START_MS + WINDOW_MS / 2);
    cr_assert_eq(write_range(filter, OP_ADD, 20, 40, NULL), 10);
    cr_assert_eq(write_one(filter, OP_ADD, test_hash(0)), OUTCOME_FULL);
    filter_release(filter);
}

Test(window, an_item_that_slipped_into_a_file_and_is_added_again_survives_a_turn)
{
    struct filter *const filter = must_create(spec_of(0.01, 100));
    const uint64_t mark = filter_mark(filter);
    write_one(filter, OP_ADD, test_hash(1));
    struct buffer file = {0};
    struct buffer_sink sink = buffer_sink_of(&file);
    cr_assert_eq(filter_file_write(filter, mark, &sink.sink), STATUS_OK);

    struct filter *restored = must_decode(buffer_bytes(&file));
    cr_assert_leq(write_one(restored, OP_ADD, test_hash(1)), OUTCOME_YES);
    advance(&restored, START_MS + WINDOW_MS / 2);
    cr_assert(holds(restored, test_hash(1)));
    filter_release(restored);
    buffer_fini(&file);
    filter_release(filter);
}
