#include "server/util/checksummed.h"

struct tee {
    struct source source;
    struct source *origin;
    struct sink *copy;
};

static enum status read_and_copy(struct source *source, void *data, size_t size)
{
    const struct tee *const tee = CONTAINER_OF(source, struct tee, source);
    const enum status status = source_read(tee->origin, data, size);
    return status == STATUS_OK && tee->copy != NULL ? tee->copy->write(tee->copy, data, size)
                                                    : status;
}

enum status checksummed_verify(struct source *source, struct sink *copy)
{
    struct tee tee = {{read_and_copy, source->remaining}, source, copy};
    struct decoder decoder;
    decoder_init(&decoder, &tee.source);
    while (decoder.status == STATUS_OK && source->remaining > sizeof(uint64_t)) {
        char piece[64 * KIB];
        decode_bytes(&decoder, piece, min_u64(source->remaining - sizeof(uint64_t), sizeof piece));
    }
    decode_checksum(&decoder);
    return decoder.status;
}
