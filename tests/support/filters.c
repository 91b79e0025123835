#include "tests/support/filters.h"

#include <criterion/criterion.h>

#include "lib/filter_file.h"
#include "tests/support/random.h"

void require_ok(enum status status, const char *action)
{
    if (status != STATUS_OK)
        cr_assert_fail("%s: %s", action, status_text(status));
}

struct filter *must_create(struct filter_spec spec)
{
    struct filter *filter = NULL;
    require_ok(filter_create(&spec, NULL, &filter), "creating a filter");
    return filter;
}

bool holds(const struct filter *filter, uint64_t hash)
{
    uint8_t answer = 0;
    filter_check(filter, &hash, 1, &answer);
    return answer != 0;
}

enum outcome write_one(struct filter *filter, enum filter_op op, uint64_t hash)
{
    uint8_t outcome = 0;
    filter_write(filter, op, &hash, 1, &outcome, NULL);
    return outcome;
}

static size_t fill_batch(const struct filter *filter, uint64_t first, uint64_t end,
                         uint64_t hashes[static FILTER_BATCH])
{
    const size_t n = min_u64(end - first, FILTER_BATCH);
    for (size_t i = 0; i < n; i++)
        hashes[i] = test_hash(first + i);
    filter_prefetch(filter, hashes, n);
    return n;
}

static uint64_t count_yes(const uint8_t *outcomes, size_t n)
{
    uint64_t n_yes = 0;
    for (size_t i = 0; i < n; i++)
        n_yes += outcomes[i] == OUTCOME_YES;
    return n_yes;
}

uint64_t check_range(const struct filter *filter, uint64_t first, uint64_t end)
{
    uint64_t hashes[FILTER_BATCH];
    uint8_t answers[FILTER_BATCH];
    uint64_t n_yes = 0;
    for (; first < end; first += FILTER_BATCH) {
        const size_t n = fill_batch(filter, first, end, hashes);
        filter_check(filter, hashes, n, answers);
        n_yes += count_yes(answers, n);
    }
    return n_yes;
}

uint64_t write_range(struct filter *filter, enum filter_op op, uint64_t first, uint64_t end,
                     struct effect_log *log)
{
    uint64_t hashes[FILTER_BATCH];
    uint8_t outcomes[FILTER_BATCH];
    uint64_t n_yes = 0;
    for (; first < end; first += FILTER_BATCH) {
        const size_t n = fill_batch(filter, first, end, hashes);
        filter_write(filter, op, hashes, n, outcomes, log);
        n_yes += count_yes(outcomes, n);
    }
    return n_yes;
}

struct buffer must_encode(struct filter *filter)
{
    struct buffer file = {0};
    struct buffer_sink sink = buffer_sink_of(&file);
    require_ok(filter_file_write(filter, filter_mark(filter), &sink.sink), "encoding");
    return file;
}

struct filter *must_decode(struct bytes file)
{
    struct memory_source memory = memory_source_of(file);
    struct filter *filter = NULL;
    require_ok(filter_file_read(&memory.source, NULL, &filter), "decoding");
    cr_assert_eq(memory.source.remaining, 0, "bytes follow the filter");
    return filter;
}

bool same_bytes(struct filter *a, struct filter *b)
{
    struct buffer file_a = must_encode(a);
    struct buffer file_b = must_encode(b);
    const bool same = bytes_equal(buffer_bytes(&file_a), buffer_bytes(&file_b));
    buffer_fini(&file_a);
    buffer_fini(&file_b);
    return same;
}

static void record_effect(struct effect_log *log, const struct effect *effect)
{
    struct buffer *const effects = &CONTAINER_OF(log, struct effect_tape, log)->effects;
    const uint64_t head[] = {effect->op, effect->sequence, effect->n_words};
    buffer_append(effects, head, sizeof head);
    buffer_append(effects, effect->words, effect->n_words * sizeof(uint64_t));
}

struct effect_tape effect_tape_empty(void)
{
    return (struct effect_tape){.log = {record_effect}};
}

void effect_tape_replay(const struct effect_tape *tape, struct filter *filter)
{
    cr_assert_not(tape->effects.failed);
    const uint64_t *const words = (const void *)tape->effects.data;
    for (size_t i = 0; i < tape->effects.size / sizeof *words; i += 3 + words[i + 2]) {
        const struct effect effect = {(enum filter_op)words[i], words[i + 1], &words[i + 3],
                                      words[i + 2]};
        require_ok(filter_replay(filter, &effect), "replaying");
    }
}

void effect_tape_fini(struct effect_tape *tape)
{
    buffer_fini(&tape->effects);
}
