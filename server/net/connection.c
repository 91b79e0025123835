#include "server/net/connection.h"

#include <stdlib.h>
#include <unistd.h>

#include "server/commands/deferred.h"
#include "server/commands/stats.h"
#include "server/config/settings.h"
#include "server/keyspace/lazy_free.h"
#include "server/loads/freshness.h"
#include "server/net/output.h"
#include "server/net/sockets.h"
#include "server/net/tls.h"
#include "server/util/log.h"

/* With this much unsent, a connection is not read. It is generous, since a client may send all of
 * a pipeline before it reads: a million replies fit several times over. */
#define MAX_UNSENT (32 * MIB)
#define UNAUTHENTICATED_MAX_UNSENT (16 * KIB)

/* A connection goes on running while its replies wait for a sync, until it has this much more of
 * them. That is enough to keep a slow disk busy, and little enough that clients are not dropped for
 * their buffers while one stalls. */
#define MAX_UNSYNCED (256 * KIB)

/* libuv would read a busy socket 32 times over before it looked at another. */
#define MAX_READ_PER_TURN ((size_t)4 * READ_SIZE)

enum { KEEPALIVE_S = 300 };

static void on_closed(uv_handle_t *handle)
{
    struct connection *const connection = CONTAINER_OF(handle, struct connection, socket.handle);
    struct loop *const loop = connection->loop;
    list_remove(&connection->loop_link);
    struct keyspace *const keyspace = loop->services->keyspace;
    lazy_free_buffer(keyspace, &connection->input);
    lazy_free_buffer(keyspace, &connection->held);
    lazy_free_buffer(keyspace, &connection->sending);
    lazy_free_buffer(keyspace, &connection->session.reply.buffer);
    lazy_free_buffer(keyspace, &connection->session.transaction.requests);
    lazy_free_buffer(keyspace, &connection->session.transaction.room);
    tls_destroy(connection->tls);
    deferred_end(&connection->session, loop->services->clients);
    session_fini(&connection->session, loop->services->clients);
    free(connection);
    if (loop->stopping)
        loop_keep_turning(loop); /* It may have been the last. */
}

/* Waiting */

static void set_reading(struct connection *connection, bool wanted);

static void on_position_reached(struct waiter *waiter)
{
    struct connection *const connection = CONTAINER_OF(waiter, struct connection, waiter);
    loop_post(connection->loop, &connection->queue_link);
}

/* Parks the connection until the position is reached. Returns false if it has been already. */
static bool park(struct connection *connection, struct progress *progress, uint64_t position)
{
    if (progress->position >= position)
        return false;
    list_remove(&connection->queue_link);
    if (!waiter_start(&connection->waiter, progress, position))
        return false;
    connection->place = PLACE_PARKED;
    set_reading(connection, false);
    return true;
}

static bool awaits_sync(const struct connection *connection)
{
    return !list_is_empty(&connection->sync_link);
}

static bool park_for_fleet(struct connection *connection)
{
    struct deferred *const deferred = connection->session.deferred;
    return deferred != NULL && park(connection, deferred_progress(deferred), PROPOSAL_SETTLED);
}

static bool park_for_fence(struct connection *connection)
{
    const struct session *const session = &connection->session;
    return session->awaited != NULL &&
           park(connection, &session->awaited->settled, session->arrived_ns + 1);
}

/* Closing */

/* A wait for a sync or a fence is cancelled. The fleet holds on to a proposal until it is settled,
 * so that wait runs to its end. */
void connection_close(struct connection *connection)
{
    connection->close_requested = true;
    if (connection->place == PLACE_PARKED && connection->session.deferred == NULL &&
        waiter_cancel(&connection->waiter))
        connection->place = PLACE_LOOP;
    if (connection->place != PLACE_LOOP || park_for_fleet(connection))
        return;
    connection->place = PLACE_CLOSING;
    list_remove(&connection->queue_link);
    list_remove(&connection->flush_link);
    list_remove(&connection->sync_link);
    output_end(connection);
    uv_close(&connection->socket.handle, on_closed);
}

static void drop(struct connection *connection, const char *reason)
{
    log_message(LOG_WARNING, "dropped %s: %s", connection->session.address, reason);
    connection->loop->services->clients->n_dropped++;
    connection_close(connection);
}

static void on_killed(struct session *session)
{
    loop_report_kill(CONTAINER_OF(session, struct connection, session)->loop);
}

void connection_close_if_killed(struct connection *connection)
{
    if (connection->session.is_killed)
        connection_close(connection);
}

/* While the clients together hold too much, those with more than an even share are dropped. */
static bool drop_if_over_share(struct connection *connection)
{
    const struct budget *const budget = &connection->loop->services->clients->buffers;
    if (budget->used <= budget->limit)
        return false;
    const struct session *const session = &connection->session;
    const size_t held = connection->input.capacity + connection->held.capacity +
                        connection->sending.capacity + session->reply.buffer.capacity +
                        session->transaction.requests.capacity + session->transaction.room.capacity;
    if (held <= budget->guaranteed_size)
        return false;
    drop(connection, "client buffers exceed maxmemory-clients");
    return true;
}

/* How large the session's replies may grow before it has to wait for the client or the disk. */
static size_t reply_allowance(const struct connection *connection)
{
    const size_t most = connection->session.user == NULL ? UNAUTHENTICATED_MAX_UNSENT : MAX_UNSENT;
    const size_t left = most - min_u64(connection->held.size + connection->sending.size, most);
    return awaits_sync(connection) ? min_u64(left, MAX_UNSYNCED) : left;
}

/* Running */

/* Runs requests off the front of *input, on the loop or on a worker. */
static void run(struct connection *connection, struct bytes *input, bool on_worker,
                size_t allowance)
{
    const struct loop *const loop = connection->loop;
    struct actor actor = {.keyspace = loop->services->keyspace, .may_block = on_worker};
    const struct call call = {.services = loop->services,
                              .session = &connection->session,
                              .actor = &actor,
                              .stats = on_worker ? loop->worker_stats : loop->stats,
                              .reply = &connection->session.reply};
    connection->state = pipeline_run(&call, input, allowance);
    connection->unflushed |= actor.committed && keyspace_recorder(actor.keyspace) != NULL;
}

static void run_buffered(struct connection *connection, bool on_worker, size_t allowance)
{
    struct buffer *const input = &connection->input;
    if (input->size == 0 && connection->session.deferred == NULL) {
        connection->state = PIPELINE_NEEDS_INPUT;
        return;
    }
    struct bytes rest = {input->size > 0 ? input->data + connection->input_start : "",
                         input->size - connection->input_start};
    run(connection, &rest, on_worker, allowance);
    connection->input_start = input->size - rest.size;
    if (connection->input_start == 0 ||
        (rest.size > 0 && connection->state != PIPELINE_NEEDS_INPUT))
        return;

    /* At most the start of a request is left. It moves to a buffer of its own size, so that one
     * huge request does not leave a huge buffer behind. */
    struct buffer remainder = {.budget = input->budget};
    if (rest.size > 0 && buffer_grow(&remainder, rest.size))
        buffer_append(&remainder, rest.data, rest.size);
    buffer_fini(input);
    *input = remainder;
    connection->input_start = 0;
}

static void run_on_worker(struct job *job)
{
    struct connection *const connection = CONTAINER_OF(job, struct connection, job);
    run_buffered(connection, true, MAX_UNSENT);
    loop_post(connection->loop, &connection->queue_link);
}

static void hand_to_worker(struct connection *connection)
{
    const struct services *const services = connection->loop->services;
    list_remove(&connection->queue_link);
    connection->job.run = run_on_worker;
    if (job_submit(services->long_commands, &connection->job)) {
        connection->place = PLACE_WORKER;
        services->clients->n_blocked++;
    } else {
        drop(connection, "no thread could be started for its command");
    }
}

/* Reading */

static void on_allocate(uv_handle_t *handle, size_t suggested_size, uv_buf_t *buffer)
{
    (void)suggested_size;
    struct loop *const loop = CONTAINER_OF(handle, struct connection, socket.handle)->loop;
    *buffer = uv_buf_init(loop->read_buffer, READ_SIZE);
}

static void receive(struct connection *connection, struct bytes data)
{
    struct loop *const loop = connection->loop;
    /* Relaxed: it orders nothing, and only CLIENT LIST reads it from another thread. */
    atomic_store_explicit(&connection->session.active_ms, uv_now(&loop->uv), memory_order_relaxed);
    connection->session.arrived_ns = 0;
    output_borrow_buffer(loop, &connection->session.reply.buffer);
    if (connection->input.size == 0) {
        run(connection, &data, false, reply_allowance(connection));
        buffer_append(&connection->input, data.data, data.size);
    } else {
        buffer_append(&connection->input, data.data, data.size);
        if (!connection->input.failed)
            run_buffered(connection, false, reply_allowance(connection));
    }
}

/* Not inlined, so that only a loop with TLS clients touches this much more of its stack. */
__attribute__((noinline)) static void receive_records(struct connection *connection,
                                                      struct bytes records)
{
    char text[READ_SIZE + TLS_MAX_RECORD_TEXT];
    size_t size = 0;
    if (!tls_decrypt(connection->tls, records, text, &size))
        connection_close(connection);
    else if (size > 0)
        receive(connection, (struct bytes){text, size});
}

static void on_read(uv_stream_t *stream, ssize_t n_read, const uv_buf_t *buffer)
{
    struct connection *const connection = CONTAINER_OF(stream, struct connection, socket.stream);
    if (n_read == UV_EOF) {
        connection->state = PIPELINE_CLOSED; /* It may have shut only its own half. */
    } else if (n_read < 0) {
        connection_close(connection);
    } else if (n_read > 0) {
        if (connection->read_turn != connection->loop->turn)
            connection->read_this_turn = 0;
        connection->read_turn = connection->loop->turn;
        connection->read_this_turn += (size_t)n_read;
        counter_add(&connection->loop->stats->bytes_read, n_read);
        const struct bytes data = {buffer->base, (size_t)n_read};
        if (connection->tls != NULL)
            receive_records(connection, data);
        else
            receive(connection, data);
        if (connection->read_this_turn >= MAX_READ_PER_TURN &&
            connection->state == PIPELINE_NEEDS_INPUT)
            connection->state = PIPELINE_YIELDED;
    }
    connection_advance(connection);
}

static void set_reading(struct connection *connection, bool wanted)
{
    if (wanted && !connection->reading)
        uv_read_start(&connection->socket.stream, on_allocate, on_read);
    else if (!wanted && connection->reading)
        uv_read_stop(&connection->socket.stream);
    connection->reading = wanted;
}

/* Deciding */

static void on_written(uv_write_t *request, int status)
{
    struct connection *const connection = CONTAINER_OF(request, struct connection, write);
    if (connection->place == PLACE_CLOSING)
        return;
    if (status != 0 || !output_continue(connection, on_written))
        connection_close(connection);
    connection_advance(connection);
}

/* Whether replies that rest on the journal up to `position` may be sent. If not, the connection
 * awaits the next sync. */
static bool is_safe_else_await(struct connection *connection, uint64_t position)
{
    if (position == 0)
        return true;
    struct loop *const loop = connection->loop;
    struct progress *const safe = &keyspace_recorder(loop->services->keyspace)->safe;
    const uint64_t reached = safe->position;
    if (reached < position)
        loop_await_sync(loop, &connection->sync_link, safe, reached);
    return reached >= position;
}

/* Sends the replies that the journal allows, in order. Fails as output_send does. */
static bool send_or_hold(struct connection *connection)
{
    struct buffer *const replies = &connection->session.reply.buffer;
    if (awaits_sync(connection))
        return true;
    if (connection->held.size > 0 && is_safe_else_await(connection, connection->held_position) &&
        !output_send(connection, &connection->held, on_written))
        return false;
    if (connection->held.size > 0 || connection->unflushed)
        return true;
    if (replies->size == 0 || is_safe_else_await(connection, connection->journal_position))
        return output_send(connection, replies, on_written);
    connection->held = *replies;
    connection->held_position = connection->journal_position;
    *replies = (struct buffer){.budget = replies->budget};
    return true;
}

/* Returns false if it closed the connection. */
static bool deliver(struct connection *connection)
{
    struct loop *const loop = connection->loop;
    if (connection->input.failed || connection->session.reply.buffer.failed) {
        drop(connection, "its buffers would exceed maxmemory-clients, or the system refused them");
        return false;
    }
    list_remove(&connection->flush_link);
    if (connection->unflushed)
        list_append(&loop->unflushed, &connection->flush_link);
    if (!send_or_hold(connection)) {
        connection_close(connection);
        return false;
    }
    return !drop_if_over_share(connection);
}

static bool has_peer_ended(const struct connection *connection)
{
    return connection->tls != NULL && connection->tls->ended &&
           connection->state == PIPELINE_NEEDS_INPUT;
}

/* A stopping server leaves requests unread. Closing such a socket resets it, and the kernel then
 * drops the replies that it still holds. */
static bool owes_replies(const struct connection *connection)
{
    return output_is_pending(connection) ||
           (connection->loop->stopping && output_is_in_transit(connection));
}

void connection_advance(struct connection *connection)
{
    if (connection->place != PLACE_LOOP || !deliver(connection))
        return;
    /* It stays with its loop until the sync, so that no other wait delays the held replies. */
    if (awaits_sync(connection) &&
        (connection->state == PIPELINE_WAITING || connection->state == PIPELINE_BLOCKED)) {
        set_reading(connection, false);
        return;
    }
    if (park_for_fleet(connection) || park_for_fence(connection))
        return;
    struct loop *const loop = connection->loop;
    if (connection->state == PIPELINE_WAITING)
        connection->state = PIPELINE_YIELDED;
    if ((loop->stopping && connection->session.deferred == NULL) || has_peer_ended(connection))
        connection->state = PIPELINE_CLOSED;

    const bool may_run = connection->session.reply.buffer.size < reply_allowance(connection);
    set_reading(connection, may_run && connection->state == PIPELINE_NEEDS_INPUT);

    if (connection->state == PIPELINE_YIELDED && may_run &&
        list_is_empty(&connection->queue_link)) {
        list_append(&loop->runnable, &connection->queue_link);
        loop_keep_turning(loop);
    } else if (connection->state == PIPELINE_BLOCKED && may_run && !connection->unflushed) {
        hand_to_worker(connection);
    } else if (connection->state == PIPELINE_CLOSED && !owes_replies(connection)) {
        connection_close(connection);
    }
}

void connection_resume(struct connection *connection)
{
    if (connection->state == PIPELINE_YIELDED) {
        output_borrow_buffer(connection->loop, &connection->session.reply.buffer);
        run_buffered(connection, false, reply_allowance(connection));
    }
    connection_advance(connection);
}

void connection_flushed(struct connection *connection, uint64_t journal_position)
{
    connection->unflushed = false;
    connection->journal_position = journal_position;
    connection_advance(connection);
}

void connection_synced(struct connection *connection)
{
    connection->session.active_ms = uv_now(&connection->loop->uv);
    connection_advance(connection);
}

void connection_enforce_limits(struct connection *connection)
{
    if (connection->place == PLACE_WORKER || connection->close_requested ||
        drop_if_over_share(connection))
        return;
    const struct settings *const settings = connection->loop->services->settings;
    const uint64_t now_ms = uv_now(&connection->loop->uv);
    if (connection->sending.size > 0) {
        const size_t n_unsent = uv_stream_get_write_queue_size(&connection->socket.stream);
        if (n_unsent != connection->last_unsent)
            connection->progress_ms = now_ms;
        connection->last_unsent = n_unsent;
        if (now_ms >= connection->progress_ms + settings->stall_timeout_s * 1000)
            drop(connection, "it read no reply for client-stall-timeout");
    } else if (settings->timeout_s > 0 && connection->reading && !awaits_sync(connection) &&
               now_ms >= connection->session.active_ms + settings->timeout_s * 1000) {
        connection_close(connection);
    }
}

/* Arriving */

static bool attach_socket(struct connection *connection)
{
    uv_loop_t *const uv = &connection->loop->uv;
    if (connection->transport == TRANSPORT_UNIX) {
        uv_pipe_init(uv, &connection->socket.pipe, 0);
        return uv_pipe_open(&connection->socket.pipe, connection->fd) == 0;
    }
    uv_tcp_init(uv, &connection->socket.tcp);
    uv_tcp_nodelay(&connection->socket.tcp, 1);
    if (uv_tcp_open(&connection->socket.tcp, connection->fd) != 0)
        return false;
    uv_tcp_keepalive(&connection->socket.tcp, 1, KEEPALIVE_S);
    return true;
}

void connection_arrive(struct connection *connection)
{
    struct loop *const loop = connection->loop;
    if (connection->place != PLACE_NEW) {
        loop->services->clients->n_blocked -= connection->place == PLACE_WORKER;
        connection->session.active_ms = uv_now(&loop->uv);
    } else {
        list_append(&loop->connections, &connection->loop_link);
        if (!attach_socket(connection)) {
            close(connection->fd);
            connection->close_requested = true;
        }
    }
    connection->place = PLACE_LOOP;
    if (connection->close_requested || connection->session.is_killed)
        connection_close(connection);
    connection_advance(connection);
}

bool connection_open(struct loop *loop, int fd, enum transport transport, struct tls *tls)
{
    struct connection *const connection = malloc(sizeof *connection);
    if (connection == NULL)
        return false;
    struct clients *const clients = loop->services->clients;
    *connection = (struct connection){.loop = loop,
                                      .tls = tls,
                                      .fd = fd,
                                      .transport = transport,
                                      .waiter.wake = on_position_reached,
                                      .input.budget = &clients->buffers};
    char address[MAX_ADDRESS_SIZE];
    char local_address[MAX_ADDRESS_SIZE];
    socket_describe_peer(fd, address, sizeof address);
    socket_describe_local(fd, local_address, sizeof local_address);
    session_init(&connection->session, clients, address, local_address, on_killed);
    list_init(&connection->flush_link);
    list_init(&connection->sync_link);
    loop_post(loop, &connection->queue_link);
    return true;
}
