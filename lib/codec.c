#include "lib/codec.h"

#include <errno.h>
#include <string.h>

#include "lib/xxh3.h"

/* Long runs move in pieces that are still in cache when they are checksummed. */
#define PIECE_SIZE (256 * KIB)

_Static_assert(sizeof(struct checksum_state) >= sizeof(XXH3_state_t), "xxhash's state must fit");
_Static_assert(_Alignof(XXH3_state_t) <= CACHE_LINE, "xxhash's state must be aligned");

static XXH3_state_t *state_of(struct checksum_state *checksum)
{
    return (XXH3_state_t *)(void *)checksum;
}

enum status source_read(struct source *source, void *data, size_t size)
{
    if (cancel_is_set(source->cancel))
        return STATUS_CANCELLED;
    if (size > source->remaining)
        return STATUS_TRUNCATED;
    source->remaining -= size;
    return size == 0 ? STATUS_OK : source->read(source, data, size);
}

static enum status read_memory(struct source *source, void *data, size_t size)
{
    struct memory_source *const memory = CONTAINER_OF(source, struct memory_source, source);
    memcpy(data, memory->next, size);
    memory->next += size;
    return STATUS_OK;
}

struct memory_source memory_source_of(struct bytes bytes)
{
    return (struct memory_source){{read_memory, bytes.size}, bytes.data};
}

static enum status read_file(struct source *source, void *data, size_t size)
{
    FILE *const file = CONTAINER_OF(source, struct file_source, source)->file;
    if (fread(data, 1, size, file) == size)
        return STATUS_OK;
    return ferror(file) ? status_of_errno(errno) : STATUS_TRUNCATED;
}

struct file_source file_source_of(FILE *file, uint64_t size)
{
    return (struct file_source){{read_file, size}, file};
}

static enum status write_file(struct sink *sink, const void *data, size_t size)
{
    FILE *const file = CONTAINER_OF(sink, struct file_sink, sink)->file;
    return fwrite(data, 1, size, file) == size ? STATUS_OK : status_of_errno(errno);
}

struct file_sink file_sink_of(FILE *file)
{
    return (struct file_sink){{write_file}, file};
}

void encoder_init(struct encoder *encoder, struct sink *sink)
{
    *encoder = (struct encoder){.sink = sink};
    XXH3_64bits_reset(state_of(&encoder->checksum));
}

void encoder_fail(struct encoder *encoder, enum status status)
{
    if (encoder->status == STATUS_OK)
        encoder->status = status;
}

void encode_bytes(struct encoder *encoder, const void *data, size_t size)
{
    for (size_t done = 0; done < size && encoder->status == STATUS_OK; done += PIECE_SIZE) {
        const char *const piece = (const char *)data + done;
        const size_t piece_size = min_u64(size - done, PIECE_SIZE);
        XXH3_64bits_update(state_of(&encoder->checksum), piece, piece_size);
        encoder->status = encoder->sink->write(encoder->sink, piece, piece_size);
    }
}

void encode_u8(struct encoder *encoder, uint8_t value)
{
    encode_bytes(encoder, &value, sizeof value);
}

void encode_u16(struct encoder *encoder, uint16_t value)
{
    encode_bytes(encoder, &value, sizeof value);
}

void encode_u32(struct encoder *encoder, uint32_t value)
{
    encode_bytes(encoder, &value, sizeof value);
}

void encode_u64(struct encoder *encoder, uint64_t value)
{
    encode_bytes(encoder, &value, sizeof value);
}

void encode_f64(struct encoder *encoder, double value)
{
    encode_bytes(encoder, &value, sizeof value);
}

void encode_live_words(struct encoder *encoder, const _Atomic uint64_t *words, size_t n_words)
{
    uint64_t copy[4096];
    for (size_t done = 0; done < n_words && encoder->status == STATUS_OK; done += COUNT_OF(copy)) {
        const size_t n = min_u64(n_words - done, COUNT_OF(copy));
        /* Relaxed: the caller has synchronised with every write that the copy must hold. */
        for (size_t i = 0; i < n; i++)
            copy[i] = atomic_load_explicit(&words[done + i], memory_order_relaxed);
        encode_bytes(encoder, copy, n * sizeof copy[0]);
    }
}

void encode_checksum(struct encoder *encoder)
{
    encode_u64(encoder, XXH3_64bits_digest(state_of(&encoder->checksum)));
    XXH3_64bits_reset(state_of(&encoder->checksum));
}

void decoder_init(struct decoder *decoder, struct source *source)
{
    *decoder = (struct decoder){.source = source};
    XXH3_64bits_reset(state_of(&decoder->checksum));
}

void decoder_fail(struct decoder *decoder, enum status status)
{
    if (decoder->status == STATUS_OK)
        decoder->status = status;
}

bool decoder_require(struct decoder *decoder, bool condition)
{
    if (!condition)
        decoder_fail(decoder, STATUS_CORRUPT);
    return decoder->status == STATUS_OK;
}

bool decoder_expect(struct decoder *decoder, uint64_t count, size_t size)
{
    if (count > decoder->source->remaining / size)
        decoder_fail(decoder, STATUS_TRUNCATED);
    return decoder->status == STATUS_OK;
}

void decode_bytes(struct decoder *decoder, void *data, size_t size)
{
    for (size_t done = 0; done < size && decoder->status == STATUS_OK; done += PIECE_SIZE) {
        char *const piece = (char *)data + done;
        const size_t piece_size = min_u64(size - done, PIECE_SIZE);
        decoder->status = source_read(decoder->source, piece, piece_size);
        if (decoder->status == STATUS_OK)
            XXH3_64bits_update(state_of(&decoder->checksum), piece, piece_size);
    }
}

static uint64_t decode_unsigned(struct decoder *decoder, size_t size)
{
    uint64_t value = 0;
    decode_bytes(decoder, &value, size);
    return value;
}

uint8_t decode_u8(struct decoder *decoder)
{
    return (uint8_t)decode_unsigned(decoder, sizeof(uint8_t));
}

uint16_t decode_u16(struct decoder *decoder)
{
    return (uint16_t)decode_unsigned(decoder, sizeof(uint16_t));
}

uint32_t decode_u32(struct decoder *decoder)
{
    return (uint32_t)decode_unsigned(decoder, sizeof(uint32_t));
}

uint64_t decode_u64(struct decoder *decoder)
{
    return decode_unsigned(decoder, sizeof(uint64_t));
}

double decode_f64(struct decoder *decoder)
{
    double value = 0;
    decode_bytes(decoder, &value, sizeof value);
    return value;
}

uint64_t decode_checksum(struct decoder *decoder)
{
    const uint64_t expected = XXH3_64bits_digest(state_of(&decoder->checksum));
    decoder_require(decoder, decode_u64(decoder) == expected);
    XXH3_64bits_reset(state_of(&decoder->checksum));
    return expected;
}

enum status checksummed_verify(struct source *source, struct sink *copy)
{
    struct decoder decoder;
    decoder_init(&decoder, source);
    while (decoder.status == STATUS_OK && source->remaining > sizeof(uint64_t)) {
        char piece[64 * KIB];
        const size_t size = min_u64(source->remaining - sizeof(uint64_t), sizeof piece);
        decode_bytes(&decoder, piece, size);
        if (decoder.status == STATUS_OK && copy != NULL)
            decoder.status = copy->write(copy, piece, size);
    }
    const uint64_t checksum = decode_checksum(&decoder);
    return decoder.status == STATUS_OK && copy != NULL
               ? copy->write(copy, &checksum, sizeof checksum)
               : decoder.status;
}
