#include "tests/support/clock.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct test_clock test_clock_create(uint64_t now_ms)
{
    const uint64_t start[] = {now_ms, 0};
    const char *const path =
        scratch_write("clock", (struct bytes){(const char *)start, sizeof start});
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    _Atomic uint64_t *const words =
        mmap(NULL, sizeof start, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cr_assert(words != MAP_FAILED);
    close(fd);
    return (struct test_clock){&words[0],
                               &words[1],
                               {scratch_text("LD_PRELOAD=%s", built("shims/clock.so")),
                                scratch_text("TEST_CLOCK=%s", path), NULL}};
}

void server_restart_with_clock(struct test_server *server, const struct test_clock *clock)
{
    server_launch(server, NULL, clock->env);
    server_await(server);
}
