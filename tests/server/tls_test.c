#include <openssl/ssl.h>
#include <signal.h>
#include <unistd.h>

#include "server/net/tls_port.h"
#include "tests/support/certificates.h"
#include "tests/support/dial.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(tls);

struct site {
    struct test_server server;
    uint16_t port;
    struct certificate authority;
    struct certificate identity;
};

static struct site site_prepare(void)
{
    const struct certificate authority = certificate_authority("authority");
    return (struct site){server_prepare(), free_port(), authority,
                         certificate_issue(authority, "server", LOOPBACK_NAMES)};
}

#define TLS_FLAGS(site)                                                                            \
    "--tls-port", scratch_text("%u", (site).port), "--tls-cert-file", (site).identity.cert,        \
        "--tls-key-file", (site).identity.key

static void hang_up(SSL *ssl)
{
    close(SSL_get_fd(ssl));
    SSL_free(ssl);
}

/* NULL if the handshake fails. `identity` may be NULL. */
static SSL *shake(const struct site *site, int version, const struct certificate *identity)
{
    SSL_CTX *const context = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_security_level(context, 0);
    SSL_CTX_set_min_proto_version(context, version);
    SSL_CTX_set_max_proto_version(context, version);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    cr_assert(SSL_CTX_load_verify_locations(context, site->authority.cert, NULL));
    cr_assert(identity == NULL ||
              (SSL_CTX_use_certificate_chain_file(context, identity->cert) &&
               SSL_CTX_use_PrivateKey_file(context, identity->key, SSL_FILETYPE_PEM)));
    SSL *const ssl = SSL_new(context);
    SSL_CTX_free(context);
    SSL_set_fd(ssl, dial(site->port));
    if (SSL_connect(ssl) == 1)
        return ssl;
    hang_up(ssl);
    return NULL;
}

static bool say(SSL *ssl, struct bytes text)
{
    return text.size == 0 || SSL_write_ex(ssl, text.data, text.size, &(size_t){0});
}

static bool hear(SSL *ssl, struct bytes expected)
{
    char text[TLS_MAX_RECORD_TEXT];
    for (size_t done = 0, size = 0; done < expected.size; done += size) {
        if (!SSL_read_ex(ssl, text, min_u64(sizeof text, expected.size - done), &size) ||
            memcmp(text, expected.data + done, size) != 0)
            return false;
    }
    return true;
}

static bool pings(SSL *ssl)
{
    return say(ssl, bytes_of("PING\r\n")) && hear(ssl, bytes_of("+PONG\r\n"));
}

static bool is_served(const struct site *site, int version, const struct certificate *identity)
{
    SSL *const ssl = shake(site, version, identity);
    const bool served = ssl != NULL && pings(ssl);
    if (ssl != NULL)
        hang_up(ssl);
    return served;
}

static void add_echo(struct buffer *requests, struct buffer *replies, size_t size)
{
    const size_t start = replies->size;
    buffer_printf(replies, "$%zu\r\n", size);
    cr_assert(buffer_reserve(replies, size));
    for (size_t i = 0; i < size; i++)
        replies->data[replies->size++] = (char)(i % 251);
    buffer_printf(replies, "\r\n");
    buffer_printf(requests, "*2\r\n$4\r\nECHO\r\n");
    buffer_append(requests, replies->data + start, replies->size - start);
}

Test(tls, versions_from_1_2_are_served)
{
    struct site site = site_prepare();
    server_restart(&site.server, STRINGS(TLS_FLAGS(site)));
    cr_assert(is_served(&site, TLS1_3_VERSION, NULL));
    cr_assert(is_served(&site, TLS1_2_VERSION, NULL));
    cr_assert_not(is_served(&site, TLS1_1_VERSION, NULL));
    EVENTUALLY(server_logged(&site.server, "failed: unsupported protocol"));
    server_stop(&site.server);
}

Test(tls, a_pipeline_sent_whole_is_answered_in_order_up_to_the_goodbye)
{
    struct site site = site_prepare();
    server_restart(&site.server, STRINGS(TLS_FLAGS(site), "--appendfsync", "always"));
    struct buffer requests = {0}, replies = {0};
    buffer_printf(&requests, "BF.RESERVE seen 1e-9 30000\r\n");
    buffer_printf(&replies, "+OK\r\n");
    for (unsigned i = 0; i < 20000; i++) {
        buffer_printf(&requests, "BF.ADD seen item:%u\r\n", i / 2);
        buffer_printf(&replies, ":%u\r\n", 1 - i % 2);
        if (i % 5000 == 4999)
            add_echo(&requests, &replies, 3 * MIB + i);
    }

    SSL *const ssl = shake(&site, TLS1_3_VERSION, NULL);
    cr_assert(SSL_key_update(ssl, SSL_KEY_UPDATE_REQUESTED) && pings(ssl));
    cr_assert(say(ssl, buffer_bytes(&requests)));
    cr_assert_eq(SSL_shutdown(ssl), 0);
    cr_assert(hear(ssl, buffer_bytes(&replies)));
    cr_assert_eq(SSL_get_error(ssl, SSL_read(ssl, (char[1]){0}, 1)), SSL_ERROR_ZERO_RETURN);
    cr_assert_gt(info_number(site.server.client, "total_net_input_bytes"), (double)requests.size);
    cr_assert_gt(info_number(site.server.client, "total_net_output_bytes"), (double)replies.size);
    hang_up(ssl);
    buffer_fini(&requests);
    buffer_fini(&replies);
    server_stop(&site.server);
}

static bool update_keys(SSL *ssl, unsigned n_updates)
{
    bool sent = true;
    for (unsigned i = 0; sent && i < n_updates; i++)
        sent = SSL_key_update(ssl, SSL_KEY_UPDATE_REQUESTED) && SSL_do_handshake(ssl) == 1;
    return sent;
}

Test(tls, key_updates_in_a_row_keep_the_connection)
{
    struct site site = site_prepare();
    server_restart(&site.server, STRINGS(TLS_FLAGS(site)));
    SSL *const ssl = shake(&site, TLS1_3_VERSION, NULL);
    cr_assert(update_keys(ssl, 2) && pings(ssl));
    cr_assert(update_keys(ssl, 30) && pings(ssl));

    /* These arrive while a reply is on its way out. */
    struct buffer request = {0}, reply = {0};
    add_echo(&request, &reply, 16 * MIB);
    cr_assert(say(ssl, buffer_bytes(&request)) && update_keys(ssl, 3));
    cr_assert(hear(ssl, buffer_bytes(&reply)) && pings(ssl));

    /* The answers to a peer that sends nothing else do not pile up without end. */
    cr_assert_not(update_keys(ssl, 3000) && pings(ssl));
    EXPECT(site.server.client, "PING", "+PONG");
    hang_up(ssl);
    buffer_fini(&request);
    buffer_fini(&reply);
    server_stop(&site.server);
}

Test(tls, a_client_that_does_not_read_is_dropped_at_either_limit)
{
    struct site site = site_prepare();
    server_restart(&site.server, STRINGS(TLS_FLAGS(site)));
    struct buffer request = {0}, reply = {0};
    add_echo(&request, &reply, 32 * KIB);
    static const char *const limits[][2] = {
        {"maxmemory-clients 2mb", "exceed maxmemory-clients"},
        {"maxmemory-clients 0 client-stall-timeout 1", "no reply for client-stall-timeout"}};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        SSL *const ssl = shake(&site, TLS1_3_VERSION, NULL);
        cr_assert(pings(ssl));
        EXPECT(site.server.client, scratch_text("CONFIG SET %s", limits[i][0]), "+OK");
        size_t n_sent = 0;
        while (n_sent < 128 * MIB && say(ssl, buffer_bytes(&request)))
            n_sent += request.size;
        cr_assert_lt(n_sent, 128 * MIB, "the server never stopped reading");
        cr_assert(server_logged(&site.server, limits[i][1]));
        hang_up(ssl);
    }
    EVENTUALLY(info_number(site.server.client, "used_memory_clients") < (double)MIB);
    buffer_fini(&request);
    buffer_fini(&reply);
    server_stop(&site.server);
}

Test(tls, bad_peers_are_put_out_and_harm_no_one)
{
    struct site site = site_prepare();
    server_restart(&site.server, STRINGS(TLS_FLAGS(site), "--loglevel", "verbose"));
    SSL *const bystander = shake(&site, TLS1_3_VERSION, NULL);
    close(dial(site.port)); /* A health check, which is no failure. */

    const int plain = dial(site.port);
    cr_assert_eq(write(plain, "*1\r\n$4\r\nPING\r\n", 14), 14);
    await_hang_up(plain);
    cr_assert(server_logged(&site.server, "failed: the client does not speak TLS"));

    SSL *const garbler = shake(&site, TLS1_3_VERSION, NULL);
    cr_assert_eq(write(SSL_get_fd(garbler), "\x17\x03\x03\x00\x14not twenty good ones", 25), 25);
    await_hang_up(SSL_get_fd(garbler));
    SSL_free(garbler);

    const int silent = dial(site.port);
    const int halting = dial(site.port);
    cr_assert_eq(write(halting, "\x16\x03\x01\x01\x00\x01", 6), 6);
    cr_assert(is_served(&site, TLS1_3_VERSION, NULL));
    EXPECT(site.server.client, "CONFIG SET client-stall-timeout 1", "+OK");
    await_hang_up(silent);
    await_hang_up(halting);
    cr_assert(server_logged(&site.server, "failed: it did not finish in time"));
    cr_assert_eq(info_number(site.server.client, "tls_failed_handshakes"), 3);

    cr_assert(pings(bystander));
    const int still_shaking = dial(site.port);
    server_stop(&site.server);
    close(still_shaking);
    hang_up(bystander);
}

Test(tls, maxclients_is_refused_in_words)
{
    struct site site = site_prepare();
    server_restart(&site.server, STRINGS(TLS_FLAGS(site), "--maxclients", "1"));
    EXPECT(site.server.client, "PING", "+PONG");
    SSL *const ssl = shake(&site, TLS1_3_VERSION, NULL);
    cr_assert(hear(ssl, bytes_of("-ERR max number of clients reached\r\n")));
    hang_up(ssl);
    server_stop(&site.server);
}

Test(tls, an_authority_makes_client_certificates_a_must)
{
    struct site site = site_prepare();
    server_restart(&site.server, STRINGS(TLS_FLAGS(site), "--tls-ca-cert-file", site.authority.cert,
                                         "--loglevel", "verbose"));
    const struct certificate good = certificate_issue(site.authority, "good", "DNS:app");
    const struct certificate bad =
        certificate_issue(certificate_authority("other"), "bad", "DNS:app");
    for (int version = TLS1_2_VERSION; version <= TLS1_3_VERSION; version++) {
        cr_assert_not(is_served(&site, version, NULL));
        cr_assert_not(is_served(&site, version, &bad));
        cr_assert(is_served(&site, version, &good));
    }
    cr_assert(server_logged(&site.server, "failed: peer did not return a certificate"));
    cr_assert(server_logged(&site.server, "failed: unable to get local issuer certificate"));
    server_stop(&site.server);
}

Test(tls, protected_mode_takes_client_certificates_for_a_password)
{
    struct site site = site_prepare();
    server_launch(&site.server, STRINGS(TLS_FLAGS(site), "--port", "0", "--bind", "0.0.0.0"), NULL);
    cr_assert_eq(process_wait(site.server.pid), 1);
    cr_assert(server_logged(&site.server, "refusing to listen on 0.0.0.0 with no password"));

    server_launch(&site.server,
                  STRINGS(TLS_FLAGS(site), "--port", "0", "--bind", "0.0.0.0", "--tls-ca-cert-file",
                          site.authority.cert),
                  NULL);
    EVENTUALLY(server_logged(&site.server, "notice: ready"));
    cr_assert(is_served(&site, TLS1_3_VERSION, &site.identity));
    server_stop(&site.server);
}

Test(tls, sighup_takes_new_certificates_and_keeps_old_ones_over_bad_ones)
{
    struct site site = site_prepare();
    server_restart(&site.server, STRINGS(TLS_FLAGS(site)));
    SSL *const early = shake(&site, TLS1_3_VERSION, NULL);

    scratch_write("server.crt", bytes_of("half written"));
    kill(site.server.pid, SIGHUP);
    EVENTUALLY(
        server_logged(&site.server, "keeping the old TLS certificates: cannot use tls-cert"));
    cr_assert(is_served(&site, TLS1_3_VERSION, NULL));

    site.authority = certificate_authority("successor");
    certificate_issue(site.authority, "server", LOOPBACK_NAMES);
    cr_assert_not(is_served(&site, TLS1_3_VERSION, NULL));
    kill(site.server.pid, SIGHUP);
    EVENTUALLY(server_logged(&site.server, "reloaded the TLS certificates"));
    cr_assert(is_served(&site, TLS1_3_VERSION, NULL));
    cr_assert(pings(early));

    const double left_s =
        info_number(site.server.client, "tls_certificate_expiry_timestamp_seconds") -
        (double)time(NULL);
    cr_assert(left_s > 47 * 3600 && left_s <= 48 * 3600);
    hang_up(early);
    server_stop(&site.server);
}

Test(tls, sighup_without_tls_changes_nothing)
{
    struct test_server server = server_start(NULL);
    kill(server.pid, SIGHUP);
    EVENTUALLY(server_logged(&server, "nothing to reload"));
    EXPECT(server.client, "PING", "+PONG");
    server_stop(&server);
}

Test(tls, bad_files_are_named_by_a_check_and_at_the_start)
{
    struct site site = site_prepare();
    const char *const junk = scratch_write("junk", bytes_of("junk\n"));
    const char *const locked = scratch_path("locked.key");
    cr_assert_eq(
        process_wait(process_start(STRINGS("openssl", "pkey", "-in", site.identity.key, "-aes128",
                                           "-passout", "pass:test", "-out", locked),
                                   NULL, NULL)),
        0);
    const char *const cases[][3] = {
        {"--tls-key-file", "", "tls-port needs tls-cert-file and tls-key-file"},
        {"--tls-key-file", scratch_path("absent"), "absent: No such file or directory"},
        {"--tls-key-file", junk, "junk: it holds no private key"},
        {"--tls-key-file", locked, "locked.key: it needs a passphrase"},
        {"--tls-key-file", site.authority.key, "authority.key is not the key of tls-cert-file"},
        {"--tls-cert-file", junk, "junk as a PEM certificate"},
        {"--tls-ca-cert-file", junk, "cannot use tls-ca-cert-file"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        server_launch(&site.server, STRINGS(TLS_FLAGS(site), cases[i][0], cases[i][1], "--check"),
                      NULL);
        cr_assert_eq(process_wait(site.server.pid), 2);
        cr_assert(server_logged(&site.server, cases[i][2]), "%s", cases[i][2]);
    }
    server_launch(&site.server, STRINGS(TLS_FLAGS(site), "--tls-key-file", junk), NULL);
    cr_assert_eq(process_wait(site.server.pid), 1);
    cr_assert(server_logged(&site.server, "junk: it holds no private key"));
    server_launch(&site.server, STRINGS(TLS_FLAGS(site), "--check"), NULL);
    cr_assert_eq(process_wait(site.server.pid), 0);
}
