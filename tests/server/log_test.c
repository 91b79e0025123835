#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/server.h"
#include "tests/support/suite.h"

SUITE(log);

#define HOSTILE_KEY "\"a\\\"}\\nerror: %n\\xff\\x00\\\\\""

static size_t times_in(const char *log, const char *text)
{
    size_t count = 0;
    for (const char *at = log; (at = strstr(at, text)) != NULL; at++)
        count++;
    return count;
}

static size_t times_logged(const struct test_server *server, const char *text)
{
    struct buffer log = file_contents(server->log_path);
    const size_t count = times_in(log.data, text);
    buffer_fini(&log);
    return count;
}

static void outgrow(const struct test_server *server, const char *key)
{
    ask_range(server->client, scratch_text("BF.INSERT %s CAPACITY 10 ERROR 1e-9 ITEMS", key), "", 0,
              50);
}

Test(log, each_filter_in_trouble_is_warned_of_once)
{
    struct test_server server = server_start(NULL);
    EXPECT(server.client, "BF.RESERVE roomy 1e-9 100 NONSCALING", "+OK");
    EXPECT(server.client, "BF.RESERVE tight 1e-9 100 NONSCALING", "+OK");
    EXPECT(server.client, "CF.RESERVE nest 1000 EXPANSION 0", "+OK");
    EXPECT(server.client, "BF.RESERVE calm 1e-9 100 WINDOW 3600", "+OK");
    EXPECT(server.client, "BF.RESERVE busy 1e-9 100 WINDOW 3600", "+OK");
    ask_range(server.client, "BF.MADD roomy", "", 0, 89);
    ask_range(server.client, "BF.MADD tight", "", 0, 90);
    ask_range(server.client, "CF.INSERT nest ITEMS", "", 0, 950);
    ask_range(server.client, "BF.MADD calm", "", 0, 99);
    ask_range(server.client, "BF.MADD busy", "", 0, 150);
    outgrow(&server, "first");
    EVENTUALLY(server_logged(&server, "warning: filter \"first\" has outgrown its reservation: "
                                      "it holds 50 items, and was made for 10\n"));

    ask_range(server.client, "BF.MADD tight", "", 90, 95);
    ask_range(server.client, "BF.MADD first", "", 50, 500);
    outgrow(&server, "second");
    EVENTUALLY(server_logged(&server, "\"second\" has outgrown"));
    server_stop(&server);
    cr_assert_eq(times_logged(&server, "\"tight\" is nearly full and cannot grow: it holds 90 "),
                 1);
    cr_assert_eq(times_logged(&server, "\"nest\" is nearly full"), 1);
    cr_assert_eq(times_logged(&server, "\"busy\" has outgrown"), 1);
    cr_assert_eq(times_logged(&server, "warning: filter "), 5);
}

Test(log, a_crowd_of_warnings_is_summed_up)
{
    struct test_server server = server_start(NULL);
    for (unsigned i = 0; i < 300; i++)
        outgrow(&server, scratch_text("f%u", i));
    EVENTUALLY(server_logged(&server, " more filters have outgrown their reservation"));
    cr_assert_lt(times_logged(&server, "warning: filter "), 300);
    server_stop(&server);
}

Test(log, a_hostile_key_stays_inside_its_text_line)
{
    struct test_server server = server_start(NULL);
    outgrow(&server, HOSTILE_KEY);
    EVENTUALLY(server_logged(&server, "has outgrown"));
    cr_assert(server_logged(&server, "filter \"a\\\"}\\x0aerror: %n\\xff\\x00\\\\\" has"));
    server_stop(&server);
}

Test(log, a_hostile_key_stays_inside_its_json_string)
{
    struct test_server server = server_start(STRINGS("--logformat", "json"));
    outgrow(&server, HOSTILE_KEY);
    EVENTUALLY(server_logged(&server, "has outgrown"));
    server_stop(&server);
    cr_assert(server_logged(&server,
                            "\"level\":\"warning\",\"message\":\"filter "
                            "\\\"a\\\\\\\"}\\\\x0aerror: %n\\\\xff\\\\x00\\\\\\\\\\\" has"));
    cr_assert_eq(times_logged(&server, "\n"), times_logged(&server, "{\"time\":\""));
    cr_assert_eq(times_logged(&server, "\n"), times_logged(&server, "\"}\n"));
}

/* A server whose stderr is a pipe of one page, which only read_log empties. */
struct piped_server {
    struct test_server server;
    int fd;
    struct buffer log;
    bool is_closed;
};

/* Returns all that has come through the pipe so far. */
static const char *read_log(struct piped_server *piped)
{
    char piece[4096];
    ssize_t size = 0;
    while ((size = read(piped->fd, piece, sizeof piece)) > 0)
        buffer_append(&piped->log, piece, (size_t)size);
    piped->is_closed = size == 0;
    cr_assert(buffer_reserve(&piped->log, 1));
    piped->log.data[piped->log.size] = '\0';
    return piped->log.data;
}

static struct piped_server start_piped(void)
{
    struct piped_server piped = {.server = server_prepare()};
    piped.server.log_path = scratch_path("pipe");
    cr_assert_eq(mkfifo(piped.server.log_path, 0600), 0);
    piped.fd = open(piped.server.log_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    cr_assert_gt(fcntl(piped.fd, F_SETPIPE_SZ, 4096), 0);
    server_launch(&piped.server, STRINGS("--dir", ""), NULL);
    EVENTUALLY(strstr(read_log(&piped), "notice: ready\n") != NULL);
    piped.server.client = server_connect(&piped.server);
    return piped;
}

/* Each load logs one line of about 250 bytes. */
static void log_lines(const struct piped_server *piped, unsigned n_lines)
{
    for (unsigned i = 0; i < n_lines; i++)
        cr_assert_eq(ask_integer(piped->server.client, "XF.LOAD %0180d EMPTY", 0), 0);
}

static void close_piped(struct piped_server *piped)
{
    redisFree(piped->server.client);
    close(piped->fd);
    buffer_fini(&piped->log);
}

Test(log, a_full_pipe_holds_up_nobody_and_its_dropped_lines_are_counted)
{
    enum { N_LINES = 5000 };
    struct piped_server piped = start_piped();
    cr_assert_gt(fcntl(piped.fd, F_SETPIPE_SZ, 65536), 0);
    log_lines(&piped, N_LINES);
    const size_t n_dropped = (size_t)info_number(piped.server.client, "log_dropped_lines");
    cr_assert_gt(n_dropped, 0);

    const char *const report = scratch_text("warning: dropped %zu log lines", n_dropped);
    EVENTUALLY(strstr(read_log(&piped), report) != NULL);
    cr_assert_eq(times_in(piped.log.data, "notice: loaded"), N_LINES - n_dropped);
    log_lines(&piped, 1);
    EVENTUALLY(strstr(strstr(read_log(&piped), report), "notice: loaded") != NULL);
    server_stop(&piped.server);
    close_piped(&piped);
}

Test(log, a_pipe_that_is_never_read_does_not_keep_the_server_from_stopping)
{
    struct piped_server piped = start_piped();
    log_lines(&piped, 300);
    server_stop(&piped.server);
    close_piped(&piped);
}

Test(log, queued_lines_are_written_at_an_exit_and_at_a_crash)
{
    static const struct {
        int signal_number, status;
    } endings[] = {{SIGTERM, 0}, {SIGABRT, 128 + SIGABRT}};
    cr_assert_eq(setrlimit(RLIMIT_CORE, &(struct rlimit){0}), 0);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct piped_server piped = start_piped();
        log_lines(&piped, 100);
        cr_assert_eq(kill(piped.server.pid, endings[i].signal_number), 0);
        EVENTUALLY(read_log(&piped) != NULL && piped.is_closed);
        cr_assert_eq(process_wait(piped.server.pid), endings[i].status);
        cr_assert_eq(times_in(piped.log.data, "notice: loaded"), 100);
        cr_assert_eq(unlink(piped.server.log_path), 0);
        close_piped(&piped);
    }
}
