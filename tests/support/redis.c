#include "tests/support/redis.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/process.h"
#include "tests/support/scratch.h"

enum { MAX_ARGUMENTS = 64 };

static bool is_ready(const struct redis *redis, const char *log_path)
{
    const bool ended = process_has_ended(redis->pid);
    struct buffer log = file_contents(log_path);
    cr_assert_not(ended, "redis-server did not start:\n%s", log.data);
    const bool ready = strstr(log.data, "Ready to accept connections") != NULL ||
                       strstr(log.data, "Sentinel ID is") != NULL;
    buffer_fini(&log);
    return ready;
}

static size_t add_arguments(const char *argv[], size_t argc, const char *const arguments[])
{
    for (size_t i = 0; arguments != NULL && arguments[i] != NULL; i++) {
        cr_assert_lt(argc, MAX_ARGUMENTS);
        argv[argc++] = arguments[i];
    }
    return argc;
}

void redis_start_again(struct redis *redis, const char *const arguments[])
{
    const char *const program = getenv("TEST_ENGINE");
    const char *argv[MAX_ARGUMENTS + 1] = {program != NULL ? program : "redis-server"};
    size_t argc = 1;
    if (arguments != NULL && arguments[0] != NULL && arguments[0][0] != '-')
        argv[argc++] = *arguments++;
    argc = add_arguments(argv, argc,
                         STRINGS("--bind", "127.0.0.1", "--port", scratch_text("%u", redis->port),
                                 "--dir", redis->dir, "--save", ""));
    add_arguments(argv, argc, arguments);

    const char *const log_path = scratch_text("%s/log", redis->dir);
    unlink(log_path);
    redis->pid = process_start(argv, redis->env, log_path);
    EVENTUALLY(is_ready(redis, log_path));
}

struct redis redis_prepare(void)
{
    struct redis redis = {.port = free_port()};
    redis.url = scratch_text("redis://127.0.0.1:%u", redis.port);
    redis.dir = scratch_text("%s/redis-%u", scratch_dir(), redis.port);
    cr_assert_eq(mkdir(redis.dir, 0700), 0);
    return redis;
}

struct redis redis_start(const char *const arguments[])
{
    struct redis redis = redis_prepare();
    redis_start_again(&redis, arguments);
    return redis;
}

void redis_stop(struct redis *redis)
{
    cr_assert_eq(process_stop(redis->pid, SIGTERM), 0);
    redis->pid = 0;
}

void redis_kill(struct redis *redis)
{
    process_stop(redis->pid, SIGKILL);
    redis->pid = 0;
}
