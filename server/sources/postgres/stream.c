#include "server/sources/postgres/stream.h"

#include <endian.h>

#include "server/sources/postgres/pgoutput.h"
#include "server/sources/postgres/values.h"
#include "server/util/clock.h"

/* A report lets the server recycle its log, and must come well within wal_sender_timeout. */
enum { REPORT_INTERVAL_S = 2, PATIENCE_S = 60 };

#define POSTGRES_EPOCH_MS UINT64_C(946684800000)

struct receiver {
    struct change_stream *stream;
    struct pgoutput pgoutput;
    struct values values;
    uint64_t delivered_lsn;
    uint64_t report_due_ns;
};

static bool start(const struct change_stream *stream, struct error *error)
{
    /* The option is a list of names, inside a string that knows no backslashes. */
    struct buffer name = {0};
    struct buffer option = {0};
    database_quote_name(stream->database, stream->table->options->publication, &name);
    for (size_t i = 0; i < name.size; i++)
        buffer_printf(&option, "%c%s", name.data[i], name.data[i] == '\'' ? "'" : "");
    const uint64_t lsn = stream->slot->start_lsn;
    stream->database->patience_ns = PATIENCE_S * NS_PER_S;
    const bool ok =
        succeeded(name.failed || option.failed ? STATUS_NOMEM : STATUS_OK, error) &&
        database_run(stream->database, error,
                     "START_REPLICATION SLOT %s LOGICAL %X/%X"
                     " (proto_version '1', publication_names '%s')",
                     stream->slot->name, (unsigned)(lsn >> 32), (unsigned)lsn, option.data);
    buffer_fini(&name);
    buffer_fini(&option);
    return ok;
}

/* Sends a standby status update, and asks for an answer so that silence means a failure. */
static bool report(struct receiver *receiver, struct error *error)
{
    const struct database *const database = receiver->stream->database;
    const uint64_t lsn = htobe64(receiver->stream->applied.position);
    const uint64_t fields[] = {lsn, lsn, lsn,
                               htobe64((clock_wall_ms() - POSTGRES_EPOCH_MS) * 1000)};
    char message[1 + sizeof fields + 1] = {'r', [1 + sizeof fields] = true};
    memcpy(message + 1, fields, sizeof fields);
    receiver->report_due_ns = clock_steady_ns() + REPORT_INTERVAL_S * NS_PER_S;
    return (pq.putCopyData(database->connection, message, sizeof message) == 1 &&
            pq.flush(database->connection) == 0) ||
           database_fail(database, error);
}

/* The position moves only once the values before it are in the filter. */
static bool apply(struct receiver *receiver, struct error *error)
{
    struct change_stream *const stream = receiver->stream;
    size_t n_items = 0;
    if (!values_take(&receiver->values, &n_items, error) ||
        (n_items > 0 && !source_add(stream->source, receiver->values.items, n_items, error)))
        return false;
    stream->n_added += n_items;
    progress_advance(&stream->applied, receiver->delivered_lsn);
    return clock_steady_ns() < receiver->report_due_ns || report(receiver, error);
}

static bool receive(struct receiver *receiver, struct bytes message, struct error *error)
{
    struct stream_event event;
    if (!pgoutput_read(&receiver->pgoutput, message, &event, error))
        return false;
    if (event.has_value)
        values_add(&receiver->values, event.value);
    if (event.may_remove_value)
        receiver->stream->n_removed++;
    if (event.wants_reply)
        receiver->report_due_ns = 0;
    receiver->delivered_lsn = max_u64(receiver->delivered_lsn, event.delivered_lsn);
    return !values_is_full(&receiver->values) || apply(receiver, error);
}

static bool step(struct receiver *receiver, struct error *error)
{
    struct database *const database = receiver->stream->database;
    char *message = NULL;
    const int size = pq.getCopyData(database->connection, &message, true);
    if (size == 0)
        return apply(receiver, error) && database_read(database, receiver->report_due_ns, error);
    if (size == -1)
        return database_finish(database, error) && FAIL(error, "the database ended the stream");
    if (size < 0)
        return database_fail(database, error);
    const bool ok = receive(receiver, (struct bytes){message, (size_t)size}, error);
    pq.freemem(message);
    return ok;
}

void change_stream_run(struct change_stream *stream, struct error *error)
{
    struct receiver receiver = {.stream = stream,
                                .values.form = stream->table->form,
                                .delivered_lsn = stream->slot->start_lsn};
    bool ok = pgoutput_init(&receiver.pgoutput, stream->table) ? start(stream, error)
                                                               : succeeded(STATUS_NOMEM, error);
    while (ok)
        ok = step(&receiver, error);
    pgoutput_fini(&receiver.pgoutput);
    values_fini(&receiver.values);
}
