#include "tests/support/site.h"

static size_t count_servers(const struct site *site)
{
    return site->is_fleet ? 2 : 1;
}

void site_start(struct site *site, bool is_fleet, const char *const flags[])
{
    *site =
        (struct site){is_fleet, flags, .writer = site->servers, .reader = &site->servers[is_fleet]};
    if (is_fleet) {
        site->engine = redis_start(NULL);
        nodes_start(site->servers, 2, site->engine.url, flags);
    } else {
        site->servers[0] = server_start(flags);
    }
}

void site_stop(struct site *site)
{
    for (size_t i = 0; i < count_servers(site); i++)
        server_stop(&site->servers[i]);
    if (site->is_fleet)
        redis_stop(&site->engine);
}

/* A node is stopped and not killed, or writes would wait for its lease to run out. */
void site_crash(struct site *site)
{
    if (!site->is_fleet) {
        server_kill(site->writer);
        server_restart(site->writer, site->flags);
        return;
    }
    nodes_stop(site->servers, 2);
    for (size_t i = 0; i < 2; i++)
        node_restart(&site->servers[i], site->engine.url, site->flags);
}

void site_lose_data(struct site *site)
{
    site_stop(site);
    site_start(site, site->is_fleet, site->flags);
}

int run_load(const struct test_server *server, const char *const arguments[])
{
    const char *argv[16] = {built("tamis"), "load", "--url", server->url};
    for (size_t i = 0; arguments[i] != NULL; i++)
        argv[4 + i] = arguments[i];
    struct process_result result = process_run(argv, NULL, NO_INPUT);
    const int status = result.status;
    process_result_fini(&result);
    return status;
}
