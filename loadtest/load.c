#include "loadtest/load.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <uv.h>

#include "server/client/client.h"
#include "server/util/clock.h"

enum { READ_SIZE = 16 * 1024, STALL_MS = 30000, NS_PER_S = 1000000000 };

struct connection {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } socket;
    struct load *load;
    struct connection *next_idle;
    struct pipeline pipeline;
    struct buffer replies;
    bool busy;
    uint64_t due_ns;
};

struct load {
    uv_loop_t loop;
    const struct options *options;
    struct workload *workload;
    struct results *results;
    struct error *error;
    bool failed;

    uv_timer_t watchdog;
    uint64_t n_items_seen; /* By the watchdog, last time. */
    uv_poll_t alarm; /* libuv's timers count whole milliseconds, so the rate uses a timerfd. */
    int alarm_fd;

    uint64_t start_ns, end_ns;
    uint64_t n_sent; /* Pipelines. */
    size_t n_busy;
    struct connection *idle;
    struct command_note *notes; /* Of all the connections' pipelines. */
    struct connection connections[];
};

static void abandon(struct load *load)
{
    load->failed = true;
    uv_stop(&load->loop);
}

/* `result` is libuv's. */
static bool check(struct load *load, long result)
{
    if (result < 0 && !load->failed) {
        const struct url_label peer = url_label(&load->options->url);
        error_set(load->error, STATUS_DECLINED, "%s: %s", peer.text,
                  result == UV_EOF ? "the server closed the connection" : uv_strerror((int)result));
        abandon(load);
    }
    return result >= 0;
}

/* Sending */

static void on_written(uv_write_t *write, int result)
{
    if (result != UV_ECANCELED)
        check(write->data, result);
    free(write);
}

static void send_pipeline(struct connection *connection)
{
    struct load *const load = connection->load;
    const struct buffer *const request = &connection->pipeline.request;
    uv_buf_t rest = {.base = request->data, .len = request->size};
    const int n_written = uv_try_write(&connection->socket.stream, &rest, 1);
    if (n_written != UV_EAGAIN && (!check(load, n_written) || (size_t)n_written == rest.len))
        return;

    if (n_written > 0)
        rest = (uv_buf_t){.base = rest.base + n_written, .len = rest.len - (size_t)n_written};
    uv_write_t *const write = malloc(sizeof *write);
    if (write == NULL) {
        check(load, UV_ENOMEM);
        return;
    }
    write->data = load;
    if (!check(load, uv_write(write, &connection->socket.stream, &rest, 1, on_written)))
        free(write);
}

static double interval_ns(const struct options *options)
{
    return (double)options->pipeline * NS_PER_S / (double)options->rate;
}

/* At a fixed rate a pipeline is due whether or not a connection is free for it, and its latency
 * runs from then. Otherwise a stall would hide itself, by holding back the requests that show it.
 */
static uint64_t next_due_ns(const struct load *load, uint64_t now_ns)
{
    if (load->options->rate == 0)
        return now_ns;
    return load->start_ns + (uint64_t)((double)load->n_sent * interval_ns(load->options));
}

static void set_alarm(struct load *load, uint64_t at_ns)
{
    const struct itimerspec when = {
        .it_value = {.tv_sec = (time_t)(at_ns / NS_PER_S), .tv_nsec = (long)(at_ns % NS_PER_S)}};
    if (timerfd_settime(load->alarm_fd, TFD_TIMER_ABSTIME, &when, NULL) != 0)
        check(load, uv_translate_sys_error(errno));
}

/* Gives idle connections the pipelines that are due, and stops the loop after the last reply. */
static void dispatch(struct load *load, uint64_t now_ns)
{
    while (load->idle != NULL && !load->failed) {
        if ((now_ns >= load->end_ns && load->n_sent > 0) || workload_is_done(load->workload)) {
            if (load->n_busy == 0)
                uv_stop(&load->loop);
            return;
        }
        const uint64_t due_ns = next_due_ns(load, now_ns);
        if (due_ns > now_ns) {
            set_alarm(load, min_u64(due_ns, load->end_ns));
            return;
        }

        struct connection *const connection = load->idle;
        load->idle = connection->next_idle;
        load->n_busy++;
        load->n_sent++;
        connection->busy = true;
        connection->due_ns = due_ns;
        if (check(load, workload_next(load->workload, &connection->pipeline) ? 0 : UV_ENOMEM))
            send_pipeline(connection);
    }
}

static void on_alarm(uv_poll_t *alarm, int result, int events)
{
    (void)events;
    struct load *const load = alarm->data;
    uint64_t n_expirations;
    if (check(load, result) && read(load->alarm_fd, &n_expirations, sizeof n_expirations) > 0)
        dispatch(load, clock_steady_ns());
}

static void on_watchdog(uv_timer_t *watchdog)
{
    struct load *const load = watchdog->data;
    if (load->n_busy > 0 && load->n_items_seen == load->results->tally.n_items)
        check(load, UV_ETIMEDOUT);
    load->n_items_seen = load->n_busy > 0 ? load->results->tally.n_items : UINT64_MAX;
}

/* Receiving */

static void make_idle(struct connection *connection)
{
    connection->busy = false;
    connection->replies.size = 0;
    connection->pipeline.n_commands = 0;
    connection->next_idle = connection->load->idle;
    connection->load->idle = connection;
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *space)
{
    (void)suggested;
    struct buffer *const replies = &((struct connection *)handle->data)->replies;
    *space = (uv_buf_t){0};
    if (buffer_reserve(replies, READ_SIZE))
        *space = (uv_buf_t){replies->data + replies->size, replies->capacity - replies->size};
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *space)
{
    (void)space;
    struct connection *const connection = stream->data;
    struct load *const load = connection->load;
    if (!check(load, size) || size == 0 || load->failed)
        return;

    connection->replies.size += (size_t)size;
    const enum verdict verdict =
        workload_judge(load->workload, &connection->pipeline, buffer_bytes(&connection->replies),
                       &load->results->tally, load->error);
    if (verdict == REPLIES_UNEXPECTED)
        abandon(load);
    if (verdict != REPLIES_GOOD || !connection->busy)
        return;

    const uint64_t now_ns = clock_steady_ns();
    histogram_record(&load->results->latencies_ns, now_ns - connection->due_ns, 1);
    load->n_busy--;
    make_idle(connection);
    dispatch(load, now_ns);
}

/* Life cycle */

static bool open_connection(struct load *load, struct connection *connection, struct client *client)
{
    const struct url *const url = &load->options->url;
    connection->load = load;
    connection->pipeline.notes =
        load->notes + (size_t)(connection - load->connections) * load->options->pipeline;
    if (!client_connect(client, url, CONNECT_TIMEOUT_MS, load->error) ||
        !client_call(client, REDIS_REPLY_STATUS, NULL, load->error, "PING"))
        return false;

    const int fd = client_detach(client);
    int result = url->scheme == URL_UNIX ? uv_pipe_init(&load->loop, &connection->socket.pipe, 0)
                                         : uv_tcp_init(&load->loop, &connection->socket.tcp);
    if (result == 0)
        result = url->scheme == URL_UNIX ? uv_pipe_open(&connection->socket.pipe, fd)
                                         : uv_tcp_open(&connection->socket.tcp, fd);
    if (!check(load, result)) {
        close(fd);
        return false;
    }
    connection->socket.handle.data = connection;
    make_idle(connection);
    return check(load, uv_read_start(&connection->socket.stream, on_allocate, on_read));
}

static bool open_handles(struct load *load)
{
    load->alarm_fd = timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    if (load->alarm_fd < 0)
        return check(load, uv_translate_sys_error(errno));
    if (!check(load, uv_poll_init(&load->loop, &load->alarm, load->alarm_fd)) ||
        !check(load, uv_poll_start(&load->alarm, UV_READABLE, on_alarm)) ||
        !check(load, uv_timer_init(&load->loop, &load->watchdog)))
        return false;
    load->alarm.data = load->watchdog.data = load;

    struct client *const client = client_create();
    load->notes =
        calloc(load->options->n_connections * load->options->pipeline, sizeof *load->notes);
    bool opened = (client != NULL && load->notes != NULL) || check(load, UV_ENOMEM);
    for (size_t i = 0; opened && i < load->options->n_connections; i++)
        opened = open_connection(load, &load->connections[i], client);
    client_destroy(client);
    return opened;
}

struct load *load_create(struct workload *workload, struct error *error)
{
    const struct options *const options = workload->options;
    struct load *const load =
        calloc(1, sizeof *load + options->n_connections * sizeof(struct connection));
    const int result = load != NULL ? uv_loop_init(&load->loop) : UV_ENOMEM;
    if (load == NULL || result != 0) {
        error_set(error, STATUS_DECLINED, "cannot start: %s", uv_strerror(result));
        free(load);
        return NULL;
    }
    load->options = options;
    load->workload = workload;
    load->error = error;
    if (open_handles(load))
        return load;
    load_destroy(load);
    return NULL;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    uv_close(handle, NULL);
}

void load_destroy(struct load *load)
{
    if (load == NULL)
        return;
    uv_walk(&load->loop, close_handle, NULL);
    while (uv_loop_close(&load->loop) == UV_EBUSY)
        uv_run(&load->loop, UV_RUN_DEFAULT);
    if (load->alarm_fd >= 0)
        close(load->alarm_fd);
    for (size_t i = 0; i < load->options->n_connections; i++) {
        buffer_fini(&load->connections[i].pipeline.request);
        buffer_fini(&load->connections[i].replies);
    }
    free(load->notes);
    free(load);
}

bool load_run(struct load *load, struct results *results)
{
    const struct options *const options = load->options;
    const uint64_t duration_ns = (uint64_t)(options->seconds * NS_PER_S);
    const uint64_t cpu_start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    load->results = results;
    load->start_ns = clock_steady_ns();
    load->end_ns = duration_ns > 0 ? load->start_ns + duration_ns : UINT64_MAX;

    uv_update_time(&load->loop);
    check(load, uv_timer_start(&load->watchdog, on_watchdog, STALL_MS, STALL_MS));
    dispatch(load, load->start_ns);
    uv_run(&load->loop, UV_RUN_DEFAULT);

    results->seconds = (double)(clock_steady_ns() - load->start_ns) / NS_PER_S;
    results->tester_cpu_seconds =
        (double)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_start_ns) / NS_PER_S;
    if (options->rate != 0 && !workload_is_done(load->workload)) {
        const uint64_t n_due = (uint64_t)((double)duration_ns / interval_ns(options));
        results->n_unsent = (n_due - min_u64(n_due, load->n_sent)) * options->pipeline;
    }
    return !load->failed;
}
