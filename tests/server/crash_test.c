/* Nothing acknowledged is lost, and nothing is applied twice, whenever the server or its disk
 * fails. With TEST_SOAK set there are 500 crashes, and every disk operation is struck in turn. */
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/server/crash_model.h"
#include "tests/server/store_support.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"
#include "tests/support/xors.h"

SUITE(crash);

enum { N_WRITERS = 3, SECTOR = 512 };

struct writer {
    pthread_t thread;
    struct model *model;
    _Atomic uint64_t *n_steps;
};

static void *write_until_cut_off(void *argument)
{
    const struct writer *const writer = argument;
    while (model_step(writer->model))
        ++*writer->n_steps;
    *writer->n_steps += UINT32_MAX; /* So that an unexpected reply ends the round. */
    return NULL;
}

static void kill_under_load(struct test_server *server, struct model *models, uint64_t after_steps)
{
    _Atomic uint64_t n_steps = 0;
    struct writer writers[N_WRITERS];
    for (size_t i = 0; i < N_WRITERS; i++) {
        models[i].client = server_connect(server);
        writers[i] = (struct writer){.model = &models[i], .n_steps = &n_steps};
        cr_assert_eq(pthread_create(&writers[i].thread, NULL, write_until_cut_off, &writers[i]), 0);
    }
    EVENTUALLY(atomic_load(&n_steps) >= after_steps);
    server_kill(server);
    for (size_t i = 0; i < N_WRITERS; i++) {
        pthread_join(writers[i].thread, NULL);
        redisFree(models[i].client);
        cr_assert_not(models[i].was_refused);
    }
}

Test(crash, kills_under_load_lose_nothing)
{
    const unsigned n_rounds = getenv("TEST_SOAK") != NULL ? 500 : 8;
    uint64_t random = 4;
    struct model *const models = calloc(N_WRITERS, sizeof *models);
    struct test_server server = server_start(NULL);
    for (unsigned round = 0; round < n_rounds; round++) {
        if (round % 5 == 0) { /* The shared filters start afresh, so that they grow again. */
            EXPECT(server.client, "FLUSHALL", "+OK");
            for (unsigned i = 0; i < N_WRITERS; i++)
                models[i] = (struct model){.id = i, .random = random_next(&random)};
        }
        kill_under_load(&server, models, 1 + random_below(&random, 400));
        if (round % 4 == 3) { /* And once more, at some moment of its recovery. */
            server_launch(&server, NULL, NULL);
            usleep((useconds_t)random_below(&random, 12000));
            server_kill(&server);
        }
        server_restart(&server, STRINGS("--appendfsync", round % 3 == 2 ? "always" : "everysec"));
        model_verify(models, N_WRITERS, server.client);
    }
    server_stop(&server);
    free(models);
}

/* Each sector that was written since the last sync may or may not have reached the disk. */
static void mix_in_sectors(struct buffer *durable, const char *live_path, uint64_t *random)
{
    struct buffer live = file_contents(live_path);
    while (durable->size < live.size)
        buffer_append(durable, (char[SECTOR]){0}, min_u64(live.size - durable->size, SECTOR));
    for (size_t at = 0; at < live.size; at += SECTOR) {
        if (random_below(random, 3) > 0)
            memcpy(durable->data + at, live.data + at, min_u64(live.size - at, SECTOR));
    }
    buffer_fini(&live);
}

/* Replaces the directory with what the shim says is on the disk. With a `random` of NULL, that is
 * nothing but what was synced. */
static void cut_the_power(const char *dir, const char *durable, uint64_t *random)
{
    const char *const live = scratch_path("live");
    remove_directory(live);
    cr_assert(rename(dir, live) == 0 && mkdir(dir, 0700) == 0);
    FILE *const names = fopen(path_in(durable, "names"), "re");
    for (char name[64], inode[32]; names != NULL && fscanf(names, "%63s %31s", name, inode) == 2;) {
        struct buffer contents = {0};
        if (access(path_in(durable, inode), F_OK) == 0)
            contents = file_contents(path_in(durable, inode));
        if (random != NULL && strncmp(name, "journal", 7) == 0 &&
            access(path_in(live, name), F_OK) == 0 && random_below(random, 2) == 0)
            mix_in_sectors(&contents, path_in(live, name), random);
        overwrite(path_in(dir, name), buffer_bytes(&contents));
        buffer_fini(&contents);
    }
    if (names != NULL)
        fclose(names);
}

/* The disk fails at a sync of the file to which the link "failing" leads. */
static struct test_server start_on_failing_disk(const char *const flags[])
{
    struct test_server server = server_prepare();
    cr_assert(mkdir(scratch_path("durable"), 0700) == 0 && mkdir(server.dir, 0700) == 0);
    launch_on_faulty_disk(&server, flags, scratch_text("DISK_DURABLE=%s", scratch_path("durable")),
                          scratch_text("DISK_FAIL_SYNCS=%s", scratch_path("failing")));
    server_await(&server);
    return server;
}

/* The first server's last sync fails, so the second reads writes that only the kernel's cache has.
 * What the second then acknowledges rests on them, or lies behind them in the journal. */
static void fail_a_sync_then_kill_then_cut_the_power(const char *syncing_command)
{
    struct test_server server = start_on_failing_disk(STRINGS("--appendfsync", "no"));
    const char *const durable = scratch_path("durable");
    EXPECT(server.client, "BF.RESERVE key 0.000001 10000", "+OK");
    cr_assert_eq(ask_range(server.client, "BF.MADD key", "item", 0, 3000), 3000);
    cr_assert_eq(symlink(path_in(server.dir, "journal-00000001"), scratch_path("failing")), 0);
    ask(server.client, "%s", syncing_command);
    EVENTUALLY(info_number(server.client, "journal_refusing") == 1);
    server_kill(&server);

    launch_on_faulty_disk(&server, NULL, scratch_text("DISK_DURABLE=%s", durable), NULL);
    server_await(&server);
    cr_assert_eq(ask_range(server.client, "BF.MADD key", "item", 0, 3001), 1);
    cr_assert_eq(info_number(server.client, "snapshots_started"), 0, "the start must stay quick");
    server_kill(&server);

    cut_the_power(server.dir, durable, NULL);
    server_restart(&server, NULL);
    cr_assert_eq(ask_range(server.client, "BF.MEXISTS key", "item", 0, 3001), 3001);
    server_stop(&server);
}

Test(crash, a_start_after_a_failed_sync_makes_what_it_recovered_durable)
{
    fail_a_sync_then_kill_then_cut_the_power("CONFIG SET appendfsync always");
}

/* A snapshot moves the journal on to a new file, and then syncs the old one. */
Test(crash, a_start_makes_an_earlier_journal_file_durable_too)
{
    fail_a_sync_then_kill_then_cut_the_power("SAVE");
}

/* Without a journal, the first to sync a filter's kept hashes is a snapshot, which may be retried.
 */
Test(crash, a_snapshot_after_a_failed_sync_of_kept_hashes_makes_them_durable)
{
    struct test_server server = start_on_failing_disk(STRINGS("--appendonly", "no"));
    EXPECT(server.client, "XF.BEGIN key upload", "+OK");
    append_range(server.client, "key", "upload", "item", 0, 10000);
    EXPECT(server.client, "XF.LOAD key UPLOAD upload 10000", "10000");
    glob_t hashes;
    cr_assert(glob(path_in(server.dir, "tmp-*"), 0, NULL, &hashes) == 0 && hashes.gl_pathc == 1);
    cr_assert_eq(symlink(hashes.gl_pathv[0], scratch_path("failing")), 0);
    globfree(&hashes);
    EXPECT(server.client, "SAVE", "-IOERR ...");
    cr_assert_eq(unlink(scratch_path("failing")), 0);
    EXPECT(server.client, "SAVE", "+OK");
    server_kill(&server);

    cut_the_power(server.dir, scratch_path("durable"), NULL);
    server_restart(&server, NULL);
    EXPECT(server.client, "XF.REBUILD key", "10000");
    server_stop(&server);
}

static bool take_scripted_step(struct model *model, unsigned step)
{
    if (step == 6 || step == 16)
        return model_load_large_set(model);
    return step == 10 || step == 20 ? model_save(model) : model_step(model);
}

/* A server that is refusing writes must come back by itself, with nothing lost meanwhile. */
static void run_script(const struct test_server *server, struct model *model)
{
    model->client = redisConnect("127.0.0.1", server->port);
    for (unsigned step = 0; step < 24; step++) {
        if (take_scripted_step(model, step))
            continue;
        if (!model->was_refused)
            break;
        EVENTUALLY(info_number(model->client, "journal_refusing") == 0);
        model_verify(model, 1, model->client);
    }
    redisFree(model->client);
}

/* Returns false if the script ended before the disk's nth operation. */
static bool strike(const char *how, unsigned nth)
{
    struct test_server server = server_prepare();
    const char *const durable = scratch_path("durable");
    remove_directory(durable);
    cr_assert(mkdir(durable, 0700) == 0 && mkdir(server.dir, 0700) == 0);
    launch_on_faulty_disk(&server, NULL, scratch_text("%s=%u", how, nth),
                          scratch_text("DISK_DURABLE=%s", durable));
    EVENTUALLY(server_logged(&server, "notice: ready") || process_has_ended(server.pid));

    struct model model = {.random = 11};
    if (!process_has_ended(server.pid))
        run_script(&server, &model);
    const int status = process_stop(server.pid, SIGKILL);
    cr_assert(status == 128 + SIGKILL ||
                  (status == 1 && server_logged(&server, "cannot use the data directory")),
              "%s=%u: the server ended with status %d", how, nth, status);
    const bool was_struck = server_logged(&server, "disk: struck");

    cut_the_power(server.dir, durable, &(uint64_t){nth});
    launch_on_faulty_disk(&server, NULL, NULL, NULL);
    server_await(&server);
    model_verify(&model, 1, server.client);
    server_stop(&server);
    remove_directory(server.dir);
    return was_struck;
}

static void strike_in_turn(const char *how, unsigned first)
{
    const unsigned stride = getenv("TEST_SOAK") != NULL ? 1 : 13;
    unsigned nth = stride == 1 ? 1 : first;
    while (strike(how, nth))
        nth += stride;
    cr_assert_gt(nth, 100, "the shim saw too little");
}

Test(crash, a_failed_disk_operation_and_then_a_power_cut_lose_nothing)
{
    strike_in_turn("DISK_FAIL_AT", 3);
}

Test(crash, a_power_cut_at_any_disk_operation_loses_nothing)
{
    strike_in_turn("DISK_CUT_AT", 10);
}
