#include "server/commands/server_report.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>
#include <uv.h>

#include "server/commands/clients.h"
#include "server/commands/probes.h"
#include "server/commands/stats.h"
#include "server/config/settings.h"
#include "server/fleet/fleet.h"
#include "server/keyspace/keyspace.h"
#include "server/loads/loads.h"
#include "server/store/store.h"
#include "server/util/clock.h"
#include "server/util/log_queue.h"

static void report_number_as_text(struct report *report, const char *name, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    report->text(report, name, text);
}

static void report_server(const struct services *services, struct report *report)
{
    report->section(report, "Server");
    report->text(report, "redis_version", CLAIMED_REDIS_VERSION);
    report->text(report, "tamis_version", TAMIS_VERSION);
    report->text(report, "redis_mode", settings_mode_name(services->settings));
    report->text(report, "arch_bits", "64");
    report->text(report, "run_id", services->run_id);
    report_number_as_text(report, "process_id", (uint64_t)getpid());
    report_number_as_text(report, "tcp_port", services->settings->port);
    report_gauge(report, "threads", "Event loops.", services->settings->threads);
    report_gauge(report, "uptime_in_seconds", "Time since the start.",
                 (clock_steady_ms() - services->started_ms) / 1000);
    report_gauge(report, "ready", "1 if checks are being answered.",
                 probe_answers_checks(services, keyspace_readiness(services->keyspace)));
    report_gauge(report, "started", "1 once it has its filters, or has failed to join its fleet.",
                 services->has_started);
}

static void report_clients(const struct services *services, struct report *report)
{
    const struct clients *const clients = services->clients;
    report->section(report, "Clients");
    report_gauge(report, "connected_clients", "Open connections.", clients->n_open);
    report_gauge(report, "blocked_clients",
                 "Connections in a long command, or waiting for the fleet.", clients->n_blocked);
    report_gauge(report, "maxclients", "The limit on connections.", services->settings->maxclients);
}

static void report_memory(const struct services *services, struct report *report)
{
    size_t resident = 0;
    uv_resident_set_memory(&resident);
    report->section(report, "Memory");
    report_gauge(report, "used_memory", "Bytes counted against maxmemory.",
                 keyspace_budget(services->keyspace)->used);
    report_gauge(report, "used_memory_rss", "Bytes resident.", resident);
    report_gauge(report, "used_memory_clients", "Bytes in connections' buffers.",
                 services->clients->buffers.used);
    report_gauge(report, "maxmemory", "The limit on used_memory; 0 for none.",
                 services->settings->maxmemory);
    report->text(report, "maxmemory_policy", "noeviction");
}

static void report_persistence(const struct services *services, struct report *report)
{
    report->section(report, "Persistence");
    report_gauge(report, "loading", "1 until the filters have been loaded.",
                 keyspace_readiness(services->keyspace) == READINESS_LOADING);
    store_report(services->store, report);
}

static void report_stats(const struct services *services, struct report *report)
{
    struct stats_shard total;
    stats_sum(services->stats, &total);
    uint64_t n_calls = 0;
    for (size_t i = 0; i < MAX_COMMANDS; i++)
        n_calls += total.commands[i].calls;

    const struct clients *const clients = services->clients;
    report->section(report, "Stats");
    report_counter(report, "total_connections_received", "Connections accepted.",
                   clients->n_received);
    report_counter(report, "total_commands_processed", "Commands run.", n_calls);
    report_counter(report, "total_error_replies", "Errors in replies.",
                   error_stats_total(&services->stats->errors));
    report_counter(report, "total_net_input_bytes", "Bytes read from clients.", total.bytes_read);
    report_counter(report, "total_net_output_bytes", "Bytes written to clients.",
                   total.bytes_written);
    report_counter(report, "rejected_connections", "Connections refused at maxclients.",
                   clients->n_rejected);
    report_counter(report, "evicted_clients",
                   "Connections dropped for stalling or for their buffers.", clients->n_dropped);
    report_counter(report, "growth_refusals", "Items refused as their filter could not grow.",
                   services->stats->n_growth_refusals);
    const uint64_t n_expired_at_reset = services->stats->n_expired_at_reset;
    report_counter(report, "expired_keys", "Filters that expired.",
                   keyspace_n_expired(services->keyspace) - n_expired_at_reset);
    report_counter(report, "log_dropped_lines", "Log lines that stderr did not take.",
                   log_queue_dropped_lines());
}

static void report_tls(const struct services *services, struct report *report)
{
    if (services->settings->tls_port == 0)
        return;
    report_counter(report, "tls_failed_handshakes", "TLS handshakes that failed or stalled.",
                   services->stats->n_failed_handshakes);
    report_gauge(report, "tls_certificate_expiry_timestamp_seconds",
                 "When the server's certificate expires.", services->stats->certificate_expiry_s);
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void report_cpu(struct report *report)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    report->section(report, "CPU");
    report->figure(report, FIGURE_COUNTER, "used_cpu_sys", "Seconds of CPU in the kernel.",
                   seconds_of(usage.ru_stime));
    report->figure(report, FIGURE_COUNTER, "used_cpu_user", "Seconds of CPU outside the kernel.",
                   seconds_of(usage.ru_utime));
}

void server_report(const struct services *services, struct report *report)
{
    report_server(services, report);
    report_clients(services, report);
    report_memory(services, report);
    report_persistence(services, report);
    report_stats(services, report);
    report_tls(services, report);
    loads_report(services->loads, report);
    report->section(report, "Replication");
    report->text(report, "role", "master");
    report->text(report, "connected_slaves", "0");
    fleet_report(services->fleet, report);
    report_cpu(report);
    report->section(report, "Cluster");
    report->text(report, "cluster_enabled", services->settings->cluster_compat ? "1" : "0");
}
