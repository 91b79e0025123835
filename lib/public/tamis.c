/* The public library. A struct tamis_filter is a struct filter under a name that can be kept. */
#include "lib/tamis.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/cuckoo/spec.h"
#include "lib/filter_file.h"
#include "lib/xor/xor.h"

_Static_assert((int)TAMIS_BLOOM == FAMILY_BLOOM && (int)TAMIS_CUCKOO == FAMILY_CUCKOO &&
                   (int)TAMIS_XOR == FAMILY_XOR,
               "a type is a family");

/* The status behind each public one. TAMIS_FULL has none: it is an item's outcome. */
static const enum status causes[] = {
    [TAMIS_OK] = STATUS_OK,
    [TAMIS_NOMEM] = STATUS_NOMEM,
    [TAMIS_RANGE] = STATUS_RANGE,
    [TAMIS_UNSUPPORTED] = STATUS_UNSUPPORTED,
    [TAMIS_UNSOLVABLE] = STATUS_UNSOLVABLE,
    [TAMIS_IO] = STATUS_IO,
    [TAMIS_FOREIGN] = STATUS_FOREIGN,
    [TAMIS_NEWER] = STATUS_NEWER,
    [TAMIS_TRUNCATED] = STATUS_TRUNCATED,
    [TAMIS_CORRUPT] = STATUS_CORRUPT,
};

static enum tamis_status public_status(enum status status)
{
    if (status_is_io(status)) {
        errno = status_errno(status);
        return TAMIS_IO;
    }
    enum tamis_status found = TAMIS_OK;
    while (found < TAMIS_CORRUPT && causes[found] != status)
        found++;
    return found;
}

const char *tamis_status_text(enum tamis_status status)
{
    if (status == TAMIS_FULL)
        return "the filter is full";
    return (size_t)status < COUNT_OF(causes) ? status_text(causes[status]) : "unknown status";
}

const char *tamis_version(void)
{
    return TAMIS_VERSION;
}

/* Gives the caller the filter that a call made, or NULL if the call failed. */
static enum tamis_status hand_over(enum status status, struct filter *filter,
                                   struct tamis_filter **out)
{
    *out = status == STATUS_OK ? (struct tamis_filter *)filter : NULL;
    if (status != STATUS_OK)
        filter_release(filter);
    return public_status(status);
}

void tamis_close(struct tamis_filter *filter)
{
    filter_release((struct filter *)filter);
}

static enum tamis_status open_source(struct source *source, struct tamis_filter **out)
{
    struct filter *filter = NULL;
    const enum status status = filter_file_read(source, NULL, &filter);
    const bool has_trailer = status == STATUS_OK && source->remaining > 0;
    return hand_over(has_trailer ? STATUS_CORRUPT : status, filter, out);
}

enum tamis_status tamis_open_memory(const void *data, size_t size, struct tamis_filter **out)
{
    struct memory_source memory = memory_source_of((struct bytes){data, size});
    return open_source(&memory.source, out);
}

/* Sets errno if the file is not a regular one. */
static bool is_regular(const struct stat *about)
{
    if (!S_ISREG(about->st_mode))
        errno = S_ISDIR(about->st_mode) ? EISDIR : EINVAL;
    return S_ISREG(about->st_mode);
}

enum tamis_status tamis_open(const char *path, struct tamis_filter **out)
{
    *out = NULL;
    FILE *const file = fopen(path, "re");
    if (file == NULL)
        return TAMIS_IO;
    enum tamis_status status = TAMIS_IO;
    struct stat about;
    if (fstat(fileno(file), &about) == 0 && is_regular(&about)) {
        struct file_source stream = file_source_of(file, (uint64_t)about.st_size);
        status = open_source(&stream.source, out);
    }
    const int cause = errno;
    fclose(file);
    errno = cause;
    return status;
}

static enum tamis_status create(enum filter_kind kind, uint64_t capacity, double error_rate,
                                uint32_t expansion, uint64_t seed, struct tamis_filter **out)
{
    struct filter_spec spec = {kind, seed, error_rate, capacity, expansion};
    spec.sizing = filter_best_sizing(&spec);
    if (kind == KIND_CUCKOO) {
        spec.parameters[CUCKOO_BUCKET_SIZE] = CUCKOO_DEFAULT_BUCKET_SIZE;
        spec.parameters[CUCKOO_MAX_ITERATIONS] = CUCKOO_DEFAULT_MAX_ITERATIONS;
    }
    struct filter *filter = NULL;
    const enum status status = filter_create(&spec, NULL, &filter);
    return hand_over(status, filter, out);
}

enum tamis_status tamis_create_bloom(uint64_t capacity, double error_rate, uint32_t expansion,
                                     uint64_t seed, struct tamis_filter **out)
{
    return create(KIND_BLOOM, capacity, error_rate, expansion, seed, out);
}

enum tamis_status tamis_create_cuckoo(uint64_t capacity, double error_rate, uint32_t expansion,
                                      uint64_t seed, struct tamis_filter **out)
{
    return create(KIND_CUCKOO, capacity, error_rate, expansion, seed, out);
}

/* Takes as many of the items as fit one batch, and returns their number. */
static size_t take_batch(const char *const *items, const size_t *sizes, size_t n_items,
                         struct bytes batch[static FILTER_BATCH])
{
    const size_t n = min_u64(n_items, FILTER_BATCH);
    for (size_t i = 0; i < n; i++)
        batch[i] = (struct bytes){items[i], sizes[i]};
    return n;
}

enum tamis_status tamis_build_xor(const char *const *items, const size_t *sizes, size_t n_items,
                                  double error_rate, uint64_t seed, struct tamis_filter **out)
{
    struct hash_list *const list = hash_list_create(NULL);
    enum status status = list != NULL ? STATUS_OK : STATUS_NOMEM;
    for (size_t done = 0; done < n_items && status == STATUS_OK;) {
        struct bytes batch[FILTER_BATCH];
        uint64_t hashes[FILTER_BATCH];
        const size_t n = take_batch(items + done, sizes + done, n_items - done, batch);
        xor_ops.hash->hash(seed, batch, n, hashes);
        status = hash_list_add(list, hashes, n);
        done += n;
    }
    const struct filter_spec spec = {.kind = KIND_XOR, .seed = seed, .error_rate = error_rate};
    struct filter *filter = NULL;
    if (status == STATUS_OK)
        status = xor_build(&spec, list, NULL, NULL, &filter);
    hash_list_destroy(list);
    return hand_over(status, filter, out);
}

bool tamis_check(const struct tamis_filter *filter, const void *item, size_t size)
{
    const struct filter *const inner = (const struct filter *)filter;
    uint64_t hash[HASH_MAX_WORDS];
    uint8_t answer;
    filter_hash(inner, &(struct bytes){item, size}, 1, hash);
    filter_check(inner, hash, 1, &answer);
    return answer == OUTCOME_YES;
}

void tamis_check_many(const struct tamis_filter *filter, const char *const *items,
                      const size_t *sizes, size_t n_items, bool *answers)
{
    const struct filter *const inner = (const struct filter *)filter;
    for (size_t done = 0; done < n_items;) {
        uint64_t hashes[FILTER_BATCH * HASH_MAX_WORDS];
        uint8_t outcomes[FILTER_BATCH];
        struct bytes batch[FILTER_BATCH];
        const size_t n = take_batch(items + done, sizes + done, n_items - done, batch);
        filter_hash_and_prefetch(inner, batch, n, hashes);
        filter_check(inner, hashes, n, outcomes);
        for (size_t i = 0; i < n; i++)
            answers[done++] = outcomes[i] == OUTCOME_YES;
    }
}

static enum tamis_status write_item(struct filter *filter, enum filter_op op, struct bytes item,
                                    bool *answer)
{
    /* An add to a window that nobody turns would be dated in the past, and a server that imported
     * the filter would forget it too soon. */
    if (!filter_supports(filter, op) || filter->ops->turn != NULL)
        return TAMIS_UNSUPPORTED;
    uint64_t hash[HASH_MAX_WORDS];
    uint8_t outcome;
    filter_hash(filter, &item, 1, hash);
    filter_write(filter, op, hash, 1, &outcome, NULL);
    if (outcome == OUTCOME_FULL || outcome == OUTCOME_NOMEM)
        return outcome == OUTCOME_FULL ? TAMIS_FULL : TAMIS_NOMEM;
    if (answer != NULL)
        *answer = outcome == OUTCOME_YES;
    return TAMIS_OK;
}

enum tamis_status tamis_add(struct tamis_filter *filter, const void *item, size_t size, bool *added)
{
    return write_item((struct filter *)filter, OP_ADD, (struct bytes){item, size}, added);
}

enum tamis_status tamis_delete(struct tamis_filter *filter, const void *item, size_t size,
                               bool *found)
{
    return write_item((struct filter *)filter, OP_DELETE, (struct bytes){item, size}, found);
}

void tamis_describe(const struct tamis_filter *filter, struct tamis_info *info, size_t size)
{
    const struct filter *const inner = (const struct filter *)filter;
    const struct filter_info about = filter_describe(inner);
    const struct tamis_info known = {
        .type = (enum tamis_type)inner->ops->family,
        .layers = about.layers,
        .items = about.items,
        .capacity = about.capacity,
        .bytes = about.bytes,
        .seed = about.spec.seed,
        .window_ms = inner->ops->family == FAMILY_BLOOM ? about.as.bloom.window_ms : 0,
        .error_rate = about.spec.error_rate,
        .estimated_error_rate = about.estimated_error_rate,
    };
    memset(info, 0, size);
    memcpy(info, &known, min_u64(size, sizeof known));
}

/* Closes the stream, whatever happens. */
static enum status write_stream(struct filter *filter, FILE *file, bool sync)
{
    struct file_sink stream = file_sink_of(file);
    enum status status = filter_file_write(filter, filter_mark(filter), &stream.sink);
    if (status == STATUS_OK && sync && (fflush(file) != 0 || fsync(fileno(file)) != 0))
        status = status_of_errno(errno);
    if (fclose(file) != 0 && status == STATUS_OK)
        return status_of_errno(errno);
    return status;
}

enum tamis_status tamis_save_memory(struct tamis_filter *filter, void **data, size_t *size)
{
    char *contents = NULL;
    FILE *const file = open_memstream(&contents, size);
    if (file != NULL && write_stream((struct filter *)filter, file, false) != STATUS_OK) {
        free(contents);
        contents = NULL;
    }
    *data = contents;
    return contents != NULL ? TAMIS_OK : TAMIS_NOMEM;
}

/* Makes a name beside `path` that nobody else will pick. */
static bool name_temporary(const char *path, char temporary[static PATH_MAX])
{
    uint64_t tag;
    if (getrandom(&tag, sizeof tag, 0) != sizeof tag)
        return false;
    const bool fits = snprintf(temporary, PATH_MAX, "%s.%016" PRIx64, path, tag) < PATH_MAX;
    if (!fits)
        errno = ENAMETOOLONG;
    return fits;
}

/* If the directory cannot be synced, a crash may undo the rename; the file is whole either way. */
static void sync_directory_of(char *path)
{
    const int fd = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

enum tamis_status tamis_save(struct tamis_filter *filter, const char *path)
{
    struct stat about;
    char temporary[PATH_MAX];
    if ((stat(path, &about) == 0 && !is_regular(&about)) || !name_temporary(path, temporary))
        return TAMIS_IO;
    FILE *const file = fopen(temporary, "wxe");
    if (file == NULL)
        return TAMIS_IO;

    enum status status = write_stream((struct filter *)filter, file, true);
    if (status == STATUS_OK && rename(temporary, path) != 0)
        status = status_of_errno(errno);
    if (status == STATUS_OK)
        sync_directory_of(temporary);
    else
        unlink(temporary);
    return public_status(status);
}
