#include <sys/stat.h>

#include "server/commands/table.h"
#include "server/config/settings.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(settings);

Test(settings, a_flag_overrides_the_environment_which_overrides_the_file)
{
    const char *const file =
        scratch_write("saved-on-windows.conf",
                      bytes_of("\xef\xbb\xbf# Don't mind the quote\r\n  BF-Initial-Size 1\r\n"
                               "cf-initial-size \"11\"\r\n\r\ntimeout 111\r\nmaxmemory 1GB"));
    struct test_server server = server_prepare();
    server.pid =
        process_start(STRINGS(built("tamis"), "serve", file, "--port",
                              scratch_text("%u", server.port), "--dir", "", "--timeout=333"),
                      STRINGS("TAMIS_CF_INITIAL_SIZE=22", "TAMIS_TIMEOUT=222",
                              "TAMIS_PORT=tcp://10.0.0.1:6390", "TAMIS_SERVICE_HOST=10.0.0.1"),
                      scratch_write(scratch_text("log-%u", server.port), bytes_of("")));
    server_await(&server);
    EXPECT(server.client, "CONFIG GET bf-initial-size", "[..., \"1\"]");
    EXPECT(server.client, "CONFIG GET cf-initial-size", "[..., \"22\"]");
    EXPECT(server.client, "CONFIG GET timeout", "[..., \"333\"]");
    EXPECT(server.client, "CONFIG GET maxmemory", "[..., \"1073741824\"]");
    server_stop(&server);
}

static void expect_refusal(const char *first, const char *second, const char *variable,
                           const char *message)
{
    struct process_result result = process_run(
        STRINGS(built("tamis"), "serve", "--check", first, second), STRINGS(variable), NO_INPUT);
    cr_expect_eq(result.status, 2);
    cr_expect(text_matches(result.err.data, message), "%s", result.err.data);
    process_result_fini(&result);
}

Test(settings, a_bad_one_is_named_with_where_it_came_from)
{
    expect_refusal("--port", "70000", NULL,
                   "...port must be a whole number from 0 to 65535, not \"70000\"\n");
    expect_refusal("--colour", "blue", NULL, "...no setting named \"colour\"\n");
    expect_refusal("--maxmemory", NULL, NULL, "...maxmemory needs a value...");
    expect_refusal(NULL, NULL, "TAMIS_APPENDFSYNC=often",
                   "...TAMIS_APPENDFSYNC: appendfsync must be one of always, everysec, no...");
    expect_refusal(scratch_write("a.conf", bytes_of("port 1\n\nthreads 2 # two\n")), NULL, NULL,
                   "...a.conf: line 3: threads has too many values...");
    expect_refusal(scratch_write("b.conf", (struct bytes){"p\0o\0", 4}), NULL, NULL,
                   "...UTF-16...");
    expect_refusal("nowhere.conf", NULL, NULL, "...nowhere.conf: No such file or directory\n");
}

Test(settings, a_unix_socket_is_taken_over_after_a_crash_and_removed_at_a_stop)
{
    const char *const path = scratch_path("socket");
    struct test_server server = server_start(STRINGS("--unixsocket", path));
    server_kill(&server);
    server_restart(&server, STRINGS("--unixsocket", path));

    struct test_server rival = server_prepare();
    server_launch(&rival, STRINGS("--unixsocket", path), NULL);
    cr_assert_eq(process_wait(rival.pid), 1);

    redisContext *const client = redisConnectUnix(path);
    EXPECT(client, "PING", "+PONG");
    redisFree(client);
    server_stop(&server);
    cr_assert_neq(stat(path, &(struct stat){0}), 0);
}

Test(settings, the_sample_file_explains_each_with_its_default)
{
    struct buffer sample = file_contents("conf/tamis.conf");
    for (const struct setting *row = setting_table; row < setting_table + n_settings; row++) {
        const bool is_example = row->initial == NULL || row->initial[0] == '\0';
        const char *const line = is_example ? scratch_text("\n#%s ", row->name)
                                            : scratch_text("\n#%s %s\n", row->name, row->initial);
        cr_expect_not_null(strstr(sample.data, line), "conf/tamis.conf lacks %s", line);
    }
    buffer_fini(&sample);
}

Test(settings, the_manual_gives_each_command)
{
    struct buffer manual = file_contents("docs/commands.md");
    struct command_table table;
    command_table_init(&table);
    for (const struct command_desc *row = table.descs; row < table.descs + table.n_descs; row++) {
        const char *const name = row->command->name;
        cr_expect(row->n_subcommands > 0 ||
                      strstr(manual.data, scratch_text("`%s ", name)) != NULL ||
                      strstr(manual.data, scratch_text("`%s`", name)) != NULL,
                  "docs/commands.md lacks %s", name);
    }
    buffer_fini(&manual);
}
