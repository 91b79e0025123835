/* Sends a program's connections through proxies that it does not know of, so that a test can delay
 * or cut its links to servers that it finds by itself. $TEST_ROUTES holds pairs of ports, such as
 * "6379 40001 26379 40002": a connection to the first of a pair is made to the second. */
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint16_t route(uint16_t port)
{
    char *rest = getenv("TEST_ROUTES");
    for (unsigned long from; rest != NULL && (from = strtoul(rest, &rest, 10)) != 0;) {
        const unsigned long to = strtoul(rest, &rest, 10);
        if (from == port)
            return (uint16_t)to;
    }
    return port;
}

static int connect_by_route(int fd, __CONST_SOCKADDR_ARG to, socklen_t size)
{
    if (to.__sockaddr__->sa_family != AF_INET)
        return (int)syscall(SYS_connect, fd, to.__sockaddr__, size);
    struct sockaddr_in address = *to.__sockaddr_in__;
    address.sin_port = htons(route(ntohs(address.sin_port)));
    return (int)syscall(SYS_connect, fd, &address, size);
}

extern __typeof__(connect_by_route) connect __attribute__((alias("connect_by_route")));
