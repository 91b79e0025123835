/* What was done to the keyspace while a checkpoint's image was being written. The image alone is
 * blurred by those writes; with the tail replayed on it, it is exact.
 *
 * It is the keyspace's recorder for as long as the node runs, and most of the time does nothing.
 * One thread at a time may use it or change the keyspace. */
#ifndef SERVER_FLEET_TAIL_H
#define SERVER_FLEET_TAIL_H

#include "server/fleet/engine.h"
#include "server/keyspace/keyspace.h"
#include "server/log/record.h"
#include "server/util/spool.h"

struct tail {
    struct recorder recorder;
    struct spool *frames; /* NULL unless it is recording. */
    struct record_writer writer;
    struct buffer run; /* What is not in a frame yet. */
};

void tail_init(struct tail *tail);

/* Fails only for want of memory. */
MUST_CHECK bool tail_start(struct tail *tail, const char *dir);

/* Moves what has gathered out of memory. Call it outside the gate. If it fails, recording ends. */
void tail_drain(struct tail *tail);

/* Ends recording, and hands over the frames; NULL if it had ended already, or they are not whole.
 */
struct spool *tail_stop(struct tail *tail);

/* Writes frames, which may be NULL for none, and the mark of their end. */
MUST_CHECK enum status tail_write(struct spool *frames, struct sink *sink);

/* Applies what tail_write wrote, fetching attachments through `connection`. */
MUST_CHECK enum status tail_replay(struct source *source, struct keyspace *keyspace,
                                   struct engine_connection *connection);

#endif
