/* Reading the `filter` setting. */
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(declarations);

static void expect_setting(const char *file, const char *const env[], const char *const flags[],
                           const char *value)
{
    struct test_server server = server_prepare();
    const char *argv[24] = {built("tamis"),
                            "serve",
                            scratch_write("a.conf", bytes_of(file)),
                            "--port",
                            scratch_text("%u", server.port),
                            "--dir",
                            ""};
    for (size_t i = 0; flags != NULL && flags[i] != NULL; i++)
        argv[7 + i] = flags[i];
    server.pid =
        process_start(argv, env, scratch_write(scratch_text("log-%u", server.port), bytes_of("")));
    server_await(&server);
    EXPECT(server.client, "CONFIG GET filter", scratch_text("[\"filter\", \"%s\"]", value));
    EXPECT(server.client, "CONFIG SET filter x", "-ERR ...only be set at the start");
    cr_assert_not(server_logged(&server, "hunter2"));
    server_stop(&server);
}

Test(declarations, come_from_the_file_the_environment_or_flags)
{
    static const char file[] = "filter a loaded\r\nFILTER b:* TYPE bloom window 60\r\n";
    const char *const *const env = STRINGS("TAMIS_FILTER=c loaded error 0.001, d:* type cuckoo");
    expect_setting(file, NULL, NULL, "a loaded,b:* TYPE bloom window 60");
    expect_setting(file, env, NULL, "c loaded error 0.001,d:* type cuckoo");
    expect_setting(file, env,
                   STRINGS("--filter", "e", "loaded", "--filter", "f loaded", "--filter=g loaded"),
                   "e loaded,f loaded,g loaded");
    expect_setting(file, STRINGS("TAMIS_FILTER="), NULL, "");
}

Test(declarations, the_password_of_a_url_is_never_shown)
{
    const unsigned port = free_port();
    expect_setting(scratch_text("filter u follow postgres://me:hunter2,x@127.0.0.1:%u/shop"
                                "?password=hunter2 table users column id max-lag 0.5\n",
                                port),
                   NULL, NULL,
                   scratch_text("u follow postgres://me@127.0.0.1:%u/shop table users column id "
                                "max-lag 0.5",
                                port));
}

static void expect_refusal(const char *const env[], const char *message)
{
    struct process_result result =
        process_run(STRINGS(built("tamis"), "serve", "--check"), env, NO_INPUT);
    cr_expect_eq(result.status, 2, "%s", env[0]);
    cr_expect(strstr(result.err.data, message) != NULL, "%s: %s", env[0], result.err.data);
    cr_expect_null(strstr(result.err.data, "hunter"), "%s", result.err.data);
    process_result_fini(&result);
}

#define URL "postgres://me:hunter2@127.0.0.1/shop"

Test(declarations, a_faulty_one_is_refused_without_being_quoted)
{
    static const char *const cases[][2] = {
        {"a", "filter number 1: it must begin with KEY follow, KEY loaded or PATTERN type"},
        {"a loaded," URL, "filter number 2: it must begin"},
        {"a loaded error 2", "error takes a rate between 0 and 1"},
        {"a loaded error", "error needs a value"},
        {"a loaded window 5", "the form is KEY loaded [error RATE]"},
        {"a loaded,a loaded", "filter names \"a\" twice"},
        {"a follow", "must begin with postgres://"},
        {"a follow " URL " table t", "a column must be named"},
        {"a follow " URL " hunter3 table t column c", "unknown option"},
        {"a follow " URL " table t column c max-lag -1", "max-lag takes seconds"},
        {"a follow postgres://me:hunter,hunter@127.0.0.1/shop table t column c", "holds a comma"},
        {"a* type xor", "type takes bloom or cuckoo"},
        {"a* type cuckoo window 5", "only type bloom can have a window"},
        {"a* type bloom capacity 0", "capacity takes a whole number from 1"},
        {"a* type bloom expire 1 expire 2", "expire is given twice"},
        {"\"a loaded", "unbalanced quotes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(STRINGS(scratch_text("TAMIS_FILTER=%s", cases[i][0])), cases[i][1]);
    expect_refusal(STRINGS("TAMIS_FILTER=a loaded", "TAMIS_PRELOAD=a=list"),
                   "both filter and preload name \"a\"");
    expect_refusal(STRINGS("TAMIS_FILTER=a follow " URL " table t column c",
                           "TAMIS_FLEET_URL=redis://127.0.0.1:1"),
                   "needs a max-lag above 0");
}

Test(declarations, a_key_that_is_declared_twice_stops_the_start)
{
    struct test_server server = server_prepare();
    server_launch(&server, STRINGS("--preload", "k=a,k=b"), NULL);
    cr_assert_eq(process_wait(server.pid), 1);
    cr_assert(server_logged(&server, "preload names \"k\" twice"));
    cr_assert_not(server_logged(&server, "ready"));
}
