/* The state of one connection, which connection.c and output.c share. */
#ifndef SERVER_NET_CONNECTION_STATE_H
#define SERVER_NET_CONNECTION_STATE_H

#include "server/commands/clients.h"
#include "server/commands/pipeline.h"
#include "server/net/loop.h"
#include "server/util/progress.h"
#include "server/util/scheduler.h"

struct tls;

enum transport { TRANSPORT_TCP, TRANSPORT_UNIX };

enum connection_place {
    PLACE_NEW,     /* On its way from the acceptor. */
    PLACE_LOOP,    /* With its loop. */
    PLACE_WORKER,  /* With a worker, which has the session, the input and `state` to itself. */
    PLACE_PARKED,  /* It neither reads nor runs until its waiter wakes it. */
    PLACE_CLOSING, /* libuv will call back, and then it is freed. */
};

struct connection {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } socket;
    struct loop *loop;
    struct tls *tls; /* NULL on a plain connection. */
    int fd;
    enum transport transport;
    enum connection_place place;
    bool reading;
    bool close_requested; /* To be closed as soon as it is back with its loop. */

    struct session session;
    enum pipeline_state state;
    struct buffer input; /* What has been read and not yet run, from input_start on. */
    size_t input_start;
    uint64_t read_turn;
    size_t read_this_turn;

    /* Replies gather in the session. If they must wait for the journal they are then `held`, so
     * that later writes do not delay them, and last they are `sending`. */
    bool unflushed; /* The session's replies speak of records that are not yet written. */
    uint64_t journal_position; /* They may be sent once the recorder is safe up to here. */
    struct buffer held;
    uint64_t held_position; /* Likewise for these. */

    uv_write_t write;
    struct buffer sending;
    size_t last_unsent;
    uint64_t progress_ms;

    struct link loop_link;
    struct link queue_link; /* In the loop's arrivals or its runnable list. */
    struct link flush_link; /* In its unflushed list. */
    struct link sync_link;  /* In its unsynced list. */
    struct waiter waiter;
    struct job job;
};

#endif
