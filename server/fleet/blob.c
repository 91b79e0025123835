#include "server/fleet/blob.h"

#include "lib/filter_file.h"

static enum status send_chunk(struct blob_writer *writer)
{
    const struct bytes chunk = buffer_bytes(&writer->chunk);
    const uint64_t index = writer->blob.size / BLOB_CHUNK_SIZE;
    writer->blob.size += chunk.size;
    writer->chunk.size = 0;
    return engine_log_put_chunk(writer->connection, writer->blob.id, index, chunk, writer->error)
               ? STATUS_OK
               : writer->error->status;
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
        else if (writer->chunk.size == BLOB_CHUNK_SIZE)
            status = send_chunk(writer);
    }
    return status;
}

struct blob_writer blob_writer_open(struct engine_connection *connection, struct error *error)
{
    return (struct blob_writer){{write_blob}, connection, error, .blob.id = random_id()};
}

bool blob_writer_close(struct blob_writer *writer, enum status status)
{
    if (status == STATUS_OK && writer->chunk.size > 0)
        status = send_chunk(writer);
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
