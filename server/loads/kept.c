#include "server/loads/kept.h"

enum { HASHES_PER_READ = 8192 };

static enum status write_hashes(struct sink *sink, const void *data, size_t size)
{
    struct kept_writer *const writer = CONTAINER_OF(sink, struct kept_writer, sink);
    encode_bytes(&writer->encoder, data, size);
    return writer->encoder.status;
}

void kept_writer_init(struct kept_writer *writer, struct spool *spool)
{
    encoder_init(&writer->encoder, &spool->sink);
    writer->sink.write = write_hashes;
    writer->spool = spool;
}

enum status kept_writer_finish(struct kept_writer *writer, const struct filter *built)
{
    struct encoder *const encoder = &writer->encoder;
    encode_u64(encoder, filter_describe(built).capacity);
    encode_u64(encoder, built->seed);
    encode_checksum(encoder);
    return encoder->status == STATUS_OK ? spool_finish(writer->spool) : encoder->status;
}

static enum status gather_table(struct source *source, const struct filter *filter, uint64_t since,
                                const _Atomic bool *cancel, struct hash_list *hash_list)
{
    const uint64_t count = filter_describe(filter).capacity;
    if (count == 0 && source->remaining == 0)
        return STATUS_OK;
    struct decoder decoder;
    decoder_init(&decoder, source);
    for (uint64_t done = 0; done < count; done += HASHES_PER_READ) {
        uint64_t hashes[HASHES_PER_READ];
        const size_t n = min_u64(count - done, HASHES_PER_READ);
        decode_bytes(&decoder, hashes, n * sizeof *hashes);
        if (*cancel)
            decoder_fail(&decoder, STATUS_CANCELLED);
        if (decoder.status != STATUS_OK)
            return decoder.status;
        const enum status status =
            hash_list_add(hash_list, hashes, xor_drop_deleted(filter, since, hashes, n));
        if (status != STATUS_OK)
            return status;
    }
    decoder_require(&decoder, decode_u64(&decoder) == count);
    decoder_require(&decoder, decode_u64(&decoder) == filter->seed);
    decode_checksum(&decoder);
    decoder_require(&decoder, source->remaining == 0);
    return decoder.status;
}

enum status kept_gather(const struct spool *kept, const struct filter *filter, uint64_t since,
                        const _Atomic bool *cancel, struct hash_list *hash_list)
{
    struct spool_reader reader = spool_reader_open(kept, 0);
    const enum status status = gather_table(&reader.source, filter, since, cancel, hash_list);
    spool_reader_close(&reader);
    if (status == STATUS_OK)
        return xor_list_added(filter, since, hash_list);
    return status == STATUS_TRUNCATED ? STATUS_CORRUPT : status;
}
