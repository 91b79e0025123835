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
#include "server/scripts/cache.h"
#include "server/sources/postgres/followers.h"
#include "server/sources/preload.h"
#include "server/store/store.h"
#include "server/util/clock.h"
#include "server/util/heap.h"
#include "server/util/log.h"
#include "server/util/numbers.h"
#include "server/util/scheduler.h"
#include "server/util/systemd.h"
#include "server/util/thread.h"

enum { MAX_LONG_COMMANDS = 256, TICK_MS = 100 };

struct server {
    uv_loop_t uv; /* The first thread's: it accepts connections and signals. */
    uv_signal_t signals[3];
    size_t n_signals;

    struct services services;
    struct command_table commands;
    struct clients clients;
    struct slowlog slowlog;
    struct job_queue long_commands;
    struct network *network;
    struct endpoint *endpoint;
    struct warnings warnings;
    struct task expirer;
    struct preload *preload;
    struct followers *followers;

    pthread_t recovery_thread;
    bool has_recovery_thread;
    _Atomic bool failed;
};

static uint64_t expire(void *argument)
{
    const struct services *const services = argument;
    /* In a fleet only this task turns windows; a lone server's checks do it too. */
    const bool is_due_soon =
        keyspace_tick(services->keyspace, IDLE_INTERVAL_MS) || services->fleet != NULL;
    heap_trim_if_due(keyspace_budget(services->keyspace)->used + services->clients->buffers.used);
    return is_due_soon ? TICK_MS : TASK_IDLE;
}

static void note_started(struct server *server)
{
    if (!atomic_exchange(&server->services.has_started, true))
        systemd_notify("READY=1\nSTATUS=");
}

/* A node that cannot join counts as started, so that an outage of the engine keeps no application
 * from starting. */
static bool join_fleet(struct server *server, struct error *error)
{
    struct fleet *const fleet = server->services.fleet;
    if (!fleet_start(fleet, error))
        return false;
    if (!fleet_has_joined(fleet))
        note_started(server);
    return fleet_join(fleet, error);
}

/* Recovers the filters. Clients are already being answered, with LOADING. */
static bool recover(struct server *server, struct error *error)
{
    const struct services *const services = &server->services;
    struct fleet *const fleet = services->fleet;
    systemd_notify(fleet != NULL ? "STATUS=Joining the fleet" : "STATUS=Recovering the filters");
    if (fleet != NULL ? !store_read(services->store, services->settings, error)
                      : !store_start(services->store, services->settings, error))
        return false;
    struct actor actor = {.keyspace = services->keyspace, .may_block = true};
    keyspace_pause(&actor);
    config_take_effect(services);
    keyspace_resume(&actor);
    if ((fleet != NULL && !join_fleet(server, error)) ||
        !preload_start(services->loads, services->store, &server->preload, error) ||
        !followers_start(&services->loads->declared, fleet, &server->followers, error))
        return false;
    if (fleet == NULL)
        keyspace_trust_until(services->keyspace, UINT64_MAX);
    return true;
}

static void *run_recovery(void *argument)
{
    struct server *const server = argument;
    struct error error;
    if (recover(server, &error)) {
        note_started(server);
        log_message(LOG_NOTICE, "ready");
    } else if (!keyspace_is_stopping(server->services.keyspace)) {
        log_message(LOG_ERROR, "%s", error.text);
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
    if (server->failed) /* The signal is the recovery thread's way to end the loop. */
        log_message(LOG_NOTICE, "stopping, because the start failed");
    else
        log_message(LOG_NOTICE, "stopping on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    systemd_notify("STOPPING=1");
    uv_stop(handle->loop);
}

static bool watch_signals(struct server *server, struct error *error)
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
            return FAIL(error, "cannot watch for signals: %s", uv_strerror(failure));
    }
    return true;
}

static bool create_services(struct server *server, struct settings *settings, struct error *error)
{
    command_table_init(&server->commands);
    clients_init(&server->clients);
    slowlog_init(&server->slowlog);
    server->long_commands.max_running = MAX_LONG_COMMANDS;
    struct services *const services = &server->services;
    *services = (struct services){.settings = settings,
                                  .commands = &server->commands,
                                  .clients = &server->clients,
                                  .slowlog = &server->slowlog,
                                  .scripts = script_cache_create(&server->clients.buffers),
                                  .long_commands = &server->long_commands,
                                  .stats = stats_create(settings->threads + 1),
                                  .started_ms = clock_steady_ms()};
    snprintf(services->run_id, sizeof services->run_id, "%016" PRIx64 "%016" PRIx64 "%08" PRIx32,
             random_u64(), random_u64(), (uint32_t)random_u64());
    services->keyspace = keyspace_create(&server->long_commands);
    if (services->stats == NULL || services->scripts == NULL || services->keyspace == NULL)
        return FAIL(error, "not enough memory");
    services->loads = loads_create(settings, services->keyspace, error);
    return services->loads != NULL;
}

static bool start(struct server *server, struct settings *settings, struct error *error)
{
    if (!log_start() || !scheduler_start())
        return FAIL(error, "cannot start a thread");
    if (!create_services(server, settings, error))
        return false;
    if (!fleet_create(settings, server->services.keyspace, server->services.loads,
                      &server->services.fleet, error) ||
        !store_open(settings->dir, server->services.keyspace, &server->services.store, error))
        return false;
    if (!watch_signals(server, error) ||
        !network_start(&server->uv, &server->services, &server->network, error) ||
        !endpoint_start(&server->services, &server->endpoint, error))
        return false;
    log_message(LOG_NOTICE, "Tamis %s, %" PRIu64 " threads, on %s port %" PRIu64 "%s%s",
                TAMIS_VERSION, (uint64_t)settings->threads, settings->bind,
                (uint64_t)settings->port, settings->unixsocket[0] != '\0' ? " and " : "",
                settings->unixsocket);
    if (settings->tls_port != 0)
        log_message(LOG_NOTICE, "TLS on port %" PRIu64, (uint64_t)settings->tls_port);

    task_start(&server->expirer, expire, &server->services, TICK_MS);
    warnings_start(&server->warnings, &server->services);
    server->has_recovery_thread =
        thread_start(&server->recovery_thread, "tamis-recovery", run_recovery, server);
    return server->has_recovery_thread || FAIL(error, "cannot start a thread");
}

/* Undoes as much as start did. */
static void stop(struct server *server)
{
    struct services *const services = &server->services;
    if (services->keyspace != NULL)
        keyspace_stop(services->keyspace);
    loads_interrupt(services->loads);
    fleet_interrupt(services->fleet);
    if (server->has_recovery_thread)
        pthread_join(server->recovery_thread, NULL);
    fleet_stop(services->fleet);
    network_stop(server->network);
    endpoint_stop(server->endpoint);
    task_stop(&server->warnings.task);
    task_stop(&server->expirer);
    preload_stop(server->preload);
    followers_stop(server->followers);
    job_queue_drain(&server->long_commands);
    loads_destroy(services->loads);
    if (!store_close(services->store))
        server->failed = true;

    for (size_t i = 0; i < server->n_signals; i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
    uv_run(&server->uv, UV_RUN_DEFAULT);
    network_destroy(server->network);
    fleet_destroy(services->fleet);
    keyspace_destroy(services->keyspace);
    script_cache_destroy(services->scripts);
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
    struct error error;
    if (start(&server, settings, &error)) {
        uv_run(&server.uv, UV_RUN_DEFAULT);
    } else {
        log_message(LOG_ERROR, "%s", error.text);
        server.failed = true;
    }
    stop(&server);
    uv_loop_close(&server.uv);
    return server.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
