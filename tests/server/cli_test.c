/* The subcommands, as their user runs them. The sessions are in tests/data/sessions. */
#include <signal.h>
#include <stdlib.h>

#include "tests/server/cli_console.h"
#include "tests/support/certificates.h"
#include "tests/support/suite.h"

SUITE(cli);

static void play(const char *name)
{
    const char *const path = scratch_text("tests/data/sessions/%s.txt", name);
    struct buffer transcript = file_contents(path);
    struct test_server server = server_start(NULL);
    redisFree(server.client); /* The session is the only client. */
    server.client = NULL;
    console_play(&server, path, transcript.data);
    server_stop(&server);
    buffer_fini(&transcript);
}

Test(cli, filter_files_are_built_whole_checked_like_grep_and_verified)
{
    play("files");
}

Test(cli, help_and_completion_know_every_command_and_flag)
{
    /* A session has a directory of its own, so bash reads the script before it gets there. */
    setenv("BASH_ENV", "conf/tamis.bash", true);
    play("help");
}

Test(cli, misuse_is_explained_and_exits_2)
{
    play("misuse");
}

Test(cli, saved_and_exported_lists_give_the_clean_set_or_the_cause)
{
    play("exports");
}

Test(cli, a_load_that_fails_or_dies_leaves_the_old_snapshot)
{
    play("snapshots");
}

Test(cli, bloom_and_cuckoo_loads_lose_nothing_silently)
{
    play("adds");
}

Test(cli, a_load_outlasts_the_servers_idle_timeout)
{
    play("idle");
}

Test(cli, from_mirrors_the_keys_of_a_redis)
{
    play("mirror");
}

static void expect_run(const char *const argv[], const char *const env[], int status,
                       const char *pattern)
{
    struct process_result result = process_run(argv, env, NO_INPUT);
    cr_assert(result.status == status &&
                  text_matches(status == 0 ? result.out.data : result.err.data, pattern),
              "wanted %d and %s, got %d and %s%s", status, pattern, result.status, result.out.data,
              result.err.data);
    process_result_fini(&result);
}

static bool has_draft(redisContext *client)
{
    return strcmp(ask(client, "KEYS tamis-load-*"), "[]") != 0;
}

/* Leaves the loader stopped while it fills a new filter under its temporary name. */
static pid_t catch_filling(const struct test_server *server, const char *list, const char *flag)
{
    for (;;) {
        const pid_t loader = process_start(STRINGS(built("tamis"), "load", "new", list, "--type",
                                                   "bloom", "--url", server->url, flag),
                                           NULL, scratch_path("said"));
        while (!has_draft(server->client) && !process_has_ended(loader))
            continue;
        kill(loader, SIGSTOP);
        if (has_draft(server->client) && ask_integer(server->client, "EXISTS new") == 0)
            return loader;
        kill(loader, SIGCONT); /* It was too quick this time. */
        cr_assert_eq(process_wait(loader), 0);
        EXPECT(server->client, "DEL new", "1");
    }
}

Test(cli, a_new_filter_appears_whole_and_displaces_nothing)
{
    enum { N_ITEMS = 150000 };
    struct buffer text = {0};
    for (unsigned i = 0; i < N_ITEMS; i++)
        buffer_printf(&text, "%u\n", i);
    const char *const list = scratch_write("list", buffer_bytes(&text));
    buffer_fini(&text);
    struct test_server server = server_start(NULL);

    pid_t loader = catch_filling(&server, list, NULL);
    EXPECT(server.client, "BF.INSERT new EX 5000 ITEMS theirs", "[1]");
    cr_assert_eq(process_stop(loader, SIGCONT), 0);
    EXPECT(server.client, "BF.MEXISTS new theirs 0 149999", "[1, 1, 1]");
    cr_assert_gt(ask_integer(server.client, "TTL new"), 4000);
    EXPECT(server.client, "KEYS *", "[\"new\"]");
    EXPECT(server.client, "DEL new", "1");

    loader = catch_filling(&server, list, "--capacity=200000");
    EXPECT(server.client, "BF.ADD new theirs", "1");
    cr_assert_eq(process_stop(loader, SIGCONT), 1);
    cr_assert_eq(filter_number(server.client, "new", "items"), 1);
    EXPECT(server.client, "DEL new", "1");

    loader = catch_filling(&server, list, NULL);
    kill(loader, SIGTERM);
    cr_assert_eq(process_stop(loader, SIGCONT), 128 + SIGTERM);
    EXPECT(server.client, "KEYS *", "[]");

    process_stop(catch_filling(&server, list, NULL), SIGKILL);
    EXPECT(server.client, "EXISTS new", "0");
    const char *const keys = ask(server.client, "KEYS *");
    const char *const draft = scratch_text("%.*s", (int)strlen(keys) - 2, keys + 1);
    cr_assert_gt(ask_integer(server.client, "TTL %s", draft), 0);
    server_stop(&server);
}

#define PING STRINGS(built("tamis"), "ping")

Test(cli, ping_finds_the_server_that_its_environment_describes)
{
    const char *const socket_path = scratch_path("socket");
    struct test_server server =
        server_start(STRINGS("--requirepass", "p@ss w/rd", "--unixsocket", socket_path));
    const char *const port = scratch_text("TAMIS_PORT=%u", server.port);
    const char *const password = "TAMIS_REQUIREPASS=p@ss w/rd";
    expect_run(PING, STRINGS(port, password, "TAMIS_BIND=0.0.0.0"), 0, "PONG\n");
    expect_run(PING,
               STRINGS("TAMIS_PORT=0", scratch_text("TAMIS_UNIXSOCKET=%s", socket_path), password),
               0, "PONG\n");
    expect_run(PING, STRINGS(port), 1, "...NOAUTH...");
    expect_run(PING, STRINGS("TAMIS_PORT=0"), 2, "...where the server is\n");

    const char *const nobody = scratch_text("TAMIS_URL=redis://127.0.0.1:%u", free_port());
    expect_run(PING, STRINGS(port, password, nobody), 1, "...Connection refused\n");
    const char *const url = scratch_text("redis://:p%%40ss%%20w%%2Frd@127.0.0.1:%u", server.port);
    expect_run(STRINGS(built("tamis"), "ping", "--url", url), STRINGS(nobody), 0, "PONG\n");

    kill(server.pid, SIGSTOP);
    expect_run(STRINGS(built("tamis"), "ping", "--url", url, "--timeout", "1"), NULL, 1,
               "...1000 ms...");
    kill(server.pid, SIGCONT);
    server_stop(&server);
}

Test(cli, ping_knows_a_tls_server_by_its_own_certificate)
{
    const struct certificate authority = certificate_authority("authority");
    const struct certificate own = certificate_issue(authority, "own", "DNS:filters.example");
    const struct certificate other = certificate_issue(authority, "other", LOOPBACK_NAMES);
    const char *const port = scratch_text("TAMIS_TLS_PORT=%u", free_port());
    const char *const ca = scratch_text("TAMIS_TLS_CA_CERT_FILE=%s", authority.cert);
    const char *const *const env =
        STRINGS("TAMIS_PORT=0", port, ca, scratch_text("TAMIS_TLS_CERT_FILE=%s", own.cert),
                scratch_text("TAMIS_TLS_KEY_FILE=%s", own.key));
    struct test_server server = server_prepare();
    server_launch(&server, NULL, env);
    server_await(&server);

    expect_run(PING, env, 0, "PONG\n");
    expect_run(PING,
               STRINGS("TAMIS_PORT=0", port, ca, scratch_text("TAMIS_TLS_CERT_FILE=%s", other.cert),
                       scratch_text("TAMIS_TLS_KEY_FILE=%s", other.key)),
               1, "...certificate...");
    server_stop(&server);
}

/* Whether a client that connects from this address, with this certificate, gets an answer. */
static bool is_answered(const char *from, uint16_t port, struct certificate identity)
{
    struct process_result result = process_run(
        STRINGS("openssl", "s_client", "-quiet", "-bind", scratch_text("%s:0", from), "-connect",
                scratch_text("127.0.0.1:%u", port), "-cert", identity.cert, "-key", identity.key),
        NULL, bytes_of("QUIT\r\n"));
    const bool answered = strcmp(result.out.data, "+OK\r\n") == 0;
    process_result_fini(&result);
    return answered;
}

Test(cli, ping_passes_mutual_tls_with_a_certificate_that_is_only_a_servers)
{
    const struct certificate authority = certificate_authority("authority");
    const struct certificate issuers[] = {authority, certificate_authority("public")};
    for (size_t i = 0; i < COUNT_OF(issuers); i++) {
        const struct certificate own = certificate_issue_for_server(issuers[i], "own");
        const uint16_t port = free_port();
        const char *const *const env =
            STRINGS("TAMIS_PORT=0", scratch_text("TAMIS_TLS_PORT=%u", port),
                    scratch_text("TAMIS_TLS_CA_CERT_FILE=%s", authority.cert),
                    scratch_text("TAMIS_TLS_CERT_FILE=%s", own.cert),
                    scratch_text("TAMIS_TLS_KEY_FILE=%s", own.key));
        struct test_server server = server_prepare();
        server_launch(&server, NULL, env);
        server_await(&server);
        expect_run(PING, env, 0, "PONG\n");

        /* No other server's certificate is let in, nor this one from another address. */
        cr_assert(is_answered("127.0.0.1", port, own));
        cr_assert_not(is_answered("127.0.0.2", port, own));
        cr_assert_not(
            is_answered("127.0.0.1", port, certificate_issue_for_server(issuers[i], "other")));
        cr_assert(is_answered("127.0.0.2", port, certificate_issue(authority, "app", "DNS:app")));
        server_stop(&server);
    }
}
