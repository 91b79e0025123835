#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>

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
                                .sizing = SIZING_LEAN,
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
    for (uint64_t w = 0; w < 2 * COUNT_OF(lengths_ms); w++) {
        struct filter_spec spec = spec_of(1e-9, 10);
        spec.sizing = w < COUNT_OF(lengths_ms) ? SIZING_LEAN : SIZING_ORIGINAL;
        spec.parameters[WINDOW_LENGTH_MS] = lengths_ms[w % COUNT_OF(lengths_ms)];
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

enum traffic { STEADY, RENEWING, BURSTY, MOSTLY_IDLE, RISING, N_TRAFFICS };

/* The items of one generation. */
static uint64_t volume_of(enum traffic traffic, uint64_t capacity, uint64_t step, uint64_t *seed)
{
    switch (traffic) {
    case STEADY:
        return capacity / 2;
    case RENEWING:
        return capacity;
    case BURSTY:
        return random_below(seed, random_below(seed, 3) == 0 ? 8 * capacity : capacity);
    case MOSTLY_IDLE:
        return random_below(seed, 3) == 0 ? 2 * capacity : 0;
    default:
        return capacity * (step + 1) / 2;
    }
}

static double count_false_positives(const struct filter *filter, uint64_t step, uint64_t n_checks)
{
    const uint64_t first = STRANGERS + step * n_checks;
    return (double)check_range(filter, first, first + n_checks);
}

/* It is looked at just before each turn, when it is fullest. Each turn is made at the limit of the
 * budget. A twin is read from a file before each turn, and given the effects after it. */
static void run_traffic(struct filter_spec spec, enum traffic traffic, uint64_t seed)
{
    enum { N_STEPS = 10, N_CHECKS = 5000 };
    struct budget budget = {.limit = BUDGET_UNLIMITED};
    struct filter *filter = NULL;
    require_ok(filter_create(&spec, &budget, &filter), "filter_create");
    uint64_t ends[N_STEPS + 3] = {0}, n_wrong = 0;
    double n_false = 0, most_estimated = 0;
    for (uint64_t step = 0; step < N_STEPS; step++) {
        struct buffer file = must_encode(filter);
        struct filter *twin = must_decode(buffer_bytes(&file));
        budget.limit = budget.used;
        advance(&filter, START_MS + step * WINDOW_MS / 2);
        advance(&twin, START_MS + step * WINDOW_MS / 2);
        n_wrong += budget.used > budget.limit || filter_describe(filter).bytes != budget.used;
        budget.limit = traffic == STEADY ? budget.used : BUDGET_UNLIMITED;

        struct effect_tape tape = effect_tape_empty();
        const uint64_t first = traffic == RENEWING ? 0 : ends[step + 2];
        const uint64_t end = ends[step + 3] =
            first + volume_of(traffic, spec.capacity, step, &seed);
        write_range(filter, OP_ADD, first, end, &tape.log);
        effect_tape_replay(&tape, twin);
        const uint64_t oldest = min_u64(first, ends[step]);
        n_wrong += check_range(filter, oldest, end) != end - oldest || !same_bytes(filter, twin);
        n_wrong += traffic <= RENEWING && filter_describe(filter).has_grown;
        n_false += count_false_positives(filter, step, N_CHECKS);
        most_estimated = fmax(most_estimated, filter_describe(filter).estimated_error_rate);
        effect_tape_fini(&tape);
        filter_release(twin);
        buffer_fini(&file);
    }
    filter_release(filter);
    const double allowed = spec.error_rate * N_STEPS * N_CHECKS;
    cr_assert(n_wrong == 0 && budget.used == 0 && most_estimated <= spec.error_rate &&
                  n_false <= allowed + 4 * sqrt(allowed) + 2,
              "traffic %d, rate %g, capacity %" PRIu64 ": %" PRIu64
              " wrong, %g false, %g estimated",
              traffic, spec.error_rate, spec.capacity, n_wrong, n_false, most_estimated);
}

Test(window, every_promise_holds_under_every_kind_of_traffic)
{
    static const double rates[] = {0.5, 0.1, 0.01, 1e-3, 1e-4, 1e-9};
    static const uint64_t capacities[] = {1, 7, 100, 1500, 9000};
    uint64_t seed = 0;
    for (size_t i = 0; i < COUNT_OF(rates) * COUNT_OF(capacities); i++) {
        struct filter_spec spec =
            spec_of(rates[i / COUNT_OF(capacities)], capacities[i % COUNT_OF(capacities)]);
        for (enum traffic traffic = STEADY; traffic < N_TRAFFICS; traffic++) {
            spec.expansion = 1 + (uint32_t)(++seed % 3);
            run_traffic(spec, traffic, seed);
        }
    }
}

Test(window, takes_at_most_32_bits_an_item_of_steady_traffic_whatever_it_was_reserved_for)
{
    static const struct {
        uint64_t capacity, n_items;
    } cases[] = {{5000, 5000}, {32000, 32000}, {200000, 200000}, {100, 50000}, {20000, 70000}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter *filter = must_create(spec_of(0.001, cases[i].capacity));
        const uint64_t half = cases[i].n_items / 2;
        for (uint64_t step = 0; step < 6; step++) {
            advance(&filter, START_MS + step * WINDOW_MS / 2);
            write_range(filter, OP_ADD, step * half, (step + 1) * half, NULL);
        }
        const struct filter_info info = filter_describe(filter);
        cr_assert_leq(8 * info.bytes, 32 * cases[i].n_items, "case %zu", i);
        cr_assert_eq(info.layers, 3, "case %zu", i);

        advance(&filter, START_MS + 5 * WINDOW_MS);
        cr_assert_eq(filter_describe(filter).bytes, filter_size_for(&info.spec), "case %zu", i);
        filter_release(filter);
    }
}

Test(window, takes_its_capacity_at_once_at_the_lowest_rate_that_allows_it)
{
    struct filter *const filter = must_create(spec_of(1e-15, 1844));
    cr_assert_eq(write_range(filter, OP_ADD, 0, 1844, NULL), 1844);
    write_range(filter, OP_ADD, 1844, 10000, NULL);
    cr_assert_leq(filter_describe(filter).estimated_error_rate, 1e-15 / 3);
    filter_release(filter);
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
    spec.sizing = filter_best_sizing(&spec);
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
