/* Blobs as sinks and sources. When the connection fails they fill in the error that they were
 * opened with. What they carry brings its own checksums. */
#ifndef SERVER_FLEET_BLOB_H
#define SERVER_FLEET_BLOB_H

#include "lib/buffer.h"
#include "lib/filter.h"
#include "server/fleet/engine_log.h"

/* A master drops a replica whose output buffer overflows, and every other write queues behind the
 * chunks. So a writer waits for the replicas after each window of chunks. */
struct pacing {
    uint64_t window_size; /* In chunks. */
    uint64_t n_unconfirmed;
    uint64_t least_wait_ms; /* The shortest so far, which is about the round trip to a replica. */
};

struct blob_writer {
    struct sink sink;
    struct engine_connection *connection;
    struct error *error;
    struct blob blob; /* What has been sent. */
    struct buffer chunk;
    struct pacing pacing;
};

struct blob_writer blob_writer_open(struct engine_connection *connection, struct error *error);

/* Sends the rest, unless `status`, which is how the writing went, is a failure. */
MUST_CHECK bool blob_writer_close(struct blob_writer *writer, enum status status);

/* Between reads, the connection is free for other calls. */
struct blob_reader {
    struct source source;
    struct engine_connection *connection;
    struct error *error;
    uint64_t id;
    uint64_t n_chunks; /* Fetched so far. */
    redisReply *chunk;
    struct bytes unread;
};

struct blob_reader blob_reader_open(struct engine_connection *connection, struct blob blob,
                                    struct error *error);
void blob_reader_close(struct blob_reader *reader);

/* As `succeeded`, for work on blobs. If it was the connection that failed, its error is kept. */
static inline bool blob_succeeded(const struct engine_connection *connection, enum status status,
                                  struct error *error)
{
    return status == STATUS_OK || (connection->is_open && succeeded(status, error));
}

/* A change's attachment is the blob that holds its filter's file. */
MUST_CHECK bool attachment_send(struct engine_connection *connection, struct filter *filter,
                                struct blob *attachment, struct error *error);
MUST_CHECK bool attachment_fetch(struct engine_connection *connection, struct bytes attachment,
                                 struct budget *budget, struct filter **filter,
                                 struct error *error);

static inline struct bytes attachment_bytes(const struct blob *attachment)
{
    return (struct bytes){(const char *)attachment, sizeof *attachment};
}

#endif
