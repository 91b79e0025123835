/* A TCP proxy that stands for the network link to one server. A test can slow the link down, stall
 * it or cut it at any time, by assigning to the atomic fields.
 *
 * To give a node links of its own to a whole engine, start a proxy for each server and each
 * Sentinel, call proxy_advertise for each pair of a Sentinel and a server, and list the Sentinels'
 * proxies in the node's fleet-url. To put a replica behind a link, make it a replica of a proxy. */
#ifndef TESTS_SUPPORT_FLEET_PROXY_H
#define TESTS_SUPPORT_FLEET_PROXY_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { MAX_REPLACEMENTS = 8 };

struct proxy {
    const char *url;
    uint16_t port;

    _Atomic unsigned delay_ms;      /* In each direction, so a round trip takes twice this. */
    _Atomic unsigned bytes_per_s;   /* For each connection and direction; 0 is no limit. */
    _Atomic bool is_black_hole;     /* Nothing arrives until it is cleared, as in a partition. */
    _Atomic bool is_cut;            /* Every connection is closed, and new ones are too. */
    _Atomic unsigned n_cuts_wanted; /* So many appends are passed on, and lose their replies. */
    _Atomic bool stalls_at_append;  /* The next append makes it a black hole, and is held. */

    uint16_t server_port;
    struct replacement {
        const char *from, *to;
    } replacements[MAX_REPLACEMENTS];
    _Atomic unsigned n_replacements;
    int listener;
    pthread_t thread;
    _Atomic bool stopping;
};

void proxy_start(struct proxy *proxy, uint16_t server_port);
void proxy_stop(struct proxy *proxy);

/* Replaces a text in the server's short replies with another of the same length. Both must last as
 * long as the proxy. */
void proxy_replace(struct proxy *proxy, const char *from, const char *to);

/* Where the Sentinel behind `sentinel` names the server behind `server`, its clients are given the
 * port of that proxy instead. */
void proxy_advertise(struct proxy *sentinel, const struct proxy *server);

#endif
