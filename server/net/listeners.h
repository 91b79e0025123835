/* Accepting connections from a set of listening sockets, on one libuv loop. */
#ifndef SERVER_NET_LISTENERS_H
#define SERVER_NET_LISTENERS_H

#include <uv.h>

#include "server/net/sockets.h"

struct listener {
    uv_poll_t poll;
    uv_timer_t back_off;
    struct listeners *owner;
    int fd;
};

/* Start with a zeroed one, and open its sockets. */
struct listeners {
    struct sockets sockets;
    struct listener each[MAX_SOCKETS];
    size_t n_watched;
    void (*admit)(void *context, int fd);
    void *context;
};

/* `admit` is given each new connection's non-blocking socket, to own. */
MUST_CHECK bool listeners_start(struct listeners *listeners, uv_loop_t *uv,
                                void (*admit)(void *context, int fd), void *context,
                                struct error *error);

/* Closes the sockets, started or not. The memory is libuv's until the loop has run once more. */
void listeners_close(struct listeners *listeners);

#endif
