#include "server/commands/slowlog.h"

#include <stdio.h>
#include <stdlib.h>

#include "server/util/clock.h"

enum { MAX_ARGS = 32, MAX_ARG_SIZE = 128 };

struct record {
    struct link link;
    uint64_t id;
    struct reply rest; /* The elements after the id, which are alike in both protocols. */
};

void slowlog_init(struct slowlog *slowlog)
{
    *slowlog = (struct slowlog){.mutex = PTHREAD_MUTEX_INITIALIZER};
    list_init(&slowlog->records);
}

static void record_destroy(struct record *record)
{
    buffer_fini(&record->rest.buffer);
    free(record);
}

static void reply_arguments(struct reply *reply, const struct request *request)
{
    char text[MAX_ARG_SIZE + 64];
    const size_t n_shown = request->n_args > MAX_ARGS ? MAX_ARGS - 1 : request->n_args;
    reply_array(reply, min_u64(request->n_args, MAX_ARGS));
    for (size_t i = 0; i < n_shown; i++) {
        struct bytes arg = request->args[i];
        if (arg.size > MAX_ARG_SIZE) {
            memcpy(text, arg.data, MAX_ARG_SIZE);
            const int note_size = snprintf(text + MAX_ARG_SIZE, sizeof text - MAX_ARG_SIZE,
                                           "... (%zu more bytes)", arg.size - MAX_ARG_SIZE);
            arg = (struct bytes){text, MAX_ARG_SIZE + (size_t)note_size};
        }
        reply_bulk(reply, arg);
    }
    if (n_shown < request->n_args) {
        snprintf(text, sizeof text, "... (%zu more arguments)", request->n_args - n_shown);
        reply_text(reply, text);
    }
}

void slowlog_add(struct slowlog *slowlog, const struct session *session,
                 const struct request *request, uint64_t duration_us, size_t max_records)
{
    struct record *const record = calloc(1, sizeof *record);
    if (record == NULL)
        return;
    const char *const name = session->labels[LABEL_NAME];
    reply_count(&record->rest, clock_wall_ms() / 1000);
    reply_count(&record->rest, duration_us);
    reply_arguments(&record->rest, request);
    reply_text(&record->rest, session->address);
    reply_text(&record->rest, name != NULL ? name : "");
    if (record->rest.buffer.failed) {
        record_destroy(record);
        return;
    }

    pthread_mutex_lock(&slowlog->mutex);
    record->id = slowlog->next_id++;
    list_append(&slowlog->records, &record->link);
    slowlog->n_records++;
    pthread_mutex_unlock(&slowlog->mutex);
    slowlog_trim(slowlog, max_records);
}

void slowlog_trim(struct slowlog *slowlog, size_t max_records)
{
    pthread_mutex_lock(&slowlog->mutex);
    for (; slowlog->n_records > max_records; slowlog->n_records--)
        record_destroy(CONTAINER_OF(list_pop(&slowlog->records), struct record, link));
    pthread_mutex_unlock(&slowlog->mutex);
}

void slowlog_reply(struct slowlog *slowlog, size_t count, struct reply *reply)
{
    pthread_mutex_lock(&slowlog->mutex);
    count = min_u64(count, slowlog->n_records);
    reply_array(reply, count);
    for (struct link *link = slowlog->records.previous; count-- > 0; link = link->previous) {
        const struct record *const record = CONTAINER_OF(link, struct record, link);
        reply_array(reply, 6);
        reply_count(reply, record->id);
        buffer_append(&reply->buffer, record->rest.buffer.data, record->rest.buffer.size);
    }
    pthread_mutex_unlock(&slowlog->mutex);
}
