/* One test body for a lone server and for a node of a fleet, which makes the replies of writes only
 * after the engine has answered. */
#ifndef TESTS_SUPPORT_BOTH_H
#define TESTS_SUPPORT_BOTH_H

#include "tests/support/fleet.h"
#include "tests/support/suite.h"

/* Defines two tests. The body that follows has a running `server`, started with the flags. */
#define TEST_ON_BOTH(suite, name, flags)                                                           \
    static void name(struct test_server *server);                                                  \
    Test(suite, name##_alone)                                                                      \
    {                                                                                              \
        struct test_server server = server_start(flags);                                           \
        name(&server);                                                                             \
        server_stop(&server);                                                                      \
    }                                                                                              \
    Test(suite, name##_in_a_fleet)                                                                 \
    {                                                                                              \
        struct redis engine = redis_start(NULL);                                                   \
        struct test_server node = node_start(engine.url, flags);                                   \
        name(&node);                                                                               \
        server_stop(&node);                                                                        \
        redis_stop(&engine);                                                                       \
    }                                                                                              \
    static void name(struct test_server *server)

#endif
