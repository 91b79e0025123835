#include "server/server.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/commands/clients.h"
#include "server/commands/config.h"
#include "server/commands/slowlog.h"
#include "server/commands/stats.h"
#include "server/fleet/fleet.h"
#include "server/loads/loads.h"
#include "server/metrics/endpoint.h"
#include "server/metrics/warnings.h"
#include "server/net/network.h"
#include "server/sources/preload.h"
#include "server/store/store.h"
#include "server/util/clock.h"
#include "server/util/heap.h"
#include "server/util/log.h"
#include "server/util/numbers.h"
#include "server/util/pool.h"
#include "server/util/thread.h"

enum { MAX_WORKERS = 256, TICK_MS = 100 };

struct server {
    uv_loop_t uv; /* The first thread's: it accepts connections and signals. */
    uv_signal_t signals[3];
    size_t n_signals;

    struct services services;
    struct command_table commands;
    struct clients clients;
    struct slowlog slowlog;
    struct network *network;
    struct endpoint *endpoint;
    struct warnings *warnings;
    struct ticker *expirer;
    struct preload *preload;

    pthread_t loader;
    bool has_loader;
    _Atomic bool failed;
};

/* In a fleet only this chore turns windows; a lone server's checks do it too. */
static bool may_be_due_soon(const struct services *services, const struct actor *actor)
{
    const struct entry *const next = keyspace_next_due(actor);
    return services->fleet != NULL ||
           (next != NULL && entry_is_due(next, actor->now_ms + IDLE_INTERVAL_MS));
}

static enum pace expire(void *argument)
{
    const struct services *const services = argument;
    struct actor actor = {.keyspace = services->keyspace, .may_block = true};
    keyspace_enter(&actor);
    keyspace_tick(&actor);
    const bool is_due_soon = may_be_due_soon(services, &actor);
    keyspace_leave(&actor);
    heap_trim_if_due(keyspace_budget(services->keyspace)->used + services->clients->buffers.used);
    return is_due_soon ? PACE_USUAL : PACE_IDLE;
}

/* Brings the filters in. Clients are already being answered, with LOADING. */
static bool load_filters(struct server *server, struct problem *problem)
{
    const struct services *const services = &server->services;
    struct fleet *const fleet = services->fleet;
    if (fleet != NULL ? !store_read(services->store, services->settings, problem)
                      : !store_start(services->store, services->settings, problem))
        return false;
    struct actor actor = {.keyspace = services->keyspace, .may_block = true};
    keyspace_pause(&actor);
    config_take_effect(services);
    keyspace_resume(&actor);
    if ((fleet != NULL && !fleet_join(fleet, problem)) ||
        !preload_start(services->loads, services->store, &server->preload, problem))
        return false;
    if (fleet == NULL)
        keyspace_trust_until(services->keyspace, UINT64_MAX);
    return true;
}

static void *run_loader(void *argument)
{
    struct server *const server = argument;
    struct problem problem;
    if (load_filters(server, &problem)) {
        log_message(LOG_NOTICE, "ready");
    } else if (!keyspace_is_stopping(server->services.keyspace)) {
        log_message(LOG_ERROR, "%s", problem.text);
        server->failed = true;
        kill(getpid(), SIGTERM);
    }
    return NULL;
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *const server = CONTAINER_OF(handle->loop, struct server, uv);
    if (number == SIGHUP) {
        network_reload(server->network);
        return;
    }
    if (server->failed) /* The signal is the loader's way to end the loop. */
        log_message(LOG_NOTICE, "stopping, because the start failed");
    else
        log_message(LOG_NOTICE, "stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    uv_stop(handle->loop);
}

static bool watch_signals(struct server *server, struct problem *problem)
{
    static const int numbers[COUNT_OF(server->signals)] = {SIGTERM, SIGINT, SIGHUP};
    /* A closed socket or a full quota must be an error from write, not the end of the process. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        int failure = uv_signal_init(&server->uv, &server->signals[i]);
        if (failure == 0) {
            server->n_signals++;
            failure = uv_signal_start(&server->signals[i], on_signal, numbers[i]);
        }
        if (failure != 0)
            return FAIL(problem, "cannot watch for signals: %s", uv_strerror(failure));
    }
    return true;
}

static bool create_services(struct server *server, struct settings *settings)
{
    command_table_init(&server->commands);
    clients_init(&server->clients);
    slowlog_init(&server->slowlog);
    struct services *const services = &server->services;
    *services = (struct services){.settings = settings,
                                  .commands = &server->commands,
                                  .clients = &server->clients,
                                  .slowlog = &server->slowlog,
                                  .pool = pool_create(MAX_WORKERS),
                                  .stats = stats_create(settings->threads + 1),
                                  .started_ms = clock_steady_ms()};
    snprintf(services->run_id, sizeof services->run_id, "%016" PRIx64 "%016" PRIx64 "%08" PRIx32,
             random_u64(), random_u64(), (uint32_t)random_u64());
    services->keyspace = keyspace_create(services->pool);
    if (services->keyspace != NULL)
        services->loads = loads_create(settings, services->keyspace);
    return services->pool != NULL && services->stats != NULL && services->loads != NULL;
}

static bool start(struct server *server, struct settings *settings, struct problem *problem)
{
    if (!log_start())
        return FAIL(problem, "cannot start a thread");
    if (!create_services(server, settings))
        return FAIL(problem, "not enough memory");
    if (!fleet_create(settings, server->services.keyspace, server->services.loads,
                      &server->services.fleet, problem) ||
        !store_open(settings->dir, server->services.keyspace, &server->services.store, problem))
        return false;
    if (!watch_signals(server, problem) ||
        !network_start(&server->uv, &server->services, &server->network, problem) ||
        !endpoint_start(&server->services, &server->endpoint, problem))
        return false;
    log_message(LOG_NOTICE, "Tamis %s, %" PRIu64 " threads, on %s port %" PRIu64 "%s%s",
                TAMIS_VERSION, (uint64_t)settings->threads, settings->bind,
                (uint64_t)settings->port, settings->unixsocket[0] != '\0' ? " and " : "",
                settings->unixsocket);
    if (settings->tls_port != 0)
        log_message(LOG_NOTICE, "TLS on port %" PRIu64, (uint64_t)settings->tls_port);

    server->expirer = ticker_start("tamis-expirer", TICK_MS, expire, &server->services);
    server->warnings = warnings_start(&server->services);
    server->has_loader = thread_start(&server->loader, "tamis-loader", run_loader, server);
    return (server->expirer != NULL && server->warnings != NULL && server->has_loader) ||
           FAIL(problem, "cannot start a thread");
}

/* Undoes as much as start did. */
static void stop(struct server *server)
{
    struct services *const services = &server->services;
    if (services->keyspace != NULL)
        keyspace_stop(services->keyspace);
    loads_interrupt(services->loads);
    fleet_interrupt(services->fleet);
    if (server->has_loader)
        pthread_join(server->loader, NULL);
    fleet_stop(services->fleet);
    network_stop(server->network);
    endpoint_stop(server->endpoint);
    warnings_stop(server->warnings);
    ticker_stop(server->expirer);
    preload_stop(server->preload);
    pool_destroy(services->pool);
    loads_destroy(services->loads);
    if (!store_close(services->store))
        server->failed = true;

    for (size_t i = 0; i < server->n_signals; i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
    uv_run(&server->uv, UV_RUN_DEFAULT);
    network_destroy(server->network);
    fleet_destroy(services->fleet);
    keyspace_destroy(services->keyspace);
    slowlog_trim(&server->slowlog, 0);
    free(services->stats);
}

int server_run(struct settings *settings)
{
    log_configure((enum log_level)settings->loglevel, (enum log_format)settings->logformat);
    heap_configure();

    struct server server = {0};
    const int failure = uv_loop_init(&server.uv);
    if (failure != 0) {
        log_message(LOG_ERROR, "cannot make an event loop: %s", uv_strerror(failure));
        return EXIT_FAILURE;
    }
    struct problem problem;
    if (start(&server, settings, &problem)) {
        uv_run(&server.uv, UV_RUN_DEFAULT);
    } else {
        log_message(LOG_ERROR, "%s", problem.text);
        server.failed = true;
    }
    stop(&server);
    uv_loop_close(&server.uv);
    return server.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
