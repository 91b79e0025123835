#include "server/loads/chunk.h"

#include "lib/codec.h"

enum { VERSION_PLAIN = 1, VERSION_WITH_KEPT = 2 };

/* A kept hash has 64 bits, and its item takes at least one bit of the filter. */
enum { MAX_KEPT_PER_FILE_BYTE = 64 };

static const char magic[8] = "\x89TDUMP\r\n";

struct array_sink {
    struct sink sink;
    char *next;
};

static enum status write_to_array(struct sink *sink, const void *data, size_t size)
{
    struct array_sink *const array = CONTAINER_OF(sink, struct array_sink, sink);
    array->next = mempcpy(array->next, data, size);
    return STATUS_OK;
}

struct bytes chunk_header_write(struct chunk_header header, char out[static CHUNK_MAX_HEADER_SIZE])
{
    struct array_sink array = {.sink = {write_to_array}};
    array.next = out;
    struct encoder encoder;
    encoder_init(&encoder, &array.sink);
    encode_bytes(&encoder, magic, sizeof magic);
    encode_u32(&encoder, header.has_kept ? VERSION_WITH_KEPT : VERSION_PLAIN);
    encode_u32(&encoder, header.family);
    encode_u64(&encoder, header.file_size);
    encode_checksum(&encoder);
    if (header.has_kept) {
        encode_u64(&encoder, header.kept_size);
        encode_checksum(&encoder);
    }
    return (struct bytes){out, (size_t)(array.next - out)};
}

enum status chunk_header_read(struct bytes bytes, struct chunk_header *out)
{
    struct memory_source memory = memory_source_of(bytes);
    struct decoder decoder;
    decoder_init(&decoder, &memory.source);
    char start[sizeof magic] = {0};
    decode_bytes(&decoder, start, sizeof start);
    if (memcmp(start, magic, sizeof magic) != 0)
        return STATUS_FOREIGN;

    const uint32_t version = decode_u32(&decoder);
    const uint32_t family = decode_u32(&decoder);
    const uint64_t file_size = decode_u64(&decoder);
    decode_checksum(&decoder);
    if (decoder.status != STATUS_OK)
        return STATUS_CORRUPT;
    if (version > VERSION_WITH_KEPT || family >= FAMILY_END)
        return STATUS_NEWER;

    *out =
        (struct chunk_header){(enum filter_family)family, file_size, version == VERSION_WITH_KEPT};
    if (out->has_kept) {
        out->kept_size = decode_u64(&decoder);
        decode_checksum(&decoder);
        decoder_require(&decoder, family == FAMILY_XOR &&
                                      out->kept_size / MAX_KEPT_PER_FILE_BYTE <= file_size);
    }
    if (!decoder_require(&decoder, version > 0 && file_size > 0 && memory.source.remaining == 0))
        return STATUS_CORRUPT;
    return STATUS_OK;
}
