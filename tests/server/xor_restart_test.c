/* What becomes of loads, overlays and kept hashes when the server dies. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

#include "tests/support/random.h"
#include "tests/support/suite.h"
#include "tests/support/xors.h"

SUITE(xor_restart);

enum { N_ITEMS = 60000, N_SAMPLES = 1000 };

static uint64_t count_samples(redisContext *client, const char *prefix)
{
    return ask_range(client, "XF.MEXISTS k", prefix, N_ITEMS - N_SAMPLES, N_ITEMS);
}

/* Adds until the filter is ready or `limit` is reached, and returns how many were added. */
static uint64_t add_while_building(redisContext *client, uint64_t limit)
{
    uint64_t n_added = 0;
    do
        ask_integer(client, "XF.ADD k added%" PRIu64, n_added++);
    while (n_added < limit && !xor_is_ready(client, "k"));
    return n_added;
}

Test(xor_restart, a_kill_at_any_point_of_a_load_leaves_one_whole_set_and_every_add)
{
    static const char *const sets[] = {"a", "b"};
    write_list("a", "a", N_ITEMS);
    write_list("b", "b", N_ITEMS);
    const char *const *const flags = STRINGS("--import-dir", scratch_dir());
    struct test_server server = server_start(flags);
    EXPECT(server.client, "XF.LOAD k BITS 32 ASYNC FILE a", "+OK");
    const uint64_t adds_per_load = add_while_building(server.client, UINT64_MAX);
    uint64_t random = 1;
    bool holds_b = false;
    for (uint64_t round = 0; round < soak_or(100, 8); round++) {
        const bool is_rebuild = round % 4 == 3;
        EXPECT(server.client,
               is_rebuild ? "XF.REBUILD k ASYNC"
                          : scratch_text("XF.LOAD k ASYNC FILE %s", sets[!holds_b]),
               "+OK");
        const uint64_t n_added =
            add_while_building(server.client, random_below(&random, adds_per_load * 3 / 2 + 1));
        server_kill(&server);

        server_restart(&server, flags);
        redisContext *const client = server.client;
        EVENTUALLY(xor_is_ready(client, "k")); /* A rebuild may have begun by itself. */
        holds_b = ask_integer(client, "XF.EXISTS k b0") == 1;
        cr_assert_eq(count_samples(client, sets[holds_b]), N_SAMPLES);
        cr_assert_eq(count_samples(client, sets[!holds_b]), 0);
        cr_assert_eq(ask_range(client, "XF.MDEL k", "added", 0, n_added), n_added);
    }
    cr_assert_geq(ask_integer(server.client, "XF.REBUILD k"), N_ITEMS);
    cr_assert_eq(ask_range(server.client, "XF.MEXISTS k", sets[holds_b], 0, N_ITEMS), N_ITEMS);
    server_stop(&server);
}

Test(xor_restart, kept_hashes_outlive_the_server_and_uploads_do_not)
{
    write_list("a", "a", N_ITEMS);
    struct test_server server = server_start(STRINGS("--import-dir", scratch_dir()));
    EXPECT(server.client, "XF.LOAD k BITS 32 FILE a", "60000");
    EXPECT(server.client, "XF.LOAD small ITEMS a", "1");
    EXPECT(server.client, "XF.LOAD cleared ITEMS a", "1");
    EXPECT(server.client, "FILTER.CLEAR cleared", "+OK");
    EXPECT(server.client, "XF.BEGIN k u", "+OK");
    EXPECT(server.client, "XF.BEGIN first u", "+OK");
    for (unsigned round = 0; round < 2; round++) {
        ask_integer(server.client, "XF.ADD k added%u", round);
        if (round == 1)
            EXPECT(server.client, "SAVE", "+OK");
        server_kill(&server);
        server_restart(&server, NULL);
        cr_assert(xor_is_ready(server.client, "k"));
        EXPECT(server.client, "XF.INFO first", "-NOFILTER ...");
        EXPECT(server.client, "XF.APPEND k u a", "-ERR no upload...");
        cr_assert_eq(ask_integer(server.client, "XF.REBUILD k"), N_ITEMS + 1 + round);
        cr_assert_eq(count_samples(server.client, "a"), N_SAMPLES);
        EXPECT(server.client, "XF.REBUILD small", "1");
    }
    EXPECT(server.client, "XF.REBUILD cleared", "0");
    server_stop(&server);
}

static void damage_kept_hashes(const char *dir)
{
    glob_t files;
    cr_assert_eq(glob(scratch_text("%s/hashes-*", dir), 0, NULL, &files), 0);
    cr_assert_eq(files.gl_pathc, 1);
    const int fd = open(files.gl_pathv[0], O_RDWR | O_CLOEXEC);
    unsigned char byte = 0;
    cr_assert_eq(pread(fd, &byte, 1, 1000), 1);
    byte ^= 1;
    cr_assert_eq(pwrite(fd, &byte, 1, 1000), 1);
    close(fd);
    globfree(&files);
}

Test(xor_restart, damaged_kept_hashes_fail_the_rebuild_and_lose_no_item)
{
    write_list("a", "a", N_ITEMS);
    struct test_server server = server_start(STRINGS("--import-dir", scratch_dir()));
    EXPECT(server.client, "XF.LOAD k FILE a", "60000");
    server_stop(&server);
    server_restart(&server, NULL);
    damage_kept_hashes(server.dir);
    EXPECT(server.client, "XF.REBUILD k", "-ERR the filter's kept hashes are damaged...");
    cr_assert_eq(ask_range(server.client, "XF.MEXISTS k", "a", 0, N_ITEMS), N_ITEMS);
    server_stop(&server);
}
