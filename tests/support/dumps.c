#include "tests/support/dumps.h"

#include <inttypes.h>
#include <stdlib.h>

struct keepsake {
    struct keepsake *next;
    char data[];
};

static struct keepsake *keepsakes;

__attribute__((destructor)) static void free_keepsakes(void)
{
    for (struct keepsake *next; keepsakes != NULL; keepsakes = next) {
        next = keepsakes->next;
        free(keepsakes);
    }
}

static char *keep(const char *data, size_t size)
{
    struct keepsake *const keepsake = malloc(sizeof *keepsake + size);
    if (keepsake == NULL)
        abort();
    keepsake->next = keepsakes;
    keepsakes = keepsake;
    return memcpy(keepsake->data, data, size);
}

/* A `type` of 0 takes a status or an error. */
static redisReply *require(redisReply *reply, int type)
{
    if (reply == NULL || (type != 0 ? reply->type != type : reply->str == NULL)) {
        cr_assert_fail("unexpected reply: %s", reply != NULL && reply->str ? reply->str : "");
        abort();
    }
    return reply;
}

static const char *show_status(redisReply *reply)
{
    const char *const text =
        scratch_text("%c%s", require(reply, 0)->type == REDIS_REPLY_ERROR ? '-' : '+', reply->str);
    freeReplyObject(reply);
    return text;
}

bool scan_chunk(redisContext *client, const char *prefix, const char *key, struct chunks *chunks)
{
    const uint64_t last = chunks->count > 0 ? chunks->at[chunks->count - 1].iterator : 0;
    redisReply *const reply = require(
        redisCommand(client, "%s.SCANDUMP %s %" PRIu64, prefix, key, last), REDIS_REPLY_ARRAY);
    const uint64_t iterator = (uint64_t)reply->element[0]->integer;
    if (iterator != 0) {
        cr_assert(chunks->count < MAX_TEST_CHUNKS && iterator < (uint64_t)1 << 53);
        const redisReply *const data = reply->element[1];
        chunks->at[chunks->count++] =
            (struct test_chunk){iterator, {keep(data->str, data->len), data->len}};
    }
    freeReplyObject(reply);
    return iterator != 0;
}

struct chunks scan_dump(redisContext *client, const char *prefix, const char *key)
{
    struct chunks chunks = {0};
    while (scan_chunk(client, prefix, key, &chunks))
        continue;
    return chunks;
}

const char *load_chunk(redisContext *client, const char *prefix, const char *key,
                       struct test_chunk chunk)
{
    return show_status(redisCommand(client, "%s.LOADCHUNK %s %" PRIu64 " %b", prefix, key,
                                    chunk.iterator, chunk.data.data, chunk.data.size));
}

void load_dump(redisContext *client, const char *prefix, const char *key,
               const struct chunks *chunks)
{
    for (size_t i = 0; i < chunks->count; i++)
        EXPECT_TEXT(load_chunk(client, prefix, key, chunks->at[i]), "+OK");
}

struct chunks chunks_of_sample(const struct redisbloom_sample *sample)
{
    struct chunks chunks = {.count = sample->n_chunks};
    for (size_t i = 0; i < chunks.count; i++)
        chunks.at[i] = (struct test_chunk){sample->chunks[i].iterator, sample->chunks[i].data};
    return chunks;
}

const char *prefix_of_sample(const struct redisbloom_sample *sample)
{
    return sample->family == FAMILY_BLOOM ? "BF" : "CF";
}

void expect_sample(redisContext *client, const char *key, const struct redisbloom_sample *sample)
{
    const char *const check = scratch_text("%s.MEXISTS %s", prefix_of_sample(sample), key);
    cr_assert_eq(ask_range(client, check, "member:", sample->first_member, sample->end_member),
                 sample->end_member - sample->first_member, "%s lost members", sample->name);

    /* The listed ones are all among the false positives, and there are no more than those. */
    uint64_t n_listed = 0, n_found = 0;
    for (uint64_t i = 0; i < SAMPLE_STRANGERS; i++) {
        n_listed += sample->false_positive[i];
        n_found += sample->false_positive[i] ? ask_range(client, check, "stranger:", i, i + 1) : 0;
    }
    cr_assert_eq(n_found, n_listed, "%s", sample->name);
    cr_assert_eq(ask_range(client, check, "stranger:", 0, SAMPLE_STRANGERS), n_listed, "%s",
                 sample->name);
}

struct bytes dump_of(redisContext *client, const char *key)
{
    redisReply *const reply = require(redisCommand(client, "DUMP %s", key), REDIS_REPLY_STRING);
    const struct bytes payload = {keep(reply->str, reply->len), reply->len};
    freeReplyObject(reply);
    return payload;
}

const char *restore_from(redisContext *client, const char *key, const char *ttl,
                         struct bytes payload, const char *options)
{
    return show_status(redisCommand(client, scratch_text("RESTORE %s %s %%b %s", key, ttl, options),
                                    payload.data, payload.size));
}

struct bytes with_flipped_bit(struct bytes bytes, size_t offset)
{
    char *const copy = keep(bytes.data, bytes.size);
    copy[offset] ^= 4;
    return (struct bytes){copy, bytes.size};
}

void expect_text(const char *text, const char *pattern, const char *file, int line)
{
    if (!text_matches(text, pattern))
        cr_assert_fail("%s:%d:\n  wanted %s\n  got    %.2000s", file, line, pattern, text);
}
