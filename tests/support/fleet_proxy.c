#include "tests/support/fleet_proxy.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/process.h"
#include "tests/support/scratch.h"

enum {
    MAX_SOCKETS = 128,
    POLL_MS = 20,
    PACKET_SIZE = 64 * 1024,
    MAX_IN_FLIGHT = 8 * 1024 * 1024,
};

/* What one read gave. An empty packet stands for the end of the stream. */
struct packet {
    struct packet *next;
    uint64_t due_us;
    size_t size, n_sent;
    char data[];
};

/* What has been read from one socket, and is on its way to the other. */
struct flow {
    struct packet *first, *last;
    size_t n_bytes;
    uint64_t next_read_us; /* Reads are spaced out to limit the bandwidth. */
    bool has_ended;
    bool loses_reply;
};

/* The client's side of a connection has an even index, and the server's the next. */
struct relay {
    struct proxy *proxy;
    int sockets[MAX_SOCKETS];
    struct flow flows[MAX_SOCKETS];
};

static uint64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void drop_packet(struct flow *flow)
{
    struct packet *const packet = flow->first;
    flow->first = packet->next;
    flow->n_bytes -= packet->size;
    free(packet);
}

static void close_connection(struct relay *relay, size_t index)
{
    for (size_t i = index & ~(size_t)1; i <= (index | 1); i++) {
        if (relay->sockets[i] >= 0)
            close(relay->sockets[i]);
        relay->sockets[i] = -1;
        while (relay->flows[i].first != NULL)
            drop_packet(&relay->flows[i]);
        relay->flows[i] = (struct flow){0};
    }
}

static void accept_connection(struct relay *relay)
{
    const int client = accept4(relay->proxy->listener, NULL, NULL, SOCK_CLOEXEC);
    size_t index = 0;
    while (index < MAX_SOCKETS && relay->sockets[index] >= 0)
        index += 2;
    if (client < 0)
        return;
    if (index == MAX_SOCKETS || relay->proxy->is_cut) {
        close(client);
        return;
    }
    const int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    relay->sockets[index] = client;
    relay->sockets[index + 1] = server;
    const struct sockaddr_in address = loopback(relay->proxy->server_port);
    if (server < 0 || connect(server, (const struct sockaddr *)&address, sizeof address) != 0) {
        close_connection(relay, index);
        return;
    }
    for (size_t i = index; i <= index + 1; i++)
        setsockopt(relay->sockets[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void replace_texts(const struct proxy *proxy, char *data, size_t size)
{
    for (unsigned i = 0; i < proxy->n_replacements; i++) {
        const struct replacement replacement = proxy->replacements[i];
        const size_t length = strlen(replacement.from);
        char *at = data;
        while ((at = memmem(at, size - (size_t)(at - data), replacement.from, length)) != NULL)
            at = mempcpy(at, replacement.to, length);
    }
}

/* An append is known by a word of its script. */
static bool is_append(const char *data, size_t size)
{
    static const char word[] = "NOMKSTREAM";
    return memmem(data, size, word, strlen(word)) != NULL;
}

static void receive(struct relay *relay, size_t from)
{
    struct proxy *const proxy = relay->proxy;
    struct flow *const flow = &relay->flows[from];
    char data[PACKET_SIZE];
    const ssize_t result = recv(relay->sockets[from], data, sizeof data, MSG_DONTWAIT);
    if (result < 0 && errno == EAGAIN)
        return;
    const size_t size = result > 0 && !flow->loses_reply ? (size_t)result : 0;
    if (from % 2 == 1) {
        replace_texts(proxy, data, size);
    } else if (proxy->n_cuts_wanted > 0 && is_append(data, size)) {
        proxy->n_cuts_wanted--;
        relay->flows[from ^ 1].loses_reply = true;
    } else if (proxy->stalls_at_append && is_append(data, size)) {
        proxy->stalls_at_append = false;
        proxy->is_black_hole = true;
    }

    struct packet *const packet = malloc(sizeof *packet + size);
    if (packet == NULL)
        abort();
    *packet = (struct packet){.due_us = now_us() + (uint64_t)proxy->delay_ms * 1000, .size = size};
    memcpy(packet->data, data, size);
    *(flow->first != NULL ? &flow->last->next : &flow->first) = packet;
    flow->last = packet;
    flow->n_bytes += size;
    flow->has_ended = size == 0;
    const unsigned bytes_per_s = proxy->bytes_per_s;
    flow->next_read_us = bytes_per_s > 0 ? now_us() + size * 1000000 / bytes_per_s : 0;
}

static void deliver(struct relay *relay, size_t from)
{
    struct flow *const flow = &relay->flows[from];
    while (flow->first != NULL && flow->first->due_us <= now_us() && !relay->proxy->is_black_hole) {
        struct packet *const packet = flow->first;
        const ssize_t n_sent = send(relay->sockets[from ^ 1], packet->data + packet->n_sent,
                                    packet->size - packet->n_sent, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (n_sent < 0 && errno == EAGAIN)
            return;
        if (n_sent <= 0) {
            close_connection(relay, from);
            return;
        }
        packet->n_sent += (size_t)n_sent;
        if (packet->n_sent == packet->size)
            drop_packet(flow);
    }
}

/* Chooses the sockets to read, and returns how long to wait for them. A packet that is overdue met
 * a full socket, and is tried again in a millisecond. */
static int plan(const struct relay *relay, struct pollfd *watched)
{
    const uint64_t now = now_us();
    uint64_t wake_us = now + (uint64_t)POLL_MS * 1000;
    for (size_t i = 0; i < MAX_SOCKETS; i++) {
        const struct flow *const flow = &relay->flows[i];
        const bool may_read =
            !flow->has_ended && flow->n_bytes < MAX_IN_FLIGHT && flow->next_read_us <= now;
        watched[i] = (struct pollfd){may_read ? relay->sockets[i] : -1, POLLIN};
        if (flow->next_read_us > now)
            wake_us = min_u64(wake_us, flow->next_read_us);
        if (flow->first != NULL && !relay->proxy->is_black_hole)
            wake_us = min_u64(wake_us, max_u64(flow->first->due_us, now + 1));
    }
    return (int)divide_up(wake_us - now, 1000);
}

static void *run(void *argument)
{
    struct proxy *const proxy = argument;
    struct relay relay = {proxy};
    for (size_t i = 0; i < MAX_SOCKETS; i++)
        relay.sockets[i] = -1;
    while (!proxy->stopping) {
        struct pollfd watched[MAX_SOCKETS + 1] = {[MAX_SOCKETS] = {proxy->listener, POLLIN}};
        poll(watched, COUNT_OF(watched), plan(&relay, watched));
        for (size_t i = 0; i < MAX_SOCKETS; i++) {
            if (proxy->is_cut)
                close_connection(&relay, i);
            if (watched[i].revents != 0 && relay.sockets[i] >= 0)
                receive(&relay, i);
            deliver(&relay, i);
        }
        if (watched[MAX_SOCKETS].revents != 0)
            accept_connection(&relay);
    }
    for (size_t i = 0; i < MAX_SOCKETS; i += 2)
        close_connection(&relay, i);
    return NULL;
}

void proxy_start(struct proxy *proxy, uint16_t server_port)
{
    const uint16_t port = free_port();
    const struct sockaddr_in address = loopback(port);
    *proxy = (struct proxy){.url = scratch_text("redis://127.0.0.1:%u", port),
                            .port = port,
                            .server_port = server_port,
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

void proxy_replace(struct proxy *proxy, const char *from, const char *to)
{
    cr_assert_eq(strlen(from), strlen(to));
    cr_assert_lt(proxy->n_replacements, MAX_REPLACEMENTS);
    proxy->replacements[proxy->n_replacements] = (struct replacement){from, to};
    proxy->n_replacements++;
}

void proxy_advertise(struct proxy *sentinel, const struct proxy *server)
{
    proxy_replace(sentinel, scratch_text("\r\n%u\r\n", server->server_port),
                  scratch_text("\r\n%u\r\n", server->port));
}
