#include "server/loads/capture.h"

#include "lib/filter_file.h"
#include "lib/overlay.h"
#include "lib/redisbloom/dump.h"
#include "server/loads/chunk.h"
#include "server/util/checksummed.h"

struct watched_sink {
    struct sink sink;
    struct sink *inner;
    const _Atomic bool *stopping;
    uint64_t room;
};

static enum status write_watched(struct sink *sink, const void *data, size_t size)
{
    struct watched_sink *const watched = CONTAINER_OF(sink, struct watched_sink, sink);
    if (*watched->stopping)
        return STATUS_CANCELLED;
    if (size > watched->room)
        return STATUS_RANGE;
    watched->room -= size;
    return watched->inner->write(watched->inner, data, size);
}

struct watched_source {
    struct source source;
    struct source *inner;
    const _Atomic bool *stopping;
};

static enum status read_watched(struct source *source, void *data, size_t size)
{
    const struct watched_source *const watched =
        CONTAINER_OF(source, struct watched_source, source);
    return *watched->stopping ? STATUS_CANCELLED : source_read(watched->inner, data, size);
}

static struct watched_source watch(const struct keyspace *keyspace, struct source *source)
{
    return (struct watched_source){
        {read_watched, source->remaining}, source, keyspace_stop_flag(keyspace)};
}

struct capture capture_take(struct filter *filter)
{
    return (struct capture){filter_retain(filter), filter_mark(filter),
                            filter_describe(filter).bytes};
}

enum status capture_write(const struct keyspace *keyspace, struct capture capture,
                          uint64_t max_size, struct sink *sink)
{
    struct watched_sink watched = {{write_watched}, sink, keyspace_stop_flag(keyspace), max_size};
    return filter_file_write(capture.filter, capture.mark, &watched.sink);
}

enum status capture_spool(struct keyspace *keyspace, struct capture capture, const char *dir,
                          struct spool **out)
{
    struct spool *const spool = spool_create(dir, keyspace_budget(keyspace));
    enum status status = spool != NULL ? spool_expect(spool, capture.size) : STATUS_NOMEM;
    if (status == STATUS_OK)
        status = capture_write(keyspace, capture, CHUNK_MAX_FILE_SIZE, &spool->sink);
    if (status == STATUS_OK)
        status = spool_finish(spool);
    if (status == STATUS_OK)
        *out = spool;
    else
        spool_release(spool);
    return status;
}

enum status capture_read(struct keyspace *keyspace, struct source *source, struct filter **out)
{
    struct watched_source watched = watch(keyspace, source);
    struct filter *filter = NULL;
    const enum status status =
        filter_file_read(&watched.source, keyspace_budget(keyspace), &filter);
    if (status != STATUS_OK)
        return status;
    /* An Xor filter that was never loaded would say "no" about a set it has not seen. */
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
    struct watched_source watched = watch(keyspace, &reader.source);
    const enum status status =
        kept->size > 0 ? checksummed_verify(&watched.source, copy) : STATUS_OK;
    spool_reader_close(&reader);
    return status == STATUS_TRUNCATED ? STATUS_CORRUPT : status;
}

enum status capture_read_redisbloom(struct keyspace *keyspace, enum filter_family family,
                                    struct bytes header, uint64_t seed, struct source *source,
                                    struct filter **out)
{
    struct watched_source watched = watch(keyspace, source);
    return redisbloom_load(family, header, &watched.source, seed, keyspace_budget(keyspace), out);
}
