/* The changes that were applied while a checkpoint's image was being written. The image holds some
 * of them; with the tail replayed on it, it holds exactly all.
 *
 * One thread at a time may use a tail or change the keyspace. Call these outside the gate. */
#ifndef SERVER_FLEET_TAIL_H
#define SERVER_FLEET_TAIL_H

#include "server/fleet/engine.h"
#include "server/keyspace/keyspace.h"
#include "server/log/record.h"
#include "server/util/spool.h"

/* A zeroed tail is not recording. */
struct tail {
    struct subscriber subscriber;
    struct keyspace *keyspace;
    struct spool *frames; /* NULL unless it is recording, and only then is it subscribed. */
    struct record_writer writer;
    struct buffer run; /* The records that are not in a frame yet. */
};

/* Fails only for want of memory. */
MUST_CHECK bool tail_start(struct tail *tail, struct keyspace *keyspace, const char *dir);

/* Moves the records out of memory once they fill a frame. If that fails, recording ends. */
void tail_drain(struct tail *tail);

/* Ends recording and hands over the frames. NULL if recording had ended, or a record was lost. */
struct spool *tail_stop(struct tail *tail);

/* Writes frames, which may be NULL for none, and the mark of their end. */
MUST_CHECK enum status tail_write(struct spool *frames, struct sink *sink);

/* Applies what tail_write wrote, fetching attachments through `connection`. */
MUST_CHECK bool tail_replay(struct source *source, struct keyspace *keyspace,
                            struct engine_connection *connection, struct error *error);

#endif
