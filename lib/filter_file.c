#include "lib/filter_file.h"

#include <string.h>

/* The high first byte and the line ending reveal a file that was handled as text. */
static const char magic[FILTER_FILE_MAGIC_SIZE] = "\x89TAMIS\r\n";

bool filter_file_recognise(struct bytes start)
{
    return start.size >= sizeof magic && memcmp(start.data, magic, sizeof magic) == 0;
}

enum status filter_file_write(struct filter *filter, uint64_t mark, struct sink *sink)
{
    struct encoder encoder;
    encoder_init(&encoder, sink);
    encode_bytes(&encoder, magic, sizeof magic);
    encode_u32(&encoder, filter->file_version);
    encode_u16(&encoder, (uint16_t)filter->ops->kind);
    encode_u16(&encoder, (uint16_t)filter->ops->hash->id);
    encode_u64(&encoder, filter->seed);
    encode_checksum(&encoder);

    filter->ops->encode(filter, mark, &encoder);
    encode_checksum(&encoder);
    return encoder.status;
}

static enum status read_header(struct decoder *decoder, struct source *source,
                               const struct filter_ops **ops, uint64_t *seed)
{
    decoder_init(decoder, source);
    char start[sizeof magic] = {0};
    const size_t start_size = min_u64(source->remaining, sizeof start);
    decode_bytes(decoder, start, start_size);
    if (memcmp(start, magic, start_size) != 0)
        decoder_fail(decoder, STATUS_FOREIGN);

    /* The header has its own checksum, so that a flipped bit is not taken for a later version. */
    const uint32_t version = decode_u32(decoder);
    *ops = filter_ops_of(decode_u16(decoder));
    const uint16_t hash_id = decode_u16(decoder);
    *seed = decode_u64(decoder);
    decode_checksum(decoder);
    if (decoder->status != STATUS_OK)
        return decoder->status;
    if (version > FILTER_FILE_VERSION || *ops == NULL)
        return STATUS_NEWER;
    return version == 0 || hash_id != (*ops)->hash->id ? STATUS_CORRUPT : STATUS_OK;
}

enum status filter_file_identify(struct bytes start, const struct filter_ops **ops)
{
    struct memory_source memory = memory_source_of(start);
    struct decoder decoder;
    return read_header(&decoder, &memory.source, ops, &(uint64_t){0});
}

enum status filter_file_read(struct source *source, struct budget *budget, struct filter **out)
{
    struct decoder decoder;
    const struct filter_ops *ops = NULL;
    struct filter_spec spec = {0};
    const enum status status = read_header(&decoder, source, &ops, &spec.seed);
    if (status != STATUS_OK)
        return status;

    spec.kind = ops->kind;
    struct filter *const filter = ops->decode(&decoder, spec, budget);
    decode_checksum(&decoder);
    if (decoder.status == STATUS_OK)
        *out = filter;
    else
        filter_release(filter);
    return decoder.status;
}
