#ifndef SERVER_UTIL_CLOCK_H
#define SERVER_UTIL_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Unix time, which can step either way: for expiries and windows. */
static inline uint64_t clock_wall_ms(void)
{
    return clock_read_ns(CLOCK_REALTIME) / 1000000;
}

/* For durations and timeouts. It runs on while the machine is suspended, as others' clocks do, so a
 * lease or a fence from before a suspend is old after it. */
static inline uint64_t clock_steady_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME);
}

static inline uint64_t clock_steady_ms(void)
{
    return clock_steady_ns() / 1000000;
}

/* The clock of uv_now and of timed waits, which stops during a suspend. */
static inline uint64_t clock_awake_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline uint64_t clock_awake_ms(void)
{
    return clock_awake_ns() / 1000000;
}

#endif
