#include <criterion/criterion.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/client/client.h"
#include "tests/support/certificates.h"
#include "tests/support/dial.h"
#include "tests/support/process.h"
#include "tests/support/redis.h"
#include "tests/support/scratch.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

enum { AMPLE_MS = 30000, BRIEF_MS = 50 };

static struct client *client;
static struct error error;

static void set_up(void)
{
    client = client_create();
    cr_assert_not_null(client);
}

static void tear_down(void)
{
    client_destroy(client);
}

SUITE(client, .init = set_up, .fini = tear_down);

static struct url parsed(const char *text)
{
    struct url url;
    cr_assert(url_parse(text, URL_TAMIS_PORT, &url, &error), "%s: %s", text, error.text);
    return url;
}

static bool connect_within(const char *text, unsigned timeout_ms)
{
    const struct url url = parsed(text);
    return client_connect(client, &url, timeout_ms, &error);
}

static bool ping(void)
{
    return client_call(client, REDIS_REPLY_STATUS, NULL, &error, "PING");
}

static void succeeds(bool ok)
{
    cr_assert(ok, "%s", error.text);
}

static void fails(bool ok, enum status expected, const char *cause)
{
    cr_assert(!ok && error.status == expected && strstr(error.text, cause) != NULL,
              "status %d, \"%s\"; expected %d, \"%s\"", ok ? STATUS_OK : error.status, error.text,
              expected, cause);
}

static void must_connect(const char *text)
{
    succeeds(connect_within(text, AMPLE_MS));
    succeeds(ping());
}

/* A listener that says nothing unless the test makes it. */
static int listen_on(uint16_t port)
{
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    cr_assert(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
              bind(fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
              listen(fd, 4) == 0);
    return fd;
}

static void echo_a_long_pipeline(void)
{
    enum { N_COMMANDS = 4000 };
    static char payload[N_COMMANDS];
    for (size_t i = 0; i < N_COMMANDS; i++) {
        payload[i] = (char)i;
        client_append(client, (struct bytes[]){bytes_of("ECHO"), {payload, i}}, 2);
    }
    size_t n_right = 0;
    redisReply *reply;
    for (size_t i = 0; i < N_COMMANDS && client_expect(client, REDIS_REPLY_STRING, &reply, &error);
         i++) {
        n_right += bytes_equal((struct bytes){reply->str, reply->len}, (struct bytes){payload, i});
        freeReplyObject(reply);
    }
    cr_assert_eq(n_right, N_COMMANDS, "%s", error.text);
}

Test(client, urls_are_parsed)
{
    struct url url = parsed("REDISS://me:p%40:s@s@[::1]:7/3?cacert=/a%20b@c&cert=c&key=k");
    cr_assert_str_eq(url.user, "me");
    cr_assert_str_eq(url.password, "p@:s@s");
    cr_assert_str_eq(url.cacert, "/a b@c");
    cr_assert(strcmp(url.cert, "c") == 0 && strcmp(url.key, "k") == 0);
    cr_assert(strcmp(url_label(&url).text, "rediss://[::1]:7/3") == 0);

    static const char *const cases[][3] = {
        {"redis://host", "redis://host:6390", ""},
        {"redis://:secret@host:1/", "redis://host:1", "secret"},
        {"redis://secret@[::1]", "redis://[::1]:6390", "secret"},
        {"unix:///run/a@b.sock", "unix:///run/a@b.sock", ""},
        {"unix://:se%2Fcret@tamis.sock?db=2", "unix://tamis.sock?db=2", "se/cret"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        url = parsed(cases[i][0]);
        cr_assert(strcmp(url_label(&url).text, cases[i][1]) == 0, "%s", cases[i][0]);
        cr_assert_str_eq(url.password, cases[i][2]);
    }
}

Test(client, bad_urls_say_what_is_wrong)
{
    const char *const cases[][2] = {
        {"", "must begin"},
        {"localhost:6390", "must begin"},
        {"redis://", "no host"},
        {"redis://h:0", "port"},
        {"redis://h:65536", "port"},
        {"redis://u:pa/ss@h", "%2F"},
        {"redis://::1", "brackets"},
        {"redis://[::1", "IPv6"},
        {"redis://[::1]7", "IPv6"},
        {"redis://h/x", "database"},
        {"redis://:100%@h", "%25"},
        {"redis://:a%00@h", "%00"},
        {"redis://h?cacert=x", "rediss://"},
        {"rediss://h?cacert=", "file"},
        {"rediss://h?verify=no", "parameters"},
        {"unix://", "no socket"},
        {scratch_text("unix://%0108d", 0), "107"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        cr_assert(!url_parse(cases[i][0], 1, &url, &error) &&
                      strstr(error.text, cases[i][1]) != NULL,
                  "%s", cases[i][0]);
    }
}

Test(client, commands_and_replies_go_over_tcp_and_unix_sockets)
{
    const char *const path = scratch_path("socket");
    struct redis redis = redis_start(STRINGS("--unixsocket", path));
    must_connect(scratch_text("redis://localhost:%u/2", redis.port));
    client_begin(client, 4);
    client_arguments(client, (struct bytes[]){bytes_of("SADD"), bytes_of("a set")}, 2);
    client_arguments(client, (struct bytes[]){{"a\0\r\n", 4}, {NULL, 0}}, 2);
    succeeds(client_expect(client, REDIS_REPLY_INTEGER, NULL, &error));
    echo_a_long_pipeline();

    must_connect(scratch_text("unix://%s?db=2", path));
    redisReply *reply;
    succeeds(client_call(client, REDIS_REPLY_ARRAY, &reply, &error, "SMISMEMBER %s %b %s", "a set",
                         "a\0\r\n", (size_t)4, ""));
    cr_assert(reply->element[0]->integer == 1 && reply->element[1]->integer == 1);
    freeReplyObject(reply);

    fails(client_call(client, CLIENT_ANY_REPLY, &reply, &error, "GET %s", "a set"), STATUS_DECLINED,
          path);
    cr_assert(reply == NULL && strncmp(client_refusal(client), "WRONGTYPE", 9) == 0);
    fails(client_call(client, REDIS_REPLY_ARRAY, NULL, &error, "PING"), STATUS_DECLINED,
          "of an array");
    succeeds(ping());
    redis_stop(&redis);
}

Test(client, passwords_are_sent_and_never_shown)
{
    struct redis redis =
        redis_start(STRINGS("--requirepass", "p w", "--user", "me", "on", ">mine", "+@all"));
    must_connect(scratch_text("redis://:p%%20w@127.0.0.1:%u", redis.port));
    must_connect(scratch_text("redis://me:mine@127.0.0.1:%u", redis.port));
    fails(connect_within(scratch_text("redis://me:guess@127.0.0.1:%u", redis.port), AMPLE_MS),
          STATUS_DECLINED, scratch_text("%s: WRONGPASS", redis.url));
    cr_assert_null(strstr(error.text, "guess"));
    fails(ping(), STATUS_IO, "WRONGPASS");
    redis_stop(&redis);
}

Test(client, a_lost_connection_fails_every_call_until_the_next_connect)
{
    fails(ping(), STATUS_IO, "not connected");
    struct redis redis = redis_start(NULL);
    must_connect(redis.url);
    redis_kill(&redis);
    fails(ping(), STATUS_IO, redis.url);
    fails(ping(), STATUS_IO, redis.url);
    fails(connect_within(redis.url, AMPLE_MS), STATUS_IO, "Connection refused");
    redis_start_again(&redis, NULL);
    must_connect(redis.url);
    echo_a_long_pipeline();
    redis_stop(&redis);
}

static void *interrupt(void *unused)
{
    client_interrupt(client);
    return unused;
}

Test(client, an_interrupted_read_can_be_resumed)
{
    const uint16_t port = free_port();
    const int listener = listen_on(port);
    succeeds(connect_within(scratch_text("redis://127.0.0.1:%u", port), 0));
    const int peer = accept(listener, NULL, NULL);
    cr_assert_eq(write(peer, "+PO", 3), 3);

    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, interrupt, NULL), 0);
    fails(ping(), STATUS_CANCELLED, "interrupted");
    pthread_join(thread, NULL);
    cr_assert_eq(write(peer, "NG\r\n", 4), 4);
    succeeds(client_expect(client, REDIS_REPLY_STATUS, NULL, &error));
}

static void *reflect(void *listener)
{
    const int peer = accept(*(int *)listener, NULL, NULL);
    char data[4096];
    ssize_t size;
    while ((size = read(peer, data, sizeof data)) > 0 &&
           send(peer, data, (size_t)size, MSG_NOSIGNAL) == size)
        continue;
    return NULL;
}

Test(client, a_server_that_stops_reading_while_its_replies_wait_causes_no_deadlock)
{
    const uint16_t port = free_port();
    int listener = listen_on(port);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, reflect, &listener), 0);
    succeeds(connect_within(scratch_text("redis://127.0.0.1:%u", port), AMPLE_MS));

    enum { N_COMMANDS = 40 };
    static char payload[MIB];
    for (size_t i = 0; i < N_COMMANDS; i++)
        client_append(client, &(struct bytes){payload, sizeof payload}, 1);
    for (size_t i = 0; i < N_COMMANDS; i++)
        succeeds(client_expect(client, REDIS_REPLY_ARRAY, NULL, &error));
    close(client_detach(client));
    pthread_join(thread, NULL);
}

Test(client, silent_and_foreign_servers_are_reported)
{
    const uint16_t port = free_port();
    const int listener = listen_on(port);
    const char *const url = scratch_text("redis://127.0.0.1:%u", port);
    succeeds(connect_within(url, AMPLE_MS));
    cr_assert_eq(write(accept(listener, NULL, NULL), "HTTP/1.1 400\r\n", 14), 14);
    fails(ping(), STATUS_FOREIGN, "not in the Redis protocol");

    succeeds(connect_within(url, AMPLE_MS));
    client_set_timeout(client, BRIEF_MS);
    fails(ping(), STATUS_IO, "timed out after 50 ms");
    fails(connect_within(scratch_text("rediss://127.0.0.1:%u", port), BRIEF_MS), STATUS_IO,
          "no TLS handshake");
}

static struct redis start_with_tls(uint16_t port, struct certificate authority, const char *names,
                                   const char *client_certificates)
{
    const struct certificate server = certificate_issue(authority, "server", names);
    return redis_start(STRINGS("--tls-port", scratch_text("%u", port), "--tls-cert-file",
                               server.cert, "--tls-key-file", server.key, "--tls-ca-cert-file",
                               authority.cert, "--tls-auth-clients", client_certificates));
}

/* Not against Redis 7.0, which now and then drops a TLS client whose replies fill the socket: it
 * retries the blocked write with fewer bytes, and OpenSSL refuses that as a "bad length". */
Test(client, tls_carries_long_pipelines)
{
    const struct certificate authority = certificate_authority("ca");
    const struct certificate identity = certificate_issue(authority, "server", LOOPBACK_NAMES);
    const char *const port = scratch_text("%u", free_port());
    struct test_server server = server_start(STRINGS(
        "--tls-port", port, "--tls-cert-file", identity.cert, "--tls-key-file", identity.key));
    must_connect(scratch_text("rediss://localhost:%s?cacert=%s", port, authority.cert));
    echo_a_long_pipeline();
    server_stop(&server);
}

struct rekeying_server {
    int listener;
    SSL_CTX *context;
    size_t request_size;
};

/* Reads one request, with two key updates after each MiB of it, and answers OK. It pauses there,
 * so that the socket fills and the updates meet a write that is blocked. */
static void *serve_with_key_updates(void *argument)
{
    const struct rekeying_server *const server = argument;
    SSL *const ssl = SSL_new(server->context);
    const int peer = accept(server->listener, NULL, NULL);
    bool is_well = SSL_set_fd(ssl, peer) && SSL_accept(ssl) == 1;
    for (size_t done = 0, next_update = 0, size = 0; is_well && done < server->request_size;
         done += size) {
        if (done >= next_update) {
            next_update += MIB;
            for (int i = 0; i < 2; i++)
                is_well &=
                    SSL_key_update(ssl, SSL_KEY_UPDATE_REQUESTED) && SSL_do_handshake(ssl) == 1;
            usleep(10000);
        }
        char text[16384];
        is_well &= SSL_read_ex(ssl, text, sizeof text, &size);
    }
    if (is_well && SSL_write(ssl, "+OK\r\n", 5) > 0)
        await_hang_up(peer);
    else
        close(peer);
    SSL_free(ssl);
    return NULL;
}

Test(client, tls_takes_key_updates_in_a_row_while_it_sends)
{
    static char payload[16 * MIB];
    const struct certificate authority = certificate_authority("ca");
    const struct certificate identity = certificate_issue(authority, "server", LOOPBACK_NAMES);
    const uint16_t port = free_port();
    struct rekeying_server server = {listen_on(port), SSL_CTX_new(TLS_server_method()),
                                     strlen("*1\r\n$16777216\r\n\r\n") + sizeof payload};
    cr_assert(SSL_CTX_use_certificate_chain_file(server.context, identity.cert) &&
              SSL_CTX_use_PrivateKey_file(server.context, identity.key, SSL_FILETYPE_PEM));
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, serve_with_key_updates, &server), 0);

    succeeds(connect_within(scratch_text("rediss://localhost:%u?cacert=%s", port, authority.cert),
                            AMPLE_MS));
    client_append(client, &(struct bytes){payload, sizeof payload}, 1);
    succeeds(client_expect(client, REDIS_REPLY_STATUS, NULL, &error));
    client_destroy(client);
    client = NULL;
    pthread_join(thread, NULL);
    SSL_CTX_free(server.context);
}

Test(client, tls_presents_client_certificates)
{
    const struct certificate authority = certificate_authority("ca");
    const struct certificate ours = certificate_issue(authority, "client", "DNS:client");
    const uint16_t port = free_port();
    struct redis redis = start_with_tls(port, authority, LOOPBACK_NAMES, "yes");
    const char *const trust = scratch_text("%u?cacert=%s", port, authority.cert);

    must_connect(scratch_text("rediss://127.0.0.1:%s&cert=%s&key=%s", trust, ours.cert, ours.key));
    must_connect(scratch_text("rediss://localhost:%s&cert=%s&key=%s", trust, ours.cert, ours.key));

    /* In TLS 1.3 a client learns that it was refused only after its side of the handshake. */
    succeeds(connect_within(scratch_text("rediss://localhost:%s", trust), AMPLE_MS));
    fails(ping(), STATUS_IO, "certificate required");
    fails(connect_within(
              scratch_text("rediss://localhost:%s&cert=%s&key=%s", trust, ours.cert, authority.key),
              AMPLE_MS),
          STATUS_IO, "cannot use key");
    redis_stop(&redis);
}

Test(client, tls_refuses_a_server_that_cannot_prove_its_name)
{
    const struct certificate authority = certificate_authority("ca");
    const uint16_t port = free_port();
    struct redis redis = start_with_tls(port, authority, "DNS:other.example", "no");
    const char *const cases[][3] = {
        {"localhost", scratch_text("?cacert=%s", authority.cert), "ostname mismatch"},
        {"127.0.0.1", scratch_text("?cacert=%s", authority.cert), "IP address mismatch"},
        {"localhost", "", "not trusted"},
        {"localhost", scratch_text("?cacert=%s", scratch_path("none")), "No such file"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        fails(connect_within(scratch_text("rediss://%s:%u%s", cases[i][0], port, cases[i][1]),
                             AMPLE_MS),
              STATUS_IO, cases[i][2]);
    redis_stop(&redis);
}
