/* Filters in transit, as a client of the server handles them. Replies are shown as by `ask`, and
 * anything unforeseen fails the test. */
#ifndef TESTS_SUPPORT_DUMPS_H
#define TESTS_SUPPORT_DUMPS_H

#include "tests/support/redisbloom_samples.h"
#include "tests/support/server.h"

enum { MAX_TEST_CHUNKS = 16 };

/* What SCANDUMP has given so far. It starts zeroed, and its bytes last until the test ends. */
struct chunks {
    struct test_chunk {
        uint64_t iterator;
        struct bytes data;
    } at[MAX_TEST_CHUNKS];
    size_t count;
};

/* `prefix` is BF, CF or FILTER. scan_chunk returns false at the end of the dump. */
bool scan_chunk(redisContext *client, const char *prefix, const char *key, struct chunks *chunks);
struct chunks scan_dump(redisContext *client, const char *prefix, const char *key);

const char *load_chunk(redisContext *client, const char *prefix, const char *key,
                       struct test_chunk chunk);
void load_dump(redisContext *client, const char *prefix, const char *key,
               const struct chunks *chunks);

struct chunks chunks_of_sample(const struct redisbloom_sample *sample);
const char *prefix_of_sample(const struct redisbloom_sample *sample);

/* Requires `key` to hold the sample's members, and to have exactly its false positives. */
void expect_sample(redisContext *client, const char *key, const struct redisbloom_sample *sample);

/* DUMP's payload, until the test ends. */
struct bytes dump_of(redisContext *client, const char *key);

/* RESTORE key ttl payload options. */
const char *restore_from(redisContext *client, const char *key, const char *ttl,
                         struct bytes payload, const char *options);

/* A copy with one bit flipped, until the test ends. */
struct bytes with_flipped_bit(struct bytes bytes, size_t offset);

#define EXPECT_TEXT(text, pattern) expect_text((text), (pattern), __FILE__, __LINE__)
void expect_text(const char *text, const char *pattern, const char *file, int line);

#endif
