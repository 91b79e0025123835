/* A build writes the hashes in its table to a spool, and a rebuild reads these *kept hashes*:
 *
 *     u64 hash, for each of the table's items, in no set order
 *     u64 count
 *     u64 seed
 *     u64 checksum of all the above
 *
 * The hashes of an empty table may also be no bytes at all. */
#include "server/loads/work.h"

#include <inttypes.h>

#include "lib/xor/distinct.h"
#include "lib/xor/xor.h"
#include "server/util/clock.h"
#include "server/util/log.h"

enum { SMALL_ITEMS = 50000, SMALL_FILE_SIZE = 16384, HASHES_PER_READ = 8192 };

bool build_work_is_small(const struct build_work *work)
{
    const struct load *const load = work->load;
    if (load->is_rebuild) {
        const struct filter_info about = filter_describe(work->old);
        return about.capacity + about.pending_adds + about.pending_deletes <= SMALL_ITEMS;
    }
    if (work->old != NULL && xor_overlay_ops.bytes(work->old) / OVERLAY_ENTRY_SIZE > SMALL_ITEMS)
        return false;
    return load->file.stream != NULL ? load->file.as_opened.st_size <= SMALL_FILE_SIZE
                                     : hash_list_count(load->hashes) <= SMALL_ITEMS;
}

static bool read_items(struct load *load, struct list_reader *reader, struct error *error)
{
    for (;;) {
        struct bytes items[FILTER_BATCH];
        size_t n_items = 0;
        if (!list_next(reader, items, &n_items, error)) {
            if (error->status != STATUS_NOMEM && !status_is_io(error->status))
                error->status = STATUS_FOREIGN;
            return false;
        }
        if (n_items == 0)
            return true;
        const enum status status =
            load->is_cancelled ? STATUS_CANCELLED : load_add(load, items, n_items);
        if (!load_succeeded(status, error))
            return false;
    }
}

static bool read_list(struct load *load, struct error *error)
{
    const struct input_file *const file = &load->file;
    struct list_options options = *file->list;
    options.name = file->name;
    struct list_reader *const reader = list_create(fileno(file->stream), &options);
    if (reader == NULL)
        return load_succeeded(STATUS_NOMEM, error);
    const bool was_read = read_items(load, reader, error);
    const uint64_t n_items = list_counts(reader).items;
    list_destroy(reader);
    if (!was_read || !input_file_check_unchanged(file, error))
        return false;
    return n_items > 0 ||
           FAIL(error, "%s holds no items; for an empty filter say XF.LOAD key EMPTY",
                printable(bytes_of(file->name)).text);
}

/* Lists the kept hashes that have not been deleted since. Fails with STATUS_CORRUPT or
 * STATUS_TRUNCATED unless they are whole and fit the filter's table. */
static enum status list_kept(const struct build_work *work, struct source *source)
{
    const uint64_t count = filter_describe(work->old).capacity;
    if (count == 0 && source->remaining == 0)
        return STATUS_OK;
    struct decoder decoder;
    decoder_init(&decoder, source);
    for (uint64_t done = 0; done < count && decoder.status == STATUS_OK; done += HASHES_PER_READ) {
        uint64_t hashes[HASHES_PER_READ];
        const size_t n = min_u64(count - done, HASHES_PER_READ);
        decode_bytes(&decoder, hashes, n * sizeof *hashes);
        if (decoder.status == STATUS_OK)
            decoder_fail(&decoder,
                         hash_list_add(work->load->hashes, hashes,
                                       xor_drop_deleted(work->old, work->since, hashes, n)));
    }
    decoder_require(&decoder, decode_u64(&decoder) == count);
    decoder_require(&decoder, decode_u64(&decoder) == work->old->seed);
    decode_checksum(&decoder);
    decoder_require(&decoder, source->remaining == 0);
    return decoder.status;
}

/* Lists the set that the filter held when the rebuild was opened. */
static bool read_kept(const struct build_work *work, struct error *error)
{
    struct spool_reader reader = spool_reader_open(work->old_kept, 0);
    reader.source.cancel = &work->load->is_cancelled;
    enum status status = list_kept(work, &reader.source);
    spool_reader_close(&reader);
    if (status == STATUS_OK)
        status = xor_list_added(work->old, work->since, work->load->hashes);
    if (status == STATUS_CORRUPT || status == STATUS_TRUNCATED)
        return FAIL_AS(error, STATUS_CORRUPT,
                       "the filter's kept hashes are damaged; its answers are not affected, and "
                       "the next XF.LOAD replaces them");
    if (status_is_io(status))
        return FAIL_AS(error, status, "cannot read the filter's kept hashes: %s",
                       status_text(status));
    return load_succeeded(status, error);
}

/* The source's items are counted first, so that adds cannot hide an export that was cut short. */
static enum status list_recent(struct build_work *work)
{
    const struct load *const load = work->load;
    enum status status = STATUS_OK;
    if (load->refuses_shrink && xor_overlay_ops.bytes(work->old) > 0)
        status = distinct_count_all(load->hashes, keyspace_budget(load->loads->keyspace),
                                    &load->is_cancelled, &work->n_source_items);
    return status == STATUS_OK
               ? xor_list_remembered(work->old, work->recent_from, work->since, load->hashes)
               : status;
}

static bool read_source(struct build_work *work, struct error *error)
{
    struct load *const load = work->load;
    if (load->is_rebuild)
        return read_kept(work, error);
    if (load->file.stream != NULL && !read_list(load, error))
        return false;
    return work->old == NULL || load_succeeded(list_recent(work), error);
}

struct kept_writer {
    struct encoder encoder;
    struct sink sink; /* Takes the hashes. */
};

static enum status write_kept(struct sink *sink, const void *data, size_t size)
{
    struct encoder *const encoder = &CONTAINER_OF(sink, struct kept_writer, sink)->encoder;
    encode_bytes(encoder, data, size);
    return encoder->status;
}

static enum status finish_kept(const struct build_work *work, struct encoder *encoder)
{
    encode_u64(encoder, filter_describe(work->built).capacity);
    encode_u64(encoder, work->built->seed);
    encode_checksum(encoder);
    return encoder->status == STATUS_OK ? spool_finish(work->kept) : encoder->status;
}

static bool solve(struct build_work *work, struct error *error)
{
    const struct load *const load = work->load;
    struct budget *const budget = keyspace_budget(load->loads->keyspace);
    struct xor_build_options options = {.cancel = &load->is_cancelled, .attempts = &work->attempts};
    struct kept_writer writer = {.sink = {write_kept}};
    if (load->spec.keep_hashes) {
        work->kept = spool_create(load->loads->settings->dir, budget);
        if (work->kept == NULL)
            return load_succeeded(STATUS_NOMEM, error);
        encoder_init(&writer.encoder, &work->kept->sink);
        options.kept = &writer.sink;
    }
    enum status status = xor_build(&load->spec, load->hashes, &options, budget, &work->built);
    if (status == STATUS_OK && options.kept != NULL)
        status = finish_kept(work, &writer.encoder);
    if (status == STATUS_RANGE)
        return FAIL_AS(error, status, "%" PRIu64 " items are too many for this error rate",
                       hash_list_count(load->hashes));
    return load_succeeded(status, error);
}

static void release_source(struct build_work *work)
{
    filter_release(work->old);
    spool_release(work->old_kept);
    work->old = NULL;
    work->old_kept = NULL;
}

void build_work_run(struct build_work *work)
{
    struct load *const load = work->load;
    const uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    work->n_source_items = UINT64_MAX;
    const bool has_hashes = read_source(work, work->error);
    release_source(work);
    input_file_close(&load->file);

    work->has_succeeded = has_hashes && solve(work, work->error);
    if (work->has_succeeded)
        work->n_source_items = min_u64(work->n_source_items, filter_describe(work->built).items);
    hash_list_destroy(load->hashes);
    load->hashes = NULL;
    work->cpu_ms = (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / 1000000;
}

void build_work_fini(struct build_work *work)
{
    release_source(work);
    filter_release(work->built);
    spool_release(work->kept);
}
