#include <stdlib.h>
#include <unistd.h>

#include "server/config/settings.h"
#include "server/keyspace/keyspace.h"
#include "server/metrics/endpoint.h"
#include "server/metrics/exposition.h"
#include "server/metrics/label.h"
#include "server/util/clock.h"
#include "server/util/log.h"
#include "tests/support/dial.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(metrics);

/* The whole response. */
static const char *exchange(uint16_t port, const char *request)
{
    const int fd = dial(port);
    cr_assert_eq(write(fd, request, strlen(request)), (ssize_t)strlen(request));
    struct buffer response = read_until_hang_up(fd);
    const char *const text = scratch_text("%s", response.data);
    buffer_fini(&response);
    return text;
}

static const char *get(uint16_t port, const char *path)
{
    return exchange(port, scratch_text("GET %s HTTP/1.1\r\nHost: tamis\r\n\r\n", path));
}

static void expect_text(const char *text, const char *pattern)
{
    cr_assert(text_matches(text, pattern), "wanted %s in %.300s", pattern, text);
}

static double sample(const char *page, const char *series)
{
    const char *const label = scratch_text("\ntamis_%s ", series);
    const char *const line = strstr(page, label);
    cr_assert_not_null(line, "no %s", series);
    return line != NULL ? strtod(line + strlen(label), NULL) : 0;
}

static struct test_server start(uint16_t *port)
{
    *port = free_port();
    return server_start(STRINGS("--metrics-port", scratch_text("%u", *port)));
}

Test(metrics, probes_follow_readiness_and_wait_for_no_pause)
{
    struct settings settings;
    struct error error;
    cr_assert(settings_init(&settings, &error));
    log_configure(LOG_ERROR, LOG_TEXT);
    const uint16_t port = free_port();
    settings.metrics_port = port;
    struct keyspace *const keyspace = keyspace_create(NULL);
    const struct services services = {.settings = &settings, .keyspace = keyspace};
    struct endpoint *endpoint = NULL;
    cr_assert(endpoint_start(&services, &endpoint, &error));
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    keyspace_pause(&actor);

    expect_text(get(port, "/healthz"), "HTTP/1.1 200 ...\r\n\r\nok\n");
    expect_text(get(port, "/readyz"), "HTTP/1.1 503 ...\r\n\r\nloading\n");
    keyspace_trust_until(keyspace, 0);
    expect_text(get(port, "/readyz"), "HTTP/1.1 503 ...\r\n\r\nstale\n");
    keyspace_trust_until(keyspace, UINT64_MAX);
    expect_text(get(port, "/readyz?verbose"), "HTTP/1.1 200 ...\r\n\r\nready\n");
    keyspace_trust_until(keyspace, clock_steady_ms() - 1);
    expect_text(get(port, "/readyz"), "HTTP/1.1 503 ...\r\n\r\nstale\n");
    keyspace_stop(keyspace);
    expect_text(get(port, "/readyz"), "HTTP/1.1 503 ...\r\n\r\nstopping\n");
    expect_text(get(port, "/healthz"), "HTTP/1.1 200 ...");

    keyspace_resume(&actor);
    endpoint_stop(endpoint);
    keyspace_destroy(keyspace);
    settings_fini(&settings);
}

Test(metrics, the_page_tells_what_happened)
{
    uint16_t port;
    struct test_server server = start(&port);
    EXPECT(server.client, "BF.RESERVE fixed 0.001 1000 NONSCALING", "+OK");
    const uint64_t n_added = ask_range(server.client, "BF.MADD fixed", "id:", 0, 950);
    const uint64_t n_hits = ask_range(server.client, "BF.MEXISTS fixed", "id:", 0, 3000);
    EXPECT(server.client, "FILTER.FEEDBACK fixed 7", "+OK");
    EXPECT(server.client, "BF.MEXISTS", "-ERR ...");
    ask_range(server.client, "CF.INSERT grown ITEMS", "id:", 0, 5000);

    const char *const page = get(port, "/metrics");
    const char *const body = strstr(page, "\r\n\r\n") + 4;
    expect_text(page, scratch_text("HTTP/1.1 200 ...Content-Length: %zu\r\n...", strlen(body)));
#define FIXED "{filter=\"fixed\",type=\"bloom\"}"
    const struct {
        const char *series;
        double value;
    } expected[] = {
        {"ready", 1},
        {"connected_clients", 1},
        {"commands_processed_total", 11},
        {"used_memory_bytes", info_number(server.client, "used_memory")},
        {"command_duration_seconds_count{command=\"bf.mexists\"}", 3},
        {"command_duration_seconds_bucket{command=\"cf.insert\",le=\"1e-06\"}", 0},
        {"command_duration_seconds_bucket{command=\"cf.insert\",le=\"4.194304\"}", 5},
        {"command_rejections_total{command=\"bf.mexists\"}", 1},
        {"filters", 2},
        {"filters_omitted", 0},
        {"filters_outgrown", 1},
        {"filters_nearly_full", 1},
        {"filters_above_error_rate", 0},
        {"filter_items" FIXED, (double)n_added},
        {"filter_capacity" FIXED, 1000},
        {"filter_bytes" FIXED, filter_number(server.client, "fixed", "bytes")},
        {"filter_error_rate" FIXED, 0.001},
        {"filter_checks_total" FIXED, 3000},
        {"filter_hits_total" FIXED, (double)n_hits},
        {"filter_reported_false_positives_total" FIXED, 7},
        {"filter_relocations_total{filter=\"grown\",type=\"cuckoo\"}",
         filter_number(server.client, "grown", "relocations")},
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        cr_assert_eq(sample(page, expected[i].series), expected[i].value, "%s", expected[i].series);
    cr_assert_float_eq(sample(page, "filter_estimated_error_rate" FIXED),
                       filter_number(server.client, "fixed", "estimated_error_rate"), 1e-9);
    cr_assert_null(strstr(page, "relocations_total" FIXED));
    server_stop(&server);
}

Test(metrics, only_the_largest_filters_get_series_and_always_the_same_ones)
{
    uint16_t port;
    struct test_server server = start(&port);
    const unsigned n_small = getenv("TEST_SOAK") != NULL ? 100000 : 500;
    for (unsigned i = 0; i < n_small; i++)
        ask(server.client, "BF.RESERVE small:%u 0.01 100", i);
    for (unsigned i = 0; i < EXPOSITION_MAX_FILTERS / 2; i++)
        ask(server.client, "BF.RESERVE large:%u 0.01 10000", i);

    const char *const page = get(port, "/metrics");
    cr_assert_eq(sample(page, "filters_omitted"), n_small - EXPOSITION_MAX_FILTERS / 2.0);
    for (unsigned i = 0; i < EXPOSITION_MAX_FILTERS / 2; i++)
        sample(page, scratch_text("filter_items{filter=\"large:%u\",type=\"bloom\"}", i));
    cr_assert_str_eq(strstr(page, "\ntamis_filters "),
                     strstr(get(port, "/metrics"), "\ntamis_filters "));
    server_stop(&server);
}

Test(metrics, any_key_makes_a_valid_label_of_its_own)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"users:{eu} caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x8d\x90", NULL},
        {"\"} 1\ntamis_up\\", "\\\"} 1%0Atamis_up\\\\"},
        {"%0A", "%250A"},
        {"\xff\x7f\xc2\x85", "%FF%7F%C2%85"},
        {"\xc0\xaf\xe0\x80\xaf", "%C0%AF%E0%80%AF"},               /* Overlong. */
        {"\xed\xa0\x80\xf4\x90\x80\x80", "%ED%A0%80%F4%90%80%80"}, /* Not characters. */
        {"\xe2\x82!\xe2\x82", "%E2%82!%E2%82"},                    /* Cut short. */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct key_label label = key_label(bytes_of(cases[i][0]));
        cr_assert_str_eq(label.text, cases[i][cases[i][1] != NULL]);
    }

    char key[MAX_KEY_SIZE] = {0};
    const struct key_label first = key_label((struct bytes){key, sizeof key});
    key[sizeof key - 1] = 1;
    const struct key_label second = key_label((struct bytes){key, sizeof key});
    cr_assert_eq(strlen(first.text), sizeof first.text - 1);
    expect_text(first.text, "%00%00...%00%~...");
    cr_assert_str_neq(first.text, second.text);
}

Test(metrics, bad_requests_are_refused_and_idlers_lock_no_one_out)
{
    uint16_t port;
    struct test_server server = start(&port);
    expect_text(get(port, "/"), "HTTP/1.1 404 ...");
    expect_text(get(port, scratch_text("/healthz%0100d", 0)), "HTTP/1.1 404 ...");
    expect_text(exchange(port, "HEAD /metrics HTTP/1.0\r\n\r\n"), "HTTP/1.1 200 ...close\r\n\r\n");
    expect_text(exchange(port, "POST /metrics HTTP/1.1\r\n\r\n"), "HTTP/1.1 405 ...");
    expect_text(exchange(port, "*1\r\n$4\r\nPING\r\n"), "HTTP/1.1 400 ...");
    expect_text(get(port, scratch_text("/%09000d", 0)), "HTTP/1.1 431 ...");

    int idlers[100];
    for (size_t i = 0; i < COUNT_OF(idlers); i++) {
        idlers[i] = dial(port);
        cr_assert_eq(write(idlers[i], "GET /hea", 8), 8);
    }
    expect_text(get(port, "/healthz"), "HTTP/1.1 200 ...");
    cr_assert_eq(write(idlers[99], "lthz HTTP/1.0\r\n\r\n", 17), 17);
    struct buffer late = read_until_hang_up(idlers[99]);
    expect_text(late.data, "HTTP/1.1 200 ...");
    buffer_fini(&late);

    EXPECT(server.client, "CONFIG SET client-stall-timeout 1", "+OK");
    for (size_t i = 0; i < 99; i++)
        await_hang_up(idlers[i]);
    const int last = dial(port);
    cr_assert_eq(write(last, "GET /metrics HTTP/1.0\r\n\r\n", 25), 25);
    server_stop(&server);
    close(last);
}

Test(metrics, a_port_in_use_is_named)
{
    struct test_server server = server_prepare();
    server_launch(&server, STRINGS("--metrics-port", scratch_text("%u", server.port)), NULL);
    cr_assert_eq(process_wait(server.pid), 1);
    cr_assert(server_logged(&server, "metrics-port: cannot listen on 127.0.0.1 port"));
}
