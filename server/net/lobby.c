#include "server/net/lobby.h"

#include <stdlib.h>
#include <unistd.h>

#include "server/net/listeners.h"
#include "server/util/list.h"
#include "server/util/thread.h"

enum { MAX_VISIT_S = 10, SWEEP_MS = 250 };

struct visitor {
    uv_poll_t poll;
    struct lobby *lobby;
    struct link link;
    int fd;
    enum visit needs;
    uint64_t arrived_ms;
    max_align_t state[];
};

struct lobby {
    const struct lobby_host *host;
    void *context;
    const struct settings *settings;

    uv_loop_t uv;
    uv_async_t wake;
    uv_timer_t sweep; /* Runs only while there are visitors. */
    struct listeners listeners;
    struct link visitors; /* Oldest first. */
    size_t n_visitors;

    pthread_t thread;
    bool has_thread;
    _Atomic bool asked_to_stop;
};

static struct visitor *oldest(const struct lobby *lobby)
{
    return CONTAINER_OF(lobby->visitors.next, struct visitor, link);
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct visitor, poll));
}

static void see_off(struct visitor *visitor)
{
    struct lobby *const lobby = visitor->lobby;
    list_remove(&visitor->link);
    if (--lobby->n_visitors == 0)
        uv_timer_stop(&lobby->sweep);
    uv_close((uv_handle_t *)&visitor->poll, on_closed); /* It lets go of the socket at once. */
    lobby->host->see_off(lobby->context, visitor->state, visitor->fd);
}

/* An error is left for the host's next read or write to find. */
static void on_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct visitor *const visitor = CONTAINER_OF(poll, struct visitor, poll);
    const struct lobby *const lobby = visitor->lobby;
    visitor->needs = lobby->host->serve(lobby->context, visitor->state, visitor->fd);
    if (visitor->needs == VISIT_OVER)
        see_off(visitor);
    else if (visitor->needs == VISIT_WAKE)
        uv_poll_stop(poll);
    else
        uv_poll_start(poll, visitor->needs == VISIT_READ ? UV_READABLE : UV_WRITABLE, on_ready);
}

static void on_sweep(uv_timer_t *timer)
{
    struct lobby *const lobby = CONTAINER_OF(timer, struct lobby, sweep);
    const uint64_t limit_ms = min_u64(lobby->settings->stall_timeout_s, MAX_VISIT_S) * 1000;
    while (lobby->n_visitors > 0 && uv_now(&lobby->uv) >= oldest(lobby)->arrived_ms + limit_ms)
        see_off(oldest(lobby));
}

static void admit(void *context, int fd)
{
    struct lobby *const lobby = context;
    struct visitor *const visitor = calloc(1, sizeof *visitor + lobby->host->state_size);
    if (visitor == NULL || uv_poll_init(&lobby->uv, &visitor->poll, fd) != 0) {
        free(visitor);
        close(fd);
        return;
    }
    if (lobby->n_visitors == lobby->host->max_visitors)
        see_off(oldest(lobby));
    if (lobby->n_visitors++ == 0)
        uv_timer_start(&lobby->sweep, on_sweep, SWEEP_MS, SWEEP_MS);
    visitor->lobby = lobby;
    visitor->fd = fd;
    visitor->needs = VISIT_READ;
    visitor->arrived_ms = uv_now(&lobby->uv);
    list_append(&lobby->visitors, &visitor->link);
    uv_poll_start(&visitor->poll, UV_READABLE, on_ready);
}

static void on_wake(uv_async_t *async)
{
    struct lobby *const lobby = CONTAINER_OF(async, struct lobby, wake);
    if (lobby->asked_to_stop)
        uv_stop(&lobby->uv);
    for (struct link *link = lobby->visitors.next; link != &lobby->visitors;) {
        struct visitor *const visitor = CONTAINER_OF(link, struct visitor, link);
        link = link->next;
        if (visitor->needs == VISIT_WAKE)
            on_ready(&visitor->poll, 0, 0);
    }
}

static void *run(void *argument)
{
    struct lobby *const lobby = argument;
    uv_run(&lobby->uv, UV_RUN_DEFAULT);
    return NULL;
}

static struct lobby *create(void)
{
    struct lobby *const lobby = calloc(1, sizeof *lobby);
    if (lobby != NULL && uv_loop_init(&lobby->uv) == 0) {
        if (uv_async_init(&lobby->uv, &lobby->wake, on_wake) == 0)
            return lobby;
        uv_loop_close(&lobby->uv);
    }
    free(lobby);
    return NULL;
}

bool lobby_start(const struct lobby_host *host, void *context, const struct settings *settings,
                 struct sockets sockets, struct lobby **out, struct problem *problem)
{
    struct lobby *const lobby = *out = create();
    if (lobby == NULL) {
        sockets_close(&sockets);
        return FAIL(problem, "cannot make an event loop");
    }
    lobby->host = host;
    lobby->context = context;
    lobby->settings = settings;
    lobby->listeners.sockets = sockets;
    list_init(&lobby->visitors);
    uv_timer_init(&lobby->uv, &lobby->sweep);
    if (!listeners_start(&lobby->listeners, &lobby->uv, admit, lobby, problem))
        return false;
    lobby->has_thread = thread_start(&lobby->thread, host->thread_name, run, lobby);
    return lobby->has_thread || FAIL(problem, "cannot start a thread");
}

void lobby_wake(struct lobby *lobby)
{
    uv_async_send(&lobby->wake);
}

void lobby_stop(struct lobby *lobby)
{
    if (lobby == NULL || !lobby->has_thread)
        return;
    lobby->asked_to_stop = true;
    lobby_wake(lobby);
    pthread_join(lobby->thread, NULL);
    lobby->has_thread = false;
}

void lobby_destroy(struct lobby *lobby)
{
    if (lobby == NULL)
        return;
    lobby_stop(lobby);
    listeners_close(&lobby->listeners);
    while (lobby->n_visitors > 0)
        see_off(oldest(lobby));
    uv_close((uv_handle_t *)&lobby->wake, NULL);
    uv_close((uv_handle_t *)&lobby->sweep, NULL);
    uv_run(&lobby->uv, UV_RUN_DEFAULT);
    uv_loop_close(&lobby->uv);
    free(lobby);
}
