/* runner GLOB...: runs the tests whose names match, each in a process of its own. A later
 * !GLOB takes tests away again. */
#include <fnmatch.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/packaging/criterion/criterion.h"

enum { TIMEOUT_S = 1800 };

static struct test *tests;

void runner_register(struct test *test)
{
    test->next = tests;
    tests = test;
}

void runner_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "\n%s:%d: not true: %s\n", file, line, condition);
    exit(EXIT_FAILURE);
}

static bool passes(const struct test *test)
{
    const pid_t child = fork();
    if (child == 0) {
        alarm(TIMEOUT_S);
        test->run();
        exit(EXIT_SUCCESS);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv)
{
    unsigned n_run = 0, n_failed = 0;
    for (const struct test *test = tests; test != NULL; test = test->next) {
        bool wanted = false;
        for (int i = 1; i < argc; i++) {
            const bool negated = argv[i][0] == '!';
            if (fnmatch(argv[i] + negated, test->name, 0) == 0)
                wanted = !negated;
        }
        n_run += wanted;
        if (wanted && !passes(test)) {
            fprintf(stderr, "%s failed\n", test->name);
            n_failed++;
        }
    }
    printf("%u tests, %u failed\n", n_run, n_failed);
    return n_run > 0 && n_failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
