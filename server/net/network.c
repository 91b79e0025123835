#include "server/net/network.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/commands/stats.h"
#include "server/config/settings.h"
#include "server/net/connection.h"
#include "server/net/sockets.h"
#include "server/util/log.h"

enum { RESERVED_FDS = 64, FDS_PER_LOOP = 4, ACCEPTS_PER_TURN = 256, BACK_OFF_MS = 100 };

struct listener {
    uv_poll_t poll;
    uv_timer_t back_off;
    struct network *network;
    int fd;
    enum transport transport;
};

struct network {
    const struct services *services;
    struct sockets sockets;
    bool owns_unix_socket;
    struct listener listeners[MAX_SOCKETS];
    size_t n_listeners;
    uint64_t max_connections; /* That the limit on open files leaves room for. */

    size_t next_loop;
    size_t n_loops;
    struct loop *loops[];
};

static void admit(struct network *network, int fd, enum transport transport)
{
    static const char refusal[] = "-ERR max number of clients reached\r\n";
    struct clients *const clients = network->services->clients;
    if (clients->n_open <
            min_u64(network->services->settings->maxclients, network->max_connections) &&
        connection_open(network->loops[network->next_loop++ % network->n_loops], fd, transport))
        return;
    clients->n_rejected++;
    send(fd, refusal, sizeof refusal - 1, MSG_NOSIGNAL);
    close(fd);
}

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
            admit(listener->network, fd, listener->transport);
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

/* Accepts on the sockets that have been opened since the last call. */
static bool watch_sockets(struct network *network, uv_loop_t *acceptor, enum transport transport,
                          struct problem *problem)
{
    for (; network->n_listeners < network->sockets.count; network->n_listeners++) {
        struct listener *const listener = &network->listeners[network->n_listeners];
        *listener = (struct listener){.network = network,
                                      .fd = network->sockets.fds[network->n_listeners],
                                      .transport = transport};
        const int failure = uv_poll_init(acceptor, &listener->poll, listener->fd);
        if (failure != 0)
            return FAIL(problem, "cannot watch a listener: %s", uv_strerror(failure));
        uv_timer_init(acceptor, &listener->back_off);
        uv_poll_start(&listener->poll, UV_READABLE, on_connection);
    }
    return true;
}

static bool listen_everywhere(struct network *network, uv_loop_t *acceptor, struct problem *problem)
{
    const struct settings *const settings = network->services->settings;
    const bool loopback_only = settings->protected_mode && settings->requirepass[0] == '\0';
    if (settings->port != 0 &&
        !(sockets_listen_tcp(&network->sockets, settings->bind, (uint16_t)settings->port,
                             loopback_only, problem) &&
          watch_sockets(network, acceptor, TRANSPORT_TCP, problem)))
        return false;
    if (settings->unixsocket[0] != '\0') {
        network->owns_unix_socket =
            sockets_listen_unix(&network->sockets, settings->unixsocket, problem);
        if (!network->owns_unix_socket ||
            !watch_sockets(network, acceptor, TRANSPORT_UNIX, problem))
            return false;
    }
    return network->n_listeners > 0 ||
           FAIL(problem, "there is nothing to listen on: set port or unixsocket");
}

static uint64_t raise_file_limit(const struct settings *settings)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    const uint64_t reserved = RESERVED_FDS + FDS_PER_LOOP * settings->threads;
    const uint64_t room = limit.rlim_cur - min_u64(reserved, limit.rlim_cur / 2);
    if (room < settings->maxclients)
        log_message(LOG_WARNING,
                    "the limit on open files allows only %" PRIu64
                    " clients; raise it with ulimit -n",
                    room);
    return room;
}

static void wake_loops(void *context)
{
    struct network *const network = context;
    for (size_t i = 0; i < network->n_loops; i++)
        loop_wake(network->loops[i]);
}

bool network_start(uv_loop_t *acceptor, struct services *services, struct network **out,
                   struct problem *problem)
{
    const size_t n_loops = services->settings->threads;
    struct network *const network = calloc(1, sizeof *network + n_loops * sizeof(struct loop *));
    *out = network;
    if (network == NULL)
        return FAIL(problem, "not enough memory");
    network->services = services;
    network->max_connections = raise_file_limit(services->settings);
    if (!listen_everywhere(network, acceptor, problem))
        return false;
    services->needs_password =
        services->settings->protected_mode && !sockets_are_local(&network->sockets);

    struct tally *const tallies = services->stats->tallies;
    for (; network->n_loops < n_loops; network->n_loops++) {
        struct loop *const loop =
            loop_start(services, &tallies[network->n_loops], &tallies[n_loops]);
        if (loop == NULL)
            return FAIL(problem, "cannot start %zu threads", n_loops);
        network->loops[network->n_loops] = loop;
    }
    services->keyspace->on_safe = wake_loops;
    services->keyspace->on_safe_context = network;
    return true;
}

void network_stop(struct network *network)
{
    if (network == NULL)
        return;
    for (size_t i = 0; i < network->n_listeners; i++) {
        uv_close((uv_handle_t *)&network->listeners[i].poll, NULL);
        uv_close((uv_handle_t *)&network->listeners[i].back_off, NULL);
    }
    sockets_close(&network->sockets);
    if (network->owns_unix_socket)
        unlink(network->services->settings->unixsocket);
    for (size_t i = 0; i < network->n_loops; i++)
        loop_stop(network->loops[i]);
    for (size_t i = 0; i < network->n_loops; i++)
        loop_join(network->loops[i]);
}

void network_destroy(struct network *network)
{
    for (size_t i = 0; network != NULL && i < network->n_loops; i++)
        loop_destroy(network->loops[i]);
    free(network);
}
