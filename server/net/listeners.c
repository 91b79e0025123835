#include "server/net/listeners.h"

#include <errno.h>

#include "server/util/log.h"

enum { ACCEPTS_PER_TURN = 32, BACK_OFF_MS = 100 };

static void on_connection(uv_poll_t *poll, int status, int events);

static void on_back_off_end(uv_timer_t *timer)
{
    uv_poll_start(&CONTAINER_OF(timer, struct listener, back_off)->poll, UV_READABLE,
                  on_connection);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct listener *const listener = CONTAINER_OF(poll, struct listener, poll);
    for (unsigned i = 0; i < ACCEPTS_PER_TURN; i++) {
        const int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            listener->owner->admit(listener->owner->context, fd);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != ECONNABORTED && errno != EINTR) {
            /* The connection is still waiting, so trying again at once would only spin. */
            log_message(LOG_WARNING, "cannot accept a connection: %s", strerror(errno));
            uv_poll_stop(poll);
            uv_timer_start(&listener->back_off, on_back_off_end, BACK_OFF_MS, 0);
            return;
        }
    }
}

bool listeners_start(struct listeners *listeners, uv_loop_t *uv,
                     void (*admit)(void *context, int fd), void *context, struct error *error)
{
    listeners->admit = admit;
    listeners->context = context;
    for (; listeners->n_watched < listeners->sockets.count; listeners->n_watched++) {
        struct listener *const listener = &listeners->each[listeners->n_watched];
        listener->owner = listeners;
        listener->fd = listeners->sockets.fds[listeners->n_watched];
        const int failure = uv_poll_init(uv, &listener->poll, listener->fd);
        if (failure != 0)
            return FAIL(error, "cannot watch a listener: %s", uv_strerror(failure));
        uv_timer_init(uv, &listener->back_off);
        uv_poll_start(&listener->poll, UV_READABLE, on_connection);
    }
    return true;
}

void listeners_close(struct listeners *listeners)
{
    while (listeners->n_watched > 0) {
        struct listener *const listener = &listeners->each[--listeners->n_watched];
        uv_close((uv_handle_t *)&listener->poll, NULL);
        uv_close((uv_handle_t *)&listener->back_off, NULL);
    }
    sockets_close(&listeners->sockets);
}
