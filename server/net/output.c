#include "server/net/output.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "server/commands/stats.h"
#include "server/keyspace/lazy_free.h"
#include "server/net/tls.h"

/* What is encrypted in one turn of the loop: tens of microseconds of work, and records that fit a
 * spare buffer. */
#define MAX_ENCRYPTED_AT_ONCE ((size_t)3 * TLS_MAX_RECORD_TEXT)

static void return_buffer(struct loop *loop, struct buffer *buffer)
{
    if (buffer->capacity == 0 || buffer->capacity > MAX_SPARE_SIZE || buffer->failed ||
        loop->n_spares == MAX_SPARE_BUFFERS) {
        lazy_free_buffer(loop->services->keyspace, buffer);
        return;
    }
    buffer->size = 0;
    loop->spares[loop->n_spares++] = *buffer;
    *buffer = (struct buffer){.budget = buffer->budget};
}

static void finish_sending(struct connection *connection)
{
    return_buffer(connection->loop, &connection->sending);
    if (connection->tls != NULL) {
        return_buffer(connection->loop, &connection->tls->records);
        connection->tls->n_encrypted = 0;
    }
}

static bool has_more(const struct connection *connection)
{
    return connection->tls != NULL && connection->tls->n_encrypted < connection->sending.size;
}

static bool encrypt_more(struct connection *connection)
{
    struct tls *const tls = connection->tls;
    const struct bytes text = {
        connection->sending.data + tls->n_encrypted,
        min_u64(connection->sending.size - tls->n_encrypted, MAX_ENCRYPTED_AT_ONCE)};
    tls->n_encrypted += text.size;
    tls->records.size = 0;
    output_borrow_buffer(connection->loop, &tls->records);
    return tls_encrypt(tls, text);
}

static bool write_more(struct connection *connection, uv_write_cb on_written)
{
    if (connection->tls != NULL && !encrypt_more(connection))
        return false;
    const struct buffer *const wire =
        connection->tls != NULL ? &connection->tls->records : &connection->sending;
    uv_buf_t rest = {.base = wire->data, .len = wire->size};
    counter_add(&connection->loop->stats->bytes_written, (int64_t)rest.len);

    /* With more to come it always goes through uv_write, whose callback waits for the next turn. */
    const int n_sent =
        has_more(connection) ? 0 : uv_try_write(&connection->socket.stream, &rest, 1);
    if (n_sent < 0 && n_sent != UV_EAGAIN)
        return false;
    if (n_sent > 0)
        rest = (uv_buf_t){.base = rest.base + n_sent, .len = rest.len - (size_t)n_sent};
    if (rest.len == 0) {
        finish_sending(connection);
        return true;
    }
    connection->last_unsent = rest.len;
    connection->progress_ms = uv_now(&connection->loop->uv);
    return uv_write(&connection->write, &connection->socket.stream, &rest, 1, on_written) == 0;
}

bool output_continue(struct connection *connection, uv_write_cb on_written)
{
    if (has_more(connection))
        return write_more(connection, on_written);
    finish_sending(connection);
    return true;
}

bool output_send(struct connection *connection, struct buffer *replies, uv_write_cb on_written)
{
    if (connection->sending.size > 0)
        return true;
    if (replies->size == 0) {
        return_buffer(connection->loop, replies);
        return true;
    }
    connection->sending = *replies;
    *replies = (struct buffer){.budget = replies->budget};
    return write_more(connection, on_written);
}

bool output_is_in_transit(const struct connection *connection)
{
    int n_bytes = 0;
    return connection->transport == TRANSPORT_TCP &&
           ioctl(connection->fd, SIOCOUTQ, &n_bytes) == 0 && n_bytes > 0;
}

void output_end(struct connection *connection)
{
    struct tls *const tls = connection->tls;
    if (tls != NULL && !output_is_pending(connection) && tls_close_notify(tls))
        uv_try_write(&connection->socket.stream,
                     &(uv_buf_t){.base = tls->records.data, .len = tls->records.size}, 1);
}
