#include "server/util/log_queue.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/util/clock.h"
#include "server/util/thread.h"

#define QUEUE_SIZE MIB

enum { FLUSH_TIMEOUT_MS = 2000 };

/* The queue is process-wide, as stderr is. Its lines are text[begin, end). Only the writer thread
 * moves or removes them, so it may read them without the mutex. */
static struct {
    pthread_mutex_t mutex; /* Guards all but the atomics. */
    pthread_cond_t has_lines;
    size_t begin, end;
    uint64_t n_unreported; /* While it is not 0 every line is dropped, so the log has one gap. */
    void (*report_dropped)(uint64_t n_lines);

    _Atomic bool is_started;
    _Atomic bool is_busy; /* Lines or a report are still to be written. */
    _Atomic uint64_t n_dropped;
} queue = {.mutex = PTHREAD_MUTEX_INITIALIZER, .has_lines = PTHREAD_COND_INITIALIZER};

static char text[QUEUE_SIZE];

static const int fatal_signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
static struct sigaction previous_actions[NSIG];

static void write_lines(const char *data, size_t size)
{
    while (size > 0) {
        const ssize_t n_written = write(STDERR_FILENO, data, size);
        if (n_written > 0) {
            data += n_written;
            size -= (size_t)n_written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            break;
        }
    }
    for (size_t i = 0; i < size; i++)
        queue.n_dropped += data[i] == '\n';
}

/* Takes whole lines, up to the size that a pipe keeps apart from other processes' writes. */
static void write_oldest_lines(void)
{
    const char *const first = text + queue.begin;
    const size_t n_queued = queue.end - queue.begin;
    const char *last = memrchr(first, '\n', min_u64(n_queued, PIPE_BUF));
    if (last == NULL)
        last = memchr(first, '\n', n_queued);
    const size_t size = (size_t)(last + 1 - first);
    pthread_mutex_unlock(&queue.mutex);
    write_lines(first, size);
    pthread_mutex_lock(&queue.mutex);

    queue.begin += size;
    if (queue.begin >= queue.end / 2) {
        memmove(text, text + queue.begin, queue.end - queue.begin);
        queue.end -= queue.begin;
        queue.begin = 0;
    }
}

static void report_gap(void)
{
    const uint64_t n_lines = queue.n_unreported;
    queue.n_unreported = 0;
    pthread_mutex_unlock(&queue.mutex);
    queue.report_dropped(n_lines);
    pthread_mutex_lock(&queue.mutex);
}

static void *run_writer(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&queue.mutex);
    for (;;) {
        if (queue.end > 0) {
            write_oldest_lines();
        } else if (queue.n_unreported > 0) {
            report_gap();
        } else {
            queue.is_busy = false;
            pthread_cond_wait(&queue.has_lines, &queue.mutex);
        }
    }
    return NULL;
}

/* It polls because a signal handler calls it, and may not take a mutex. */
static void flush(void)
{
    const uint64_t deadline_ms = clock_steady_ms() + FLUSH_TIMEOUT_MS;
    while (queue.is_busy && clock_steady_ms() < deadline_ms)
        poll(NULL, 0, 1);
}

/* A fault recurs when this returns. A signal that was sent has to be sent again. */
static void on_fatal_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    flush();
    sigaction(number, &previous_actions[number], NULL);
    if (info->si_code <= 0)
        raise(number);
}

bool log_queue_start(void (*report_dropped)(uint64_t n_lines))
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) != 0 || S_ISREG(status.st_mode))
        return true;
    queue.report_dropped = report_dropped;
    pthread_t writer;
    if (atexit(flush) != 0 || !thread_start(&writer, "tamis-log", run_writer, NULL))
        return false;
    pthread_detach(writer);
    const struct sigaction action = {.sa_sigaction = on_fatal_signal,
                                     .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &previous_actions[fatal_signals[i]]);
    queue.is_started = true;
    return true;
}

void log_queue_write(struct bytes line)
{
    if (!queue.is_started) {
        write_lines(line.data, line.size);
        return;
    }
    pthread_mutex_lock(&queue.mutex);
    if (queue.n_unreported > 0 || line.size > QUEUE_SIZE - queue.end) {
        queue.n_unreported++;
        queue.n_dropped++;
    } else {
        memcpy(text + queue.end, line.data, line.size);
        queue.end += line.size;
        queue.is_busy = true;
        pthread_cond_signal(&queue.has_lines);
    }
    pthread_mutex_unlock(&queue.mutex);
}

uint64_t log_queue_dropped_lines(void)
{
    return queue.n_dropped;
}
