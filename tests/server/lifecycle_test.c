#include <signal.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/support/redis.h"
#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(lifecycle);

Test(lifecycle, a_first_answer_from_each_growing_kind)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.ADD seen pear", "1");
    EXPECT(server.client, "BF.MEXISTS seen pear plum", "[1, 0]");
    cr_assert_eq(ask_range(server.client, "CF.INSERT ids ITEMS", "id:", 0, 5000), 5000);
    cr_assert_eq(ask_range(server.client, "CF.MDEL ids", "id:", 0, 2500), 2500);
    cr_assert_eq(ask_range(server.client, "CF.MEXISTS ids", "id:", 2500, 5000), 2500);
    cr_assert_eq(filter_number(server.client, "ids", "items"), 2500);
    cr_assert_eq(info_number(server.client, "connected_clients"), 1);
    server_stop(&server);
}

Test(lifecycle, a_port_in_use_is_named)
{
    struct test_server first = server_start(NULL);
    struct test_server second = server_prepare();
    server_launch(&second, STRINGS("--port", scratch_text("%u", first.port)), NULL);
    cr_assert_eq(process_wait(second.pid), 1);
    cr_assert(server_logged(&second, scratch_text("port %u: Address already in use", first.port)));
    server_stop(&first);
}

/* Stands in for systemd. A name that begins with @ is in the abstract namespace. */
static int listen_for_notifications(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", name);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const size_t size = offsetof(struct sockaddr_un, sun_path) + strlen(name);
    cr_assert_eq(bind(fd, (struct sockaddr *)&address, (socklen_t)size), 0);
    return fd;
}

static void expect_notification(int fd, const char *expected)
{
    char text[100] = "";
    EVENTUALLY(read(fd, text, sizeof text - 1) > 0);
    cr_assert_str_eq(text, expected);
}

Test(lifecycle, systemd_is_told_when_the_server_is_ready_and_when_it_stops)
{
    const char *const names[] = {scratch_path("notify"), scratch_text("@%s", scratch_dir())};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const int fd = listen_for_notifications(names[i]);
        struct test_server server = server_prepare();
        server_launch(&server, NULL, STRINGS(scratch_text("NOTIFY_SOCKET=%s", names[i])));
        expect_notification(fd, "STATUS=Recovering the filters");
        expect_notification(fd, "READY=1\nSTATUS=");
        server.client = server_connect(&server);
        EXPECT(server.client, "BF.EXISTS seen pear", "0");
        server_stop(&server);
        expect_notification(fd, "STOPPING=1");
        close(fd);
    }
}

Test(lifecycle, systemd_is_not_kept_waiting_by_an_outage_of_the_engine)
{
    struct redis engine = redis_start(NULL);
    redis_stop(&engine);
    const int fd = listen_for_notifications(scratch_path("notify"));
    struct test_server node = server_prepare();
    server_launch(&node, STRINGS("--fleet-url", engine.url),
                  STRINGS(scratch_text("NOTIFY_SOCKET=%s", scratch_path("notify"))));
    expect_notification(fd, "STATUS=Joining the fleet");
    expect_notification(fd, "READY=1\nSTATUS=");
    EVENTUALLY(server_logged(&node, "Connection refused"));

    redis_start_again(&engine, NULL);
    server_await(&node);
    server_stop(&node);
    expect_notification(fd, "STOPPING=1");
    redis_stop(&engine);
    close(fd);
}

Test(lifecycle, a_notification_that_cannot_be_sent_is_logged)
{
    struct test_server server = server_prepare();
    server_launch(&server, NULL, STRINGS(scratch_text("NOTIFY_SOCKET=%s", scratch_path("none"))));
    server_await(&server);
    cr_assert(server_logged(&server, "cannot notify systemd at"));
    server_stop(&server);
}
