#include "tests/support/fleet_proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/process.h"
#include "tests/support/scratch.h"

enum { MAX_SOCKETS = 32, POLL_MS = 20 };

/* The node's side of a connection has an even index, and the engine's the next. */
struct relay {
    struct pollfd sockets[MAX_SOCKETS + 1]; /* The last is the listener. */
    bool is_doomed[MAX_SOCKETS];
};

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void cut(struct relay *relay, size_t index)
{
    for (size_t i = index & ~(size_t)1; i <= (index | 1); i++) {
        if (relay->sockets[i].fd >= 0)
            close(relay->sockets[i].fd);
        relay->sockets[i] = (struct pollfd){.fd = -1};
        relay->is_doomed[i] = false;
    }
}

static void admit(const struct proxy *proxy, struct relay *relay)
{
    size_t index = 0;
    while (index < MAX_SOCKETS && relay->sockets[index].fd >= 0)
        index += 2;
    if (index == MAX_SOCKETS)
        return;
    const int sides[] = {accept4(proxy->listener, NULL, NULL, SOCK_CLOEXEC),
                         socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        setsockopt(sides[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        relay->sockets[index + i] = (struct pollfd){sides[i], POLLIN};
    }
    const struct sockaddr_in engine = loopback(proxy->engine_port);
    if (connect(sides[1], (const struct sockaddr *)&engine, sizeof engine) != 0)
        cut(relay, index);
}

/* An append is known by a word of its script. */
static void pass_on(struct proxy *proxy, struct relay *relay, size_t from)
{
    static const char mark[] = "NOMKSTREAM";
    char data[16384];
    const ssize_t size = read(relay->sockets[from].fd, data, sizeof data);
    if (size <= 0 || relay->is_doomed[from] ||
        send(relay->sockets[from ^ 1].fd, data, (size_t)size, MSG_NOSIGNAL) != size) {
        cut(relay, from);
    } else if (proxy->n_cuts_wanted > 0 && memmem(data, (size_t)size, mark, strlen(mark)) != NULL) {
        proxy->n_cuts_wanted--;
        relay->is_doomed[from ^ 1] = true;
    }
}

static void *run(void *argument)
{
    struct proxy *const proxy = argument;
    struct relay relay = {.sockets[MAX_SOCKETS] = {proxy->listener, POLLIN}};
    for (size_t i = 0; i < MAX_SOCKETS; i++)
        relay.sockets[i].fd = -1;
    while (!proxy->stopping) {
        poll(relay.sockets, COUNT_OF(relay.sockets), POLL_MS);
        for (size_t i = 0; i < MAX_SOCKETS; i++) {
            if (relay.sockets[i].revents != 0)
                pass_on(proxy, &relay, i);
        }
        if (relay.sockets[MAX_SOCKETS].revents != 0)
            admit(proxy, &relay);
    }
    for (size_t i = 0; i < MAX_SOCKETS; i += 2)
        cut(&relay, i);
    return NULL;
}

void proxy_start(struct proxy *proxy, uint16_t engine_port)
{
    const uint16_t port = free_port();
    const struct sockaddr_in address = loopback(port);
    *proxy = (struct proxy){.url = scratch_text("redis://127.0.0.1:%u", port),
                            .engine_port = engine_port,
                            .listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    cr_assert_eq(setsockopt(proxy->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    cr_assert_eq(bind(proxy->listener, (const struct sockaddr *)&address, sizeof address), 0);
    cr_assert_eq(listen(proxy->listener, MAX_SOCKETS), 0);
    cr_assert_eq(pthread_create(&proxy->thread, NULL, run, proxy), 0);
}

void proxy_stop(struct proxy *proxy)
{
    proxy->stopping = true;
    pthread_join(proxy->thread, NULL);
    close(proxy->listener);
}
