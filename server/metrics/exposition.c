#include "server/metrics/exposition.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "server/commands/server_report.h"
#include "server/commands/stats.h"
#include "server/loads/registry.h"
#include "server/metrics/concerns.h"
#include "server/metrics/label.h"

#define NUMBER "%.15g"

static void declare(struct buffer *page, const char *name, const char *type, const char *help)
{
    buffer_printf(page, "# HELP tamis_%s %s\n# TYPE tamis_%s %s\n", name, help, name, type);
}

/* The server's figures */

struct figure_writer {
    struct report report;
    struct buffer *page;
};

/* INFO keeps the names that Redis tools know, and Prometheus wants a base unit at the end. */
static const struct ending {
    const char *in_info;
    const char *in_metrics;
    double scale;
} endings[] = {
    {"_in_seconds", "_seconds", 1},
    {"_ms", "_seconds", 1e-3},
    {"used_cpu_sys", "cpu_system_seconds", 1},
    {"used_cpu_user", "cpu_user_seconds", 1},
    {"used_memory", "used_memory_bytes", 1},
    {"used_memory_rss", "used_memory_rss_bytes", 1},
    {"used_memory_clients", "used_memory_clients_bytes", 1},
    {"maxmemory", "maxmemory_bytes", 1},
};

static struct ending ending_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const size_t size = strlen(endings[i].in_info);
        if (strlen(name) >= size && strcmp(name + strlen(name) - size, endings[i].in_info) == 0)
            return endings[i];
    }
    return (struct ending){"", "", 1};
}

static void write_figure(struct report *report, enum figure_kind kind, const char *name,
                         const char *help, double value)
{
    struct buffer *const page = CONTAINER_OF(report, struct figure_writer, report)->page;
    if (strncmp(name, "total_", strlen("total_")) == 0)
        name += strlen("total_");
    const struct ending ending = ending_of(name);
    char metric[128];
    snprintf(metric, sizeof metric, "%.*s%s%s", (int)(strlen(name) - strlen(ending.in_info)), name,
             ending.in_metrics, kind == FIGURE_COUNTER ? "_total" : "");
    declare(page, metric, kind == FIGURE_COUNTER ? "counter" : "gauge", help);
    buffer_printf(page, "tamis_%s " NUMBER "\n", metric, value * ending.scale);
}

static void skip_section(struct report *report, const char *title)
{
    (void)report, (void)title;
}

static void skip_text(struct report *report, const char *name, const char *value)
{
    (void)report, (void)name, (void)value;
}

/* Commands */

static void write_latencies(struct buffer *page, const char *command,
                            const struct command_count *count)
{
#define SERIES(part) "tamis_command_duration_seconds_" part "{command=\"%s\""
    uint64_t n_within = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS - 1; i++) {
        n_within += count->latencies[i];
        buffer_printf(page, SERIES("bucket") ",le=\"" NUMBER "\"} %" PRIu64 "\n", command,
                      (double)latency_bound_ns(i) / 1e9, n_within);
    }
    buffer_printf(page, SERIES("bucket") ",le=\"+Inf\"} %" PRIu64 "\n", command, count->calls);
    buffer_printf(page, SERIES("sum") "} " NUMBER "\n", command, (double)count->ns / 1e9);
    buffer_printf(page, SERIES("count") "} %" PRIu64 "\n", command, count->calls);
#undef SERIES
}

static void write_commands(const struct services *services, struct buffer *page)
{
    const struct command_table *const table = services->commands;
    struct stats_shard total;
    stats_sum(services->stats, &total);
    declare(page, "command_duration_seconds", "histogram", "Time spent running commands.");
    for (size_t i = 0; i < table->n_descs; i++) {
        if (total.commands[i].calls > 0)
            write_latencies(page, table->descs[i].name, &total.commands[i]);
    }
    declare(page, "command_rejections_total", "counter", "Commands refused before they ran.");
    for (size_t i = 0; i < table->n_descs; i++) {
        if (total.commands[i].calls + total.commands[i].rejected > 0)
            buffer_printf(page, "tamis_command_rejections_total{command=\"%s\"} %" PRIu64 "\n",
                          table->descs[i].name, total.commands[i].rejected);
    }
    declare(page, "command_failures_total", "counter", "Commands that ran and gave an error.");
    for (size_t i = 0; i < table->n_descs; i++) {
        if (total.commands[i].calls > 0)
            buffer_printf(page, "tamis_command_failures_total{command=\"%s\"} %" PRIu64 "\n",
                          table->descs[i].name, total.commands[i].failed);
    }
}

static void write_errors(const struct error_stats *errors, struct buffer *page)
{
    declare(page, "errors_total", "counter", "Errors in replies, by their first word.");
    for (size_t i = 0; i < errors->n_codes; i++)
        buffer_printf(page, "tamis_errors_total{code=\"%s\"} %" PRIu64 "\n", errors->codes[i].code,
                      (uint64_t)errors->codes[i].count);
}

/* Filters */

static const struct series {
    const char *name;
    const char *type;
    const char *help;
    enum filter_family only; /* Or 0. */
} filter_series[] = {
    {"filter_items", "gauge", "Items in the filter."},
    {"filter_capacity", "gauge", "Items that it can hold without growing."},
    {"filter_bytes", "gauge", "Its memory."},
    {"filter_fill_ratio", "gauge", "The share of its bits or slots that are in use."},
    {"filter_error_rate", "gauge", "The false-positive rate that it was made for."},
    {"filter_estimated_error_rate", "gauge", "Its false-positive rate at the present fill."},
    {"filter_checks_total", "counter", "Items checked."},
    {"filter_hits_total", "counter", "Checks answered with maybe."},
    {"filter_reported_false_positives_total", "counter", "Reported by FILTER.FEEDBACK."},
    {"filter_relocations_total", "counter", "Fingerprints moved to make room.", FAMILY_CUCKOO},
    {"filter_failed_inserts_total", "counter", "Items refused.", FAMILY_CUCKOO},
};

/* Equal sizes are ranked by a hash of the key, so that every scrape makes the same choice. */
struct rank {
    uint64_t bytes;
    uint64_t key_hash;
};

struct sample {
    struct rank rank;
    struct key_label label;
    enum filter_family family;
    double values[COUNT_OF(filter_series)];
};

struct filter_totals {
    uint64_t n_filters;
    uint64_t n_outgrown;
    uint64_t n_nearly_full;
    uint64_t n_above_error_rate;
    size_t n_samples;
    size_t lowest; /* The sample that ranks last. */
    struct sample samples[EXPOSITION_MAX_FILTERS];
};

static bool outranks(struct rank a, struct rank b)
{
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.key_hash > b.key_hash;
}

static void count_filter(void *context, struct entry *entry, const struct filter_info *about)
{
    struct filter_totals *const totals = context;
    const unsigned concerns = concerns_of(about);
    totals->n_filters++;
    totals->n_outgrown += (concerns & CONCERN_OUTGROWN) != 0;
    totals->n_nearly_full += (concerns & CONCERN_NEARLY_FULL) != 0;
    totals->n_above_error_rate += (concerns & CONCERN_ERROR_RATE) != 0;

    const struct rank rank = {about->bytes, hash_bytes(0, entry->key, entry->key_size)};
    const bool has_room = totals->n_samples < EXPOSITION_MAX_FILTERS;
    if (!has_room && !outranks(rank, totals->samples[totals->lowest].rank))
        return;
    totals->samples[has_room ? totals->n_samples++ : totals->lowest] = (struct sample){
        rank,
        key_label(entry_key(entry)),
        entry->filter->ops->family,
        {(double)about->items, (double)about->capacity, (double)about->bytes, about->fill_ratio,
         about->spec.error_rate, about->estimated_error_rate, (double)entry->stats.checks,
         (double)entry->stats.hits, (double)entry->stats.reported_false_positives,
         (double)about->as.cuckoo.relocations, (double)about->as.cuckoo.failed_inserts}};
    for (size_t i = 0; i < totals->n_samples; i++) {
        if (outranks(totals->samples[totals->lowest].rank, totals->samples[i].rank))
            totals->lowest = i;
    }
}

static void write_series(struct buffer *page, const struct filter_totals *totals, size_t index)
{
    const struct series *const series = &filter_series[index];
    declare(page, series->name, series->type, series->help);
    for (size_t i = 0; i < totals->n_samples; i++) {
        const struct sample *const sample = &totals->samples[i];
        if (series->only == 0 || series->only == sample->family)
            buffer_printf(page, "tamis_%s{filter=\"%s\",type=\"%s\"} " NUMBER "\n", series->name,
                          sample->label.text, filter_families[sample->family].name,
                          sample->values[index]);
    }
}

static void write_filters(struct keyspace *keyspace, struct figure_writer *writer)
{
    struct filter_totals totals = {0};
    concerns_scan(keyspace, count_filter, &totals);
    struct report *const report = &writer->report;
    report_gauge(report, "filters", "Filters held.", totals.n_filters);
    report_gauge(report, "filters_omitted", "Filters with no series of their own.",
                 totals.n_filters - totals.n_samples);
    report_gauge(report, "filters_outgrown", "Filters that have outgrown their reservation.",
                 totals.n_outgrown);
    report_gauge(report, "filters_nearly_full", "Fixed filters at 90% of their capacity or more.",
                 totals.n_nearly_full);
    report_gauge(report, "filters_above_error_rate", "Filters that err more than they should.",
                 totals.n_above_error_rate);
    for (size_t i = 0; i < COUNT_OF(filter_series); i++)
        write_series(writer->page, &totals, i);
}

/* Declared filters. Each has its series whatever its size, and before it is loaded. */

static const struct series source_series[] = {
    {"filter_complete", "gauge", "Whether a declared filter holds its source, and may answer no."},
    {"filter_lag_seconds", "gauge", "How long ago a followed filter was known to be in step."},
    {"filter_last_load_timestamp_seconds", "gauge", "When its last load began."},
    {"filter_last_failure_timestamp_seconds", "gauge", "When its source last failed."},
    {"filter_failures_total", "counter", "Failed attempts to load it or to follow its table."},
};

static double seconds_if(bool is_known, uint64_t ms)
{
    return is_known ? (double)ms / 1000 : NAN;
}

/* A value that is not known has no sample. */
static void write_source(struct buffer *page, struct filter_source *source, size_t index)
{
    struct actor actor = {.keyspace = source->loads->keyspace, .may_block = true};
    keyspace_enter(&actor);
    const struct source_state state = declared_state(source, &actor);
    keyspace_leave(&actor);
    const double values[COUNT_OF(source_series)] = {
        state.is_complete, seconds_if(state.lag_ms != UINT64_MAX, state.lag_ms),
        seconds_if(state.loaded_ms > 0, state.loaded_ms),
        seconds_if(state.failure.time_ms > 0, state.failure.time_ms), (double)state.failure.count};
    if (!isnan(values[index]))
        buffer_printf(page, "tamis_%s{filter=\"%s\",source=\"%s\"} " NUMBER "\n",
                      source_series[index].name, key_label(source->declaration->key).text,
                      declared_kind_name(source), values[index]);
}

static void write_sources(struct buffer *page, const struct declared *declared)
{
    for (size_t i = 0; i < COUNT_OF(source_series); i++) {
        declare(page, source_series[i].name, source_series[i].type, source_series[i].help);
        for (size_t j = 0; j < declared->n_sources; j++)
            write_source(page, &declared->sources[j], i);
    }
}

void exposition_write(const struct services *services, struct buffer *page)
{
    declare(page, "build_info", "gauge", "The version, as a label.");
    buffer_printf(page, "tamis_build_info{version=\"%s\"} 1\n", TAMIS_VERSION);

    struct figure_writer writer = {{skip_section, write_figure, skip_text}, page};
    struct actor actor = {.keyspace = services->keyspace, .may_block = true};
    keyspace_enter(&actor);
    server_report(services, &writer.report);
    keyspace_leave(&actor);
    write_commands(services, page);
    write_errors(&services->stats->errors, page);
    write_filters(services->keyspace, &writer);
    write_sources(page, &services->loads->declared);
}
