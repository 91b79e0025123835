/* What the filters' race programs share. They link no test support, which needs Criterion. */
#ifndef TESTS_RACE_RACE_H
#define TESTS_RACE_RACE_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/buffer.h"
#include "lib/filter_file.h"
#include "tests/support/random.h"

struct race_journal {
    struct effect_log log;
    pthread_mutex_t mutex;
    struct buffer effects; /* For each: its op, sequence, number of words, and words. */
};

#define RACE_JOURNAL_EMPTY                                                                         \
    {                                                                                              \
        .log = {journal_effect}, .mutex = PTHREAD_MUTEX_INITIALIZER                                \
    }

static inline void require(bool condition, const char *failure)
{
    if (!condition) {
        fprintf(stderr, "%s\n", failure);
        abort();
    }
}

static inline void journal_effect(struct effect_log *log, const struct effect *effect)
{
    struct race_journal *const journal = CONTAINER_OF(log, struct race_journal, log);
    const uint64_t head[] = {effect->op, effect->sequence, effect->n_words};
    pthread_mutex_lock(&journal->mutex);
    buffer_append(&journal->effects, head, sizeof head);
    buffer_append(&journal->effects, effect->words, effect->n_words * sizeof(uint64_t));
    pthread_mutex_unlock(&journal->mutex);
}

static inline void require_members(const struct filter *filter, uint64_t n_members, uint64_t *seed)
{
    uint64_t hashes[32];
    uint8_t answers[COUNT_OF(hashes)];
    for (size_t i = 0; i < COUNT_OF(hashes); i++)
        hashes[i] = test_hash(random_below(seed, n_members));
    filter_prefetch(filter, hashes, COUNT_OF(hashes));
    filter_check(filter, hashes, COUNT_OF(hashes), answers);
    require(n_members == 0 || memchr(answers, 0, sizeof answers) == NULL, "a member was missed");
}

static inline struct buffer encode(struct filter *filter, uint64_t mark)
{
    struct buffer file = {0};
    struct buffer_sink sink = buffer_sink_of(&file);
    require(filter_file_write(filter, mark, &sink.sink) == STATUS_OK, "encoding failed");
    return file;
}

static inline struct filter *decode(struct buffer file)
{
    struct memory_source memory = memory_source_of(buffer_bytes(&file));
    struct filter *filter = NULL;
    require(filter_file_read(&memory.source, NULL, &filter) == STATUS_OK, "decoding failed");
    buffer_fini(&file);
    return filter;
}

static inline void require_exact_replay(const struct race_journal *journal, struct filter *filter,
                                        struct filter *copy)
{
    const uint64_t *const words = (const void *)journal->effects.data;
    for (size_t i = 0; i < journal->effects.size / sizeof *words; i += 3 + words[i + 2]) {
        const struct effect effect = {(enum filter_op)words[i], words[i + 1], &words[i + 3],
                                      words[i + 2]};
        require(filter_replay(copy, &effect) == STATUS_OK, "replay failed");
    }
    struct buffer original = encode(filter, filter_mark(filter));
    struct buffer replayed = encode(copy, filter_mark(copy));
    require(bytes_equal(buffer_bytes(&original), buffer_bytes(&replayed)), "the replay differs");
    buffer_fini(&original);
    buffer_fini(&replayed);
}

#endif
