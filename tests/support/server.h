/* The real binary, started by a Criterion test and spoken to through hiredis. Each call fails the
 * test if it cannot do its job. */
#ifndef TESTS_SUPPORT_SERVER_H
#define TESTS_SUPPORT_SERVER_H

#include <hiredis/hiredis.h>

#include "tests/support/process.h"
#include "tests/support/scratch.h"

struct test_server {
    pid_t pid;
    uint16_t port;
    unsigned seed;
    const char *dir;
    const char *log_path;
    const char *url;
    redisContext *client; /* A connection, from the server's start to its end. */
};

/* A server that is not yet running, with a port, a data directory and a hash seed of its own. The
 * seed is the same in every run, so that the false positives are too. */
struct test_server server_prepare(void);

/* Runs it with two threads and its seed, and then these flags and variables, either of which may be
 * NULL. It may be launched again once it has ended. server_launch does not wait, or connect. */
void server_launch(struct test_server *server, const char *const flags[], const char *const env[]);
void server_await(struct test_server *server); /* Until it has logged "ready". Connects. */
void server_restart(struct test_server *server, const char *const flags[]); /* Both of those. */

/* Flags that leave the choice of the seed to the server. */
#define DEFAULT_SEED STRINGS("--hash-seed", "")

/* Prepares, launches and awaits one. */
struct test_server server_start(const char *const flags[]);

/* Sends SIGTERM and requires exit status 0, which is how a sanitizer's findings fail the test. */
void server_stop(struct test_server *server);
void server_kill(struct test_server *server);

/* Whether the log of its latest launch holds `text`. */
bool server_logged(const struct test_server *server, const char *text);

/* Another connection, for the caller to redisFree. */
redisContext *server_connect(const struct test_server *server);

/* Sends a command, written as at redis-cli, and shows its reply as +simple, -error, "bulk", 1, nil
 * or [array]. The text lasts until the thread's next call. */
PRINTF_LIKE(2) const char *ask(redisContext *client, const char *format, ...);
PRINTF_LIKE(2) long long ask_integer(redisContext *client, const char *format, ...);

/* Whether `text` is `pattern`, in which ... stands for anything. */
bool text_matches(const char *text, const char *pattern);

#define EXPECT(client, command, pattern)                                                           \
    expect_reply((client), (command), (pattern), __FILE__, __LINE__)
void expect_reply(redisContext *client, const char *command, const char *pattern, const char *file,
                  int line);

/* Sends "<head> <prefix><first> ... <prefix><end - 1>", a thousand items to a command, and counts
 * the items answered 1. An error fails the test. */
uint64_t ask_range(redisContext *client, const char *head, const char *prefix, uint64_t first,
                   uint64_t end);

/* A number in INFO, and one in FILTER.INFO. */
double info_number(redisContext *client, const char *name);
double filter_number(redisContext *client, const char *key, const char *name);

#endif
