#include "server/net/network.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/commands/stats.h"
#include "server/config/settings.h"
#include "server/net/connection.h"
#include "server/net/listeners.h"
#include "server/net/loop_thread.h"
#include "server/net/tls_port.h"
#include "server/util/log.h"

enum { RESERVED_FDS = 160, FDS_PER_LOOP = 4 };

struct network {
    const struct services *services;
    struct listeners tcp;
    struct listeners local;
    bool owns_unix_socket;
    struct sockets tls_sockets; /* Until the port takes them over. */
    struct tls_port *tls_port;
    uint64_t max_connections; /* That the limit on open files leaves room for. */

    _Atomic size_t next_loop;
    size_t n_loops;
    struct loop *loops[];
};

/* On the acceptor's thread or the TLS port's. */
static void admit(struct network *network, int fd, enum transport transport, struct tls *tls)
{
    struct clients *const clients = network->services->clients;
    if (clients->n_open <
            min_u64(network->services->settings->maxclients, network->max_connections) &&
        connection_open(network->loops[network->next_loop++ % network->n_loops], fd, transport,
                        tls))
        return;
    clients->n_rejected++;
    struct bytes refusal = bytes_of("-ERR max number of clients reached\r\n");
    if (tls != NULL)
        refusal = tls_encrypt(tls, refusal) ? buffer_bytes(&tls->records) : bytes_of("");
    send(fd, refusal.data, refusal.size, MSG_NOSIGNAL);
    tls_destroy(tls);
    close(fd);
}

static void admit_tcp(void *network, int fd)
{
    admit(network, fd, TRANSPORT_TCP, NULL);
}

static void admit_local(void *network, int fd)
{
    admit(network, fd, TRANSPORT_UNIX, NULL);
}

static void admit_tls(void *network, int fd, struct tls *tls)
{
    admit(network, fd, TRANSPORT_TCP, tls);
}

static bool open_sockets(struct network *network, struct services *services, struct error *error)
{
    const struct settings *const settings = services->settings;
    const bool loopback_only = settings->protected_mode && settings_open_user(settings) != NULL;
    const bool is_certified = settings->tls_ca_cert_file[0] != '\0'; /* As good as a password. */
    if (settings->port == 0 && settings->tls_port == 0 && settings->unixsocket[0] == '\0')
        return FAIL(error, "there is nothing to listen on: set port, tls-port or unixsocket");
    if (settings->port != 0 && !sockets_listen_tcp(&network->tcp.sockets, settings->bind,
                                                   (uint16_t)settings->port, loopback_only, error))
        return false;
    if (settings->tls_port != 0 &&
        !sockets_listen_tcp(&network->tls_sockets, settings->bind, (uint16_t)settings->tls_port,
                            loopback_only && !is_certified, error))
        return false;
    services->needs_password =
        settings->protected_mode && !(sockets_are_local(&network->tcp.sockets) &&
                                      (is_certified || sockets_are_local(&network->tls_sockets)));
    if (settings->unixsocket[0] == '\0')
        return true;
    network->owns_unix_socket =
        sockets_listen_unix(&network->local.sockets, settings->unixsocket, error);
    return network->owns_unix_socket;
}

static bool start_accepting(struct network *network, uv_loop_t *acceptor, struct error *error)
{
    if (!listeners_start(&network->tcp, acceptor, admit_tcp, network, error) ||
        !listeners_start(&network->local, acceptor, admit_local, network, error))
        return false;
    const struct sockets tls_sockets = network->tls_sockets;
    network->tls_sockets.count = 0;
    return tls_sockets.count == 0 || tls_port_start(network->services, tls_sockets, admit_tls,
                                                    network, &network->tls_port, error);
}

static uint64_t raise_file_limit(const struct settings *settings)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    const uint64_t reserved = RESERVED_FDS + FDS_PER_LOOP * settings->threads +
                              (settings->tls_port != 0 ? TLS_MAX_HANDSHAKES : 0);
    const uint64_t room = limit.rlim_cur - min_u64(reserved, limit.rlim_cur / 2);
    if (room < settings->maxclients)
        log_message(LOG_WARNING,
                    "the limit on open files allows only %" PRIu64
                    " clients; raise it with ulimit -n",
                    room);
    return room;
}

bool network_start(uv_loop_t *acceptor, struct services *services, struct network **out,
                   struct error *error)
{
    const size_t n_loops = services->settings->threads;
    struct network *const network = calloc(1, sizeof *network + n_loops * sizeof(struct loop *));
    *out = network;
    if (network == NULL)
        return FAIL(error, "not enough memory");
    network->services = services;
    clients_set_limit(services->clients, services->settings->maxmemory_clients);
    network->max_connections = raise_file_limit(services->settings);
    if (!open_sockets(network, services, error))
        return false;

    struct stats_shard *const shards = services->stats->shards;
    for (; network->n_loops < n_loops; network->n_loops++) {
        struct loop *const loop = loop_start(services, &shards[network->n_loops], &shards[n_loops]);
        if (loop == NULL)
            return FAIL(error, "cannot start %zu threads", n_loops);
        network->loops[network->n_loops] = loop;
    }
    return start_accepting(network, acceptor, error);
}

void network_reload(struct network *network)
{
    if (network->tls_port != NULL)
        tls_port_reload(network->tls_port);
    else
        log_message(LOG_NOTICE, "nothing to reload: there is no tls-port");
}

void network_stop(struct network *network)
{
    if (network == NULL)
        return;
    listeners_close(&network->tcp);
    listeners_close(&network->local);
    sockets_close(&network->tls_sockets);
    tls_port_stop(network->tls_port);
    if (network->owns_unix_socket)
        unlink(network->services->settings->unixsocket);
    for (size_t i = 0; i < network->n_loops; i++)
        loop_stop(network->loops[i]);
    for (size_t i = 0; i < network->n_loops; i++)
        loop_join(network->loops[i]);
}

void network_destroy(struct network *network)
{
    if (network == NULL)
        return;
    for (size_t i = 0; i < network->n_loops; i++)
        loop_destroy(network->loops[i]);
    tls_port_destroy(network->tls_port);
    free(network);
}
