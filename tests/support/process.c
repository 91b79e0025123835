#include "tests/support/process.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/scratch.h"

enum { MAX_VARIABLES = 1024, CANNOT_RUN = 127, PATIENCE_S = 30, LONGEST_WAIT_MS = 20 };

/* Where stdin, stdout and stderr lead. NULL leaves one as it is. */
struct redirections {
    const char *paths[3];
};

static bool is_set_by(const char *variable, const char *const extra_env[])
{
    const size_t prefix_size = strcspn(variable, "=") + 1;
    for (size_t i = 0; extra_env != NULL && extra_env[i] != NULL; i++) {
        if (strncmp(variable, extra_env[i], prefix_size) == 0)
            return true;
    }
    return false;
}

static void fill_environment(const char *const extra_env[], const char *environment[MAX_VARIABLES])
{
    size_t n = 0;
    for (size_t i = 0; extra_env != NULL && extra_env[i] != NULL && n < MAX_VARIABLES; i++)
        environment[n++] = extra_env[i];
    for (size_t i = 0; environ[i] != NULL && n < MAX_VARIABLES; i++) {
        /* BXFI_ would make a Criterion program take itself for one of this program's tests. */
        if (strncmp(environ[i], "TAMIS_", strlen("TAMIS_")) != 0 &&
            strncmp(environ[i], "BXFI_", strlen("BXFI_")) != 0 && !is_set_by(environ[i], extra_env))
            environment[n++] = environ[i];
    }
    if (n == MAX_VARIABLES)
        abort();
    environment[n] = NULL;
}

/* exec leaves its strings alone, though its prototype cannot say so. */
static char *const *for_exec(const char *const *strings)
{
    const union {
        const char *const *constant;
        char *const *mutable;
    } pun = {strings};
    return pun.mutable;
}

static bool redirect(struct redirections redirections)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        const int flags = fd == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_APPEND;
        if (redirections.paths[fd] != NULL &&
            dup2(open(redirections.paths[fd], flags | O_CLOEXEC, 0600), fd) != fd)
            return false;
    }
    return true;
}

static pid_t spawn(const char *const argv[], const char *const extra_env[],
                   struct redirections redirections)
{
    const char *environment[MAX_VARIABLES];
    fill_environment(extra_env, environment);

    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid == 0) {
        signal(SIGPIPE, SIG_DFL);
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && redirect(redirections))
            execvpe(argv[0], for_exec(argv), for_exec(environment));
        perror(argv[0]);
        _exit(CANNOT_RUN);
    }
    cr_assert_gt(pid, 0, "cannot start %s: %s", argv[0], strerror(errno));
    return pid;
}

pid_t process_start(const char *const argv[], const char *const extra_env[],
                    const char *output_path)
{
    if (output_path != NULL) /* So that the caller can read it straight away. */
        cr_assert_eq(close(open(output_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)), 0,
                     "cannot create %s", output_path);
    return spawn(argv, extra_env, (struct redirections){{"/dev/null", output_path, output_path}});
}

int process_wait(pid_t pid)
{
    int status = 0;
    cr_assert_eq(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int process_stop(pid_t pid, int signal_number)
{
    cr_assert(pid > 0 && kill(pid, signal_number) == 0, "no process %d to stop", pid);
    return process_wait(pid);
}

bool process_has_ended(pid_t pid)
{
    siginfo_t info = {0};
    cr_assert_eq(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT), 0);
    return info.si_pid == pid;
}

struct process_result process_run(const char *const argv[], const char *const extra_env[],
                                  struct bytes input)
{
    static _Atomic unsigned n_runs;
    const char *const in = scratch_write(scratch_text(".run%u", n_runs++), input);
    const char *const out = scratch_text("%s.out", in);
    const char *const err = scratch_text("%s.err", in);

    const int status = process_wait(spawn(argv, extra_env, (struct redirections){{in, out, err}}));
    const struct process_result result = {status, file_contents(out), file_contents(err)};
    cr_assert(unlink(in) == 0 && unlink(out) == 0 && unlink(err) == 0);
    return result;
}

void process_result_fini(struct process_result *result)
{
    buffer_fini(&result->out);
    buffer_fini(&result->err);
}

uint16_t free_port(void)
{
    /* The socket stays open and never listens, which keeps the kernel from handing the port out. */
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    cr_assert(bind(fd, (struct sockaddr *)&address, size) == 0 &&
                  getsockname(fd, (struct sockaddr *)&address, &size) == 0 &&
                  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0,
              "cannot reserve a port: %s", strerror(errno));
    return ntohs(address.sin_port);
}

const char *built(const char *name)
{
    const char *const build = getenv("TEST_BUILD");
    return scratch_text("%s/%s", build != NULL ? build : "build", name);
}

bool patience_wait(struct patience *patience)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (patience->n_waits++ == 0)
        patience->deadline_s = now.tv_sec + PATIENCE_S;
    usleep(1000 * (useconds_t)min_u64(patience->n_waits, LONGEST_WAIT_MS));
    return now.tv_sec <= patience->deadline_s;
}
