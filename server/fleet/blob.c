#include "server/fleet/blob.h"

#include "lib/filter_file.h"
#include "server/util/clock.h"

/* The largest window is 16 MiB, a quarter of Redis's default soft limit on a replica's buffer. */
enum { MAX_WINDOW_SIZE = 32, MAX_QUEUE_MS = 400 };

/* The window grows to fill a long link, and shrinks when its chunks queue on a narrow one. */
static bool pace(struct blob_writer *writer)
{
    struct pacing *const pacing = &writer->pacing;
    if (++pacing->n_unconfirmed < pacing->window_size)
        return true;
    pacing->n_unconfirmed = 0;
    const uint64_t began_ms = clock_steady_ms();
    if (!engine_await_copies(writer->connection, writer->error))
        return false;
    const uint64_t wait_ms = clock_steady_ms() - began_ms;
    pacing->least_wait_ms = min_u64(pacing->least_wait_ms, wait_ms);
    const uint64_t queue_ms = wait_ms - pacing->least_wait_ms;
    if (queue_ms < MAX_QUEUE_MS / 2)
        pacing->window_size = min_u64(pacing->window_size * 2, MAX_WINDOW_SIZE);
    else if (queue_ms > MAX_QUEUE_MS)
        pacing->window_size = divide_up(pacing->window_size, 2);
    return true;
}

static bool send_chunk(struct blob_writer *writer)
{
    const struct bytes chunk = buffer_bytes(&writer->chunk);
    const uint64_t index = writer->blob.size / BLOB_CHUNK_SIZE;
    writer->blob.size += chunk.size;
    writer->chunk.size = 0;
    return engine_log_put_chunk(writer->connection, writer->blob.id, index, chunk, writer->error);
}

static enum status write_blob(struct sink *sink, const void *data, size_t size)
{
    struct blob_writer *const writer = CONTAINER_OF(sink, struct blob_writer, sink);
    enum status status = STATUS_OK;
    for (size_t done = 0; done < size && status == STATUS_OK;) {
        const size_t n = min_u64(size - done, BLOB_CHUNK_SIZE - writer->chunk.size);
        buffer_append(&writer->chunk, (const char *)data + done, n);
        done += n;
        if (writer->chunk.failed)
            status = STATUS_NOMEM;
        else if (writer->chunk.size == BLOB_CHUNK_SIZE && !(send_chunk(writer) && pace(writer)))
            status = writer->error->status;
    }
    return status;
}

struct blob_writer blob_writer_open(struct engine_connection *connection, struct error *error)
{
    return (struct blob_writer){{write_blob},
                                connection,
                                error,
                                .blob.id = random_id(),
                                .pacing = {.window_size = 1, .least_wait_ms = UINT64_MAX}};
}

bool blob_writer_close(struct blob_writer *writer, enum status status)
{
    if (status == STATUS_OK && writer->chunk.size > 0 && !send_chunk(writer))
        status = writer->error->status;
    buffer_fini(&writer->chunk);
    return blob_succeeded(writer->connection, status, writer->error);
}

static enum status fetch_chunk(struct blob_reader *reader)
{
    blob_reader_close(reader);
    if (!engine_log_get_chunk(reader->connection, reader->id, reader->n_chunks++, &reader->chunk,
                              reader->error))
        return reader->error->status;
    reader->unread = (struct bytes){reader->chunk->str, (size_t)reader->chunk->len};
    return STATUS_OK;
}

static enum status read_blob(struct source *source, void *data, size_t size)
{
    struct blob_reader *const reader = CONTAINER_OF(source, struct blob_reader, source);
    for (size_t done = 0; done < size;) {
        const enum status status = reader->unread.size > 0 ? STATUS_OK : fetch_chunk(reader);
        if (status != STATUS_OK)
            return status;
        const size_t n = min_u64(size - done, reader->unread.size);
        memcpy((char *)data + done, reader->unread.data, n);
        reader->unread = (struct bytes){reader->unread.data + n, reader->unread.size - n};
        done += n;
    }
    return STATUS_OK;
}

struct blob_reader blob_reader_open(struct engine_connection *connection, struct blob blob,
                                    struct error *error)
{
    return (struct blob_reader){{read_blob, blob.size}, connection, error, .id = blob.id};
}

void blob_reader_close(struct blob_reader *reader)
{
    freeReplyObject(reader->chunk);
    reader->chunk = NULL;
}

bool attachment_send(struct engine_connection *connection, struct filter *filter,
                     struct blob *attachment, struct error *error)
{
    struct blob_writer writer = blob_writer_open(connection, error);
    const bool sent =
        blob_writer_close(&writer, filter_file_write(filter, filter_mark(filter), &writer.sink));
    *attachment = writer.blob;
    return sent;
}

bool attachment_fetch(struct engine_connection *connection, struct bytes attachment,
                      struct budget *budget, struct filter **filter, struct error *error)
{
    struct blob blob;
    if (attachment.size != sizeof blob)
        return succeeded(STATUS_CORRUPT, error);
    memcpy(&blob, attachment.data, sizeof blob);
    struct blob_reader reader = blob_reader_open(connection, blob, error);
    const enum status status = filter_file_read(&reader.source, budget, filter);
    blob_reader_close(&reader);
    return blob_succeeded(connection, status, error);
}
