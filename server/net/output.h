/* Writing a connection's replies to its socket, plain or encrypted. For its own loop. */
#ifndef SERVER_NET_OUTPUT_H
#define SERVER_NET_OUTPUT_H

#include "server/net/connection_state.h"

/* Gives a buffer that has no memory one of the loop's spares, if there is one. */
static inline void output_borrow_buffer(struct loop *loop, struct buffer *buffer)
{
    if (buffer->capacity == 0 && !buffer->failed && loop->n_spares > 0)
        *buffer = loop->spares[--loop->n_spares];
}

/* Takes the replies and starts on them, unless earlier ones are still `sending`. What the socket
 * does not take at once becomes `sending`, and `on_written` must then call output_continue. Both
 * fail if the socket is of no more use. */
MUST_CHECK bool output_send(struct connection *connection, struct buffer *replies,
                            uv_write_cb on_written);
MUST_CHECK bool output_continue(struct connection *connection, uv_write_cb on_written);

static inline bool output_is_pending(const struct connection *connection)
{
    return connection->session.reply.buffer.size + connection->held.size +
               connection->sending.size >
           0;
}

/* Whether the peer has yet to acknowledge bytes that the kernel took. */
bool output_is_in_transit(const struct connection *connection);

/* Before the socket is closed: tells a TLS peer that nothing was cut off, if that is so. */
void output_end(struct connection *connection);

#endif
