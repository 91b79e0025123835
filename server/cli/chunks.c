#include "server/cli/chunks.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/redisbloom/dump.h"
#include "lib/xxh3.h"
#include "server/util/files.h"
#include "server/util/numbers.h"

static bool is_chunk(const redisReply *reply)
{
    return reply->elements == 2 && reply->element[0]->type == REDIS_REPLY_INTEGER &&
           reply->element[0]->integer >= 0 &&
           (reply->element[0]->integer == 0 || reply->element[1]->type == REDIS_REPLY_STRING);
}

static uint64_t announced_size(const struct chunk_reader *reader)
{
    struct chunk_header header = {0};
    const bool is_readable = reader->iterator == REDISBLOOM_HEADER_ITERATOR
                                 ? redisbloom_header_problem(reader->from.family, reader->data,
                                                             &header.file_size) == NULL
                                 : chunk_header_read(reader->data, &header) == STATUS_OK;
    return is_readable ? header.file_size : 0;
}

bool chunks_next(struct chunk_reader *reader, struct error *error)
{
    const struct remote_key *const from = &reader->from;
    chunks_end(reader);
    if (reader->is_backup)
        client_appendf(from->client, "BACKUP %" PRIu64, reader->iterator);
    else
        client_appendf(from->client, "%s.SCANDUMP %b %" PRIu64,
                       filter_families[from->family].command_prefix, from->key.data, from->key.size,
                       reader->iterator);
    if (!client_expect(from->client, REDIS_REPLY_ARRAY, &reader->reply, error))
        return false;
    if (!is_chunk(reader->reply))
        return FAIL(error, "SCANDUMP did not answer with an iterator and a chunk");

    reader->iterator = (uint64_t)reader->reply->element[0]->integer;
    if (reader->iterator == 0)
        return true;
    reader->data = (struct bytes){reader->reply->element[1]->str, reader->reply->element[1]->len};
    if (reader->n_chunks++ == 0)
        reader->size = announced_size(reader);
    else
        reader->received += reader->data.size;
    return true;
}

void chunks_end(struct chunk_reader *reader)
{
    freeReplyObject(reader->reply);
    reader->reply = NULL;
    reader->data = bytes_of("");
}

enum status chunks_cut(struct chunk_cutter *cutter)
{
    if (cutter->iterator == 0) {
        cutter->iterator = chunk_first_iterator(random_u64());
        cutter->data = chunk_header_write(cutter->header, cutter->room);
        return STATUS_OK;
    }
    const uint64_t offset = cutter->offset + cutter->n_cut;
    const uint64_t n_left = cutter->header.file_size + cutter->header.kept_size - cutter->n_cut;
    cutter->iterator++;
    cutter->data = (struct bytes){cutter->room, min_u64(n_left, CHUNK_SIZE)};
    cutter->n_cut += cutter->data.size;
    cutter->is_done = cutter->data.size == n_left;
    return file_read_at(cutter->fd, cutter->room, cutter->data.size, offset);
}

bool chunks_send(struct remote_key to, uint64_t iterator, struct bytes data, struct error *error)
{
    return client_call(to.client, REDIS_REPLY_STATUS, NULL, error, "%s.LOADCHUNK %b %" PRIu64 " %b",
                       filter_families[to.family].command_prefix, to.key.data, to.key.size,
                       iterator, data.data, data.size);
}

struct staging_key staging_key_for(struct bytes key)
{
    const XXH128_hash_t hash = XXH3_128bits(key.data, key.size);
    struct staging_key staging;
    snprintf(staging.text, sizeof staging.text, STAGING_PREFIX "%016" PRIx64 "%016" PRIx64,
             (uint64_t)hash.high64, (uint64_t)hash.low64);
    return staging;
}

bool is_staging_key(struct bytes key)
{
    return key.size >= strlen(STAGING_PREFIX) &&
           memcmp(key.data, STAGING_PREFIX, strlen(STAGING_PREFIX)) == 0;
}

bool staging_discard(struct client *client, const struct staging_key *staging, struct error *error)
{
    return client_call(client, REDIS_REPLY_INTEGER, NULL, error, "DEL %s", staging->text);
}
