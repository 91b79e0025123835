#include "tests/support/xors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { APPEND_ITEMS = 4000 };

const char *write_list(const char *name, const char *prefix, uint64_t n_items)
{
    const char *const path = scratch_path(name);
    FILE *const file = fopen(path, "we");
    cr_assert_not_null(file);
    for (uint64_t i = 0; i < n_items; i++)
        fprintf(file, "%s%" PRIu64 "\n", prefix, i);
    cr_assert_eq(fclose(file), 0);
    return path;
}

uint64_t append_range(redisContext *client, const char *key, const char *name, const char *prefix,
                      uint64_t first, uint64_t end)
{
    static _Thread_local char items[APPEND_ITEMS][32];
    const char *argv[3 + APPEND_ITEMS] = {"XF.APPEND", key, name};
    long long n_received = 0;
    while (first < end) {
        int argc = 3;
        for (size_t i = 0; i < APPEND_ITEMS && first < end; i++) {
            snprintf(items[i], sizeof items[i], "%s%" PRIu64, prefix, first++);
            argv[argc++] = items[i];
        }
        redisReply *const reply = redisCommandArgv(client, argc, argv, NULL);
        if (reply == NULL || reply->type != REDIS_REPLY_INTEGER)
            cr_assert_fail("XF.APPEND: %s", reply != NULL ? reply->str : client->errstr);
        n_received = reply->integer;
        freeReplyObject(reply);
    }
    return (uint64_t)n_received;
}

bool xor_is_ready(redisContext *client, const char *key)
{
    return text_matches(ask(client, "XF.INFO %s", key), "...\"state\", \"ready\"...");
}

uint64_t soak_or(uint64_t soaking, uint64_t usual)
{
    return getenv("TEST_SOAK") != NULL ? soaking : usual;
}
