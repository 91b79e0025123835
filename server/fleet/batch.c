#include "server/fleet/batch.h"

#include "lib/hash.h"

enum { NEWEST_VERSION = 2 };

/* Well within what an engine takes in one argument by default. */
#define MAX_PART_SIZE (256 * MIB)

void batch_begin(struct buffer *batch, uint64_t node_id)
{
    buffer_append(batch, &(uint8_t){1}, sizeof(uint8_t));
    buffer_append(batch, &node_id, sizeof node_id);
}

void batch_set_version(struct buffer *batch, uint8_t version)
{
    if (!batch->failed)
        memcpy(batch->data, &version, sizeof version);
}

size_t batch_begin_part(struct buffer *batch, bool is_block, uint64_t ticket)
{
    buffer_append(batch, &(uint8_t){is_block}, sizeof(uint8_t));
    buffer_append(batch, &ticket, sizeof ticket);
    buffer_append(batch, &(uint32_t){0}, sizeof(uint32_t));
    return batch->size;
}

enum status batch_end_part(struct buffer *batch, size_t start)
{
    if (batch->failed)
        return STATUS_NOMEM;
    if (batch->size - start > MAX_PART_SIZE)
        return STATUS_RANGE;
    const uint32_t size = (uint32_t)(batch->size - start);
    memcpy(batch->data + start - sizeof size, &size, sizeof size);
    return STATUS_OK;
}

void batch_end(struct buffer *batch)
{
    const uint64_t checksum = hash_bytes(0, batch->data, batch->size);
    buffer_append(batch, &checksum, sizeof checksum);
}

static bool take(struct bytes *rest, void *out, size_t size)
{
    if (rest->size < size)
        return false;
    memcpy(out, rest->data, size);
    *rest = (struct bytes){rest->data + size, rest->size - size};
    return true;
}

enum status batch_open(struct bytes batch, struct batch_reader *reader)
{
    uint64_t checksum = 0;
    if (batch.size < sizeof checksum)
        return STATUS_CORRUPT;
    reader->rest = (struct bytes){batch.data, batch.size - sizeof checksum};
    memcpy(&checksum, batch.data + reader->rest.size, sizeof checksum);
    if (checksum != hash_bytes(0, batch.data, reader->rest.size) ||
        !take(&reader->rest, &reader->version, sizeof reader->version))
        return STATUS_CORRUPT;
    if (reader->version > NEWEST_VERSION)
        return STATUS_NEWER;
    return take(&reader->rest, &reader->node_id, sizeof reader->node_id) ? STATUS_OK
                                                                         : STATUS_CORRUPT;
}

enum batch_role batch_role(struct bytes batch)
{
    struct batch_reader reader = {.rest = batch};
    if (!take(&reader.rest, &reader.version, sizeof reader.version) ||
        !take(&reader.rest, &reader.node_id, sizeof reader.node_id) ||
        reader.node_id != BATCH_BEGINS_TERM || batch_open(batch, &reader) != STATUS_OK)
        return BATCH_ORDINARY;
    return reader.version >= 2 && reader.rest.size == 0 ? BATCH_REPAIR : BATCH_NEW_TERM;
}

enum status batch_next(struct batch_reader *reader, struct batch_part *part)
{
    struct bytes *const rest = &reader->rest;
    uint8_t kind = 0;
    uint32_t size = 0;
    if (!take(rest, &kind, sizeof kind) || !take(rest, &part->ticket, sizeof part->ticket) ||
        !take(rest, &size, sizeof size) || kind > 1 || size > rest->size)
        return STATUS_CORRUPT;
    part->is_block = kind == 1;
    part->records = (struct bytes){rest->data, size};
    *rest = (struct bytes){rest->data + size, rest->size - size};
    return STATUS_OK;
}
