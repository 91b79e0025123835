/* A libuv loop, and what its connections share. loop_thread.h runs it. */
#ifndef SERVER_NET_LOOP_H
#define SERVER_NET_LOOP_H

#include <pthread.h>
#include <uv.h>

#include "lib/buffer.h"
#include "server/commands/services.h"
#include "server/util/list.h"
#include "server/util/progress.h"

enum { READ_SIZE = 64 * 1024, MAX_SPARE_BUFFERS = 16, MAX_SPARE_SIZE = 64 * 1024 };

/* Only its own thread touches a loop, but for the part under `mutex`. */
struct loop {
    uv_loop_t uv;
    pthread_t thread;
    const struct services *services;
    struct stats_shard *stats;
    struct stats_shard *worker_stats;

    uv_async_t wake;
    uv_check_t turn_end;
    uv_idle_t busy; /* Keeps the loop from sleeping while something is runnable. */
    uv_timer_t sweep;

    /* Lists of connections. */
    struct link connections;
    struct link runnable;  /* They have more to do next turn, without waiting for input. */
    struct link unflushed; /* They wrote this turn: the journal goes out before their replies. */
    struct link unsynced;  /* They hold replies that wait for the journal's sync. */
    struct waiter sync_waiter;
    bool awaits_sync; /* The waiter has started, and the loop has not yet seen has_synced. */
    uint64_t turn;
    bool stopping;
    uint64_t grace_end_ms; /* Once stopping. */

    pthread_mutex_t mutex;
    struct link arrivals; /* New connections, and those back from a worker or a wait. */
    bool has_killed;      /* CLIENT KILL has marked some of its connections. */
    bool has_synced;      /* The journal is safe further than it was. */
    bool asked_to_stop;
    bool closed;

    /* An idle connection holds no buffer: it reads into this one and borrows one of these. */
    struct buffer spares[MAX_SPARE_BUFFERS];
    size_t n_spares;
    char read_buffer[READ_SIZE];
};

/* Has the loop take another turn without sleeping. For its own thread. */
void loop_keep_turning(struct loop *loop);

/* Lists a connection as unsynced, and has the loop woken once the journal's `safe` is beyond
 * `position`. For its own thread. */
void loop_await_sync(struct loop *loop, struct link *connection, struct progress *safe,
                     uint64_t position);

/* Any thread may call these three. */
void loop_report_kill(struct loop *loop);
void loop_post(struct loop *loop, struct link *connection);
void loop_stop(struct loop *loop); /* It sends the replies that it owes, for a second at most. */

#endif
