#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/filter_file.h"
#include "server/config/preloads.h"
#include "server/config/sources.h"
#include "tests/support/suite.h"
#include "tests/support/xors.h"

SUITE(preload);

/* A .tamis file of a Bloom filter that holds one item. */
static const char *write_filter(const char *name, const char *item)
{
    const struct filter_spec spec = {KIND_BLOOM, 7, 1e-9, 20000, 2};
    struct filter *filter = NULL;
    cr_assert_eq(filter_create(&spec, NULL, &filter), STATUS_OK);
    uint64_t hash = 0;
    const struct bytes text = bytes_of(item);
    filter_hash(filter, &text, 1, &hash);
    filter_write(filter, OP_ADD, &hash, 1, &(uint8_t){0}, NULL);

    struct buffer file = {0};
    struct buffer_sink sink = buffer_sink_of(&file);
    cr_assert_eq(filter_file_write(filter, filter_mark(filter), &sink.sink), STATUS_OK);
    const char *const path = scratch_write(name, buffer_bytes(&file));
    buffer_fini(&file);
    filter_release(filter);
    return path;
}

static void replace(const char *name, const char *by)
{
    cr_assert_eq(rename(by, scratch_path(name)), 0);
}

static const char *both_files(void)
{
    return scratch_text("list=%s,bloom=%s", scratch_path("list"), scratch_path("bloom"));
}

Test(preload, files_are_there_when_ready_and_follow_changes)
{
    /* Laid out as Kubernetes mounts a ConfigMap. */
    cr_assert_eq(mkdir(scratch_path("v1"), 0700), 0);
    cr_assert_eq(mkdir(scratch_path("v2"), 0700), 0);
    write_list("v1/list", "a", 1000);
    write_list("v2/list", "b", 1000);
    cr_assert_eq(symlink("v1", scratch_path("..data")), 0);
    cr_assert_eq(symlink("..data/list", scratch_path("list")), 0);
    write_filter("bloom", "one");
    struct test_server server = server_start(STRINGS("--dir", "", "--preload", both_files()));
    redisContext *const client = server.client;
    cr_assert_eq(ask_range(client, "XF.MEXISTS list", "a", 0, 1000), 1000);
    EXPECT(client, "BF.MEXISTS bloom one two", "[1, 0]");

    cr_assert_eq(symlink("v2", scratch_path("..data_tmp")), 0);
    replace("..data", scratch_path("..data_tmp"));
    replace("bloom", write_filter("next", "two"));
    EVENTUALLY(info_number(client, "preloads_done") == 4);
    cr_assert_eq(ask_range(client, "XF.MEXISTS list", "b", 0, 1000), 1000);
    EXPECT(client, "BF.MEXISTS bloom one two", "[0, 1]");
    server_stop(&server);
}

Test(preload, a_bad_new_file_is_counted_and_the_old_filter_stays)
{
    write_list("list", "a", 10);
    write_filter("bloom", "one");
    struct test_server server = server_start(STRINGS("--preload", both_files()));
    redisContext *const client = server.client;
    EXPECT(client, "BF.ADD bloom added", "1");
    replace("list", scratch_write("next", bytes_of("caf\xe9\n")));
    cr_assert_eq(truncate(write_filter("next", "two"), 5000), 0);
    replace("bloom", scratch_path("next"));
    EVENTUALLY(info_number(client, "preloads_failed") == 2);
    cr_assert(server_logged(&server, "the data is cut short; the old filter stays"));
    EXPECT(client, "XF.EXISTS list a9", "1");

    /* The first file again, which is no news, and then one that is. */
    replace("bloom", write_filter("next", "one"));
    replace("list", write_list("next", "b", 10));
    EVENTUALLY(info_number(client, "preloads_done") == 3);
    server_stop(&server);
    server_restart(&server, STRINGS("--preload", both_files()));
    EXPECT(server.client, "BF.MEXISTS bloom one added", "[1, 1]");
    server_stop(&server);
}

Test(preload, a_bad_file_with_no_filter_to_fall_back_on_stops_the_start)
{
    write_filter("longer", "one");
    const int fd = open(scratch_path("longer"), O_WRONLY | O_APPEND | O_CLOEXEC);
    cr_assert_eq(write(fd, "\n", 1), 1);
    close(fd);
    scratch_write("empty", bytes_of(""));
    scratch_write("table.csv", bytes_of("id,name\n1,one\n"));
    cr_assert_eq(mkfifo(scratch_path("fifo"), 0600), 0);
    static const char *const cases[][2] = {
        {"missing", "No such file"}, {"fifo", "not a regular file"},    {"empty", "holds no items"},
        {"longer", "damaged"},       {"table.csv", "with column NAME"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct test_server server = server_prepare();
        server_launch(&server,
                      STRINGS("--preload", scratch_text("k=%s", scratch_path(cases[i][0]))), NULL);
        cr_assert_eq(process_wait(server.pid), 1);
        cr_assert(server_logged(&server, cases[i][1]), "%s", cases[i][0]);
        cr_assert_not(server_logged(&server, "ready"));
        cr_assert(server_logged(&server, "the start failed") && !server_logged(&server, "SIGTERM"));
    }
}

static void restart_and_expect_loads(struct test_server *server, const char *const flags[],
                                     double n_loads)
{
    server_kill(server);
    server_restart(server, flags);
    cr_assert_eq(info_number(server->client, "preloads_done"), n_loads);
}

Test(preload, an_unchanged_file_is_not_loaded_over_recovered_data)
{
    write_list("list", "a", 10);
    write_filter("bloom", "one");
    const char *const *const flags = STRINGS("--preload", both_files());
    struct test_server server = server_start(flags);
    ask_integer(server.client, "XF.ADD list added");
    EXPECT(server.client, "BF.ADD bloom added", "1");
    server_kill(&server);
    replace("list", write_list("next", "a", 10));
    server_restart(&server, flags);
    cr_assert_eq(info_number(server.client, "preloads_done"), 0);
    EXPECT(server.client, "XF.MEXISTS list a0 added", "[1, 1]");
    EXPECT(server.client, "BF.MEXISTS bloom one added", "[1, 1]");

    EXPECT(server.client, "DEL list", "1");
    restart_and_expect_loads(&server, flags, 1);
    EXPECT(server.client, "XF.EXISTS list a0", "1");

    server_kill(&server);
    write_filter("bloom", "two");
    cr_assert_eq(unlink(scratch_path("list")), 0);
    server_restart(&server, flags);
    EXPECT(server.client, "BF.MEXISTS bloom one added two", "[0, 0, 1]");
    EXPECT(server.client, "XF.EXISTS list a0", "1");
    cr_assert_eq(info_number(server.client, "preloads_failed"), 1);
    restart_and_expect_loads(&server, flags, 0);
    server_stop(&server);
}

Test(preload, without_a_journal_a_crash_does_not_bring_the_last_file_back)
{
    write_list("list", "a", 10);
    write_filter("bloom", "one");
    const char *const *const flags = STRINGS("--appendonly", "no", "--preload", both_files());
    struct test_server server = server_start(flags);
    EXPECT(server.client, "SAVE", "+OK");
    replace("bloom", write_filter("next", "two"));
    EVENTUALLY(info_number(server.client, "preloads_done") == 3);
    server_kill(&server);
    server_restart(&server, flags);
    EXPECT(server.client, "BF.ADD bloom added", "1");
    server_stop(&server);
    server_restart(&server, flags);
    EXPECT(server.client, "BF.MEXISTS bloom one two added", "[0, 1, 1]");
    server_stop(&server);
}

Test(preload, a_set_cut_to_less_than_half_is_refused_unless_allowed)
{
    write_list("list", "a", 1000);
    const char *const path = scratch_path("list");
    struct test_server server = server_start(STRINGS("--preload", "k", path));
    replace("list", write_list("next", "b", 499));
    EVENTUALLY(info_number(server.client, "preloads_failed") == 1);
    cr_assert(server_logged(&server, "from 1000 items to 499"));
    cr_assert(server_logged(&server, "allow-shrink yes"));
    replace("list", write_filter("next", "one"));
    EVENTUALLY(info_number(server.client, "preloads_failed") == 2);
    cr_assert_eq(ask_range(server.client, "XF.MEXISTS k", "a", 0, 1000), 1000);

    write_list("list", "b", 499);
    restart_and_expect_loads(&server, STRINGS("--preload", "k", path), 0);
    cr_assert_eq(ask_range(server.client, "XF.MEXISTS k", "a", 0, 1000), 1000);
    restart_and_expect_loads(&server, STRINGS("--preload", "k", path, "allow-shrink", "yes"), 1);
    cr_assert_eq(filter_number(server.client, "k", "items"), 499);

    write_list("list", "a", 1000);
    restart_and_expect_loads(&server, STRINGS("--preload", "k", path), 1);
    write_list("list", "c", 500);
    restart_and_expect_loads(&server, STRINGS("--preload", "k", path), 1);
    server_stop(&server);
}

Test(preload, options_say_how_to_read_the_list_and_new_ones_load_it_again)
{
    const char *const path = scratch_write("my list", bytes_of("#x\nid;name, full\n1;caf\xe9\n"));
    struct test_server server = server_start(
        STRINGS("--preload", "k", path, "format", "csv", "column", "name, full", "delimiter", ";",
                "comment", "#", "encoding", "CP1252", "error", "1e-6"));
    EXPECT(server.client, "XF.MEXISTS k café 1", "[1, 0]");
    cr_assert_leq(filter_number(server.client, "k", "error_rate"), 1e-6);

    const char *const *const by_number = STRINGS(
        "--preload", scratch_text("k=%s column 1 header yes raw yes comment # delimiter ;", path));
    restart_and_expect_loads(&server, by_number, 1);
    EXPECT(server.client, "XF.MEXISTS k café 1 id", "[0, 1, 0]");
    restart_and_expect_loads(&server, by_number, 0);
    server_stop(&server);
}

/* Each entry as "key|path|column;", or else the error. */
static const char *parse_setting(const char *environment, const char *file)
{
    if (environment != NULL)
        cr_assert_eq(setenv("TAMIS_PRELOAD", environment, true), 0);
    struct settings settings;
    struct preloads preloads = {0};
    struct error error = {{0}};
    if (settings_init(&settings, &error) &&
        (file != NULL ? settings_read_file(&settings, scratch_write("conf", bytes_of(file)), &error)
                      : settings_read_environment(&settings, &error)))
        cr_assert(preloads_parse(bytes_of(settings.preload), &preloads, &error));
    const char *text = scratch_text("%s", error.text);
    for (size_t i = 0; i < preloads.n_entries; i++) {
        const struct preload_entry *const entry = &preloads.entries[i];
        text = scratch_text("%s%s|%s|%s;", text, entry->key.data, entry->path,
                            entry->list.column != NULL ? entry->list.column : "");
    }
    preloads_fini(&preloads);
    settings_fini(&settings);
    return text;
}

Test(preload, the_setting_reads_alike_from_a_file_and_the_environment)
{
    static const char *const cases[][3] = {
        {"a=/x,b=y", "preload a /x\npreload b=y", "a|/x|;b|y|;"},
        {"my key=/it's my/day=1", "preload 'my key' \"/it's my/day=1\"", "my key|/it's my/day=1|;"},
        {"a /day=1 column id,b y", "preload a /day=1 column id\npreload b y", "a|/day=1|id;b|y|;"},
        {"a=/x y column 'p,q',b=z", "preload a '/x y' COLUMN p,q\npreload b z", "a|/x y|p,q;b|z|;"},
        {"\"a=b\" \"x,\\\"y\"", "preload a=b 'x,\"y'", "a=b|x,\"y|;"},
        {"a", "preload a", "needs a key and a path"},
        {"a=x,", "preload a ''", "needs a key and a path"},
        {"a x colunm id", "preload a x colunm id", "\"colunm\" is not one of format,"},
        {"a x column", "preload a x column", "column needs a value"},
        {"a=x raw yes raw no", "preload a x raw yes raw no", "raw is given twice"},
        {"a=x allow-shrink 1", "preload a x allow-shrink 1", "allow-shrink takes yes or no"},
        {"a=x error 2", "preload a x error 2", "between 0 and 1"},
        {"a=x format xml", "preload a x format xml", ": format takes lines"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *const results[] = {parse_setting(cases[i][0], NULL),
                                       parse_setting(NULL, cases[i][1])};
        for (size_t j = 0; j < COUNT_OF(results); j++)
            cr_assert_not_null(strstr(results[j], cases[i][2]), "%s: %s", cases[i][j], results[j]);
    }
}
