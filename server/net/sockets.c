#include "server/net/sockets.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { BACKLOG = 4096 };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static bool is_local(const union address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return address->any.sa_family == AF_UNIX || IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

/* Returns 0 or an errno. */
static int listen_at(struct sockets *sockets, const union address *address, socklen_t size)
{
    if (sockets->count == MAX_SOCKETS)
        return EMFILE;
    const int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    const int on = 1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (address->any.sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    if (bind(fd, &address->any, size) != 0 || listen(fd, BACKLOG) != 0) {
        const int cause = errno;
        close(fd);
        return cause;
    }
    sockets->fds[sockets->count++] = fd;
    return 0;
}

static bool listen_at_name(struct sockets *sockets, const char *name, uint16_t port,
                           bool loopback_only, struct error *error)
{
    const bool optional = name[0] == '-';
    name += optional;
    const char *const host = strcmp(name, "*") == 0     ? "0.0.0.0"
                             : strcmp(name, "::*") == 0 ? "::"
                                                        : name;
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo *found = NULL;
    const int failure =
        getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure != 0)
        return FAIL(error, "cannot bind to %s: %s", name, gai_strerror(failure));
    union address address = {0};
    const socklen_t size = found->ai_addrlen;
    memcpy(&address, found->ai_addr, size);
    freeaddrinfo(found);

    if (loopback_only && !is_local(&address))
        return FAIL(error,
                    "refusing to listen on %s with no password: set requirepass "
                    "(TAMIS_REQUIREPASS), or on a trusted network protected-mode no "
                    "(TAMIS_PROTECTED_MODE=no)",
                    name);
    const int cause = listen_at(sockets, &address, size);
    return cause == 0 || (optional && (cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT)) ||
           FAIL(error, "cannot listen on %s port %u: %s", name, port, strerror(cause));
}

bool sockets_listen_tcp(struct sockets *sockets, const char *addresses, uint16_t port,
                        bool loopback_only, struct error *error)
{
    const size_t count_before = sockets->count;
    while (*(addresses += strspn(addresses, " ")) != '\0') {
        char name[NI_MAXHOST];
        const size_t size = strcspn(addresses, " ");
        snprintf(name, sizeof name, "%.*s", (int)size, addresses);
        if (!listen_at_name(sockets, name, port, loopback_only, error))
            return false;
        addresses += size;
    }
    return sockets->count > count_before || FAIL(error, "no address to bind port %u to", port);
}

static bool is_abandoned(const union address *address)
{
    struct stat file;
    if (lstat(address->local.sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return false;
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    const bool refused =
        connect(fd, &address->any, sizeof address->local) != 0 && errno == ECONNREFUSED;
    close(fd);
    return refused;
}

bool sockets_listen_unix(struct sockets *sockets, const char *path, struct error *error)
{
    union address address = {.local.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.local.sun_path)
        return FAIL(error, "unixsocket may be at most %zu bytes long",
                    sizeof address.local.sun_path - 1);
    memcpy(address.local.sun_path, path, strlen(path) + 1);
    if (is_abandoned(&address))
        unlink(path);
    const int cause = listen_at(sockets, &address, sizeof address.local);
    return cause == 0 || FAIL(error, "cannot listen on %s: %s", path, strerror(cause));
}

bool sockets_are_local(const struct sockets *sockets)
{
    for (size_t i = 0; i < sockets->count; i++) {
        union address address = {0};
        if (getsockname(sockets->fds[i], &address.any, &(socklen_t){sizeof address}) != 0 ||
            !is_local(&address))
            return false;
    }
    return true;
}

void sockets_close(struct sockets *sockets)
{
    while (sockets->count > 0)
        close(sockets->fds[--sockets->count]);
}

bool socket_peer_is_this_machine(int fd)
{
    union address own = {0}, peer = {0};
    if (getsockname(fd, &own.any, &(socklen_t){sizeof own}) != 0 ||
        getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) != 0)
        return false;
    if (peer.any.sa_family == AF_INET6)
        return IN6_ARE_ADDR_EQUAL(&peer.v6.sin6_addr, &own.v6.sin6_addr);
    return peer.v4.sin_addr.s_addr == own.v4.sin_addr.s_addr ||
           ntohl(peer.v4.sin_addr.s_addr) == INADDR_LOOPBACK;
}

static void describe_end(int fd, bool is_peer, char *text, size_t size)
{
    union address address = {0};
    socklen_t address_size = sizeof address;
    char host[INET6_ADDRSTRLEN];
    char port[8];
    const int failure = is_peer ? getpeername(fd, &address.any, &address_size)
                                : getsockname(fd, &address.any, &address_size);
    if (failure != 0 || address.any.sa_family == AF_UNIX ||
        getnameinfo(&address.any, address_size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        snprintf(text, size, "%s", address.any.sa_family == AF_UNIX ? "unix" : "unknown");
    else
        snprintf(text, size, address.any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

void socket_describe_peer(int fd, char *text, size_t size)
{
    describe_end(fd, true, text, size);
}

void socket_describe_local(int fd, char *text, size_t size)
{
    describe_end(fd, false, text, size);
}
