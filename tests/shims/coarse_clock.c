/* Makes the steady clock advance in steps of 20 ms. A connection's slice then usually lasts until
 * its input is used up, even in a server that a sanitizer slows down. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { STEP_NS = 20 * 1000 * 1000 };

static int read_clock(clockid_t clock, struct timespec *now)
{
    const int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && (clock == CLOCK_BOOTTIME || clock == CLOCK_MONOTONIC))
        now->tv_nsec -= now->tv_nsec % STEP_NS;
    return result;
}

extern __typeof__(read_clock) clock_gettime __attribute__((alias("read_clock")));
