/* Opening listening sockets. They are non-blocking, and closed on exec. */
#ifndef SERVER_NET_SOCKETS_H
#define SERVER_NET_SOCKETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "server/util/error.h"

enum { MAX_SOCKETS = 16 };

struct sockets {
    int fds[MAX_SOCKETS];
    size_t count;
};

/* Adds a socket for each of `addresses`, which are separated by spaces. "*" is every address, and
 * one that begins with "-" is skipped if the machine lacks it. With `loopback_only`, any other
 * address is refused before anything is bound to it. */
MUST_CHECK bool sockets_listen_tcp(struct sockets *sockets, const char *addresses, uint16_t port,
                                   bool loopback_only, struct error *error);

/* Takes over a socket file that a dead server left behind. The caller unlinks the path. */
MUST_CHECK bool sockets_listen_unix(struct sockets *sockets, const char *path, struct error *error);

/* Whether every socket can be reached from this machine alone. */
bool sockets_are_local(const struct sockets *sockets);

void sockets_close(struct sockets *sockets);

/* Whether a TCP connection comes from the address that it goes to, or from 127.0.0.1. A program on
 * this machine connects from one of those unless it chooses otherwise. */
bool socket_peer_is_this_machine(int fd);

/* "host:port" for either end of a connected socket, or "unix". */
void socket_describe_peer(int fd, char *text, size_t size);
void socket_describe_local(int fd, char *text, size_t size);

#endif
