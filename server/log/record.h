/* Changes as bytes, for the journal and for the fleet's stream. See docs/formats/store.md.
 *
 * A run is a sequence of records that is decoded from its start, since a record leaves out a key
 * that the one before it had. A run has no length and no checksum; its carrier adds those. */
#ifndef SERVER_LOG_RECORD_H
#define SERVER_LOG_RECORD_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/buffer.h"
#include "server/keyspace/change.h"
#include "server/keyspace/entry.h"

/* A zeroed writer is at the start of a run. */
struct record_writer {
    uint64_t sequence;
    size_t key_size;
    char key[MAX_KEY_SIZE];
};

/* Starts a new run. */
static inline void record_writer_reset(struct record_writer *writer)
{
    writer->sequence = 0;
    writer->key_size = 0;
}

/* This bounds the fields of a record that record_max_size does not count one by one. */
enum { RECORD_MAX_FIXED_SIZE = 208 };

/* The room that record_write needs. */
static inline size_t record_max_size(const struct change *change)
{
    return RECORD_MAX_FIXED_SIZE + change->key.size + change->target.size +
           change->attachment.size + change->effect.n_words * sizeof(uint64_t);
}

/* Writes every field but `filter` and `kept`, which the attachment represents. Returns the size. */
size_t record_write(struct record_writer *writer, const struct change *change, char *room);

/* record_write at the end of a buffer, which fails if it cannot grow. */
void record_append(struct record_writer *writer, const struct change *change, struct buffer *out);

/* Zero it, start it on any number of runs in turn, and end with record_reader_fini. */
struct record_reader {
    struct bytes rest; /* The part of the run that has not been read. */
    struct bytes key;
    uint64_t sequence;
    struct filter_spec spec;
    struct buffer words;
};

void record_reader_start(struct record_reader *reader, struct bytes run); /* Borrows the run. */
void record_reader_fini(struct record_reader *reader);

static inline bool record_reader_is_done(const struct record_reader *reader)
{
    return reader->rest.size == 0;
}

/* Decodes the next record into a change that is safe to apply, once a CHANGE_PUT or CHANGE_PUBLISH
 * has been given the filter of its attachment. The key, target and attachment point
 * into the run; the words and the spec last until the next call. Fails with STATUS_CORRUPT or
 * STATUS_NOMEM.
 */
MUST_CHECK enum status record_read(struct record_reader *reader, struct change *change);

/* Most of a journal is effects on items of reader->key, in a short form. Filling in a whole change
 * would take longer than to decode one. */
bool record_next_is_short(const struct record_reader *reader);
MUST_CHECK enum status record_read_short(struct record_reader *reader, struct effect *effect);

/* A u64 size and that many bytes: how an image and a checkpoint's tail hold a string. */
void encode_sized(struct encoder *encoder, struct bytes bytes);
void decode_sized(struct decoder *decoder, struct buffer *bytes); /* Replaces what it held. */

#endif
