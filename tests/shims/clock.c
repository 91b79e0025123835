/* Replaces the wall clock with one that stands still at the time in the file $TEST_CLOCK: a word of
 * Unix milliseconds, which a test may change at any moment. See tests/support/clock.h. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const _Atomic uint64_t *wall_ms;

__attribute__((constructor)) static void map_clock(void)
{
    const char *const path = getenv("TEST_CLOCK");
    const int fd = path != NULL ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        abort();
    wall_ms = mmap(NULL, sizeof *wall_ms, PROT_READ, MAP_SHARED, fd, 0);
    if (wall_ms == MAP_FAILED)
        abort();
    close(fd);
}

static int read_clock(clockid_t clock, struct timespec *now)
{
    if (clock != CLOCK_REALTIME || wall_ms == NULL) /* A sanitizer's runtime starts before us. */
        return (int)syscall(SYS_clock_gettime, clock, now);
    const uint64_t ms = *wall_ms;
    *now = (struct timespec){(time_t)(ms / 1000), (long)(ms % 1000 * 1000000)};
    return 0;
}

extern __typeof__(read_clock) clock_gettime __attribute__((alias("read_clock")));
