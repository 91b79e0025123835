/* Random histories, held against an exact multiset, the journal and the file format. */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/cuckoo/spec.h"
#include "lib/filter_file.h"
#include "tests/support/cuckoos.h"
#include "tests/support/filters.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(cuckoo_model);

enum { N_KEYS = 6000 };

/* `filter` takes batches and is logged. `twin` takes the same items one at a time. */
struct history {
    struct filter *filter, *twin;
    struct effect_tape tape;
    uint32_t copies[N_KEYS];
    uint64_t random;
    uint64_t cursor;
    uint64_t n_wrong;
};

static struct history history_of(struct filter_spec spec, uint64_t seed)
{
    return (struct history){.filter = must_create(spec),
                            .twin = must_create(spec),
                            .tape = effect_tape_empty(),
                            .random = seed};
}

static void history_fini(struct history *history)
{
    filter_release(history->filter);
    filter_release(history->twin);
    effect_tape_fini(&history->tape);
}

static void write_batch(struct history *history, enum filter_op op)
{
    uint64_t keys[FILTER_BATCH], hashes[FILTER_BATCH] = {0};
    size_t n = 0;
    for (uint64_t tries = 1 + random_below(&history->random, FILTER_BATCH); tries > 0; tries--) {
        keys[n] = random_below(&history->random, tries % 16 == 0 ? 8 : N_KEYS);
        for (unsigned i = 0; op == OP_DELETE && i < 20 && history->copies[keys[n]] == 0; i++)
            keys[n] = random_below(&history->random, N_KEYS);
        if (op == OP_DELETE && history->copies[keys[n]] == 0)
            continue;
        history->copies[keys[n]] -= op == OP_DELETE;
        hashes[n] = test_hash(keys[n]);
        n++;
    }
    uint8_t outcomes[FILTER_BATCH];
    filter_write(history->filter, op, hashes, n, outcomes, &history->tape.log);
    for (size_t i = 0; i < n; i++) {
        history->n_wrong += outcomes[i] != write_one(history->twin, op, hashes[i]);
        if (op == OP_DELETE)
            history->n_wrong += outcomes[i] != OUTCOME_YES;
        else
            history->copies[keys[i]] += outcomes[i] == OUTCOME_YES;
    }
}

/* Writes come between the steps of a compaction, as they do in a server. */
static void compact_a_little(struct history *history)
{
    for (unsigned i = 0; i < 5; i++) {
        const uint64_t cursor = history->cursor;
        uint64_t twin_cursor = 0;
        history->n_wrong += filter_maintain(history->filter, OP_COMPACT, &cursor, 1,
                                            &history->cursor, &history->tape.log) != STATUS_OK ||
                            filter_maintain(history->twin, OP_COMPACT, &cursor, 1, &twin_cursor,
                                            NULL) != STATUS_OK ||
                            twin_cursor != history->cursor;
    }
}

static void advance(struct history *history, unsigned n_steps, unsigned percent_adds)
{
    for (unsigned step = 0; step < n_steps; step++) {
        if (random_below(&history->random, 100) >= percent_adds)
            write_batch(history, OP_DELETE);
        else
            write_batch(history, step % 4 == 0 ? OP_ADD_NEW : OP_ADD);
        if (step % 5 == 0)
            compact_a_little(history);
    }
}

static void assert_matches_model(struct history *history)
{
    uint64_t n_items = 0;
    for (uint64_t key = 0; key < N_KEYS; key++) {
        const uint64_t hash = test_hash(key);
        if (history->copies[key] > 0)
            history->n_wrong += !holds(history->filter, hash) ||
                                filter_count(history->filter, &hash) < history->copies[key];
        n_items += history->copies[key];
    }
    const struct filter_info info = filter_describe(history->filter);
    cr_assert(history->n_wrong == 0 && info.items == n_items &&
                  same_bytes(history->filter, history->twin),
              "wrong at error rate %g, bucket size %" PRIu64, info.spec.error_rate,
              info.spec.parameters[CUCKOO_BUCKET_SIZE]);
}

/* Replays all that was ever logged on top of a file. */
static void assert_recovers(const struct history *history, const struct buffer *file)
{
    struct filter *const recovered = must_decode(buffer_bytes(file));
    effect_tape_replay(&history->tape, recovered);
    cr_assert(same_bytes(recovered, history->filter));
    filter_release(recovered);
}

static void run_history(struct filter_spec spec, uint64_t seed)
{
    struct history history = history_of(spec, seed);
    struct buffer empty = must_encode(history.filter);
    advance(&history, 50, 90);
    assert_matches_model(&history);

    struct buffer midway = must_encode(history.twin);
    filter_release(history.twin);
    history.twin = must_decode(buffer_bytes(&midway));
    advance(&history, 30, 15);
    assert_matches_model(&history);
    advance(&history, 20, 60);
    assert_matches_model(&history);

    assert_recovers(&history, &empty);
    assert_recovers(&history, &midway);
    buffer_fini(&empty);
    buffer_fini(&midway);
    history_fini(&history);
}

Test(cuckoo_model, nothing_is_lost_at_any_fingerprint_width)
{
    uint64_t widths = 0;
    for (int exponent = 0; exponent <= 57; exponent++) {
        const struct filter_spec spec =
            cuckoo_spec(exponent > 50 ? 1 : 30, 0.1 * ldexp(1, -exponent));
        struct filter *const filter = must_create(spec);
        widths |= (uint64_t)1 << (filter_describe(filter).as.cuckoo.fingerprint_bits - 1);
        filter_release(filter);
        run_history(spec, (uint64_t)exponent);
    }
    cr_assert_eq(widths, UINT64_MAX << 6, "widths 7 to 64 are all tried");
}

Test(cuckoo_model, nothing_is_lost_at_any_shape)
{
    static const uint32_t bucket_sizes[] = {1, 2, 3, 4, 7, 16, 255};
    static const uint32_t expansions[] = {0, 1, 2, 5};
    uint64_t random = 1;
    for (size_t i = 0; i < (getenv("TEST_SOAK") != NULL ? 2000 : 28); i++) {
        struct filter_spec spec = cuckoo_spec(1 + random_below(&random, 2000), i % 3 ? 0.5 : 1e-3);
        spec.parameters[CUCKOO_BUCKET_SIZE] = bucket_sizes[i % COUNT_OF(bucket_sizes)];
        spec.expansion = expansions[i % COUNT_OF(expansions)];
        spec.parameters[CUCKOO_MAX_ITERATIONS] = random_below(&random, 2) ? 2 : 100;
        run_history(spec, i);
    }
}

/* A sink that writes to the filter whenever it runs, which it could not if a lock were held. */
struct meddler {
    struct sink sink;
    struct history *history;
    struct buffer file;
};

static enum status meddle(struct sink *sink, const void *data, size_t size)
{
    struct meddler *const meddler = CONTAINER_OF(sink, struct meddler, sink);
    buffer_append(&meddler->file, data, size);
    advance(meddler->history, 4, meddler->file.size < 3000 ? 70 : 30);
    return STATUS_OK;
}

Test(cuckoo_model, a_file_written_amid_writes_replays_to_the_same_bytes)
{
    for (uint32_t expansion = 0; expansion <= 2; expansion++) {
        struct filter_spec spec = cuckoo_spec(1024, 0.01);
        spec.expansion = expansion;
        struct history history = history_of(spec, expansion);
        struct meddler meddler = {.sink = {meddle}, .history = &history};
        cr_assert_eq(filter_file_write(history.filter, 0, &meddler.sink), STATUS_OK);
        assert_matches_model(&history);
        assert_recovers(&history, &meddler.file);
        buffer_fini(&meddler.file);
        history_fini(&history);
    }
}

/* Empties the filter and frees its later layers, once the file is past the first shard's header. */
static enum status empty_out(struct sink *sink, const void *data, size_t size)
{
    struct meddler *const meddler = CONTAINER_OF(sink, struct meddler, sink);
    struct filter *const filter = meddler->history->filter;
    buffer_append(&meddler->file, data, size);
    if (meddler->file.size > 100 && filter_describe(filter).items > 0) {
        write_range(filter, OP_DELETE, 0, N_KEYS, NULL);
        compact_fully(filter, NULL);
    }
    return STATUS_OK;
}

Test(cuckoo_model, a_file_keeps_the_layers_that_are_freed_while_it_is_written)
{
    struct history history = history_of(cuckoo_spec(100, 0.01), 1);
    write_range(history.filter, OP_ADD, 0, N_KEYS, NULL);
    struct buffer before = must_encode(history.filter);
    struct meddler meddler = {.sink = {empty_out}, .history = &history};
    cr_assert_eq(filter_file_write(history.filter, 0, &meddler.sink), STATUS_OK);
    cr_assert_eq(filter_describe(history.filter).layers, 1);
    cr_assert(bytes_equal(buffer_bytes(&meddler.file), buffer_bytes(&before)));
    buffer_fini(&before);
    buffer_fini(&meddler.file);
    history_fini(&history);
}

Test(cuckoo_model, effects_that_cannot_follow_are_refused)
{
    struct filter *const filter = must_create(cuckoo_spec(1024, 0.01));
    const uint64_t words[] = {0, UINT64_MAX};
    const struct effect effects[] = {
        {OP_ADD, 1, words, 1},         /* A gap. */
        {OP_ADD, 0, words, 2},         /* Two shards. */
        {OP_DELETE, 0, words, 1},      /* Nothing to delete. */
        {OP_COMPACT, 0, words, 1},     /* Nothing to move. */
        {OP_COMPACT, 0, &words[1], 1}, /* No such shard. */
    };
    for (size_t i = 0; i < COUNT_OF(effects); i++)
        cr_assert_eq(filter_replay(filter, &effects[i]), STATUS_CORRUPT, "effect %zu", i);
    uint64_t next = 0;
    cr_assert_eq(filter_maintain(filter, OP_COMPACT, &words[1], 1, &next, NULL), STATUS_RANGE);
    cr_assert_eq(filter_describe(filter).items, 0);
    filter_release(filter);
}

Test(cuckoo_model, a_damaged_file_is_refused_or_harmless)
{
    struct filter *const filter = must_create(cuckoo_spec(10, 0.01));
    write_range(filter, OP_ADD, 0, 50, NULL);
    for (unsigned i = 0; i < 5; i++)
        write_range(filter, OP_ADD, 48, 50, NULL);
    cr_assert(filter_describe(filter).layers > 1 &&
              filter_describe(filter).as.cuckoo.overflow_items > 1);
    assert_file_withstands_damage(filter);
    filter_release(filter);
}
