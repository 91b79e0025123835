#include "tests/support/dial.h"

#include <criterion/criterion.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

int dial(uint16_t port)
{
    const struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (const struct sockaddr *)&address, sizeof address) != 0)
        cr_assert_fail("cannot connect to port %u", port);
    return fd;
}

struct buffer read_until_hang_up(int fd)
{
    struct buffer all = {0};
    char piece[16384];
    for (ssize_t size; (size = read(fd, piece, sizeof piece)) > 0;)
        buffer_append(&all, piece, (size_t)size);
    buffer_printf(&all, "%s", "");
    close(fd);
    return all;
}

void await_hang_up(int fd)
{
    struct buffer ignored = read_until_hang_up(fd);
    buffer_fini(&ignored);
}
