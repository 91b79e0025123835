/* Dumps that RedisBloom made, loaded as its clients would load them. */
#include "tests/support/dumps.h"
#include "tests/support/suite.h"

SUITE(redisbloom_load);

static void for_each_sample(redisContext *client,
                            void (*visit)(redisContext *, const struct redisbloom_sample *))
{
    for (size_t i = 0; i < N_REDISBLOOM_SAMPLES; i++) {
        struct redisbloom_sample sample = redisbloom_sample(i);
        visit(client, &sample);
        buffer_fini(&sample.file);
    }
}

static void expect_exact(redisContext *client, const struct redisbloom_sample *sample)
{
    expect_sample(client, sample->name, sample);
}

static void load(redisContext *client, const struct redisbloom_sample *sample)
{
    const struct chunks chunks = chunks_of_sample(sample);
    load_dump(client, prefix_of_sample(sample), sample->name, &chunks);
}

static void expect_honest_estimate(redisContext *client, const struct redisbloom_sample *sample)
{
    enum { N_PROBES = 20000 };
    const char *const check = scratch_text("%s.MEXISTS %s", prefix_of_sample(sample), sample->name);
    const double seen = (double)ask_range(client, check, "probe:", 0, N_PROBES);
    const double foretold = filter_number(client, sample->name, "estimated_error_rate") * N_PROBES;
    cr_assert_float_eq(seen, foretold, 0.25 * foretold + 15, "%s", sample->name);
}

Test(redisbloom_load, samples_give_exactly_their_answers_also_after_restarts)
{
    struct test_server server = server_start(NULL);
    for_each_sample(server.client, load);
    for_each_sample(server.client, expect_exact);
    for_each_sample(server.client, expect_honest_estimate);
    server_kill(&server);
    server_restart(&server, NULL);
    for_each_sample(server.client, expect_exact);
    EXPECT(server.client, "SAVE", "+OK");
    server_stop(&server);
    server_restart(&server, NULL);
    for_each_sample(server.client, expect_exact);
    server_stop(&server);
}

static bool is_fixed(redisContext *client, const struct redisbloom_sample *sample)
{
    const char *const info = ask(client, "%s.INFO %s", prefix_of_sample(sample), sample->name);
    return text_matches(info, "...Expansion rate, nil...") ||
           text_matches(info, "...Expansion rate, 0...");
}

static uint64_t n_further(redisContext *client, const struct redisbloom_sample *sample)
{
    return is_fixed(client, sample) ? 0 : 10 * (sample->end_member - sample->first_member);
}

/* A Cuckoo filter also gives up its first ten members. */
static void grow(redisContext *client, const struct redisbloom_sample *sample)
{
    const char *const key = sample->name;
    const uint64_t first = sample->first_member;
    const bool is_bloom = sample->family == FAMILY_BLOOM;
    ask_range(client, scratch_text(is_bloom ? "BF.MADD %s" : "CF.INSERT %s ITEMS", key), "more:", 0,
              n_further(client, sample));
    if (!is_bloom)
        cr_assert_eq(
            ask_range(client, scratch_text("CF.MDEL %s", key), "member:", first, first + 10), 10);
}

static void expect_grown(redisContext *client, const struct redisbloom_sample *sample)
{
    const char *const check = scratch_text("%s.MEXISTS %s", prefix_of_sample(sample), sample->name);
    const uint64_t first = sample->first_member + (sample->family == FAMILY_CUCKOO ? 10 : 0);
    const uint64_t n_more = n_further(client, sample);
    cr_assert_eq(ask_range(client, check, "member:", first, sample->end_member),
                 sample->end_member - first, "%s", sample->name);
    cr_assert_eq(ask_range(client, check, "more:", 0, n_more), n_more, "%s", sample->name);
    cr_assert(n_more == 0 || filter_number(client, sample->name, "layers") > 1);
}

Test(redisbloom_load, samples_keep_everything_through_ten_times_the_adds_and_a_kill)
{
    struct test_server server = server_start(NULL);
    for_each_sample(server.client, load);
    for_each_sample(server.client, grow);
    for_each_sample(server.client, expect_grown);
    server_kill(&server);
    server_restart(&server, NULL);
    for_each_sample(server.client, expect_grown);
    server_stop(&server);
}

static void expect_refused(redisContext *client, const char *prefix, const struct chunks *chunks,
                           const char *cause)
{
    const char *reply = "+OK";
    for (size_t i = 0; i < chunks->count && reply[0] == '+'; i++)
        reply = load_chunk(client, prefix, "broken", chunks->at[i]);
    EXPECT_TEXT(reply, scratch_text("-...%s...", cause));
    EXPECT(client, "FILTER.INFO broken", "-NOFILTER ...");
}

static void break_in_every_way(redisContext *client, const struct redisbloom_sample *sample)
{
    const char *const prefix = prefix_of_sample(sample);
    const struct test_chunk header = chunks_of_sample(sample).at[0];
    const struct bytes data = sample->data;
    const size_t half = data.size / 2;
    const struct test_chunk whole = {1 + data.size, data};
    const struct test_chunk front = {1 + half, {data.data, half}};
    const struct test_chunk back = {1 + data.size, {data.data + half, data.size - half}};
    struct buffer blank = {0};
    for (size_t i = 0; i <= data.size; i++)
        buffer_append(&blank, "", 1);

    const struct {
        struct chunks chunks;
        const char *cause;
    } cases[] = {
        {{{whole}, 1}, "not found"},
        {{{{1, {header.data.data, header.data.size - 1}}}, 1}, "the header is not"},
        {{{header, back, front}, 3}, "out of order"},
        {{{header, front, front}, 3}, "out of order"},
        {{{header, front, {0, bytes_of("")}}, 3}, "out of order"},
        {{{header, {whole.iterator, {data.data, data.size - 1}}}, 2}, "not of the size"},
        {{{header, {whole.iterator + 1, {blank.data, data.size + 1}}}, 2}, "more data"},
        {{{header, {whole.iterator, {blank.data, data.size}}}, 2}, "damaged"},
        {{{{1, with_flipped_bit(header.data, 0)}, whole}, 2}, "bad data"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refused(client, prefix, &cases[i].chunks, cases[i].cause);
    expect_refused(client, prefix[0] == 'B' ? "CF" : "BF", &(struct chunks){{header}, 1},
                   "the header is not");
    expect_refused(client, "FILTER", &(struct chunks){{header}, 1}, "BF.LOADCHUNK or CF.LOADCHUNK");
    buffer_fini(&blank);

    /* A dump that merely stops is no filter, and no "no" either. */
    load_dump(client, prefix, "broken", &(struct chunks){{header, front}, 2});
    EXPECT_TEXT(ask(client, "%s.EXISTS broken member:1", prefix), "-LOADING ...");
    EXPECT(client, "EXISTS broken", "0");
    EXPECT_TEXT(load_chunk(client, prefix, "broken", back), "+OK");
    expect_sample(client, "broken", sample);
    EXPECT(client, "DEL broken", "1");
}

Test(redisbloom_load, a_truncated_reordered_or_inconsistent_dump_leaves_no_filter)
{
    struct test_server server = server_start(NULL);
    for_each_sample(server.client, break_in_every_way);
    server_stop(&server);
}
