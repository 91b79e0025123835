/* An outage of the engine must neither stop an application nor keep it from starting. */
#include <unistd.h>

#include "tests/support/dial.h"
#include "tests/support/fleet.h"
#include "tests/support/fleet_proxy.h"
#include "tests/support/suite.h"

SUITE(fleet_probes);

static bool passes(uint16_t port, const char *path)
{
    const char *const request = scratch_text("GET %s HTTP/1.1\r\n\r\n", path);
    const int fd = dial(port);
    cr_assert_eq(write(fd, request, strlen(request)), (ssize_t)strlen(request));
    struct buffer response = read_until_hang_up(fd);
    const bool passed = text_matches(response.data, "HTTP/1.1 200 ...");
    cr_assert(passed || text_matches(response.data, "HTTP/1.1 503 ..."), "%s", response.data);
    buffer_fini(&response);
    return passed;
}

static bool ping_passes(const struct test_server *node, const char *flag)
{
    struct process_result result =
        process_run(STRINGS(built("tamis"), "ping", "--url", node->url, flag), NULL, NO_INPUT);
    const bool passed = result.status == 0;
    cr_assert(passed || result.status == 1, "%s", result.err.data);
    process_result_fini(&result);
    return passed;
}

static void expect_ready(const struct test_server *node, uint16_t port, bool is_ready)
{
    cr_assert_eq(ask(node->client, "BF.EXISTS seen plum")[0] != '-', is_ready);
    cr_assert_eq(passes(port, "/readyz"), is_ready);
    cr_assert_eq(ping_passes(node, NULL), is_ready);
    cr_assert_eq(info_number(node->client, "ready"), is_ready);
}

/* The shipped files must use only such probes as pass now. */
static void expect_shipped_probes_to_pass(const struct test_server *node, uint16_t port)
{
    static const char label[] = "httpGet: {path: ";
    struct buffer manifest = file_contents("conf/kubernetes.yml");
    unsigned n_probes = 0;
    for (const char *at = manifest.data; (at = strstr(at, label)) != NULL; n_probes++) {
        at += strlen(label);
        const char *const path = scratch_text("%.*s", (int)strcspn(at, ","), at);
        cr_assert(passes(port, path), "%s fails", path);
    }
    cr_assert_gt(n_probes, 0);
    buffer_fini(&manifest);

    struct buffer dockerfile = file_contents("Dockerfile");
    cr_assert(text_matches(dockerfile.data, "...HEALTHCHECK ...\"ping\", \"--started\"]..."));
    cr_assert(ping_passes(node, "--started"));
    buffer_fini(&dockerfile);
}

static void expect_outage_under_every_setting(const struct test_server *node, uint16_t port)
{
    for (const char *const *policy = STRINGS("present", "error", "absent"); *policy; policy++) {
        cr_assert_str_eq(ask(node->client, "CONFIG SET missing-filter %s", *policy), "+OK");
        expect_ready(node, port, strcmp(*policy, "present") == 0);
        expect_shipped_probes_to_pass(node, port);
    }
}

Test(fleet_probes, when_the_engine_dies)
{
    struct redis engine = redis_start(NULL);
    const uint16_t port = free_port();
    struct test_server node =
        node_start(engine.url, STRINGS("--metrics-port", scratch_text("%u", port)));
    expect_ready(&node, port, true);
    redis_kill(&engine);
    EVENTUALLY(!passes(port, "/readyz"));
    expect_outage_under_every_setting(&node, port);
    server_stop(&node);
}

Test(fleet_probes, when_a_node_starts_without_the_engine)
{
    struct redis engine = redis_prepare();
    const uint16_t port = free_port();
    struct test_server node = server_prepare();
    const char *const list = scratch_write("list.txt", bytes_of("spam\n"));
    node_launch(&node, engine.url,
                STRINGS("--metrics-port", scratch_text("%u", port), "--preload",
                        scratch_text("blocked=%s", list)));
    EVENTUALLY(server_logged(&node, "cannot follow the fleet"));
    node.client = server_connect(&node);
    expect_outage_under_every_setting(&node, port);

    redis_start_again(&engine, NULL);
    EVENTUALLY(strcmp(ask(node.client, "XF.EXISTS blocked spam"), "1") == 0);
    expect_ready(&node, port, true);
    server_stop(&node);
    redis_stop(&engine);
}

Test(fleet_probes, a_node_that_is_still_joining_has_not_started)
{
    struct redis engine = redis_start(NULL);
    struct proxy link;
    proxy_start(&link, engine.port);
    link.is_black_hole = true;
    const uint16_t port = free_port();
    struct test_server node = server_prepare();
    node_launch(&node, link.url,
                STRINGS("--metrics-port", scratch_text("%u", port), "--fleet-max-lag", "30"));
    EVENTUALLY(server_logged(&node, "threads, on"));
    cr_assert_not(passes(port, "/startupz"));
    cr_assert_not(ping_passes(&node, "--started"));

    link.is_black_hole = false;
    server_await(&node);
    expect_shipped_probes_to_pass(&node, port);
    server_stop(&node);
    proxy_stop(&link);
    redis_stop(&engine);
}

Test(fleet_probes, a_preload_that_meets_an_outage_is_tried_again)
{
    struct redis engine = redis_start(NULL);
    struct proxy link;
    proxy_start(&link, engine.port);
    link.n_cuts_wanted = 1000000;
    const char *const list = scratch_write("list.txt", bytes_of("spam\n"));
    struct test_server node =
        node_start(link.url, STRINGS("--preload", scratch_text("blocked=%s", list)));
    cr_assert(server_logged(&node, "preload of \"blocked\" failed"));
    link.n_cuts_wanted = 0;
    EVENTUALLY(strcmp(ask(node.client, "XF.EXISTS blocked spam"), "1") == 0);
    server_stop(&node);
    proxy_stop(&link);
    redis_stop(&engine);
}
