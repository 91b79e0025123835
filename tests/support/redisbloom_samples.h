/* Dumps taken from RedisBloom 8.8.0, with its answers.
 *
 * tests/data/redisbloom_dump/NAME is a byte for the family, two for the header's size, the header
 * and the data. tests/data/redisbloom/NAME.txt has the rest, as three lines of numbers. */
#ifndef TESTS_SUPPORT_REDISBLOOM_SAMPLES_H
#define TESTS_SUPPORT_REDISBLOOM_SAMPLES_H

#include "lib/buffer.h"
#include "lib/filter.h"

enum { N_REDISBLOOM_SAMPLES = 5, SAMPLE_STRANGERS = 5000, SAMPLE_MAX_CHUNKS = 8 };

struct redisbloom_sample {
    const char *name;
    enum filter_family family;
    struct {
        uint64_t iterator;
        struct bytes data;
    } chunks[SAMPLE_MAX_CHUNKS]; /* As SCANDUMP gave them; the first is the header. */
    size_t n_chunks;
    struct bytes data; /* The other chunks, end to end. */

    uint64_t first_member, end_member;     /* It holds member:N for this half-open range. */
    bool false_positive[SAMPLE_STRANGERS]; /* Whether it says "maybe" to stranger:N. */
    struct buffer file;                    /* Owns the bytes: the caller calls buffer_fini. */
};

/* Fails the test if the files cannot be read. */
struct redisbloom_sample redisbloom_sample(size_t index);

#endif
