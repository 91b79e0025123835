/* Writers that keep a fleet busy with every kind of change, whatever befalls it, and remember what
 * they were told. */
#ifndef TESTS_SUPPORT_FLEET_TRAFFIC_H
#define TESTS_SUPPORT_FLEET_TRAFFIC_H

#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/fleet.h"

enum { MAX_WRITERS = 3, MAX_ROUNDS = 1 << 15 };

enum fate { FATE_REFUSED, FATE_ACKNOWLEDGED, FATE_UNKNOWN };

/* A connection that is made again whenever it has failed. Its owner frees `context`. */
struct fate_client {
    uint16_t port;
    redisContext *context;
};

/* Sends a write, formatted as by hiredis. `is_one` may be NULL, and tells whether the reply was 1.
 */
enum fate attempt(struct fate_client *client, bool *is_one, const char *format, ...);

struct round {
    enum fate added, deleted;
    bool was_first; /* To add the item that all writers add in this round. */
};

struct writer {
    struct traffic *traffic;
    size_t index;
    struct fate_client client;
    pthread_t thread;
    size_t n_rounds;
    _Atomic size_t n_acknowledged;
    struct round rounds[MAX_ROUNDS];
};

struct traffic {
    struct test_server *nodes;
    size_t n_nodes;
    _Atomic bool stopping;
    struct writer writers[MAX_WRITERS];
};

/* One writer to each node. */
struct traffic *traffic_start(struct test_server *nodes, size_t n_nodes);

/* Waits until that node's writer has had some more rounds acknowledged, or all writers have. */
void traffic_await_node(struct traffic *traffic, size_t index);
void traffic_await(struct traffic *traffic);

/* Stops and frees it. Requires that the nodes are identical, that each acknowledged write was
 * applied once and no refused one at all, and that no item was new to two writers. */
void traffic_verify(struct traffic *traffic);

#endif
