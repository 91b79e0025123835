/* Each connection's session, and the list of all sessions. */
#ifndef SERVER_COMMANDS_CLIENTS_H
#define SERVER_COMMANDS_CLIENTS_H

#include <pthread.h>
#include <stdatomic.h>

#include "proto/reply.h"
#include "proto/request.h"
#include "server/util/list.h"

enum user { USER_NONE, USER_READER, USER_DEFAULT };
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
    struct buffer requests; /* As they arrived. */
    struct buffer room;     /* Room to parse the largest request, so that EXEC needs none. */
};

/* One thread at a time uses a session: its loop, a worker that the loop has lent it to, or a
 * fleet's follower that runs its block. */
struct session {
    struct request_parser parser;
    struct reply reply;
    struct transaction transaction;
    struct deferred *deferred; /* Writes whose replies wait for the fleet; or NULL. */
    enum user user;
    bool closing; /* The connection closes once its replies are sent. */

    /* Other threads read these, under the mutex of struct clients. */
    struct link link;
    uint64_t id;
    uint64_t opened_ms; /* On the steady clock, like the next. */
    _Atomic uint64_t active_ms;
    char address[MAX_ADDRESS_SIZE];
    char *labels[N_LABELS]; /* NULL when not set. */
};

struct clients {
    pthread_mutex_t mutex;
    struct link sessions;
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

void session_init(struct session *session, struct clients *clients, const char *address);
void session_fini(struct session *session, struct clients *clients);

/* An empty text unsets the label. Fails only for want of memory. */
MUST_CHECK bool session_set_label(struct session *session, struct clients *clients,
                                  enum label label, struct bytes text);
void session_end_transaction(struct session *session);

/* Appends CLIENT LIST's line for each session. */
void clients_describe(struct clients *clients, struct buffer *out);

#endif
