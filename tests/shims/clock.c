/* Replaces the wall clock with one that stands still at the time in the file $TEST_CLOCK: a word of
 * Unix milliseconds, which a test may change at any moment. A second word is the seconds for which
 * the machine has been suspended. See tests/support/clock.h. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const struct {
    _Atomic uint64_t wall_ms, suspended_s;
} * shared;

__attribute__((constructor)) static void map_clock(void)
{
    const char *const path = getenv("TEST_CLOCK");
    const int fd = path != NULL ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        abort();
    shared = mmap(NULL, sizeof *shared, PROT_READ, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    close(fd);
}

static int read_clock(clockid_t clock, struct timespec *now)
{
    if (clock != CLOCK_REALTIME || shared == NULL) { /* A sanitizer's runtime starts before us. */
        const int result = (int)syscall(SYS_clock_gettime, clock, now);
        if (clock == CLOCK_BOOTTIME && shared != NULL)
            now->tv_sec += (time_t)shared->suspended_s;
        return result;
    }
    const uint64_t ms = shared->wall_ms;
    *now = (struct timespec){(time_t)(ms / 1000), (long)(ms % 1000 * 1000000)};
    return 0;
}

extern __typeof__(read_clock) clock_gettime __attribute__((alias("read_clock")));
