#include "server/loads/backup.h"

#include "lib/filter_file.h"
#include "server/loads/capture.h"
#include "server/log/image.h"
#include "server/util/log.h"

static const char magic[8] = "\x89TAMBK\r\n";

struct writer {
    struct encoder encoder; /* It sees the whole file, for the final checksum. */
    struct sink sink;       /* It writes to the encoder. */
    uint64_t size;
    const struct keyspace *keyspace;
    struct buffer index; /* It is not counted against maxmemory, and nor is the image. */
};

static enum status write_through(struct sink *sink, const void *data, size_t size)
{
    struct writer *const writer = CONTAINER_OF(sink, struct writer, sink);
    if (keyspace_is_stopping(writer->keyspace))
        return STATUS_CANCELLED;
    encode_bytes(&writer->encoder, data, size);
    writer->size += size;
    return writer->encoder.status;
}

static enum status write_heading(struct backup_heading heading, struct sink *sink)
{
    struct encoder encoder;
    encoder_init(&encoder, sink);
    encode_bytes(&encoder, magic, sizeof magic);
    encode_u64(&encoder, BACKUP_VERSION);
    encode_u64(&encoder, heading.taken_ms);
    encode_u64(&encoder, heading.default_seed);
    encode_u64(&encoder, heading.n_filters);
    encode_checksum(&encoder);
    return encoder.status;
}

enum status backup_read_heading(struct source *source, struct backup_heading *heading)
{
    struct decoder decoder;
    decoder_init(&decoder, source);
    char start[sizeof magic] = {0};
    decode_bytes(&decoder, start, min_u64(source->remaining, sizeof start));
    if (memcmp(start, magic, sizeof magic) != 0)
        decoder_fail(&decoder, STATUS_FOREIGN);
    const uint64_t version = decode_u64(&decoder);
    heading->taken_ms = decode_u64(&decoder);
    heading->default_seed = decode_u64(&decoder);
    heading->n_filters = decode_u64(&decoder);
    decode_checksum(&decoder);
    if (decoder_require(&decoder, version > 0) && version > BACKUP_VERSION)
        return STATUS_NEWER;
    return decoder.status;
}

static enum status write_entry(const struct backup_entry *entry, struct buffer *index)
{
    struct buffer_sink sink = buffer_sink_of(index);
    struct encoder encoder;
    encoder_init(&encoder, &sink.sink);
    encode_u64(&encoder, entry->expire_at_ms);
    encode_u64(&encoder, entry->filter_size);
    encode_u8(&encoder, entry->has_kept);
    encode_u64(&encoder, entry->kept_size);
    encode_u16(&encoder, (uint16_t)entry->key.size);
    encode_bytes(&encoder, entry->key.data, entry->key.size);
    return encoder.status;
}

enum status backup_read_entry(struct bytes *index, struct backup_entry *entry)
{
    struct memory_source memory = memory_source_of(*index);
    struct decoder decoder;
    decoder_init(&decoder, &memory.source);
    entry->expire_at_ms = decode_u64(&decoder);
    entry->filter_size = decode_u64(&decoder);
    const uint8_t has_kept = decode_u8(&decoder);
    entry->has_kept = has_kept == 1;
    entry->kept_size = decode_u64(&decoder);
    const size_t key_size = decode_u16(&decoder);
    if (decoder.status != STATUS_OK || key_size > min_u64(memory.source.remaining, MAX_KEY_SIZE) ||
        entry->expire_at_ms > INT64_MAX || has_kept > 1 || (!has_kept && entry->kept_size > 0))
        return STATUS_CORRUPT;
    entry->key = (struct bytes){memory.next, key_size};
    *index = (struct bytes){memory.next + key_size, memory.source.remaining - key_size};
    return STATUS_OK;
}

static enum status write_filter(struct writer *writer, const struct image_entry *noted)
{
    if (noted->is_suspect)
        return STATUS_SUSPECT;
    const uint64_t start = writer->size;
    enum status status = filter_file_write(noted->filter, noted->mark, &writer->sink);
    const struct backup_entry entry = {noted->key, noted->expire_at_ms, writer->size - start,
                                       noted->kept != NULL,
                                       noted->kept != NULL ? noted->kept->size : 0};
    if (status == STATUS_OK && noted->kept != NULL)
        status = capture_verify_kept(writer->keyspace, noted->kept, &writer->sink);
    return status == STATUS_OK ? write_entry(&entry, &writer->index) : status;
}

static bool write_image(struct image *image, struct backup_heading heading,
                        const struct keyspace *keyspace, struct sink *sink, struct error *error)
{
    struct writer writer = {.sink = {write_through}, .keyspace = keyspace};
    struct encoder *const encoder = &writer.encoder;
    encoder_init(encoder, sink);
    encoder_fail(encoder, write_heading(heading, &writer.sink));
    struct image_entry entry = {0};
    while (encoder->status == STATUS_OK && image_next(image, &entry)) {
        if (!entry.is_placeholder)
            encoder_fail(encoder, write_filter(&writer, &entry));
    }
    encode_bytes(encoder, writer.index.data, writer.index.size);
    encode_u64(encoder, writer.size);
    encode_checksum(encoder);
    buffer_fini(&writer.index);
    if (encoder->status == STATUS_CORRUPT)
        return FAIL_AS(error, STATUS_CORRUPT,
                       "the kept hashes of %s are damaged; load that filter again",
                       printable(entry.key).text);
    return succeeded(encoder->status, error);
}

bool backup_write(struct keyspace *keyspace, struct sink *sink, struct error *error)
{
    struct actor actor = {.keyspace = keyspace, .may_block = true};
    keyspace_pause(&actor);
    const struct backup_heading heading = {actor.now_ms, keyspace_default_seed(&actor),
                                           keyspace_n_keys(&actor)};
    enum status status = STATUS_OK;
    if (actor.readiness == READINESS_STALE) /* The node may be halfway through a restore. */
        status = STATUS_STALE;
    else if (keyspace_suspicion(keyspace) == SUSPICION_ALL)
        status = STATUS_SUSPECT;
    struct image *const image = status == STATUS_OK ? image_begin(&actor) : NULL;
    keyspace_resume(&actor);
    if (status == STATUS_OK && !image_note_keys(image))
        status = STATUS_NOMEM;
    const bool is_written =
        succeeded(status, error) && write_image(image, heading, keyspace, sink, error);
    image_destroy(image);
    return is_written;
}
