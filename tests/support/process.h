/* Other programs, run from Criterion tests. Each call fails the test if it cannot do its job. */
#ifndef TESTS_SUPPORT_PROCESS_H
#define TESTS_SUPPORT_PROCESS_H

#include <criterion/criterion.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/buffer.h"

/* A NULL-terminated array of strings, written in place. */
#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Starts argv[0], found on PATH, and appends its stdout and stderr to a file (if NULL, they are the
 * test's). `extra_env` holds NAME=value strings, or is NULL; the caller's own TAMIS_ variables are
 * not passed on. The program is killed when the calling thread ends. */
pid_t process_start(const char *const argv[], const char *const extra_env[],
                    const char *output_path);

/* Its exit status, or 128 plus the signal that ended it. */
int process_wait(pid_t pid);
int process_stop(pid_t pid, int signal_number); /* Signals it first. */
bool process_has_ended(pid_t pid);              /* It must still be waited for. */

struct process_result {
    int status;
    struct buffer out; /* Both are followed by a NUL that `size` does not count. */
    struct buffer err;
};

/* Runs a program to its end, with `input` as its stdin. */
struct process_result process_run(const char *const argv[], const char *const extra_env[],
                                  struct bytes input);
void process_result_fini(struct process_result *result);
#define NO_INPUT ((struct bytes){0})

/* A loopback port that nobody else is given while this test lasts. A server that sets
 * SO_REUSEADDR, as libuv and Redis do, can listen on it any number of times. */
uint16_t free_port(void);

/* The path of a program or shim of the build under test: $TEST_BUILD, or else build. */
const char *built(const char *name);

/* Polls until the condition holds, and fails the test if that takes 30 seconds. */
#define EVENTUALLY(condition)                                                                      \
    do {                                                                                           \
        for (struct patience patience_ = {0}; !(condition);)                                       \
            if (!patience_wait(&patience_))                                                        \
                cr_assert_fail("still not true after 30 seconds: %s", #condition);                 \
    } while (0)

struct patience {
    unsigned n_waits;
    time_t deadline_s;
};

bool patience_wait(struct patience *patience);

#endif
