/* An established TLS session as a codec: records in, text out, and the reverse. It knows no socket,
 * so a connection reads, writes and paces itself the same way with or without one. */
#ifndef SERVER_NET_TLS_H
#define SERVER_NET_TLS_H

#include <openssl/bio.h>

#include "lib/buffer.h"

enum { TLS_MAX_RECORD_TEXT = 16384 };

/* One thread at a time uses it. */
struct tls {
    SSL *ssl;
    struct bytes unread; /* What OpenSSL may read, and where it may write, during a call. */
    struct buffer *sink;
    struct buffer held; /* Records that OpenSSL wrote while it decrypted. They are sent next. */
    bool ended;         /* The peer has said that it will send no more. */
    bool broken;        /* Nothing more may be sent. */

    /* For the connection: the records that it is writing, and how far into its text they reach. */
    struct buffer records;
    size_t n_encrypted;
};

/* How OpenSSL reaches a `struct tls`. It outlives them all. NULL if out of memory. */
BIO_METHOD *tls_method_create(void);

/* Takes over a session whose handshake is done, unless it fails for want of memory, with NULL. */
struct tls *tls_create(SSL *ssl, const BIO_METHOD *method, struct budget *budget);
void tls_destroy(struct tls *tls); /* Accepts NULL. */

/* Takes all of `records`, and keeps back only an unfinished one. `text` has room for their size
 * plus TLS_MAX_RECORD_TEXT. Fails if the peer broke the protocol. */
MUST_CHECK bool tls_decrypt(struct tls *tls, struct bytes records, char *text, size_t *text_size);

/* Both append to tls->records. */
MUST_CHECK bool tls_encrypt(struct tls *tls, struct bytes text);
MUST_CHECK bool tls_close_notify(struct tls *tls);

#endif
