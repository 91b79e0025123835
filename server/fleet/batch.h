/* What one entry of the log carries: the proposals that one node had waiting.
 *
 *     u8 version   u64 node   { u8 is_block   u64 ticket   u32 size   records }...   u64 checksum
 */
#ifndef SERVER_FLEET_BATCH_H
#define SERVER_FLEET_BATCH_H

#include "lib/buffer.h"
#include "server/keyspace/change.h"

/* No more is added to a batch of this size: the engine copies it several times, and serves no one
 * else meanwhile. */
#define BATCH_FULL_SIZE (256 * KIB)

/* A block is skipped whole if any of its items would meet another filter than they were hashed for.
 * Version 1 decides that as if the block cleared no filter and set no conditional expiry; version 2
 * takes every change into account. A batch is of version 2 only if the two could differ, or if it
 * repairs a loss, declares one or accepts one. */
static inline bool batch_judges(unsigned version, const struct change *change)
{
    return version >= 2 ||
           !(change->type == CHANGE_CLEAR || (change->type == CHANGE_EXPIRE && change->flags != 0));
}

/* In the place of a node's id, in the first entry of a term. */
enum { BATCH_BEGINS_TERM = 0 };

enum batch_role {
    BATCH_ORDINARY, /* Or not a batch at all. */
    BATCH_NEW_TERM,
    BATCH_REPAIR, /* A new term whose checkpoint holds more than the log: it must be restored. */
};

enum batch_role batch_role(struct bytes batch);

struct batch_part {
    bool is_block;        /* Of any number of changes, applied in one pause. Otherwise it is one. */
    uint64_t ticket;      /* By which its origin knows it. */
    struct bytes records; /* A run, as in server/log/record.h. */
};

/* The buffer fails if it cannot grow. A batch begins as version 1. */
void batch_begin(struct buffer *batch, uint64_t node_id);
void batch_set_version(struct buffer *batch, uint8_t version);
void batch_end(struct buffer *batch);

/* The caller appends a part's records between these two, and passes the first one's result to the
 * second, which fails with STATUS_NOMEM, or with STATUS_RANGE for a part that is too large. */
size_t batch_begin_part(struct buffer *batch, bool is_block, uint64_t ticket);
MUST_CHECK enum status batch_end_part(struct buffer *batch, size_t start);

struct batch_reader {
    uint8_t version;
    uint64_t node_id;
    struct bytes rest; /* Empty after the last part. */
};

/* Borrows `batch`. These fail with STATUS_CORRUPT, and the first also with STATUS_NEWER. */
MUST_CHECK enum status batch_open(struct bytes batch, struct batch_reader *reader);
MUST_CHECK enum status batch_next(struct batch_reader *reader, struct batch_part *part);

#endif
