/* Uploads, and how loads that are open together rank. */
#include <criterion/criterion.h>

#include "tests/support/suite.h"
#include "tests/support/xors.h"

SUITE(xor_upload);

#define NOT_OPEN "-ERR no upload \"u\" is open on this key..."

static struct test_server start_with_old_set(void)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "XF.LOAD k BITS 32 ITEMS old", "1");
    return server;
}

Test(xor_upload, writes_since_begin_survive_even_once_folded_in)
{
    struct test_server server = start_with_old_set();
    redisContext *const client = server.client;
    redisContext *const other = server_connect(&server);
    EXPECT(client, "XF.ADD k early", "1");
    EXPECT(client, "XF.BEGIN k u", "+OK");
    EXPECT(other, "XF.BEGIN k u", "-ERR upload \"u\" is already open...");
    EXPECT(client, "XF.APPEND k u a gone", "2");
    EXPECT(other, "XF.APPEND k u b a", "4");
    EXPECT(other, "XF.MADD k late old", "[1, 0]");
    EXPECT(other, "XF.DEL k gone", "0");
    EXPECT(other, "XF.REBUILD k", "3");
    EXPECT(other, "XF.MEXISTS k old early late a", "[1, 1, 1, 0]");
    cr_assert_eq(info_number(client, "uploads_open"), 1);

    EXPECT(other, "XF.LOAD k UPLOAD u 4", "3");
    EXPECT(client, "XF.MEXISTS k a b late old gone early", "[1, 1, 1, 1, 0, 0]");
    EXPECT(client, "XF.REBUILD k", "4");
    EXPECT(client, "XF.MEXISTS k a b late old gone early", "[1, 1, 1, 1, 0, 0]");
    EXPECT(client, "XF.APPEND k u c", NOT_OPEN);
    cr_assert_eq(info_number(client, "uploads_open"), 0);
    redisFree(other);
    server_stop(&server);
}

Test(xor_upload, since_lends_its_start_to_another_source)
{
    struct test_server server = start_with_old_set();
    redisContext *const client = server.client;
    EXPECT(client, "XF.BEGIN k u", "+OK");
    EXPECT(client, "XF.ADD k late", "1");
    EXPECT(client, "XF.LOAD k SINCE u ITEMS a", "1");
    EXPECT(client, "XF.MEXISTS k a late old", "[1, 1, 0]");

    EXPECT(client, "XF.BEGIN k u", "+OK");
    EXPECT(client, "XF.APPEND k u b", "1");
    EXPECT(client, "XF.LOAD k SINCE u EMPTY", "-ERR ...has received 1 items...say UPLOAD");
    server_stop(&server);
}

Test(xor_upload, a_wrong_count_is_refused_and_leaves_it_open)
{
    struct test_server server = start_with_old_set();
    redisContext *const client = server.client;
    EXPECT(client, "XF.BEGIN k u", "+OK");
    EXPECT(client, "XF.APPEND k u a b", "2");
    EXPECT(client, "XF.LOAD k UPLOAD u 3", "-ERR upload \"u\" has received 2 items, not 3...");
    EXPECT(client, "XF.MEXISTS k old a", "[1, 0]");
    EXPECT(client, "XF.APPEND k u c", "3");
    EXPECT(client, "XF.LOAD k ASYNC UPLOAD u 3", "+OK");
    EVENTUALLY(xor_is_ready(client, "k"));
    EXPECT(client, "XF.MEXISTS k old a", "[0, 1]");
    server_stop(&server);
}

Test(xor_upload, loads_rank_by_when_they_began)
{
    struct test_server server = start_with_old_set();
    redisContext *const client = server.client;
    EXPECT(client, "XF.BEGIN k u", "+OK");
    EXPECT(client, "XF.BEGIN k second", "+OK");
    EXPECT(client, "XF.ADD k between", "1");
    EXPECT(client, "XF.BEGIN k third", "+OK");
    EXPECT(client, "XF.ADD k late", "1");
    EXPECT(client, "XF.LOAD k SINCE second ITEMS b", "1");
    EXPECT(client, "XF.MEXISTS k b between late", "[1, 1, 1]");
    EXPECT(client, "XF.LOAD k SINCE u ITEMS a", NOT_OPEN);
    EXPECT(client, "XF.LOAD k SINCE third ITEMS c", "1");
    EXPECT(client, "XF.MEXISTS k b between late c", "[0, 0, 1, 1]");
    server_stop(&server);
}

Test(xor_upload, a_first_load_hides_the_key_but_records_adds)
{
    struct test_server server = server_start(NULL);
    redisContext *const client = server.client;
    EXPECT(client, "XF.BEGIN k u", "+OK");
    EXPECT(client, "XF.ADD k late", "1");
    EXPECT(client, "XF.EXISTS k late", "-NOFILTER ...");
    EXPECT(client, "EXISTS k", "0");
    EXPECT(client, "XF.INFO k", "...\"generation\", 0, \"state\", \"building\"...");
    EXPECT(client, "XF.LOAD k SINCE u ITEMS a", "1");
    EXPECT(client, "XF.MEXISTS k a late", "[1, 1]");

    EXPECT(client, "XF.BEGIN other u", "+OK");
    EXPECT(client, "XF.ABORT other u", "1");
    EXPECT(client, "XF.ABORT other u", "0");
    EXPECT(client, "BF.ADD other a", "1");
    server_stop(&server);
}

Test(xor_upload, whatever_removes_or_replaces_the_key_cancels_it)
{
    static const char *const commands[] = {"DEL k",          "RENAME k other",   "FLUSHALL",
                                           "FILTER.CLEAR k", "PEXPIREAT k 1000", "XF.ABORT k u",
                                           "XF.LOAD k EMPTY"};
    struct test_server server = server_start(NULL);
    redisContext *const client = server.client;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        EXPECT(client, "XF.LOAD k ITEMS old", "1");
        EXPECT(client, "XF.BEGIN k u", "+OK");
        EXPECT(client, "XF.APPEND k u a", "1");
        cr_assert_neq(ask(client, "%s", commands[i])[0], '-');
        EXPECT(client, "XF.APPEND k u b", NOT_OPEN);
        EXPECT(client, "XF.LOAD k UPLOAD u 1", NOT_OPEN);
    }
    EXPECT(client, "FLUSHALL", "+OK");
    EVENTUALLY(info_number(client, "uploads_open") == 0);
    EVENTUALLY(info_number(client, "used_memory") == 0);
    server_stop(&server);
}

Test(xor_upload, a_dead_loaders_upload_lapses_and_says_so)
{
    struct test_server server = start_with_old_set();
    redisContext *const client = server.client;
    redisContext *const loader = server_connect(&server);
    EXPECT(loader, "XF.BEGIN k u", "+OK");
    append_range(loader, "k", "u", "", 0, 5000);
    redisFree(loader);
    EXPECT(client, "CONFIG SET xf-upload-timeout 1", "+OK");
    EVENTUALLY(xor_is_ready(client, "k"));
    EXPECT(client, "XF.INFO k", "...\"last_error\", \"upload \"u\" lapsed...5000 items\"]");
    EXPECT(client, "XF.MEXISTS k old 0", "[1, 0]");
    cr_assert_eq(info_number(client, "builds_failed"), 1);
    server_stop(&server);
}

Test(xor_upload, limits_are_refused_by_name)
{
    struct test_server server = server_start(STRINGS("--dir", ""));
    redisContext *const client = server.client;
    EXPECT(client, scratch_text("XF.BEGIN k %0129d", 0), "-ERR ...at most 128 bytes long");
    unsigned n_begun = 0;
    for (unsigned i = 0; i < 16; i++)
        n_begun += ask(client, "XF.BEGIN k %0128u", i)[0] == '+';
    EXPECT(client, "XF.BEGIN k u", "-ERR at most 16 loads and uploads may be open on one key");
    for (unsigned i = 16; i < 1024; i++)
        n_begun += ask(client, "XF.BEGIN k%u u", i)[0] == '+';
    cr_assert_eq(n_begun, 1024);
    EXPECT(client, "XF.BEGIN other u", "-ERR at most 1024 uploads may be open");
    EXPECT(client, "XF.ABORT k16 u", "1");
    EXPECT(client, "XF.BEGIN other u", "+OK");
    server_stop(&server);
}

/* An XF.APPEND of the numbers below `n_items`, however many. Returns whether it was taken. */
static bool append_at_once(redisContext *client, unsigned n_items)
{
    struct buffer request = {0};
    buffer_printf(&request, "*%u\r\n$9\r\nXF.APPEND\r\n$1\r\nk\r\n$1\r\nu\r\n", 3 + n_items);
    for (unsigned i = 0; i < n_items; i++)
        buffer_printf(&request, "$6\r\n%06u\r\n", i);
    redisAppendFormattedCommand(client, request.data, request.size);
    buffer_fini(&request);
    void *answer = NULL;
    cr_assert_eq(redisGetReply(client, &answer), REDIS_OK);
    const redisReply *const reply = answer;
    const bool taken = reply->type == REDIS_REPLY_INTEGER;
    cr_assert(taken || text_matches(reply->str, "OOM ..."), "%s", reply->str);
    freeReplyObject(answer);
    return taken;
}

Test(xor_upload, a_refused_append_adds_nothing_or_ends_the_upload)
{
    struct test_server server = start_with_old_set();
    redisContext *const client = server.client;
    EXPECT(client, "XF.BEGIN k u", "+OK");
    cr_assert(append_at_once(client, 10000));
    ask(client, "CONFIG SET maxmemory %.0f", info_number(client, "used_memory") + 1000);
    cr_assert_not(append_at_once(client, 8000));
    EXPECT(client, "XF.LOAD k UPLOAD u 1", "-ERR upload \"u\" has received 10000 items...");

    ask(client, "CONFIG SET maxmemory %.0f", info_number(client, "used_memory") + 400000);
    cr_assert_not(append_at_once(client, 80000));
    EXPECT(client, "XF.APPEND k u a", NOT_OPEN);
    EVENTUALLY(xor_is_ready(client, "k"));
    EXPECT(client, "XF.INFO k", "...\"last_error\", \"not enough memory...");
    server_stop(&server);
}
