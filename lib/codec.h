/* Checksummed streams of little-endian values, from which every stored format is made.
 *
 * The first error is kept. After it, writes do nothing and reads give zeros, so a format is written
 * as a plain list of fields with one check at the end. */
#ifndef LIB_CODEC_H
#define LIB_CODEC_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "lib/base.h"
#include "lib/bytes.h"
#include "lib/status.h"

/* A destination for bytes. An implementation embeds it in its own struct. */
struct sink {
    enum status (*write)(struct sink *sink, const void *data, size_t size);
};

/* An origin of bytes. Its length is known, so a decoder can reject a size that is too large. */
struct source {
    enum status (*read)(struct source *source, void *data, size_t size); /* All or nothing. */
    uint64_t remaining;         /* Kept by source_read; `read` is never asked for more. */
    const _Atomic bool *cancel; /* Or NULL. Once it is set, reads fail with STATUS_CANCELLED. */
};

MUST_CHECK enum status source_read(struct source *source, void *data, size_t size);

struct memory_source {
    struct source source;
    const char *next;
};

/* Borrows `bytes` for as long as the source is read. */
struct memory_source memory_source_of(struct bytes bytes);

/* These two borrow a stream, which does their buffering. The caller flushes and closes it. */
struct file_source {
    struct source source;
    FILE *file;
};

struct file_sink {
    struct sink sink;
    FILE *file;
};

struct file_source file_source_of(FILE *file, uint64_t size); /* The next `size` bytes. */
struct file_sink file_sink_of(FILE *file);

/* Room for xxhash's streaming state, which keeps its large header out of this one. */
struct checksum_state {
    _Alignas(CACHE_LINE) unsigned char opaque[576];
};

struct encoder {
    struct checksum_state checksum;
    struct sink *sink;
    enum status status;
};

void encoder_init(struct encoder *encoder, struct sink *sink);
void encoder_fail(struct encoder *encoder, enum status status); /* Keeps an earlier failure. */
void encode_bytes(struct encoder *encoder, const void *data, size_t size);
void encode_u8(struct encoder *encoder, uint8_t value);
void encode_u16(struct encoder *encoder, uint16_t value);
void encode_u32(struct encoder *encoder, uint32_t value);
void encode_u64(struct encoder *encoder, uint64_t value);
void encode_f64(struct encoder *encoder, double value);
/* Copies words that other threads may be writing. Each word is whole; the run is not a snapshot. */
void encode_live_words(struct encoder *encoder, const _Atomic uint64_t *words, size_t n_words);
/* Writes the unseeded XXH3-64 of everything since the last checksum, or since the start. */
void encode_checksum(struct encoder *encoder);

struct decoder {
    struct checksum_state checksum;
    struct source *source;
    enum status status;
};

void decoder_init(struct decoder *decoder, struct source *source);
void decoder_fail(struct decoder *decoder, enum status status); /* Keeps an earlier failure. */
/* Fails with STATUS_CORRUPT unless `condition` holds. Returns whether the status is still OK. */
bool decoder_require(struct decoder *decoder, bool condition);
/* Fails with STATUS_TRUNCATED unless `count` things of `size` bytes can still follow. Returns
 * whether the status is still OK. Call it before allocating room for them. */
MUST_CHECK bool decoder_expect(struct decoder *decoder, uint64_t count, size_t size);
/* Fails with STATUS_NOMEM if `block` is NULL. Returns whether it is not. */
static inline bool decoder_allocated(struct decoder *decoder, const void *block)
{
    if (block == NULL)
        decoder_fail(decoder, STATUS_NOMEM);
    return block != NULL;
}
void decode_bytes(struct decoder *decoder, void *data, size_t size); /* Untouched on failure. */
uint8_t decode_u8(struct decoder *decoder);
uint16_t decode_u16(struct decoder *decoder);
uint32_t decode_u32(struct decoder *decoder);
uint64_t decode_u64(struct decoder *decoder);
double decode_f64(struct decoder *decoder);
/* Fails with STATUS_CORRUPT unless the next word is what encode_checksum would write here.
 * Returns that word. */
uint64_t decode_checksum(struct decoder *decoder);

/* Reads a source whose last eight bytes are the checksum of all the others, and passes every byte
 * on to `copy` unless that is NULL. Fails as either does, or with STATUS_TRUNCATED or
 * STATUS_CORRUPT. */
MUST_CHECK enum status checksummed_verify(struct source *source, struct sink *copy);

#endif
