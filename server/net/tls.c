#include "server/net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

/* Room for the answers to over 2,000 key updates, from a peer that sends no request among them. */
#define MAX_HELD_SIZE (64 * KIB)

static int read_records(BIO *bio, char *out, size_t room, size_t *size)
{
    struct bytes *const unread = &((struct tls *)BIO_get_data(bio))->unread;
    BIO_clear_retry_flags(bio);
    *size = min_u64(room, unread->size);
    if (*size == 0) {
        BIO_set_retry_read(bio);
        return false;
    }
    memcpy(out, unread->data, *size);
    *unread = (struct bytes){unread->data + *size, unread->size - *size};
    return true;
}

/* Where there is no sink, or too much is held, the connection is closed instead. */
static int write_records(BIO *bio, const char *data, size_t size, size_t *n_written)
{
    struct tls *const tls = BIO_get_data(bio);
    if (tls->sink != NULL)
        buffer_append(tls->sink, data, size);
    tls->broken |= tls->sink == NULL || tls->sink->failed || tls->held.size > MAX_HELD_SIZE;
    *n_written = tls->broken ? 0 : size;
    return !tls->broken;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *tls_method_create(void)
{
    BIO_METHOD *const method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "tamis connection");
    if (method != NULL) {
        BIO_meth_set_read_ex(method, read_records);
        BIO_meth_set_write_ex(method, write_records);
        BIO_meth_set_ctrl(method, control);
    }
    return method;
}

struct tls *tls_create(SSL *ssl, const BIO_METHOD *method, struct budget *budget)
{
    struct tls *const tls = malloc(sizeof *tls);
    BIO *const bio = tls != NULL ? BIO_new(method) : NULL;
    if (bio == NULL) {
        free(tls);
        return NULL;
    }
    *tls = (struct tls){.ssl = ssl, .held.budget = budget, .records.budget = budget};
    BIO_set_data(bio, tls);
    BIO_set_init(bio, true);
    SSL_set_bio(ssl, bio, bio);
    return tls;
}

void tls_destroy(struct tls *tls)
{
    if (tls == NULL)
        return;
    SSL_free(tls->ssl);
    buffer_fini(&tls->held);
    buffer_fini(&tls->records);
    free(tls);
}

/* Errors are queued by thread, and one left behind would be blamed on the next connection. */
static bool conclude(struct tls *tls, bool succeeded)
{
    tls->unread = (struct bytes){0};
    tls->sink = NULL;
    tls->broken |= !succeeded;
    if (tls->broken)
        ERR_clear_error();
    return !tls->broken;
}

/* OpenSSL answers a TLS 1.3 key update with its next write, or as soon as it reads another. That
 * answer is held, since tls->records may be on its way out; the peer needs it only before our next
 * text. All that OpenSSL would write here in TLS 1.2 is an alert, about a bad record or a
 * renegotiation. */
bool tls_decrypt(struct tls *tls, struct bytes records, char *text, size_t *text_size)
{
    const size_t room = records.size + TLS_MAX_RECORD_TEXT;
    tls->unread = records;
    tls->sink = SSL_version(tls->ssl) >= TLS1_3_VERSION ? &tls->held : NULL;
    *text_size = 0;
    while (tls->unread.size > 0) {
        size_t size = 0;
        if (!SSL_read_ex(tls->ssl, text + *text_size, room - *text_size, &size)) {
            const int error = SSL_get_error(tls->ssl, 0);
            tls->ended = error == SSL_ERROR_ZERO_RETURN;
            return conclude(tls, tls->ended || error == SSL_ERROR_WANT_READ);
        }
        *text_size += size;
    }
    return conclude(tls, true);
}

static void begin_writing(struct tls *tls)
{
    tls->sink = &tls->records;
    if (tls->held.size > 0) {
        buffer_append(tls->sink, tls->held.data, tls->held.size);
        buffer_fini(&tls->held);
    }
}

bool tls_encrypt(struct tls *tls, struct bytes text)
{
    size_t n_taken = 0;
    begin_writing(tls);
    return conclude(tls, !tls->broken && SSL_write_ex(tls->ssl, text.data, text.size, &n_taken));
}

bool tls_close_notify(struct tls *tls)
{
    begin_writing(tls);
    return conclude(tls, !tls->broken && SSL_shutdown(tls->ssl) >= 0);
}
