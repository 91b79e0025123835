#include "tests/server/fleet_sites.h"

#include <stdio.h>
#include <stdlib.h>

static void open_links(const struct sites *sites, struct outbound_links *links)
{
    const char *routes = "TEST_ROUTES=";
    for (size_t i = 0; i < N_SITES; i++) {
        proxy_start(&links->to_servers[i], sites->servers[i].port);
        proxy_start(&links->to_sentinels[i], sites->sentinels[i].port);
        routes = scratch_text("%s %u %u %u %u", routes, sites->servers[i].port,
                              links->to_servers[i].port, sites->sentinels[i].port,
                              links->to_sentinels[i].port);
    }
    links->env[0] = scratch_text("LD_PRELOAD=%s", built("shims/reroute.so"));
    links->env[1] = routes;
}

static void close_links(struct outbound_links *links)
{
    for (size_t i = 0; i < N_SITES; i++) {
        proxy_stop(&links->to_servers[i]);
        proxy_stop(&links->to_sentinels[i]);
    }
}

/* Fills `proxies`, and returns how many there are. */
static size_t select_links(struct sites *sites, struct link_selection links,
                           struct proxy *proxies[4 * N_SITES * N_SITES])
{
    size_t n = 0;
    for (size_t i = 0; i < 2 * (size_t)N_SITES; i++) {
        const bool is_node = i < N_SITES;
        const size_t site = i % N_SITES;
        if (((is_node ? links.from_nodes : links.from_engines) & SITE(site)) == 0)
            continue;
        struct outbound_links *const from =
            is_node ? &sites->from_nodes[site] : &sites->from_engines[site];
        for (size_t to = 0; to < N_SITES; to++) {
            if (links.to_servers & SITE(to))
                proxies[n++] = &from->to_servers[to];
            if (links.to_sentinels & SITE(to))
                proxies[n++] = &from->to_sentinels[to];
        }
    }
    return n;
}

void sites_delay_links(struct sites *sites, struct link_selection links, unsigned round_trip_ms)
{
    struct proxy *proxies[4 * N_SITES * N_SITES];
    for (size_t i = select_links(sites, links, proxies); i-- > 0;)
        proxies[i]->delay_ms = round_trip_ms / 2;
}

void sites_set_links(struct sites *sites, struct link_selection links, enum link_state state)
{
    struct proxy *proxies[4 * N_SITES * N_SITES];
    for (size_t i = select_links(sites, links, proxies); i-- > 0;) {
        proxies[i]->is_cut = state == LINK_CUT;
        proxies[i]->is_black_hole = state == LINK_SILENT;
    }
}

void sites_restore_links(struct sites *sites)
{
    const struct link_selection all = {ALL_SITES, ALL_SITES, ALL_SITES, ALL_SITES};
    sites_delay_links(sites, all, 0);
    sites_set_links(sites, all, LINK_OPEN);
}

/* A Sentinel has the server write each new role into this file. */
static const char *server_configuration(size_t site)
{
    return scratch_text("server-%zu.conf", site);
}

void sites_restart_server(struct sites *sites, size_t site, bool from_aof)
{
    redis_start_again(&sites->servers[site], STRINGS(scratch_path(server_configuration(site)),
                                                     "--appendonly", from_aof ? "yes" : "no"));
    if (!from_aof)
        cr_assert_str_eq(ask_engine(&sites->servers[site], "CONFIG SET appendonly yes"), "+OK");
}

static void start_server(struct sites *sites, size_t site)
{
    const char *const role =
        site == 0 ? "" : scratch_text("replicaof 127.0.0.1 %u\n", sites->servers[0].port);
    scratch_write(server_configuration(site),
                  bytes_of(scratch_text("appendfsync no\nrepl-diskless-sync-delay 0\n%s", role)));
    sites->servers[site].env = sites->from_engines[site].env;
    sites_restart_server(sites, site, true);
}

/* With its usual periods a Sentinel needs over ten seconds to finish a failover. With these, a
 * deposed master still goes on taking writes for a second or more. The Sentinels notice a failure
 * at different times, so that their votes are seldom split. A Sentinel promotes only a replica
 * whose INFO is less than five ping periods old, and during a failure it asks for that once a
 * second. */
static void start_sentinel(struct sites *sites, size_t site)
{
    const char *const text = scratch_text("sentinel monitor main 127.0.0.1 %u 2\n"
                                          "sentinel down-after-milliseconds main %zu\n"
                                          "sentinel failover-timeout main 2000\n"
                                          "sentinel parallel-syncs main 2\n",
                                          sites->servers[0].port, 400 + 150 * site);
    const char *const path = scratch_write(scratch_text("sentinel-%zu.conf", site), bytes_of(text));
    struct redis *const sentinel = &sites->sentinels[site];
    sentinel->env = sites->from_engines[site].env;
    redis_start_again(sentinel, STRINGS(path, "--sentinel"));
    cr_assert_str_eq(ask_engine(sentinel, "SENTINEL DEBUG info-period 200 ping-period 400 "
                                          "ask-period 100 publish-period 200 tilt-period 1000 "
                                          "min-link-reconnect-period 1000"),
                     "+OK");
}

static void launch_node(struct sites *sites, size_t site)
{
    const struct redis *const sentinels = sites->sentinels;
    const char *const url =
        scratch_text("redis+sentinel://127.0.0.1:%u,127.0.0.1:%u,127.0.0.1:%u/main",
                     sentinels[0].port, sentinels[1].port, sentinels[2].port);
    server_launch(&sites->nodes[site],
                  STRINGS("--fleet-url", url, "--fleet-checkpoint-after", "64kb",
                          sites->wait_for != NULL ? "--fleet-wait-for" : NULL, sites->wait_for),
                  sites->from_nodes[site].env);
}

void sites_restart_node(struct sites *sites, size_t site)
{
    launch_node(sites, site);
    server_await(&sites->nodes[site]);
}

size_t sites_master_named_by(const struct sites *sites, size_t site)
{
    const char *const address =
        ask_engine(&sites->sentinels[site], "SENTINEL GET-MASTER-ADDR-BY-NAME main");
    const unsigned long port = strtoul(address + strlen("[\"127.0.0.1\", \""), NULL, 10);
    size_t master = 0;
    while (master < N_SITES - 1 && sites->servers[master].port != port)
        master++;
    cr_assert_eq(sites->servers[master].port, port, "%s is not one of the servers", address);
    return master;
}

#define HEALTHY_REPLICA "...\"flags\", \"slave\", ...\"master-link-status\", \"ok\""
/* Valkey leaves master_down among these flags after a failover. */
#define HEALTHY_SENTINEL "...\"flags\", \"sentinel"

/* Returns the first reply that shows that the engine has not settled, or NULL. */
static const char *find_unsettled(const struct sites *sites, size_t master)
{
    for (size_t i = 0; i < N_SITES; i++) {
        const struct redis *const sentinel = &sites->sentinels[i];
        const struct {
            const struct redis *redis;
            const char *command, *pattern;
        } signs[] = {
            {&sites->servers[master], "INFO replication",
             "...role:master...state=online...state=online..."},
            {&sites->servers[i], "INFO persistence",
             "...aof_enabled:1...aof_rewrite_in_progress:0...aof_rewrite_scheduled:0..."},
            {sentinel, "SENTINEL MASTER main", "...\"flags\", \"master\", ..."},
            {sentinel, "SENTINEL REPLICAS main", HEALTHY_REPLICA HEALTHY_REPLICA "..."},
            {sentinel, "SENTINEL SENTINELS main", HEALTHY_SENTINEL HEALTHY_SENTINEL "..."},
        };
        if (sites_master_named_by(sites, i) != master)
            return "the Sentinels name different masters";
        for (size_t j = 0; j < COUNT_OF(signs); j++) {
            const char *const reply = ask_engine(signs[j].redis, signs[j].command);
            if (!text_matches(reply, signs[j].pattern))
                return reply;
        }
    }
    return NULL;
}

static void show_end_of(const char *title, const char *path)
{
    struct buffer log = file_contents(path);
    fprintf(stderr, "---- %s\n%s", title, log.data + log.size - min_u64(log.size, 4 * KIB));
    buffer_fini(&log);
}

void sites_show_logs(const struct sites *sites)
{
    for (size_t i = 0; i < N_SITES; i++) {
        if (sites->nodes[i].pid != 0)
            show_end_of(scratch_text("node %zu", i), sites->nodes[i].log_path);
        show_end_of(scratch_text("server %zu, on port %u", i, sites->servers[i].port),
                    scratch_text("%s/log", sites->servers[i].dir));
        show_end_of(scratch_text("Sentinel %zu", i),
                    scratch_text("%s/log", sites->sentinels[i].dir));
    }
}

size_t sites_await_master(const struct sites *sites)
{
    for (struct patience patience = {0};;) {
        const size_t master = sites_master_named_by(sites, 0);
        const char *const sign = find_unsettled(sites, master);
        if (sign == NULL)
            return master;
        if (!patience_wait(&patience)) {
            sites_show_logs(sites);
            cr_assert_fail("the engine has not settled after 30 seconds: %s", sign);
        }
    }
}

struct sites *sites_start(const char *wait_for)
{
    struct sites *const sites = calloc(1, sizeof *sites);
    if (sites == NULL)
        abort();
    sites->wait_for = wait_for;
    for (size_t i = 0; i < N_SITES; i++) {
        sites->nodes[i] = server_prepare();
        sites->servers[i] = redis_prepare();
        sites->sentinels[i] = redis_prepare();
    }
    for (size_t i = 0; i < N_SITES; i++) {
        open_links(sites, &sites->from_nodes[i]);
        open_links(sites, &sites->from_engines[i]);
        start_server(sites, i);
    }
    for (size_t i = 0; i < N_SITES; i++)
        start_sentinel(sites, i);
    sites_await_master(sites);
    for (size_t i = 0; i < N_SITES; i++)
        launch_node(sites, i);
    for (size_t i = 0; i < N_SITES; i++)
        server_await(&sites->nodes[i]);
    return sites;
}

void sites_stop(struct sites *sites)
{
    nodes_stop(sites->nodes, N_SITES);
    for (size_t i = 0; i < N_SITES; i++) {
        redis_kill(&sites->sentinels[i]);
        redis_kill(&sites->servers[i]);
        close_links(&sites->from_nodes[i]);
        close_links(&sites->from_engines[i]);
    }
    free(sites);
}
