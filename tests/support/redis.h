/* A real redis-server, on a loopback port of its own, for the length of one test.
 * $TEST_ENGINE names another program to run in its place, such as valkey-server. */
#ifndef TESTS_SUPPORT_REDIS_H
#define TESTS_SUPPORT_REDIS_H

#include <stdint.h>
#include <sys/types.h>

struct redis {
    pid_t pid; /* 0 while it is stopped. */
    uint16_t port;
    const char *url;
    const char *dir;        /* Holds its data, and its log as "log". */
    const char *const *env; /* NAME=value strings for its next start, or NULL. */
};

/* One that is not yet running, for redis_start_again. */
struct redis redis_prepare(void);

/* Returns once it takes commands. `arguments`, which may be NULL, follow and override ours. They
 * may begin with the path of a configuration file; with "--sentinel" among them it is a Sentinel.
 */
struct redis redis_start(const char *const arguments[]);

/* Starts a stopped one on the port and directory that it had. */
void redis_start_again(struct redis *redis, const char *const arguments[]);

void redis_stop(struct redis *redis); /* By SIGTERM, and expects a clean exit. */
void redis_kill(struct redis *redis); /* By SIGKILL. */

#endif
