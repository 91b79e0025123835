#include "server/commands/clients.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/scripts/interpreter.h"
#include "server/util/clock.h"

#define MIN_SHARE (64 * KIB)

/* The caller holds the mutex. Even a single connection has several buffers, so none is guaranteed
 * the whole limit. */
static void update_share(struct clients *clients)
{
    clients->buffers.guaranteed_size =
        max_u64(clients->buffers.limit / max_u64(clients->n_open, 2), MIN_SHARE);
}

void clients_set_limit(struct clients *clients, uint64_t max_bytes)
{
    pthread_mutex_lock(&clients->mutex);
    clients->buffers.limit = max_bytes > 0 ? max_bytes : BUDGET_UNLIMITED;
    update_share(clients);
    pthread_mutex_unlock(&clients->mutex);
}

void clients_init(struct clients *clients)
{
    *clients = (struct clients){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                .buffers = {.limit = BUDGET_UNLIMITED}};
    list_init(&clients->sessions);
}

void session_init(struct session *session, struct clients *clients, const char *address,
                  const char *local_address, void (*on_killed)(struct session *))
{
    const uint64_t now_ms = clock_awake_ms();
    *session = (struct session){.reply.buffer.budget = &clients->buffers,
                                .transaction.requests.budget = &clients->buffers,
                                .tracking.keys.buffer.budget = &clients->buffers,
                                .on_killed = on_killed,
                                .id = ++clients->last_id,
                                .opened_ms = now_ms,
                                .active_ms = now_ms};
    snprintf(session->address, sizeof session->address, "%s", address);
    snprintf(session->local_address, sizeof session->local_address, "%s", local_address);
    clients->n_received++;
    pthread_mutex_lock(&clients->mutex);
    list_append(&clients->sessions, &session->link);
    clients->n_open++;
    update_share(clients);
    pthread_mutex_unlock(&clients->mutex);
}

void session_end_script(struct session *session)
{
    interpreter_destroy(session->script.interpreter);
    buffer_fini(&session->script.reply.buffer);
    session->script = (struct suspended_script){0};
}

void session_fini(struct session *session, struct clients *clients)
{
    session_end_script(session);
    pthread_mutex_lock(&clients->mutex);
    list_remove(&session->link);
    clients->n_open--;
    update_share(clients);
    pthread_mutex_unlock(&clients->mutex);
    for (size_t i = 0; i < N_LABELS; i++)
        free(session->labels[i]);
    session_end_transaction(session);
    buffer_fini(&session->tracking.keys.buffer);
    buffer_fini(&session->reply.buffer);
}

bool session_set_label(struct session *session, struct clients *clients, enum label label,
                       struct bytes text)
{
    char *const copy = text.size > 0 ? strndup(text.data, text.size) : NULL;
    if (text.size > 0 && copy == NULL)
        return false;
    pthread_mutex_lock(&clients->mutex);
    free(session->labels[label]);
    session->labels[label] = copy;
    pthread_mutex_unlock(&clients->mutex);
    return true;
}

void session_end_transaction(struct session *session)
{
    buffer_fini(&session->transaction.requests);
    buffer_fini(&session->transaction.room);
    session->transaction = (struct transaction){.requests = session->transaction.requests};
}

static const char *label_of(const struct session *session, enum label label)
{
    return session->labels[label] != NULL ? session->labels[label] : "";
}

static uint64_t seconds_since(uint64_t then_ms, uint64_t now_ms)
{
    return (now_ms - min_u64(then_ms, now_ms)) / 1000;
}

static void describe(const struct session *session, uint64_t now_ms, struct buffer *out)
{
    const struct user *const user = session->user;
    buffer_printf(out,
                  "id=%" PRIu64 " addr=%s laddr=%s name=%s age=%" PRIu64 " idle=%" PRIu64
                  " db=0 user=%s lib-name=%s lib-ver=%s",
                  session->id, session->address, session->local_address,
                  label_of(session, LABEL_NAME), seconds_since(session->opened_ms, now_ms),
                  seconds_since(session->active_ms, now_ms), user != NULL ? user->name : "",
                  label_of(session, LABEL_LIB_NAME), label_of(session, LABEL_LIB_VERSION));
}

void clients_describe(struct clients *clients, struct buffer *out)
{
    const uint64_t now_ms = clock_awake_ms();
    pthread_mutex_lock(&clients->mutex);
    for (struct link *link = clients->sessions.next; link != &clients->sessions;
         link = link->next) {
        describe(CONTAINER_OF(link, struct session, link), now_ms, out);
        buffer_printf(out, "\n");
    }
    pthread_mutex_unlock(&clients->mutex);
}

/* redis-py cannot parse a line that lacks any of these numbers. Those that are always 0 count
 * subscriptions, or buffers that are not measured for each connection. */
void session_describe_fully(const struct session *session, struct buffer *out)
{
    const struct transaction *const transaction = &session->transaction;
    const bool is_in_block = transaction->state != TRANSACTION_NONE;
    const bool is_tracking = session->tracking.mode != TRACKING_OFF;
    describe(session, clock_awake_ms(), out);
    buffer_printf(out,
                  " flags=%s%s%s sub=0 psub=0 multi=%" PRId64 " qbuf=0 qbuf-free=0 argv-mem=0 "
                  "obl=0 oll=0 omem=0 tot-mem=%zu cmd=client|info resp=%d\n",
                  is_in_block ? "x" : "", is_tracking ? "t" : "",
                  is_in_block || is_tracking ? "" : "N",
                  is_in_block ? (int64_t)transaction->n_commands : -1,
                  sizeof *session + transaction->requests.capacity + transaction->room.capacity,
                  session->reply.resp3 ? 3 : 2);
}

static bool address_matches(struct bytes wanted, const char *address)
{
    return wanted.data == NULL || bytes_equal(wanted, bytes_of(address));
}

static bool matches(const struct session_filter *filter, const struct session *session,
                    uint64_t now_ms)
{
    return !filter->matches_none && session != filter->spared &&
           (filter->id == 0 || filter->id == session->id) &&
           address_matches(filter->address, session->address) &&
           address_matches(filter->local_address, session->local_address) &&
           (filter->user == NULL || filter->user == session->user) &&
           seconds_since(session->opened_ms, now_ms) >= filter->min_age_s;
}

uint64_t clients_kill(struct clients *clients, const struct session_filter *filter,
                      struct session *own)
{
    const uint64_t now_ms = clock_awake_ms();
    uint64_t n_killed = 0;
    pthread_mutex_lock(&clients->mutex);
    for (struct link *link = clients->sessions.next; link != &clients->sessions;
         link = link->next) {
        struct session *const session = CONTAINER_OF(link, struct session, link);
        if (session->is_killed || !matches(filter, session, now_ms))
            continue;
        n_killed++;
        if (session == own) {
            session->closing = true;
        } else {
            session->is_killed = true;
            session->on_killed(session);
        }
    }
    pthread_mutex_unlock(&clients->mutex);
    return n_killed;
}
