#include "server/sources/contents.h"

#include "lib/filter_file.h"
#include "server/loads/capture.h"
#include "server/util/files.h"
#include "server/util/log.h"

/* A filter file begins with a header and its checksum, and ends with the checksum of the rest. */
enum { HEAD_SIZE = 32, TAIL_SIZE = 8, PIECE_SIZE = 65536 };

static bool was_read(const struct input_file *file, enum status status, struct error *error)
{
    return status == STATUS_OK ||
           FAIL_AS(error, status, "cannot read %s: %s", printable(bytes_of(file->name)).text,
                   status == STATUS_NOMEM ? "not enough memory within 'maxmemory'"
                                          : status_text(status));
}

/* Chains the checksum on through the bytes from `offset` to the file's end. */
static enum status sum_from(const struct input_file *file, uint64_t offset,
                            const _Atomic bool *cancel, uint64_t *checksum)
{
    const uint64_t size = (uint64_t)file->as_opened.st_size;
    for (; offset < size; offset += PIECE_SIZE) {
        char piece[PIECE_SIZE];
        const size_t piece_size = min_u64(size - offset, PIECE_SIZE);
        const enum status status =
            *cancel ? STATUS_CANCELLED
                    : file_read_at(fileno(file->stream), piece, piece_size, offset);
        if (status != STATUS_OK)
            return status;
        *checksum = hash_bytes(*checksum, piece, piece_size);
    }
    return STATUS_OK;
}

bool contents_identify(const struct input_file *file, const _Atomic bool *cancel,
                       struct contents *contents, struct error *error)
{
    const uint64_t size = (uint64_t)file->as_opened.st_size;
    char head[HEAD_SIZE];
    const size_t head_size = min_u64(size, HEAD_SIZE);
    enum status status = file_read_at(fileno(file->stream), head, head_size, 0);
    if (status == STATUS_OK) {
        contents->is_filter = filter_file_recognise((struct bytes){head, head_size});
        contents->checksum = hash_bytes(size, head, head_size);
        status = sum_from(file, contents->is_filter ? size - TAIL_SIZE : head_size, cancel,
                          &contents->checksum);
    }
    return was_read(file, status, error);
}

bool contents_read_filter(const struct input_file *file, struct keyspace *keyspace,
                          struct filter **out, struct error *error)
{
    struct file_source source = file_source_of(file->stream, (uint64_t)file->as_opened.st_size);
    struct filter *filter = NULL;
    if (was_read(file, capture_read(keyspace, &source.source, &filter), error) &&
        input_file_check_unchanged(file, error)) {
        *out = filter;
        return true;
    }
    filter_release(filter);
    return false;
}
