/* A TCP proxy between a node and its engine, which can cut a connection at the worst moment. */
#ifndef TESTS_SUPPORT_FLEET_PROXY_H
#define TESTS_SUPPORT_FLEET_PROXY_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct proxy {
    const char *url;
    _Atomic unsigned n_cuts_wanted; /* So many appends are passed on, and lose their replies. */

    uint16_t engine_port;
    int listener;
    pthread_t thread;
    _Atomic bool stopping;
};

void proxy_start(struct proxy *proxy, uint16_t engine_port);
void proxy_stop(struct proxy *proxy);

#endif
