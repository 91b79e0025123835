#include <criterion/criterion.h>

#include "lib/bloom/bloom.h"
#include "lib/filter_file.h"
#include "tests/support/filters.h"
#include "tests/support/suite.h"

enum { CAPACITY = 250000, STRANGERS = 100000000 }; /* Takes several steps of each sort. */

SUITE(bloom_merge);

static const struct filter_spec usual = {
    .kind = KIND_BLOOM, .error_rate = 0.01, .capacity = CAPACITY, .expansion = 2};

static struct filter *filter_of(struct filter_spec spec, uint64_t first, uint64_t end)
{
    struct filter *const filter = must_create(spec);
    write_range(filter, OP_ADD, first, end, NULL);
    return filter;
}

static void merge(struct filter *dest, const struct filter *source, struct effect_log *log)
{
    uint64_t operands[FILTER_MAX_OPERANDS];
    uint64_t cursor = 0;
    uint64_t result = 0;
    for (size_t n; (n = bloom_merge_operands(source, &cursor, operands)) > 0;)
        cr_assert_eq(filter_maintain(dest, OP_MERGE, operands, n, &result, log), STATUS_OK);
    struct bloom_recount recount = {0};
    while (bloom_recount_step(dest, &recount))
        cr_assert_eq(recount.items, 0);
    cr_assert_eq(filter_maintain(dest, OP_RECOUNT, &recount.items, 1, &result, log), STATUS_OK);
}

static void assert_honest(const struct filter *filter)
{
    const double measured = (double)check_range(filter, STRANGERS, STRANGERS + 200000) / 200000;
    cr_assert_float_eq(filter_describe(filter).estimated_error_rate, measured, measured / 10);
}

Test(bloom_merge, holds_the_union_and_counts_shared_items_once)
{
    struct filter *const dest = filter_of(usual, 0, 150000);
    struct filter *const source = filter_of(usual, 100000, 200000);
    cr_assert_null(bloom_merge_problem(dest, source));
    merge(dest, source, NULL);
    cr_assert_eq(check_range(dest, 0, 200000), 200000);
    cr_assert_float_eq((double)filter_describe(dest).items, 200000, 1000);
    filter_release(dest);
    filter_release(source);
}

Test(bloom_merge, an_overfull_filter_says_so_and_then_grows_or_is_full)
{
    for (uint32_t expansion = 0; expansion <= 2; expansion += 2) {
        struct filter_spec spec = usual;
        spec.expansion = expansion;
        struct filter *const dest = filter_of(spec, 0, 240000);
        struct filter *const source = filter_of(spec, 240000, 480000);
        merge(dest, source, NULL);
        cr_assert_gt(filter_describe(dest).estimated_error_rate, 0.1);
        assert_honest(dest);
        cr_assert_eq(write_range(dest, OP_ADD, 0, 480000, NULL), 0);
        cr_assert_eq(filter_describe(dest).layers, 1);
        cr_assert_eq(write_range(dest, OP_ADD, 480000, 480100, NULL) > 0, expansion > 0);
        cr_assert_eq(filter_describe(dest).layers, expansion > 0 ? 2 : 1);
        filter_release(dest);
        filter_release(source);
    }
}

Test(bloom_merge, replays_exactly_even_if_the_filter_grows_meanwhile)
{
    for (uint64_t n_adds = 1000; n_adds <= 301000; n_adds += 300000) {
        struct filter *const dest = filter_of(usual, 0, 100000);
        struct filter *const source = filter_of(usual, 500000, 700000);
        const uint64_t mark = filter_mark(dest);
        struct effect_tape tape = effect_tape_empty();
        write_range(dest, OP_ADD, 100000, 100000 + n_adds, &tape.log);
        merge(dest, source, &tape.log);
        write_range(dest, OP_ADD, 700000, 701000, &tape.log);
        cr_assert_eq(check_range(dest, 0, 100000 + n_adds), 100000 + n_adds);
        cr_assert_eq(check_range(dest, 500000, 701000), 201000);
        assert_honest(dest);

        struct buffer file = {0};
        struct buffer_sink sink = buffer_sink_of(&file);
        cr_assert_eq(filter_file_write(dest, mark, &sink.sink), STATUS_OK);
        struct filter *const copy = must_decode(buffer_bytes(&file));
        effect_tape_replay(&tape, copy);
        cr_assert(same_bytes(copy, dest));
        filter_release(copy);
        filter_release(dest);
        filter_release(source);
        effect_tape_fini(&tape);
        buffer_fini(&file);
    }
}

Test(bloom_merge, names_the_difference)
{
    static const struct {
        struct filter_spec spec;
        uint64_t n_items;
        const char *word;
    } cases[] = {
        {{KIND_COUNTING, .error_rate = 0.01, .capacity = 100}, 0, "kinds"},
        {{KIND_BLOOM, .error_rate = 0.01, .capacity = 100, .expansion = 2}, 200, "grown"},
        {{KIND_BLOOM, .seed = 1, .error_rate = 0.01, .capacity = 100, .expansion = 2}, 0, "seeds"},
        {{KIND_BLOOM, .error_rate = 0.01, .capacity = 101, .expansion = 2}, 0, "capacities"},
        {{KIND_BLOOM, .error_rate = 0.011, .capacity = 100, .expansion = 2}, 0, "error rates"},
        {{KIND_BLOOM, .error_rate = 0.01, .capacity = 100}, 0, "non-scaling"},
    };
    struct filter *const plain = filter_of(cases[1].spec, 0, 50);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct filter *const other = filter_of(cases[i].spec, 0, cases[i].n_items);
        const char *const problems[] = {bloom_merge_problem(plain, other),
                                        bloom_merge_problem(other, plain)};
        for (size_t j = 0; j < COUNT_OF(problems); j++)
            cr_assert(problems[j] != NULL && strstr(problems[j], cases[i].word), "case %zu", i);
        filter_release(other);
    }
    filter_release(plain);
}

Test(bloom_merge, refuses_operands_out_of_range)
{
    struct filter *const filter = must_create(usual);
    const uint64_t n_words = filter_describe(filter).as.bloom.bits / 64;
    uint64_t result = 0;
    const uint64_t past_the_end[] = {n_words - 1, 1, 1};
    const uint64_t huge[] = {UINT64_MAX, 1};
    cr_assert_eq(filter_maintain(filter, OP_MERGE, past_the_end, 3, &result, NULL), STATUS_RANGE);
    cr_assert_eq(filter_maintain(filter, OP_MERGE, huge, 2, &result, NULL), STATUS_RANGE);
    cr_assert_eq(filter_maintain(filter, OP_RECOUNT, huge, 1, &result, NULL), STATUS_RANGE);
    cr_assert_eq(filter_replay(filter, &(struct effect){OP_MERGE, 0, huge, 2}), STATUS_CORRUPT);
    struct filter *const empty = must_create(usual);
    cr_assert(same_bytes(filter, empty));
    filter_release(empty);
    filter_release(filter);
}
