#include "server/metrics/endpoint.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/commands/probes.h"
#include "server/metrics/exposition.h"
#include "server/metrics/http.h"
#include "server/net/handshake_loop.h"
#include "server/util/log.h"
#include "server/util/scheduler.h"

enum { MAX_CONNECTIONS = 64 };

struct endpoint {
    const struct services *services;
    struct handshake_loop *loop;
    struct task renderer;

    /* Scrapes are numbered. One page serves all that were waiting when it was begun. */
    _Atomic uint64_t last_scrape;
    pthread_mutex_t mutex; /* Guards the next two. Only the renderer writes them. */
    struct buffer page;
    uint64_t last_served;
};

struct exchange {
    struct http_request request;
    uint64_t scrape; /* Its number, if it is one. */
    struct buffer response;
    size_t n_sent;
};

static uint64_t render(void *argument)
{
    struct endpoint *const endpoint = argument;
    const uint64_t last_scrape = endpoint->last_scrape;
    if (last_scrape == endpoint->last_served)
        return TASK_WHEN_WOKEN;
    struct buffer page = {0};
    exposition_write(endpoint->services, &page);
    pthread_mutex_lock(&endpoint->mutex);
    buffer_fini(&endpoint->page);
    endpoint->page = page;
    endpoint->last_served = last_scrape;
    pthread_mutex_unlock(&endpoint->mutex);
    handshake_loop_wake(endpoint->loop);
    return TASK_WHEN_WOKEN;
}

static void respond(struct exchange *exchange, unsigned status, const char *text)
{
    http_respond(&exchange->request, status, bytes_of(text), &exchange->response);
}

static void respond_with_readiness(const struct services *services, struct exchange *exchange)
{
    const enum readiness readiness = keyspace_readiness(services->keyspace);
    const unsigned status = probe_answers_checks(services, readiness)
                                ? HTTP_STATUS_OK
                                : HTTP_STATUS_SERVICE_UNAVAILABLE;
    if (keyspace_is_stopping(services->keyspace))
        respond(exchange, HTTP_STATUS_SERVICE_UNAVAILABLE, "stopping\n");
    else if (readiness == READINESS_LOADING)
        respond(exchange, status, "loading\n");
    else
        respond(exchange, status, readiness == READINESS_STALE ? "stale\n" : "ready\n");
}

static void route(struct endpoint *endpoint, struct exchange *exchange)
{
    if (http_path_is(&exchange->request, "/healthz")) {
        respond(exchange, HTTP_STATUS_OK, "ok\n");
    } else if (http_path_is(&exchange->request, "/readyz")) {
        respond_with_readiness(endpoint->services, exchange);
    } else if (http_path_is(&exchange->request, "/startupz")) {
        if (endpoint->services->has_started)
            respond(exchange, HTTP_STATUS_OK, "started\n");
        else
            respond(exchange, HTTP_STATUS_SERVICE_UNAVAILABLE, "starting\n");
    } else if (http_path_is(&exchange->request, "/metrics")) {
        exchange->scrape = ++endpoint->last_scrape;
        task_wake(&endpoint->renderer);
    } else {
        respond(exchange, HTTP_STATUS_NOT_FOUND, "try /healthz, /startupz, /readyz or /metrics\n");
    }
}

/* Returns false if the peer has gone. */
static bool receive(struct endpoint *endpoint, struct exchange *exchange, int fd)
{
    char data[HTTP_MAX_REQUEST_SIZE];
    const ssize_t size = recv(fd, data, sizeof data, 0);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    const unsigned status = http_read(&exchange->request, (struct bytes){data, (size_t)size});
    if (status == HTTP_STATUS_OK)
        route(endpoint, exchange);
    else if (status != 0)
        respond(exchange, status, "this port takes HTTP GET requests of up to 8 KB\n");
    return true;
}

static void collect_page(struct endpoint *endpoint, struct exchange *exchange)
{
    pthread_mutex_lock(&endpoint->mutex);
    if (endpoint->last_served >= exchange->scrape) {
        exchange->scrape = 0;
        if (endpoint->page.failed)
            respond(exchange, HTTP_STATUS_SERVICE_UNAVAILABLE, "not enough memory\n");
        else
            http_respond(&exchange->request, HTTP_STATUS_OK, buffer_bytes(&endpoint->page),
                         &exchange->response);
    }
    pthread_mutex_unlock(&endpoint->mutex);
}

static enum peer_wait serve(void *context, void *state, int fd)
{
    struct exchange *const exchange = state;
    const struct buffer *const response = &exchange->response;
    if (exchange->scrape != 0)
        collect_page(context, exchange);
    else if (response->size == 0 && !receive(context, exchange, fd))
        return PEER_DONE;
    if (response->failed)
        return PEER_DONE;
    if (response->size == 0)
        return exchange->scrape != 0 ? PEER_WAKE : PEER_READ;

    const ssize_t n_sent = send(fd, response->data + exchange->n_sent,
                                response->size - exchange->n_sent, MSG_NOSIGNAL);
    if (n_sent < 0)
        return errno == EAGAIN ? PEER_WRITE : PEER_DONE;
    exchange->n_sent += (size_t)n_sent;
    return exchange->n_sent < response->size ? PEER_WRITE : PEER_DONE;
}

static void close_peer(void *context, void *state, int fd)
{
    (void)context;
    buffer_fini(&((struct exchange *)state)->response);
    close(fd);
}

bool endpoint_start(const struct services *services, struct endpoint **out, struct error *error)
{
    static const struct handshake_protocol protocol = {"tamis-http", MAX_CONNECTIONS,
                                                       sizeof(struct exchange), serve, close_peer};
    const struct settings *const settings = services->settings;
    *out = NULL;
    if (settings->metrics_port == 0)
        return true;
    struct endpoint *const endpoint = *out = malloc(sizeof *endpoint);
    if (endpoint == NULL)
        return FAIL(error, "not enough memory");
    *endpoint = (struct endpoint){.services = services, .mutex = PTHREAD_MUTEX_INITIALIZER};
    task_start(&endpoint->renderer, render, endpoint, TASK_WHEN_WOKEN);

    const char *const addresses =
        settings->metrics_bind[0] != '\0' ? settings->metrics_bind : settings->bind;
    struct sockets sockets = {0};
    if (!sockets_listen_tcp(&sockets, addresses, (uint16_t)settings->metrics_port, false, error)) {
        sockets_close(&sockets);
        return FAIL_WHILE(error, "metrics-port");
    }
    log_message(LOG_NOTICE, "probes and metrics on %s port %" PRIu64, addresses,
                (uint64_t)settings->metrics_port);
    return handshake_loop_start(&protocol, endpoint, settings, sockets, &endpoint->loop, error);
}

void endpoint_stop(struct endpoint *endpoint)
{
    if (endpoint == NULL)
        return;
    handshake_loop_stop(endpoint->loop); /* Each of the two wakes the other. */
    task_stop(&endpoint->renderer);
    handshake_loop_destroy(endpoint->loop);
    buffer_fini(&endpoint->page);
    free(endpoint);
}
