/* Blobs as sinks and sources. They fail as their connection does; what they carry brings its own
 * checksums. */
#ifndef SERVER_FLEET_BLOB_H
#define SERVER_FLEET_BLOB_H

#include "lib/buffer.h"
#include "lib/filter.h"
#include "server/fleet/ledger.h"

struct blob_writer {
    struct sink sink;
    struct engine_connection *connection;
    struct blob blob; /* What has been sent. */
    struct buffer chunk;
};

struct blob_writer blob_writer_open(struct engine_connection *connection);

/* Sends the rest, unless `status`, which is how the writing went, is a failure. */
MUST_CHECK enum status blob_writer_close(struct blob_writer *writer, enum status status);

/* Between reads, the connection is free for other calls. */
struct blob_reader {
    struct source source;
    struct engine_connection *connection;
    uint64_t id;
    uint64_t n_chunks; /* Fetched so far. */
    redisReply *chunk;
    struct bytes unread;
};

struct blob_reader blob_reader_open(struct engine_connection *connection, struct blob blob);
void blob_reader_close(struct blob_reader *reader);

/* A change's attachment is the blob that holds its filter's file. */
MUST_CHECK enum status attachment_send(struct engine_connection *connection, struct filter *filter,
                                       struct blob *attachment);
MUST_CHECK enum status attachment_fetch(struct engine_connection *connection,
                                        struct bytes attachment, struct budget *budget,
                                        struct filter **filter);

static inline struct bytes attachment_bytes(const struct blob *attachment)
{
    return (struct bytes){(const char *)attachment, sizeof *attachment};
}

#endif
