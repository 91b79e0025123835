/* Each connection's session, and the list of all sessions. */
#ifndef SERVER_COMMANDS_CLIENTS_H
#define SERVER_COMMANDS_CLIENTS_H

#include <pthread.h>
#include <stdatomic.h>

#include "proto/reply.h"
#include "proto/request.h"
#include "server/config/users.h"
#include "server/util/list.h"

enum label { LABEL_NAME, LABEL_LIB_NAME, LABEL_LIB_VERSION, N_LABELS };
enum { MAX_ADDRESS_SIZE = 56, MAX_LABEL_SIZE = 256 };

enum transaction_state {
    TRANSACTION_NONE,
    TRANSACTION_OPEN,
    TRANSACTION_FAILED,    /* A command was refused, so EXEC will be. */
    TRANSACTION_DEFERRING, /* In a fleet: its commands are being added to `deferred`. */
    TRANSACTION_RUNNING,
};

struct transaction {
    enum transaction_state state;
    unsigned flags; /* The union of its commands' flags. */
    size_t n_commands;
    bool needs_pause;       /* A script in it has stopped short of its first write. */
    struct buffer requests; /* As they arrived. */
    struct buffer room;     /* Room to parse the largest request, so that EXEC needs none. */
};

enum tracking_mode { TRACKING_OFF, TRACKING_ALL, TRACKING_OPTIN, TRACKING_OPTOUT };

/* See tracking.h. */
struct tracking {
    bool is_active; /* It is on, or was until the present request. */
    enum tracking_mode mode;
    unsigned caching_requests; /* How many more requests CLIENT CACHING covers. */
    struct reply keys;         /* To be invalidated after the present request's reply. */
    size_t n_keys;
    size_t last_key_size;
};

/* A script that waits for the fleet to settle its write: see script_run.h. */
struct suspended_script {
    struct interpreter *interpreter; /* NULL if there is none. */
    struct reply reply;              /* To the write. */
    uint64_t digest;                 /* Of the write's arguments. */
};

/* One thread at a time uses a session: its loop, a worker that the loop has lent it to, or a
 * fleet's follower that runs its block. */
struct session {
    struct request_parser parser;
    struct reply reply;
    struct transaction transaction;
    struct deferred *deferred; /* Writes whose replies wait for the fleet; or NULL. */
    bool closing;              /* The connection closes once its replies are sent. */
    struct tracking tracking;
    struct suspended_script script;
    /* A handler sets this instead of replying, to be called again: once the session's deferred
     * writes or its fence are settled if it has either, and otherwise on a worker. */
    bool must_repeat;

    /* The filter whose next fence the first request waits for, after which it runs again; or NULL.
     */
    struct freshness *awaited;
    uint64_t arrived_ns; /* All the input had arrived by then. 0 when more has come since. */

    /* Other threads read these, under the mutex of struct clients. */
    struct link link;
    const struct user *_Atomic user; /* NULL until it has logged in. */
    _Atomic bool is_killed;          /* By CLIENT KILL: it runs no more, and its loop closes it. */
    uint64_t id;
    uint64_t opened_ms; /* On the steady clock, like the next. */
    _Atomic uint64_t active_ms;
    char address[MAX_ADDRESS_SIZE]; /* "host:port" or "unix", like the next. */
    char local_address[MAX_ADDRESS_SIZE];
    void (*on_killed)(struct session *session); /* Called under that mutex, on any thread. */
    char *labels[N_LABELS];                     /* NULL when not set. */
};

struct clients {
    pthread_mutex_t mutex;
    struct link sessions;
    _Atomic uint64_t last_id;
    _Atomic uint64_t n_open;
    _Atomic uint64_t n_blocked; /* Lent to a worker, or waiting for the fleet. */
    _Atomic uint64_t n_received;
    _Atomic uint64_t n_rejected;
    _Atomic uint64_t n_dropped; /* For stalling, or for holding too much memory. */

    /* maxmemory-clients, on whichever thread a buffer grows. The guaranteed size is an even share
     * of it, so a connection that holds too much is no reason to refuse a modest one. */
    struct budget buffers;
};

void clients_init(struct clients *clients);
void clients_set_limit(struct clients *clients, uint64_t max_bytes); /* 0 for none. */

void session_init(struct session *session, struct clients *clients, const char *address,
                  const char *local_address, void (*on_killed)(struct session *));
void session_fini(struct session *session, struct clients *clients);

/* An empty text unsets the label. Fails only for want of memory. */
MUST_CHECK bool session_set_label(struct session *session, struct clients *clients,
                                  enum label label, struct bytes text);
void session_end_transaction(struct session *session);
void session_end_script(struct session *session);

/* Appends CLIENT LIST's line for each session. */
void clients_describe(struct clients *clients, struct buffer *out);

/* Appends CLIENT INFO's line, which has fields that only the session's own thread may read. */
void session_describe_fully(const struct session *session, struct buffer *out);

/* A session matches if it meets every condition. One that is zero or NULL is not set. */
struct session_filter {
    uint64_t id;
    struct bytes address;
    struct bytes local_address;
    const struct user *user;
    uint64_t min_age_s;
    const struct session *spared;
    bool matches_none;
};

/* Kills the sessions that match, and counts them. The caller's own still gets its reply. */
uint64_t clients_kill(struct clients *clients, const struct session_filter *filter,
                      struct session *own);

#endif
