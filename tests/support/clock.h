/* A wall clock that a test sets, for the servers that it starts. Their steady clocks run on. */
#ifndef TESTS_SUPPORT_CLOCK_H
#define TESTS_SUPPORT_CLOCK_H

#include <stdatomic.h>
#include <stdint.h>

#include "tests/support/server.h"

struct test_clock {
    _Atomic uint64_t *now_ms;      /* Servers see a store at once. It lasts until the test ends. */
    _Atomic uint64_t *suspended_s; /* Added to the one steady clock that runs during a suspend. */
    const char *env[3];            /* For server_launch. */
};

struct test_clock test_clock_create(uint64_t now_ms);

/* As server_restart, under this clock. */
void server_restart_with_clock(struct test_server *server, const struct test_clock *clock);

#endif
