/* The connection under a client: a socket, with or without TLS. It never raises SIGPIPE. */
#ifndef SERVER_CLIENT_STREAM_H
#define SERVER_CLIENT_STREAM_H

#include <openssl/ssl.h>
#include <stdbool.h>

#include "lib/buffer.h"
#include "server/client/url.h"

/* Calls fail with STATUS_IO or STATUS_CANCELLED. */
struct stream {
    int fd;           /* -1 while closed. */
    int interrupt_fd; /* An eventfd. */
    BIO_METHOD *transport;
    SSL *tls;
    struct buffer records; /* Those that OpenSSL has written and the socket has yet to take. */
    size_t n_encrypted;    /* Of the caller's bytes, which count as sent once `records` is empty. */
    struct error *error;   /* The present call's, for OpenSSL's callbacks. */
};

/* Needs stream_fini even after a failure. */
MUST_CHECK bool stream_init(struct stream *stream);
void stream_fini(struct stream *stream);

/* Each step that waits may take `timeout_ms`; 0 is for ever. A failure leaves the stream closed. */
MUST_CHECK bool stream_open(struct stream *stream, const struct url *url, unsigned timeout_ms,
                            struct error *error);
void stream_close(struct stream *stream);

/* Neither waits: the size is 0 when nothing can move now. A send that moved nothing must be tried
 * again with at least the same bytes. */
MUST_CHECK bool stream_send(struct stream *stream, struct bytes data, size_t *n_sent,
                            struct error *error);
MUST_CHECK bool stream_receive(struct stream *stream, char *out, size_t room, size_t *size,
                               struct error *error);

/* Once nothing can move: waits until receiving may, or else sending, if that is wanted too. */
MUST_CHECK bool stream_wait(struct stream *stream, bool sending, unsigned timeout_ms,
                            struct error *error);

/* From any thread or signal handler: cancels the present wait, or else the next one. */
void stream_interrupt(struct stream *stream);

#endif
