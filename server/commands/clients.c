#include "server/commands/clients.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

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

void session_init(struct session *session, struct clients *clients, const char *address)
{
    const uint64_t now_ms = clock_steady_ms();
    *session = (struct session){.reply.buffer.budget = &clients->buffers,
                                .transaction.requests.budget = &clients->buffers,
                                .id = ++clients->n_received,
                                .opened_ms = now_ms,
                                .active_ms = now_ms};
    snprintf(session->address, sizeof session->address, "%s", address);
    pthread_mutex_lock(&clients->mutex);
    list_append(&clients->sessions, &session->link);
    clients->n_open++;
    update_share(clients);
    pthread_mutex_unlock(&clients->mutex);
}

void session_fini(struct session *session, struct clients *clients)
{
    pthread_mutex_lock(&clients->mutex);
    list_remove(&session->link);
    clients->n_open--;
    update_share(clients);
    pthread_mutex_unlock(&clients->mutex);
    for (size_t i = 0; i < N_LABELS; i++)
        free(session->labels[i]);
    session_end_transaction(session);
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

void clients_describe(struct clients *clients, struct buffer *out)
{
    const uint64_t now_ms = clock_steady_ms();
    pthread_mutex_lock(&clients->mutex);
    for (struct link *link = clients->sessions.next; link != &clients->sessions;
         link = link->next) {
        const struct session *const session = CONTAINER_OF(link, struct session, link);
        buffer_printf(out,
                      "id=%" PRIu64 " addr=%s name=%s age=%" PRIu64 " idle=%" PRIu64
                      " db=0 lib-name=%s lib-ver=%s\n",
                      session->id, session->address, label_of(session, LABEL_NAME),
                      seconds_since(session->opened_ms, now_ms),
                      seconds_since(session->active_ms, now_ms), label_of(session, LABEL_LIB_NAME),
                      label_of(session, LABEL_LIB_VERSION));
    }
    pthread_mutex_unlock(&clients->mutex);
}
