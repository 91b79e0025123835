/* A highly available fleet on three sites. Each has a node, an engine server and a Sentinel, and
 * every connection between two programs passes through a proxy that a test can delay or cut. */
#ifndef TESTS_SERVER_FLEET_SITES_H
#define TESTS_SERVER_FLEET_SITES_H

#include "tests/support/fleet.h"
#include "tests/support/fleet_proxy.h"

enum { N_SITES = 3, ALL_SITES = (1 << N_SITES) - 1 };

/* The set that holds only this site. */
#define SITE(index) (1U << (index))

/* The connections that one kind of program makes from one site. */
struct outbound_links {
    struct proxy to_servers[N_SITES];
    struct proxy to_sentinels[N_SITES];
    const char *env[3];
};

struct sites {
    struct test_server nodes[N_SITES];
    struct redis servers[N_SITES];
    struct redis sentinels[N_SITES];

    const char *wait_for;
    struct outbound_links from_nodes[N_SITES];
    struct outbound_links from_engines[N_SITES]; /* A site's server and Sentinel share these. */
};

/* Each member is a set of sites. It selects the links from any of the first two to any of the last
 * two. */
struct link_selection {
    unsigned from_nodes, from_engines;
    unsigned to_servers, to_sentinels;
};

enum link_state {
    LINK_OPEN,
    LINK_CUT,    /* Connections are closed at once. */
    LINK_SILENT, /* They stay open, and nothing arrives. */
};

/* `wait_for` is the nodes' fleet-wait-for, or NULL for the default. */
struct sites *sites_start(const char *wait_for);
void sites_stop(struct sites *sites); /* Frees them too. */

void sites_restart_node(struct sites *sites, size_t site);

/* The server takes the role that it last had, and reads its append-only file or else its RDB file.
 */
void sites_restart_server(struct sites *sites, size_t site, bool from_aof);

void sites_delay_links(struct sites *sites, struct link_selection links, unsigned round_trip_ms);
void sites_set_links(struct sites *sites, struct link_selection links, enum link_state state);
void sites_restore_links(struct sites *sites);

/* The site whose server that site's Sentinel takes for the master. */
size_t sites_master_named_by(const struct sites *sites, size_t site);

/* Waits until the Sentinels agree on a master with two replicas, and returns its site. */
size_t sites_await_master(const struct sites *sites);

/* Prints the end of each program's log. */
void sites_show_logs(const struct sites *sites);

#endif
