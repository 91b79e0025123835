/* Fleets of real nodes, for Criterion tests. Each call fails the test if it cannot do its job. */
#ifndef TESTS_SUPPORT_FLEET_H
#define TESTS_SUPPORT_FLEET_H

#include "tests/support/redis.h"
#include "tests/support/server.h"

#define FLEET_LOG "tamis:{tamis}:log"
#define FLEET_STATE "tamis:{tamis}:state"

/* As server_launch, in the fleet at `url`. `flags` may be NULL. */
void node_launch(struct test_server *node, const char *url, const char *const flags[]);
void node_restart(struct test_server *node, const char *url, const char *const flags[]);
struct test_server node_start(const char *url, const char *const flags[]);

/* Launches and connects to one that is not going to be ready, once it has logged `complaint`. */
void node_restart_aside(struct test_server *node, const char *url, const char *complaint);

void nodes_start(struct test_server *nodes, size_t n_nodes, const char *url,
                 const char *const flags[]);
void nodes_stop(struct test_server *nodes, size_t n_nodes);

/* Waits until each takes writes and has applied all that came before the call. */
void nodes_settle(struct test_server *nodes, size_t n_nodes);

/* Settles them, and requires that DUMP gives the same bytes for each key on all. */
void nodes_expect_identical(struct test_server *nodes, size_t n_nodes);

/* For the caller to redisFree. */
redisContext *engine_client(const struct redis *engine);

/* Appends an entry to the log of a fleet that is idle, as a node would. */
void engine_append(redisContext *engine, struct bytes batch);

/* As ask, on a connection made for the purpose. */
const char *ask_engine(const struct redis *engine, const char *command);

#endif
