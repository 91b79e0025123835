#include "server/loads/capture.h"

#include "lib/codec.h"
#include "lib/filter_file.h"
#include "lib/overlay.h"

struct limited_sink {
    struct sink sink;
    struct sink *inner;
    const _Atomic bool *stopping;
    uint64_t room;
};

static enum status write_limited(struct sink *sink, const void *data, size_t size)
{
    struct limited_sink *const limited = CONTAINER_OF(sink, struct limited_sink, sink);
    if (*limited->stopping)
        return STATUS_CANCELLED;
    if (size > limited->room)
        return STATUS_RANGE;
    limited->room -= size;
    return limited->inner->write(limited->inner, data, size);
}

struct capture capture_take(struct filter *filter)
{
    return (struct capture){filter_retain(filter), filter_mark(filter),
                            filter_describe(filter).bytes};
}

enum status capture_write(const struct keyspace *keyspace, struct capture capture,
                          uint64_t max_size, struct sink *sink)
{
    struct limited_sink limited = {{write_limited}, sink, keyspace_stop_flag(keyspace), max_size};
    return filter_file_write(capture.filter, capture.mark, &limited.sink);
}

enum status capture_read(struct keyspace *keyspace, struct source *source, struct filter **out)
{
    source->cancel = keyspace_stop_flag(keyspace);
    struct filter *filter = NULL;
    const enum status status = filter_file_read(source, keyspace_budget(keyspace), &filter);
    if (status != STATUS_OK)
        return status;
    /* A filter whose first load was never published would say "no" to every item of its set. */
    if (source->remaining > 0 ||
        (filter->ops->overlay != NULL && filter->ops->overlay->generation(filter) == 0)) {
        filter_release(filter);
        return STATUS_CORRUPT;
    }
    *out = filter;
    return STATUS_OK;
}

/* The kept hashes of a filter that was emptied are no bytes at all. */
enum status capture_verify_kept(const struct keyspace *keyspace, const struct spool *kept,
                                struct sink *copy)
{
    struct spool_reader reader = spool_reader_open(kept, 0);
    reader.source.cancel = keyspace_stop_flag(keyspace);
    const enum status status =
        kept->size > 0 ? checksummed_verify(&reader.source, copy) : STATUS_OK;
    spool_reader_close(&reader);
    return status == STATUS_TRUNCATED ? STATUS_CORRUPT : status;
}
