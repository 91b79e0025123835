#include "server/loads/work.h"

#include <errno.h>
#include <inttypes.h>

#include "server/lists/list.h"
#include "server/loads/kept.h"
#include "server/loads/state.h"
#include "server/util/clock.h"
#include "server/util/log.h"

enum { SMALL_ITEMS = 50000, SMALL_FILE_SIZE = 16384 };

bool build_work_is_small(const struct build_work *work)
{
    const struct load *const load = work->load;
    if (load->is_rebuild) {
        const struct filter_info about = filter_describe(work->old);
        return about.capacity + about.pending_adds + about.pending_deletes <= SMALL_ITEMS;
    }
    return load->file.stream != NULL ? load->file.as_opened.st_size <= SMALL_FILE_SIZE
                                     : hash_list_count(load->hash_list) <= SMALL_ITEMS;
}

static enum status read_items(struct build_work *work, struct list_reader *reader)
{
    for (;;) {
        struct bytes items[FILTER_BATCH];
        size_t n_items = 0;
        enum status status = list_next(reader, items, &n_items);
        if (status != STATUS_OK) {
            problem_set(&work->problem, "%s", list_error(reader));
            return status == STATUS_NOMEM || status == STATUS_IO ? status : STATUS_FOREIGN;
        }
        if (n_items == 0)
            return STATUS_OK;
        status = work->cancel ? STATUS_CANCELLED : load_add(work->load, items, n_items);
        if (status != STATUS_OK)
            return load_explain(status, &work->problem);
    }
}

static enum status read_list(struct build_work *work)
{
    const struct input_file *const file = &work->load->file;
    struct list_options options = *file->list;
    options.name = file->name;
    struct list_reader *const reader = list_create(fileno(file->stream), &options);
    if (reader == NULL)
        return load_explain(STATUS_NOMEM, &work->problem);
    const enum status status = read_items(work, reader);
    const uint64_t n_items = list_counts(reader).items;
    list_destroy(reader);
    if (status != STATUS_OK)
        return status;
    if (!input_file_check_unchanged(file, &work->problem))
        return STATUS_TRUNCATED;
    if (n_items > 0)
        return STATUS_OK;
    problem_set(&work->problem, "%s holds no items; for an empty filter say XF.LOAD key EMPTY",
                printable(bytes_of(file->name)).text);
    return STATUS_RANGE;
}

static enum status read_kept(struct build_work *work)
{
    const enum status status =
        kept_gather(work->old_kept, work->old, work->since, &work->cancel, work->load->hash_list);
    if (status == STATUS_CORRUPT)
        problem_set(&work->problem, "the filter's kept hashes are damaged; its answers are not "
                                    "affected, and the next XF.LOAD replaces them");
    else if (status == STATUS_IO)
        problem_set(&work->problem, "cannot read the filter's kept hashes: %s", strerror(errno));
    else if (status != STATUS_OK)
        load_explain(status, &work->problem);
    return status;
}

static enum status solve(struct build_work *work)
{
    const struct load *const load = work->load;
    struct budget *const budget = &load->builds->keyspace->budget;
    struct xor_build_options options = {.cancel = &work->cancel, .attempts = &work->attempts};
    struct kept_writer writer;
    if (load->spec.keep_hashes) {
        work->kept = spool_create(load->builds->settings->dir, budget);
        if (work->kept == NULL)
            return load_explain(STATUS_NOMEM, &work->problem);
        kept_writer_init(&writer, work->kept);
        options.kept = &writer.sink;
    }
    enum status status = xor_build(&load->spec, load->hash_list, &options, budget, &work->built);
    if (status == STATUS_OK && options.kept != NULL)
        status = kept_writer_finish(&writer, work->built);
    if (status == STATUS_RANGE)
        problem_set(&work->problem, "%" PRIu64 " items are too many for this error rate",
                    hash_list_count(load->hash_list));
    else if (status != STATUS_OK)
        load_explain(status, &work->problem);
    return status;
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
    work->status = STATUS_OK;
    if (load->is_rebuild)
        work->status = read_kept(work);
    else if (load->file.stream != NULL)
        work->status = read_list(work);
    release_source(work);
    input_file_close(&load->file);

    if (work->status == STATUS_OK)
        work->status = solve(work);
    hash_list_destroy(load->hash_list);
    load->hash_list = NULL;
    work->cpu_ms = (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / 1000000;
}

void build_work_fini(struct build_work *work)
{
    release_source(work);
    filter_release(work->built);
    spool_release(work->kept);
}
