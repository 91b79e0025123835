#include "server/client/stream.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/util/openssl.h"

#define CLOSED "the server closed the connection"

#define FAIL_IO(stream, ...) FAIL_AS((stream)->error, STATUS_IO, __VA_ARGS__)

static bool wait_for(struct stream *stream, short events, unsigned timeout_ms)
{
    struct pollfd fds[] = {{stream->interrupt_fd, POLLIN, 0}, {stream->fd, events, 0}};
    const int limit_ms = timeout_ms == 0 ? -1 : (int)min_u64(timeout_ms, INT_MAX);
    const long n_ready = TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), limit_ms));
    if (n_ready < 0)
        return FAIL_IO(stream, "%s", strerror(errno));
    if (n_ready == 0)
        return FAIL_IO(stream, "timed out after %u ms", timeout_ms);

    eventfd_t n_interrupts;
    if (fds[0].revents == 0 || eventfd_read(stream->interrupt_fd, &n_interrupts) != 0)
        return true;
    return FAIL_AS(stream->error, STATUS_CANCELLED, "interrupted");
}

/* Sockets */

static bool connect_to(struct stream *stream, const struct sockaddr *address, socklen_t size,
                       unsigned timeout_ms)
{
    stream_close(stream);
    stream->fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int error = stream->fd < 0 || connect(stream->fd, address, size) != 0 ? errno : 0;
    if (error == EINPROGRESS) {
        if (!wait_for(stream, POLLOUT, timeout_ms))
            return false;
        getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    }
    return error == 0 || FAIL_IO(stream, "%s", strerror(error));
}

static bool connect_unix(struct stream *stream, const struct url *url, unsigned timeout_ms)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    _Static_assert(sizeof address.sun_path == sizeof url->path, "a URL holds any socket's path");
    memcpy(address.sun_path, url->path, sizeof url->path);
    return connect_to(stream, (struct sockaddr *)&address, sizeof address, timeout_ms);
}

static bool connect_tcp(struct stream *stream, const struct url *url, unsigned timeout_ms)
{
    char port[sizeof "65535"];
    snprintf(port, sizeof port, "%u", url->port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses;
    const int error = getaddrinfo(url->host, port, &hints, &addresses);
    if (error != 0)
        return FAIL_IO(stream, "%s", error == EAI_SYSTEM ? strerror(errno) : gai_strerror(error));

    bool ok = false;
    for (const struct addrinfo *a = addresses; a != NULL && !ok; a = a->ai_next) {
        ok = connect_to(stream, a->ai_addr, a->ai_addrlen, timeout_ms);
        if (!ok && stream->error->status == STATUS_CANCELLED)
            break;
    }
    freeaddrinfo(addresses);
    if (ok) {
        setsockopt(stream->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(stream->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    }
    return ok;
}

/* The result of a send or recv. */
static bool socket_moved(struct stream *stream, ssize_t result, size_t *size)
{
    *size = result > 0 ? (size_t)result : 0;
    return result > 0 || (result < 0 && errno == EAGAIN) ||
           FAIL_IO(stream, "%s", result == 0 || errno == EPIPE ? CLOSED : strerror(errno));
}

static bool socket_send(struct stream *stream, struct bytes data, size_t *n_sent)
{
    return socket_moved(stream, send(stream->fd, data.data, data.size, MSG_NOSIGNAL), n_sent);
}

static bool socket_receive(struct stream *stream, char *out, size_t room, size_t *size)
{
    return socket_moved(stream, recv(stream->fd, out, room, 0), size);
}

/* TLS. OpenSSL's own transport would write() to the socket, and so raise SIGPIPE. */

static bool send_records(struct stream *stream)
{
    struct buffer *const records = &stream->records;
    if (records->failed)
        return FAIL_IO(stream, "%s", status_text(STATUS_NOMEM));
    if (records->size == 0)
        return true;
    size_t n_sent = 0;
    const bool ok = socket_send(stream, buffer_bytes(records), &n_sent);
    records->size -= n_sent;
    memmove(records->data, records->data + n_sent, records->size);
    return ok;
}

/* Takes every record whole, even if the socket is full. OpenSSL may answer a key update while it
 * reads, and would fail the connection if a write of its own were then unfinished. */
static int transport_write(BIO *bio, const char *data, size_t size, size_t *n_taken)
{
    struct stream *const stream = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    buffer_append(&stream->records, data, size);
    *n_taken = send_records(stream) ? size : 0;
    return *n_taken > 0;
}

static int transport_read(BIO *bio, char *out, size_t room, size_t *size)
{
    const bool ok = socket_receive(BIO_get_data(bio), out, room, size);
    BIO_clear_retry_flags(bio);
    if (ok && *size == 0)
        BIO_set_retry_read(bio);
    return *size > 0;
}

static long transport_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* The result of a call on the TLS connection. Having to wait is not a failure. */
static bool tls_moved(struct stream *stream, int result)
{
    switch (SSL_get_error(stream->tls, result)) {
    case SSL_ERROR_NONE:
    case SSL_ERROR_WANT_READ:
        return true;
    case SSL_ERROR_ZERO_RETURN:
        return FAIL_IO(stream, CLOSED);
    case SSL_ERROR_SYSCALL:
        return false; /* The transport has given the cause. */
    default:
        break;
    }
    const char *const reason = openssl_reason();
    const long verdict = SSL_get_verify_result(stream->tls);
    if (verdict != X509_V_OK)
        return FAIL_IO(stream, "the server's certificate is not trusted: %s",
                       X509_verify_cert_error_string(verdict));
    return FAIL_IO(stream, "TLS: %s", reason);
}

static bool trust_only(SSL_CTX *context, const char *path)
{
    BIO *const file = BIO_new_file(path, "r");
    X509 *const certificate = file != NULL ? PEM_read_bio_X509(file, NULL, NULL, NULL) : NULL;
    X509_STORE *const store = SSL_CTX_get_cert_store(context);
    const bool trusted = certificate != NULL && X509_STORE_add_cert(store, certificate) &&
                         X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    X509_free(certificate);
    BIO_free(file);
    return trusted;
}

static bool load_trust(SSL_CTX *context, const struct url *url)
{
    if (url->is_pinned)
        return trust_only(context, url->cacert);
    return url->cacert[0] != '\0' ? SSL_CTX_load_verify_locations(context, url->cacert, NULL)
                                  : SSL_CTX_set_default_verify_paths(context);
}

static bool load_files(struct stream *stream, SSL_CTX *context, const struct url *url)
{
    const char *const key = url->key[0] != '\0' ? url->key : url->cert;
    if (!load_trust(context, url))
        return FAIL_IO(stream, "cannot use cacert %.256s: %s", url->cacert, openssl_reason());
    if (key[0] == '\0')
        return true;
    if (url->cert[0] == '\0')
        return FAIL_IO(stream, "a key needs its cert");
    if (!SSL_CTX_use_certificate_chain_file(context, url->cert))
        return FAIL_IO(stream, "cannot use cert %.256s: %s", url->cert, openssl_reason());
    if (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM))
        return FAIL_IO(stream, "cannot use key %.256s: %s", key, openssl_reason());
    return true;
}

static bool expect_host(SSL *tls, const struct url *url)
{
    struct in6_addr address;
    if (inet_pton(AF_INET, url->host, &address) == 1 ||
        inet_pton(AF_INET6, url->host, &address) == 1)
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), url->host);

    char name[sizeof url->host]; /* OpenSSL's macro casts away const. */
    memcpy(name, url->host, sizeof name);
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(tls, name) && SSL_set_tlsext_host_name(tls, name);
}

static bool create_tls(struct stream *stream, const struct url *url)
{
    ERR_clear_error();
    SSL_CTX *const context = SSL_CTX_new(TLS_client_method());
    if (context == NULL)
        return FAIL_IO(stream, "TLS: %s", openssl_reason());
    const bool ok = load_files(stream, context, url);
    SSL *const tls = stream->tls = ok ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (!ok)
        return false;

    BIO *const bio = tls != NULL && (url->is_pinned || expect_host(tls, url))
                         ? BIO_new(stream->transport)
                         : NULL;
    if (bio == NULL)
        return FAIL_IO(stream, "TLS: %s", openssl_reason());
    BIO_set_data(bio, stream);
    BIO_set_init(bio, true);
    SSL_set_bio(tls, bio, bio);
    SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_set_options(tls, SSL_OP_NO_RENEGOTIATION);
    SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE); /* One record at a time. */
    return true;
}

static bool start_tls(struct stream *stream, const struct url *url, unsigned timeout_ms)
{
    if (!create_tls(stream, url))
        return false;
    for (int result; (result = SSL_connect(stream->tls)) != 1;) {
        if (!tls_moved(stream, result) || !send_records(stream))
            return false;
        if (!stream_wait(stream, stream->records.size > 0, timeout_ms, stream->error))
            return stream->error->status != STATUS_CANCELLED &&
                   FAIL_IO(stream, "no TLS handshake within %u ms; is this a port for redis://?",
                           timeout_ms);
    }
    return true;
}

/* Either kind */

bool stream_init(struct stream *stream)
{
    *stream = (struct stream){.fd = -1,
                              .interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                              .transport = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream")};
    return stream->interrupt_fd >= 0 && stream->transport != NULL &&
           BIO_meth_set_write_ex(stream->transport, transport_write) &&
           BIO_meth_set_read_ex(stream->transport, transport_read) &&
           BIO_meth_set_ctrl(stream->transport, transport_control);
}

void stream_fini(struct stream *stream)
{
    stream_close(stream);
    BIO_meth_free(stream->transport);
    if (stream->interrupt_fd >= 0)
        close(stream->interrupt_fd);
}

bool stream_open(struct stream *stream, const struct url *url, unsigned timeout_ms,
                 struct error *error)
{
    stream->error = error;
    if ((url->scheme == URL_UNIX ? connect_unix(stream, url, timeout_ms)
                                 : connect_tcp(stream, url, timeout_ms)) &&
        (url->scheme != URL_TLS || start_tls(stream, url, timeout_ms)))
        return true;
    stream_close(stream);
    return false;
}

void stream_close(struct stream *stream)
{
    SSL_free(stream->tls);
    stream->tls = NULL;
    buffer_fini(&stream->records);
    stream->n_encrypted = 0;
    if (stream->fd >= 0)
        close(stream->fd);
    stream->fd = -1;
}

bool stream_send(struct stream *stream, struct bytes data, size_t *n_sent, struct error *error)
{
    stream->error = error;
    if (stream->tls == NULL)
        return socket_send(stream, data, n_sent);
    *n_sent = 0;
    ERR_clear_error();
    const bool ok = stream->n_encrypted > 0
                        ? send_records(stream)
                        : tls_moved(stream, SSL_write_ex(stream->tls, data.data, data.size,
                                                         &stream->n_encrypted));
    if (ok && stream->records.size == 0) {
        *n_sent = stream->n_encrypted;
        stream->n_encrypted = 0;
    }
    return ok;
}

bool stream_receive(struct stream *stream, char *out, size_t room, size_t *size,
                    struct error *error)
{
    stream->error = error;
    if (stream->tls == NULL)
        return socket_receive(stream, out, room, size);
    *size = 0;
    ERR_clear_error();
    return tls_moved(stream, SSL_read_ex(stream->tls, out, room, size));
}

bool stream_wait(struct stream *stream, bool sending, unsigned timeout_ms, struct error *error)
{
    stream->error = error;
    return wait_for(stream, sending ? POLLIN | POLLOUT : POLLIN, timeout_ms);
}

void stream_interrupt(struct stream *stream)
{
    eventfd_write(stream->interrupt_fd, 1);
}
