/* A directory with a file damaged or missing is never served, and the advice given works. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/hash.h"
#include "server/store/store.h"
#include "tests/server/store_support.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

SUITE(store_damage);

#define SAMPLE "tests/data/v1/directory"

static const char *const names[] = {"manifest", "snapshot-00000002", "journal-00000002",
                                    "filter-00000002", "hashes-00000001"};

static struct test_server prepare_sample(void)
{
    struct test_server server = server_prepare();
    copy_directory(SAMPLE, server.dir);
    return server;
}

static void expect_refusal(struct test_server *server, const char *name, const char *complaint)
{
    server_launch(server, NULL, NULL);
    cr_assert_eq(process_wait(server->pid), 1, "%s", name);
    const char *const text = scratch_text("%s %s", path_in(server->dir, name), complaint);
    cr_assert(server_logged(server, text), "the log lacks: %s", text);
    cr_assert_not(server_logged(server, "notice: ready"));
}

static void expect_command(const char *command, const char *dir, int status, const char *pattern)
{
    struct process_result result =
        process_run(STRINGS(built("tamis"), command, dir), NULL, NO_INPUT);
    const char *const text = status == 0 ? result.out.data : result.err.data;
    cr_assert(result.status == status && text_matches(text, pattern), "%s ended with %d: %s%s",
              command, result.status, result.out.data, result.err.data);
    process_result_fini(&result);
}

Test(store_damage, a_flipped_bit_anywhere_is_laid_to_its_file)
{
    const char *const dir = prepare_sample().dir;
    const unsigned n_flips = getenv("TEST_SOAK") != NULL ? 10000 : 100;
    FILE *const out = fopen("/dev/null", "we");
    struct error error;
    uint64_t random = 1;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *const path = path_in(dir, names[i]);
        const char *const expected = scratch_text("%s is damaged...", path);
        const uint64_t n_bits = 8 * holdings_of(dir, names[i]).bytes;
        for (unsigned n = 0; n < n_flips; n++) {
            const uint64_t bit = n < 2 ? n * (n_bits - 1) : random_below(&random, n_bits);
            flip_bit(path, bit);
            if (store_inspect(dir, out, &error) || !text_matches(error.text, expected))
                cr_assert_fail("bit %llu of %s: %s", (unsigned long long)bit, path, error.text);
            flip_bit(path, bit);
        }
    }
    cr_assert(store_inspect(dir, out, &error), "%s", error.text);
    fclose(out);
}

Test(store_damage, each_file_is_missed_and_repair_keeps_what_precedes_it)
{
    static const char *const reports[COUNT_OF(names)] = {
        "Kept 13 filters...", NULL, "Kept 8 filters...are lost...", "Kept 11 filters...are lost...",
        "Kept 13 filters...lost its kept hashes..."};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct test_server server = prepare_sample();
        cr_assert_eq(unlink(path_in(server.dir, names[i])), 0);
        expect_refusal(&server, names[i], "is missing. Move the directory aside ");
        if (reports[i] == NULL) {
            expect_command("repair", server.dir, 1,
                           "...aside to start empty, and run 'tamis restore'...");
            continue;
        }
        cr_assert(server_logged(&server, scratch_text("'tamis repair %s'", server.dir)));
        expect_command("repair", server.dir, 0, reports[i]);
        server_restart(&server, NULL);
        cr_assert_eq(ask_range(server.client, "BF.MEXISTS bloom", "member:", 0, 1000), 1000);
        server_stop(&server);
    }
}

Test(store_damage, the_last_record_of_a_killed_server_is_not_taken_for_torn_when_damaged)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD key first", "1");
    EXPECT(server.client, "BF.ADD key last", "1");
    server_kill(&server);
    const char *const journal = path_in(server.dir, "journal-00000001");
    flip_bit(journal, 8 * (written_size(journal) - 6));
    expect_refusal(&server, "journal-00000001", "is damaged after byte ");
    expect_command("inspect", server.dir, 1, "...journal-00000001 is damaged after byte...");

    expect_command("repair", server.dir, 0, "Kept 1 filters. The old files are in ...are lost...");
    expect_command("repair", server.dir, 0, "... is sound, and was left as it is.\n");
    expect_command("inspect", server.dir, 0, "...\"key\": bloom, 1 items...checksums: ok\n");
    server_restart(&server, NULL);
    EXPECT(server.client, "BF.MEXISTS key first last", "[1, 0]");
    server_stop(&server);
}

Test(store_damage, a_journal_cut_short_after_a_clean_stop_is_not_a_torn_one)
{
    struct test_server server = prepare_sample();
    cr_assert_eq(truncate(path_in(server.dir, "journal-00000002"), 4096), 0);
    expect_refusal(&server, "journal-00000002", "is damaged after byte ");
}

Test(store_damage, repair_of_an_old_or_lost_manifest_keeps_every_write_and_the_seed)
{
    struct test_server server = server_prepare();
    launch_on_faulty_disk(&server, DEFAULT_SEED, scratch_text("DISK_LOW=%s", scratch_path("low")),
                          NULL);
    server_await(&server);
    EXPECT(server.client, "BF.RESERVE key 0.01 1000000", "+OK");
    const double seed = filter_number(server.client, "key", "seed");
    const char *const manifest = path_in(server.dir, "manifest");
    struct buffer old = file_contents(manifest);
    const char *const low = scratch_write("low", bytes_of(""));
    EXPECT(server.client, "SAVE", "-IOERR ...");
    unlink(low);
    EXPECT(server.client, "BF.ADD key item", "1");
    server_kill(&server);

    overwrite(manifest, buffer_bytes(&old));
    buffer_fini(&old);
    expect_refusal(&server, "manifest", "is damaged");
    expect_command("repair", server.dir, 0, "Kept 1 filters...");
    cr_assert_eq(unlink(manifest), 0);
    expect_command("repair", server.dir, 0, "Kept 1 filters...");
    server_restart(&server, DEFAULT_SEED);
    EXPECT(server.client, "BF.EXISTS key item", "1");
    EXPECT(server.client, "BF.ADD new item", "1");
    cr_assert_eq(filter_number(server.client, "new", "seed"), seed);
    server_stop(&server);
}

Test(store_damage, a_newer_version_is_refused_by_name)
{
    /* Each heading has its version at byte 8, and then its checksum at this offset. */
    static const size_t checksum_offsets[] = {16, 32, 16, 24};
    for (size_t i = 0; i < COUNT_OF(checksum_offsets); i++) {
        struct test_server server = prepare_sample();
        struct buffer file = file_contents(path_in(server.dir, names[i]));
        file.data[8] = 99;
        const uint64_t checksum = hash_bytes(0, file.data, checksum_offsets[i]);
        memcpy(file.data + checksum_offsets[i], &checksum, sizeof checksum);
        overwrite(path_in(server.dir, names[i]), buffer_bytes(&file));
        buffer_fini(&file);
        expect_refusal(&server, names[i], "was written in a newer format version");
        expect_command("repair", server.dir, 1, "...newer format version...");
    }
}

Test(store_damage, kept_hashes_damaged_after_the_start_fail_the_rebuild_and_harm_no_answer)
{
    struct test_server server = prepare_sample();
    server_restart(&server, NULL);
    flip_bit(path_in(server.dir, "hashes-00000001"), 1000);
    EXPECT(server.client, "XF.REBUILD large", "-...damaged...");
    cr_assert_eq(ask_range(server.client, "XF.MEXISTS large", "member:", 0, 8300), 8300);
    server_stop(&server);
}

Test(store_damage, what_is_no_data_directory_is_left_alone)
{
    const char *const dir = scratch_path("empty");
    expect_command("repair", dir, 1, "...No such file or directory\n");
    cr_assert_eq(mkdir(dir, 0700), 0);
    expect_command("inspect", dir, 1, "...is not a Tamis data directory\n");
    expect_command("repair", dir, 1, "...is not a Tamis data directory\n");
    cr_assert_eq(holdings_of(dir, "").n_files, 0);
}
