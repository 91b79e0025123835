/* What one entry of the log carries: the proposals that one node had waiting.
 *
 *     u8 version   u64 node   { u8 is_block   u64 ticket   u32 size   records }...   u64 checksum
 */
#ifndef SERVER_FLEET_BATCH_H
#define SERVER_FLEET_BATCH_H

#include "lib/buffer.h"

/* Well within what an engine takes in one argument by default. */
#define BATCH_MAX_PART_SIZE (256 * MIB)

struct batch_part {
    bool is_block;        /* Of any number of changes, applied in one pause. Otherwise it is one. */
    uint64_t ticket;      /* By which its origin knows it. */
    struct bytes records; /* A run, as in server/store/record.h. */
};

/* The buffer fails if it cannot grow. */
void batch_begin(struct buffer *batch, uint64_t node_id);
void batch_add(struct buffer *batch, struct batch_part part);
void batch_end(struct buffer *batch);

struct batch_reader {
    uint64_t node_id;
    struct bytes rest; /* Empty after the last part. */
};

/* Borrows `batch`. These fail with STATUS_CORRUPT, and the first also with STATUS_NEWER. */
MUST_CHECK enum status batch_open(struct bytes batch, struct batch_reader *reader);
MUST_CHECK enum status batch_next(struct batch_reader *reader, struct batch_part *part);

#endif
