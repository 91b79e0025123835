/* tamis-bench: fills a filter, puts a server under load, and reports what that cost. */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "loadtest/dataset.h"
#include "loadtest/load.h"

enum { EXIT_DENIED = 1, EXIT_TROUBLE = 2, SLOWEST_COMMAND_MS = 600000 };

struct measurement {
    struct results results;
    double server_cpu_seconds;
};

static bool run(struct client *client, struct workload *workload, struct measurement *measurement,
                struct error *error)
{
    double before = 0, after = 0;
    struct load *const load = load_create(workload, error);
    const bool ran = load != NULL && server_cpu_seconds(client, &before, error) &&
                     load_run(load, &measurement->results) &&
                     server_cpu_seconds(client, &after, error);
    load_destroy(load);
    measurement->server_cpu_seconds = after - before;
    return ran;
}

static bool reach(struct client *client, const struct url *url, struct error *error)
{
    if (!client_connect(client, url, CONNECT_TIMEOUT_MS, error) ||
        !client_call(client, REDIS_REPLY_STATUS, NULL, error, "PING"))
        return false;
    client_set_timeout(client, SLOWEST_COMMAND_MS);
    return true;
}

static bool measure(const struct options *options, struct measurement *measurement,
                    struct error *error)
{
    struct workload workload;
    struct client *const client = client_create();
    const bool measured =
        ((workload_init(&workload, options) && client != NULL) || FAIL(error, "out of memory")) &&
        reach(client, &options->url, error) &&
        (options->reuse || dataset_create(client, &workload, error)) &&
        dataset_load_script(client, &workload, error) &&
        run(client, &workload, measurement, error) &&
        dataset_verify(client, &workload, &measurement->results.tally, error) &&
        (options->keep || dataset_delete(client, options, error));
    workload_fini(&workload);
    client_destroy(client);
    return measured;
}

struct figure {
    const char *name;
    const char *label;
    int n_decimals;
    double value; /* NAN if it is not known. */
};

static double latency_us(const struct results *results, double percent)
{
    return (double)histogram_percentile(&results->latencies_ns, percent) / 1e3;
}

static void print_text(const struct options *options, const struct figure *figures, size_t n)
{
    const struct target_commands *const target = &TARGETS[options->target];
    const bool many = options->batch > 1;
    printf("%s", options_only_add(options) ? target->add[many] : target->check[many]);
    if (options->write_percent > 0 && !options_only_add(options))
        printf(" with %" PRIu64 "%% %s", options->write_percent, target->add[many]);
    printf("%s%s: connections %" PRIu64 ", pipeline %" PRIu64 ", batch %" PRIu64 ", items %" PRIu64
           ", keys %" PRIu64 "\n",
           options->script ? " in a script" : "", options->multi ? " in MULTI" : "",
           options->n_connections, options->pipeline, options->batch, options->n_items,
           options->n_keys);
    for (size_t i = 0; i < n; i++) {
        if (!isnan(figures[i].value))
            printf("  %-26s%14.*f\n", figures[i].label, figures[i].n_decimals, figures[i].value);
    }
}

static void print_json(const struct options *options, const struct figure *figures, size_t n)
{
    printf("{\"type\":\"%s\",\"members\":%" PRIu64 ",\"keys\":%" PRIu64 ",\"connections\":%" PRIu64
           ",\"pipeline\":%" PRIu64 ",\"batch\":%" PRIu64 ",\"write_percent\":%" PRIu64
           ",\"rate\":%" PRIu64 ",\"multi\":%s,\"script\":%s",
           TARGETS[options->target].name, options->n_items, options->n_keys, options->n_connections,
           options->pipeline, options->batch, options->write_percent, options->rate,
           options->multi ? "true" : "false", options->script ? "true" : "false");
    for (size_t i = 0; i < n; i++) {
        if (isnan(figures[i].value))
            printf(",\"%s\":null", figures[i].name);
        else
            printf(",\"%s\":%.*f", figures[i].name, figures[i].n_decimals, figures[i].value);
    }
    puts("}");
}

static void print_results(const struct options *options, const struct measurement *measurement)
{
    const struct results *const results = &measurement->results;
    const struct tally *const tally = &results->tally;
    const double n_items = (double)tally->n_items;
    const double server_seconds = measurement->server_cpu_seconds;
    const double n_strangers = tally->n_strangers > 0 ? (double)tally->n_strangers : NAN;
    const struct figure figures[] = {
        {"items", "items", 0, n_items},
        {"seconds", "seconds", 3, results->seconds},
        {"items_per_second", "items a second", 0, n_items / results->seconds},
        {"server_ns_per_item", "server CPU an item, ns", 1, server_seconds * 1e9 / n_items},
        {"server_cores", "server cores busy", 2, server_seconds / results->seconds},
        {"tester_ns_per_item", "tester CPU an item, ns", 1,
         results->tester_cpu_seconds * 1e9 / n_items},
        {"p50_us", "latency p50, us", 1, latency_us(results, 50)},
        {"p90_us", "latency p90, us", 1, latency_us(results, 90)},
        {"p99_us", "latency p99, us", 1, latency_us(results, 99)},
        {"p999_us", "latency p99.9, us", 1, latency_us(results, 99.9)},
        {"max_us", "latency max, us", 1, latency_us(results, 100)},
        {"unsent", "commands due but not sent", 0,
         options->rate != 0 ? (double)results->n_unsent : NAN},
        {"false_positive_rate", "false-positive rate", 8,
         (double)tally->n_false_positives / n_strangers},
        {"members_checked", "members checked", 0, (double)tally->n_members},
        {"members_denied", "members denied", 0, (double)tally->n_denied},
    };
    (options->json ? print_json : print_text)(options, figures, COUNT_OF(figures));
}

static int complain(const struct error *error, int exit_status)
{
    fprintf(stderr, "tamis-bench: %s\n", error->text);
    return exit_status;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    struct options options;
    struct error error;
    if (!options_parse(argc, argv, &options, &error))
        return complain(&error, EXIT_TROUBLE);
    if (options.help) {
        options_print_help();
        return EXIT_SUCCESS;
    }

    struct measurement measurement = {0};
    if (!measure(&options, &measurement, &error))
        return complain(&error, EXIT_TROUBLE);
    print_results(&options, &measurement);
    const uint64_t n_denied = measurement.results.tally.n_denied;
    if (n_denied == 0)
        return EXIT_SUCCESS;
    error_set(&error, STATUS_DECLINED, "the server denied %" PRIu64 " members%s", n_denied,
              options.reuse ? " (were the keys kept by a run with these options?)" : "");
    return complain(&error, EXIT_DENIED);
}
