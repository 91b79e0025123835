#include "tests/support/clock.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct test_clock test_clock_create(uint64_t now_ms)
{
    const char *const path =
        scratch_write("clock", (struct bytes){(const char *)&now_ms, sizeof now_ms});
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    void *const word = mmap(NULL, sizeof now_ms, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cr_assert_neq(word, MAP_FAILED);
    close(fd);
    return (struct test_clock){word,
                               {scratch_text("LD_PRELOAD=%s", built("shims/clock.so")),
                                scratch_text("TEST_CLOCK=%s", path), NULL}};
}

void server_restart_with_clock(struct test_server *server, const struct test_clock *clock)
{
    server_launch(server, NULL, clock->env);
    server_await(server);
}
