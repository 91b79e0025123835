#include "server/net/tls_port.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/commands/clients.h"
#include "server/commands/stats.h"
#include "server/net/handshake_loop.h"
#include "server/util/clock.h"
#include "server/util/log.h"
#include "server/util/openssl.h"

enum { WARNING_INTERVAL_MS = 10000 };

struct tls_port {
    const struct services *services;
    tls_admitter *admit;
    void *context;
    BIO_METHOD *method;
    struct handshake_loop *loop;
    uint64_t next_warning_ms;

    pthread_mutex_t mutex;
    SSL_CTX *credentials; /* Guarded by the mutex. Sessions hold references of their own. */
};

/* Certificates */

/* Left to itself, OpenSSL would ask at the terminal. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is OpenSSL's. */
static int refuse_passphrase(char *out, int room, int writing, void *asked)
{
    (void)out, (void)room, (void)writing;
    *(bool *)asked = true;
    return -1;
}

static bool load_identity(SSL_CTX *credentials, const struct settings *settings,
                          struct error *error)
{
    const char *const cert = settings->tls_cert_file;
    const char *const key = settings->tls_key_file;
    if (cert[0] == '\0' || key[0] == '\0')
        return FAIL(error, "tls-port needs tls-cert-file and tls-key-file");

    bool is_encrypted = false;
    SSL_CTX_set_default_passwd_cb(credentials, refuse_passphrase);
    SSL_CTX_set_default_passwd_cb_userdata(credentials, &is_encrypted);
    const bool has_key = SSL_CTX_use_PrivateKey_file(credentials, key, SSL_FILETYPE_PEM);
    const bool has_cert = has_key && SSL_CTX_use_certificate_chain_file(credentials, cert);
    SSL_CTX_set_default_passwd_cb(credentials, NULL);
    SSL_CTX_set_default_passwd_cb_userdata(credentials, NULL);

    if (!has_key) {
        const bool is_unreadable = ERR_GET_LIB(ERR_peek_error()) == ERR_LIB_SYS;
        return FAIL(error, "cannot use tls-key-file %s: %s", key,
                    is_unreadable  ? openssl_reason()
                    : is_encrypted ? "it needs a passphrase"
                                   : "it holds no private key in PEM form");
    }
    if (!has_cert)
        return FAIL(error, "cannot use tls-cert-file %s as a PEM certificate: %s", cert,
                    openssl_reason());
    return SSL_CTX_check_private_key(credentials) ||
           FAIL(error, "tls-key-file %s is not the key of tls-cert-file %s", key, cert);
}

/* The subcommands, and so a container's health check, have no certificate but the server's own,
 * which the clients' authority may not have signed, or only for a server's use. It is accepted from
 * this machine alone, since others may share it. The handshake proves that the peer has its key. */
static int verify_client(X509_STORE_CTX *chain, void *unused)
{
    (void)unused;
    const SSL *const ssl = X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());
    const bool is_own = X509_cmp(X509_STORE_CTX_get0_cert(chain), SSL_get_certificate(ssl)) == 0;
    return (is_own && socket_peer_is_this_machine(SSL_get_fd(ssl))) || X509_verify_cert(chain) > 0;
}

static bool load_authorities(SSL_CTX *credentials, const char *path, struct error *error)
{
    static const unsigned char session_context[] = "tamis"; /* Resuming fails without one. */
    if (path[0] == '\0')
        return true;
    if (!SSL_CTX_load_verify_locations(credentials, path, NULL) ||
        !SSL_CTX_set_session_id_context(credentials, session_context, sizeof session_context))
        return FAIL(error, "cannot use tls-ca-cert-file %s: %s", path, openssl_reason());
    SSL_CTX_set_verify(credentials, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(credentials, verify_client, NULL);
    return true;
}

static SSL_CTX *load_credentials(const struct settings *settings, struct error *error)
{
    SSL_CTX *credentials = SSL_CTX_new(TLS_server_method());
    if (credentials == NULL) {
        error_set(error, STATUS_DECLINED, "cannot set up TLS: %s", openssl_reason());
        return NULL;
    }
    SSL_CTX_set_min_proto_version(credentials, TLS1_2_VERSION);
    SSL_CTX_set_options(credentials, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(credentials, SSL_MODE_RELEASE_BUFFERS);
    /* Clients resume by ticket, which costs no memory here and lapses with these credentials. */
    SSL_CTX_set_session_cache_mode(credentials, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(credentials, 1);
    if (!load_identity(credentials, settings, error) ||
        !load_authorities(credentials, settings->tls_ca_cert_file, error)) {
        SSL_CTX_free(credentials);
        credentials = NULL;
    }
    ERR_clear_error();
    return credentials;
}

static uint64_t expiry_s(const SSL_CTX *credentials)
{
    struct tm utc = {0};
    ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(credentials)), &utc);
    const time_t expiry = timegm(&utc);
    return expiry > 0 ? (uint64_t)expiry : 0;
}

static bool renew_credentials(struct tls_port *port, struct error *error)
{
    const struct settings *const settings = port->services->settings;
    SSL_CTX *const fresh = load_credentials(settings, error);
    if (fresh == NULL)
        return false;
    port->services->stats->certificate_expiry_s = expiry_s(fresh);
    if (port->services->stats->certificate_expiry_s <= clock_wall_ms() / 1000)
        log_message(LOG_WARNING, "tls-cert-file %s has expired", settings->tls_cert_file);
    pthread_mutex_lock(&port->mutex);
    SSL_CTX *const old = port->credentials;
    port->credentials = fresh;
    pthread_mutex_unlock(&port->mutex);
    SSL_CTX_free(old);
    return true;
}

bool tls_port_check(const struct settings *settings, struct error *error)
{
    if (settings->tls_port == 0)
        return true;
    SSL_CTX *const credentials = load_credentials(settings, error);
    const bool loaded = credentials != NULL;
    SSL_CTX_free(credentials);
    return loaded;
}

void tls_port_reload(struct tls_port *port)
{
    struct error error;
    if (renew_credentials(port, &error))
        log_message(LOG_NOTICE, "reloaded the TLS certificates");
    else
        log_message(LOG_ERROR, "keeping the old TLS certificates: %s", error.text);
}

/* Handshakes */

struct handshake {
    SSL *ssl; /* Made once the peer has sent something. */
    bool succeeded;
    const char *failure; /* A static text. */
};

static const char *explain_failure(const SSL *ssl)
{
    const long verdict = SSL_get_verify_result(ssl);
    if (verdict != X509_V_OK)
        return X509_verify_cert_error_string(verdict);
    if (ERR_peek_error() == 0)
        return "the connection was lost";
    if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER)
        return "the client does not speak TLS";
    return openssl_reason();
}

static enum peer_wait shake_hands(void *context, void *state, int fd)
{
    struct tls_port *const port = context;
    struct handshake *const handshake = state;
    ERR_clear_error();
    if (handshake->ssl == NULL) {
        /* A long chain takes several writes, which must not wait on each other. */
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        pthread_mutex_lock(&port->mutex);
        handshake->ssl = SSL_new(port->credentials);
        pthread_mutex_unlock(&port->mutex);
        if (handshake->ssl == NULL || !SSL_set_fd(handshake->ssl, fd)) {
            handshake->failure = "not enough memory";
            return PEER_DONE;
        }
    }
    /* OpenSSL reads no further than the handshake, so early requests stay in the socket. */
    const int error = SSL_get_error(handshake->ssl, SSL_accept(handshake->ssl));
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return error == SSL_ERROR_WANT_READ ? PEER_READ : PEER_WRITE;
    handshake->succeeded = error == SSL_ERROR_NONE;
    handshake->failure = handshake->succeeded ? "not enough memory" /* If it goes no further. */
                                              : explain_failure(handshake->ssl);
    return PEER_DONE;
}

static void report_failure(struct tls_port *port, int fd, const char *failure)
{
    port->services->stats->n_failed_handshakes++;
    const uint64_t now_ms = clock_steady_ms();
    const bool warns = now_ms >= port->next_warning_ms;
    if (warns)
        port->next_warning_ms = now_ms + WARNING_INTERVAL_MS;
    char address[MAX_ADDRESS_SIZE];
    socket_describe_peer(fd, address, sizeof address);
    log_message(warns ? LOG_WARNING : LOG_VERBOSE, "TLS handshake with %s failed: %s", address,
                failure != NULL ? failure : "it did not finish in time");
}

static void end_handshake(void *context, void *state, int fd)
{
    struct tls_port *const port = context;
    const struct handshake *const handshake = state;
    struct tls *const tls = handshake->succeeded ? tls_create(handshake->ssl, port->method,
                                                              &port->services->clients->buffers)
                                                 : NULL;
    if (tls != NULL) {
        port->admit(port->context, fd, tls);
        return;
    }
    /* One that hangs up without sending anything is a load balancer's health check. */
    BIO *const socket = handshake->ssl != NULL ? SSL_get_rbio(handshake->ssl) : NULL;
    if (socket == NULL || BIO_number_read(socket) > 0)
        report_failure(port, fd, handshake->failure);
    SSL_free(handshake->ssl);
    close(fd);
}

bool tls_port_start(const struct services *services, struct sockets sockets, tls_admitter *admit,
                    void *context, struct tls_port **out, struct error *error)
{
    static const struct handshake_protocol protocol = {
        "tamis-tls", TLS_MAX_HANDSHAKES, sizeof(struct handshake), shake_hands, end_handshake};
    struct tls_port *const port = *out = malloc(sizeof *port);
    if (port != NULL)
        *port = (struct tls_port){.services = services,
                                  .admit = admit,
                                  .context = context,
                                  .method = tls_method_create(),
                                  .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (port == NULL || port->method == NULL)
        error_set(error, STATUS_DECLINED, "not enough memory");
    else if (renew_credentials(port, error))
        return handshake_loop_start(&protocol, port, services->settings, sockets, &port->loop,
                                    error);
    sockets_close(&sockets);
    return false;
}

void tls_port_stop(struct tls_port *port)
{
    if (port == NULL)
        return;
    handshake_loop_destroy(port->loop);
    port->loop = NULL;
}

void tls_port_destroy(struct tls_port *port)
{
    if (port == NULL)
        return;
    SSL_CTX_free(port->credentials);
    BIO_meth_free(port->method);
    free(port);
}
