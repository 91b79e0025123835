#include "server/fleet/batch.h"

#include "lib/hash.h"

enum { VERSION = 1 };

void batch_begin(struct buffer *batch, uint64_t node_id)
{
    buffer_append(batch, &(uint8_t){VERSION}, sizeof(uint8_t));
    buffer_append(batch, &node_id, sizeof node_id);
}

void batch_add(struct buffer *batch, struct batch_part part)
{
    buffer_append(batch, &(uint8_t){part.is_block}, sizeof(uint8_t));
    buffer_append(batch, &part.ticket, sizeof part.ticket);
    buffer_append(batch, &(uint32_t){(uint32_t)part.records.size}, sizeof(uint32_t));
    buffer_append(batch, part.records.data, part.records.size);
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
    uint8_t version = 0;
    if (checksum != hash_bytes(0, batch.data, reader->rest.size) ||
        !take(&reader->rest, &version, sizeof version))
        return STATUS_CORRUPT;
    if (version > VERSION)
        return STATUS_NEWER;
    return take(&reader->rest, &reader->node_id, sizeof reader->node_id) ? STATUS_OK
                                                                         : STATUS_CORRUPT;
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
