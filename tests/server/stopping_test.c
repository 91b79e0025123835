#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/util/clock.h"
#include "server/util/files.h"
#include "tests/support/dial.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(stopping);

/* Returns the size of the reply. */
static size_t send_echo(int fd, size_t size)
{
    struct buffer request = {0};
    buffer_printf(&request, "*2\r\n$4\r\nECHO\r\n");
    const size_t head_size = request.size;
    buffer_printf(&request, "$%zu\r\n%*s\r\n", size, (int)size, "");
    cr_assert_eq(file_write_all(fd, request.data, request.size), STATUS_OK);
    const size_t reply_size = request.size - head_size;
    buffer_fini(&request);
    cr_assert_eq(recv(fd, (char[1]){0}, 1, MSG_PEEK), 1);
    return reply_size;
}

/* One reply is left in the server's own buffer and one in its socket's. Requests that come too
 * late to be read must not cost either, and a client that never reads must not prevent the exit. */
Test(stopping, replies_are_finished_for_those_who_read)
{
    struct test_server server = server_start(NULL);
    const int readers[] = {dial(server.port), dial(server.port)};
    const size_t owed[] = {send_echo(readers[0], 8 * MIB), send_echo(readers[1], 400 * KIB)};
    const int deaf = dial(server.port);
    send_echo(deaf, 8 * MIB);
    /* Connections are dealt to the two loops in turn, so their hang-ups show that both stopped. */
    const int idlers[] = {dial(server.port), dial(server.port)};
    EVENTUALLY(info_number(server.client, "connected_clients") == 6);

    const uint64_t start_ms = clock_steady_ms();
    kill(server.pid, SIGTERM);
    await_hang_up(idlers[0]);
    await_hang_up(idlers[1]);
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        cr_assert_eq(write(readers[i], "PING\r\n", 6), 6);
        struct buffer replies = read_until_hang_up(readers[i]);
        cr_assert_eq(replies.size, owed[i], "%zu of %zu bytes", replies.size, owed[i]);
        buffer_fini(&replies);
    }
    cr_assert_eq(process_wait(server.pid), 0);
    if (getenv("TEST_SOAK") != NULL)
        cr_assert_lt(clock_steady_ms() - start_ms, 2000);
    close(deaf);
    redisFree(server.client);
}
