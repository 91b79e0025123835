#include "server/net/handshake_loop.h"

#include <stdlib.h>
#include <unistd.h>

#include "server/net/listeners.h"
#include "server/util/list.h"
#include "server/util/thread.h"

enum { MAX_PEER_AGE_S = 10, SWEEP_MS = 250 };

struct peer {
    uv_poll_t poll;
    struct handshake_loop *loop;
    struct link link;
    int fd;
    enum peer_wait needs;
    uint64_t arrived_ms;
    max_align_t state[];
};

struct handshake_loop {
    const struct handshake_protocol *protocol;
    void *context;
    const struct settings *settings;

    uv_loop_t uv;
    uv_async_t wake;
    uv_timer_t sweep; /* Runs only while there are peers. */
    struct listeners listeners;
    struct link peers; /* Oldest first. */
    size_t n_peers;

    pthread_t thread;
    bool has_thread;
    _Atomic bool asked_to_stop;
};

static struct peer *oldest(const struct handshake_loop *loop)
{
    return CONTAINER_OF(loop->peers.next, struct peer, link);
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct peer, poll));
}

static void close_peer(struct peer *peer)
{
    struct handshake_loop *const loop = peer->loop;
    list_remove(&peer->link);
    if (--loop->n_peers == 0)
        uv_timer_stop(&loop->sweep);
    uv_close((uv_handle_t *)&peer->poll, on_closed); /* It lets go of the socket at once. */
    loop->protocol->close_peer(loop->context, peer->state, peer->fd);
}

/* An error is left for the protocol's next read or write to find. */
static void on_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct peer *const peer = CONTAINER_OF(poll, struct peer, poll);
    const struct handshake_loop *const loop = peer->loop;
    peer->needs = loop->protocol->serve(loop->context, peer->state, peer->fd);
    if (peer->needs == PEER_DONE)
        close_peer(peer);
    else if (peer->needs == PEER_WAKE)
        uv_poll_stop(poll);
    else
        uv_poll_start(poll, peer->needs == PEER_READ ? UV_READABLE : UV_WRITABLE, on_ready);
}

static void on_sweep(uv_timer_t *timer)
{
    struct handshake_loop *const loop = CONTAINER_OF(timer, struct handshake_loop, sweep);
    const uint64_t limit_ms = min_u64(loop->settings->stall_timeout_s, MAX_PEER_AGE_S) * 1000;
    while (loop->n_peers > 0 && uv_now(&loop->uv) >= oldest(loop)->arrived_ms + limit_ms)
        close_peer(oldest(loop));
}

static void admit(void *context, int fd)
{
    struct handshake_loop *const loop = context;
    struct peer *const peer = calloc(1, sizeof *peer + loop->protocol->state_size);
    if (peer == NULL || uv_poll_init(&loop->uv, &peer->poll, fd) != 0) {
        free(peer);
        close(fd);
        return;
    }
    if (loop->n_peers == loop->protocol->max_peers)
        close_peer(oldest(loop));
    if (loop->n_peers++ == 0)
        uv_timer_start(&loop->sweep, on_sweep, SWEEP_MS, SWEEP_MS);
    peer->loop = loop;
    peer->fd = fd;
    peer->needs = PEER_READ;
    peer->arrived_ms = uv_now(&loop->uv);
    list_append(&loop->peers, &peer->link);
    uv_poll_start(&peer->poll, UV_READABLE, on_ready);
}

static void on_wake(uv_async_t *async)
{
    struct handshake_loop *const loop = CONTAINER_OF(async, struct handshake_loop, wake);
    if (loop->asked_to_stop)
        uv_stop(&loop->uv);
    for (struct link *link = loop->peers.next; link != &loop->peers;) {
        struct peer *const peer = CONTAINER_OF(link, struct peer, link);
        link = link->next;
        if (peer->needs == PEER_WAKE)
            on_ready(&peer->poll, 0, 0);
    }
}

static void *run(void *argument)
{
    struct handshake_loop *const loop = argument;
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    return NULL;
}

static struct handshake_loop *create(void)
{
    struct handshake_loop *const loop = calloc(1, sizeof *loop);
    if (loop != NULL && uv_loop_init(&loop->uv) == 0) {
        if (uv_async_init(&loop->uv, &loop->wake, on_wake) == 0)
            return loop;
        uv_loop_close(&loop->uv);
    }
    free(loop);
    return NULL;
}

bool handshake_loop_start(const struct handshake_protocol *protocol, void *context,
                          const struct settings *settings, struct sockets sockets,
                          struct handshake_loop **out, struct error *error)
{
    struct handshake_loop *const loop = *out = create();
    if (loop == NULL) {
        sockets_close(&sockets);
        return FAIL(error, "cannot make an event loop");
    }
    loop->protocol = protocol;
    loop->context = context;
    loop->settings = settings;
    loop->listeners.sockets = sockets;
    list_init(&loop->peers);
    uv_timer_init(&loop->uv, &loop->sweep);
    if (!listeners_start(&loop->listeners, &loop->uv, admit, loop, error))
        return false;
    loop->has_thread = thread_start(&loop->thread, protocol->thread_name, run, loop);
    return loop->has_thread || FAIL(error, "cannot start a thread");
}

void handshake_loop_wake(struct handshake_loop *loop)
{
    uv_async_send(&loop->wake);
}

void handshake_loop_stop(struct handshake_loop *loop)
{
    if (loop == NULL || !loop->has_thread)
        return;
    loop->asked_to_stop = true;
    handshake_loop_wake(loop);
    pthread_join(loop->thread, NULL);
    loop->has_thread = false;
}

void handshake_loop_destroy(struct handshake_loop *loop)
{
    if (loop == NULL)
        return;
    handshake_loop_stop(loop);
    listeners_close(&loop->listeners);
    while (loop->n_peers > 0)
        close_peer(oldest(loop));
    uv_close((uv_handle_t *)&loop->wake, NULL);
    uv_close((uv_handle_t *)&loop->sweep, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
    free(loop);
}
