#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "lib/filter_file.h"
#include "lib/redisbloom/dump.h"
#include "tests/support/cuckoos.h"
#include "tests/support/filters.h"
#include "tests/support/redisbloom_samples.h"
#include "tests/support/suite.h"

SUITE(redisbloom);

enum { BF_GROWN = 1, BF_FIXED = 2, CF_GROWN = 4, CHECK = 0 };

static enum status try_load(const struct redisbloom_sample *sample, struct bytes data,
                            struct budget *budget, struct filter **out)
{
    struct memory_source memory = memory_source_of(data);
    return redisbloom_load(sample->family, sample->chunks[0].data, &memory.source, 1, budget, out);
}

static struct filter *load(const struct redisbloom_sample *sample)
{
    struct filter *filter = NULL;
    cr_assert_eq(try_load(sample, sample->data, NULL, &filter), STATUS_OK, "%s", sample->name);
    return filter;
}

/* Applies an op, or CHECK, to the items PREFIX:first to PREFIX:end-1, and counts the yeses. */
static uint64_t run(struct filter *filter, unsigned op, const char *prefix, uint64_t first,
                    uint64_t end, struct effect_log *log)
{
    uint64_t n_yes = 0;
    for (uint64_t i = first; i < end; i++) {
        char text[40];
        snprintf(text, sizeof text, "%s:%" PRIu64, prefix, i);
        const struct bytes item = bytes_of(text);
        uint64_t hash[HASH_MAX_WORDS];
        uint8_t outcome = 0;
        filter_hash(filter, &item, 1, hash);
        filter_prefetch(filter, hash, 1);
        if (op == CHECK)
            filter_check(filter, hash, 1, &outcome);
        else
            filter_write(filter, op, hash, 1, &outcome, log);
        n_yes += outcome == OUTCOME_YES;
    }
    return n_yes;
}

static bool holds_all(struct filter *filter, const char *prefix, uint64_t first, uint64_t end)
{
    return run(filter, CHECK, prefix, first, end, NULL) == end - first;
}

static void assert_estimate_is_true(struct filter *filter)
{
    enum { N = 40000 };
    const double expected = filter_describe(filter).estimated_error_rate * N;
    const double n_hits = (double)run(filter, CHECK, "stranger", 0, N, NULL);
    cr_assert_leq(fabs(n_hits - expected), 0.1 * expected + 4 * sqrt(expected), "%g, not %g",
                  n_hits, expected);
}

Test(redisbloom, samples_give_exactly_redisblooms_answers_also_from_a_file)
{
    for (size_t i = 0; i < N_REDISBLOOM_SAMPLES; i++) {
        struct redisbloom_sample sample = redisbloom_sample(i);
        struct filter *const loaded = load(&sample);
        struct buffer file = must_encode(loaded);
        struct filter *const filters[] = {loaded, must_decode(buffer_bytes(&file))};
        for (size_t j = 0; j < COUNT_OF(filters); j++) {
            cr_assert(holds_all(filters[j], "member", sample.first_member, sample.end_member));
            uint64_t n_wrong = 0;
            for (uint64_t n = 0; n < SAMPLE_STRANGERS; n++)
                n_wrong += holds_all(filters[j], "stranger", n, n + 1) != sample.false_positive[n];
            cr_assert_eq(n_wrong, 0, "%s", sample.name);
            assert_estimate_is_true(filters[j]);
            const struct filter_info info = filter_describe(filters[j]);
            cr_assert_null(filter_spec_problem(&info.spec));
            cr_assert_eq(info.layers, sample.n_chunks - 1);
            filter_release(filters[j]);
        }
        buffer_fini(&file);
        buffer_fini(&sample.file);
    }
}

Test(redisbloom, ten_times_as_many_adds_and_then_deletes_lose_nothing)
{
    for (size_t i = 0; i < N_REDISBLOOM_SAMPLES; i++) {
        struct redisbloom_sample sample = redisbloom_sample(i);
        struct filter *const filter = load(&sample);
        const uint64_t first = sample.first_member, end = 11 * sample.end_member;
        run(filter, OP_ADD, "member", sample.end_member, end, NULL);
        if (i == BF_FIXED) {
            cr_assert_eq(filter_describe(filter).items, 1000);
            cr_assert(holds_all(filter, "member", first, 1000));
        } else {
            cr_assert(holds_all(filter, "member", first, end), "%s", sample.name);
        }
        assert_estimate_is_true(filter);
        if (sample.family == FAMILY_CUCKOO) {
            cr_assert_lt(filter_describe(filter).as.cuckoo.overflow_items, end / 100);
            cr_assert_eq(run(filter, OP_DELETE, "member", 1000, end / 2, NULL), end / 2 - 1000);
            compact_fully(filter, NULL);
            cr_assert(holds_all(filter, "member", first, 1000));
            cr_assert(holds_all(filter, "member", end / 2, end));
        }
        filter_release(filter);
        buffer_fini(&sample.file);
    }
}

Test(redisbloom, repeats_do_not_grow_a_cuckoo_filter)
{
    struct redisbloom_sample sample = redisbloom_sample(CF_GROWN);
    struct filter *const filter = load(&sample);
    const uint64_t hash = 12345, n_before = filter_count(filter, &hash);
    for (unsigned i = 0; i < 100000; i++)
        write_one(filter, OP_ADD, hash);
    cr_assert_eq(write_one(filter, OP_ADD_NEW, hash), OUTCOME_NO);
    cr_assert_eq(filter_count(filter, &hash), n_before + 100000);
    cr_assert_eq(filter_describe(filter).layers, 3);
    filter_release(filter);
    buffer_fini(&sample.file);
}

/* A sink that writes to the filter whenever it runs. */
struct busy_sink {
    struct sink sink;
    struct filter *filter;
    struct effect_tape tape;
    struct buffer file;
    uint64_t next;
};

static void keep_busy(struct busy_sink *busy)
{
    run(busy->filter, OP_ADD, "new", busy->next, busy->next + 600, &busy->tape.log);
    run(busy->filter, OP_ADD, "again", 0, 3, &busy->tape.log);
    if (filter_supports(busy->filter, OP_DELETE))
        run(busy->filter, OP_DELETE, "new", busy->next, busy->next + 100, &busy->tape.log);
    busy->next += 600;
}

static enum status write_busily(struct sink *sink, const void *data, size_t size)
{
    struct busy_sink *const busy = CONTAINER_OF(sink, struct busy_sink, sink);
    buffer_append(&busy->file, data, size);
    keep_busy(busy);
    return STATUS_OK;
}

Test(redisbloom, a_file_written_amid_writes_replays_to_the_same_bytes)
{
    for (size_t i = 0; i < N_REDISBLOOM_SAMPLES; i++) {
        struct redisbloom_sample sample = redisbloom_sample(i);
        struct busy_sink busy = {
            .sink = {write_busily}, .filter = load(&sample), .tape = effect_tape_empty()};
        cr_assert_eq(filter_file_write(busy.filter, 0, &busy.sink), STATUS_OK);
        struct filter *const recovered = must_decode(buffer_bytes(&busy.file));
        effect_tape_replay(&busy.tape, recovered);
        cr_assert(same_bytes(recovered, busy.filter), "%s", sample.name);

        const uint64_t words[] = {1, 2};
        const struct effect after_a_gap = {OP_ADD, 1000000, words, 2};
        cr_assert_eq(filter_replay(recovered, &after_a_gap), STATUS_CORRUPT);
        filter_release(recovered);
        filter_release(busy.filter);
        effect_tape_fini(&busy.tape);
        buffer_fini(&busy.file);
        buffer_fini(&sample.file);
    }
}

Test(redisbloom, a_short_inconsistent_or_unaffordable_dump_leaves_nothing)
{
    static const char zeros[8192];
    for (size_t i = 0; i < N_REDISBLOOM_SAMPLES; i++) {
        struct redisbloom_sample sample = redisbloom_sample(i);
        const struct bytes data = sample.data, header = sample.chunks[0].data;
        struct budget budget = {.limit = MIB};
        struct filter *filter = NULL;
        cr_assert_eq(try_load(&sample, (struct bytes){data.data, data.size - 1}, &budget, &filter),
                     STATUS_TRUNCATED);
        cr_assert_eq(try_load(&sample, (struct bytes){data.data, data.size + 1}, &budget, &filter),
                     STATUS_CORRUPT);
        cr_assert_eq(try_load(&sample, (struct bytes){zeros, data.size}, &budget, &filter),
                     STATUS_CORRUPT);
        for (budget.limit = 0; budget.limit <= data.size; budget.limit += 100)
            cr_assert_eq(try_load(&sample, data, &budget, &filter), STATUS_NOMEM);
        cr_assert(filter == NULL && budget.used == 0);

        uint64_t size = 0, n_accepted = 0;
        for (size_t n = 0; n < header.size; n++)
            n_accepted +=
                !redisbloom_header_problem(sample.family, (struct bytes){header.data, n}, &size);
        cr_assert_eq(n_accepted, 0);
        cr_assert_not_null(
            redisbloom_header_problem(FAMILY_BLOOM + FAMILY_CUCKOO - sample.family, header, &size));
        cr_assert_null(redisbloom_header_problem(sample.family, header, &size));
        cr_assert_eq(size, data.size);
        buffer_fini(&sample.file);
    }
}

Test(redisbloom, unsupported_options_are_named)
{
    static const struct {
        size_t offset;
        char value;
        const char *phrase;
    } cases[] = {{12, 1, "32-bit hash"}, {12, 4, "rounded"},  {12, 7, "not known"},
                 {72, 9, "rounded"},     {12, 13, "a fixed"}, {0, 0, "number of items"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct redisbloom_sample sample = redisbloom_sample(BF_GROWN);
        sample.file.data[3 + cases[i].offset] = cases[i].value;
        uint64_t size = 0;
        const char *const problem =
            redisbloom_header_problem(FAMILY_BLOOM, sample.chunks[0].data, &size);
        cr_assert(problem != NULL && strstr(problem, cases[i].phrase) != NULL, "case %zu", i);
        buffer_fini(&sample.file);
    }
}

Test(redisbloom, the_longer_cuckoo_header_of_old_versions_is_named)
{
    static const char header[46] = {[8] = 2, [24] = 1, [32] = 2, [34] = 20, [36] = 2};
    uint64_t size = 0;
    const char *const problem =
        redisbloom_header_problem(FAMILY_CUCKOO, (struct bytes){header, sizeof header}, &size);
    cr_assert(problem != NULL && strstr(problem, "RedisBloom 2.2.0 to 2.2.10") != NULL);
}

Test(redisbloom, a_damaged_file_is_refused_or_harmless)
{
    /* Empty: two buckets of two, growing twofold. */
    static const char header[38] = {[8] = 2, [24] = 1, [32] = 2, [34] = 20, [36] = 2};
    const struct redisbloom_sample tiny = {
        .family = FAMILY_CUCKOO, .chunks[0].data = {header, sizeof header}, .data = {header, 4}};
    struct redisbloom_sample fixed = redisbloom_sample(BF_FIXED);
    struct filter *const filters[] = {load(&tiny), load(&fixed)};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        for (uint64_t end = 20; end > 0; end /= 2)
            run(filters[i], OP_ADD, "new", 0, end, NULL);
        assert_file_withstands_damage(filters[i]);
        filter_release(filters[i]);
    }
    buffer_fini(&fixed.file);
}
