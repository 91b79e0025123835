#include "server/sources/receipt.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/filter_file.h"
#include "server/util/files.h"

enum { LINE_SIZE = 17, PIECE_SIZE = 65536 };

/* A filter file begins with a header and its checksum, and ends with the checksum of the rest. */
enum { HEAD_SIZE = 32, TAIL_SIZE = 8 };

enum status receipt_sum_file(const struct input_file *file, const _Atomic bool *cancel,
                             bool *is_filter, uint64_t *checksum)
{
    const int fd = fileno(file->stream);
    const uint64_t size = (uint64_t)file->as_opened.st_size;
    char piece[PIECE_SIZE];
    const size_t head_size = min_u64(size, HEAD_SIZE);
    enum status status = file_read_at(fd, piece, head_size, 0);
    if (status != STATUS_OK)
        return status;
    *is_filter = filter_file_recognise((struct bytes){piece, head_size});
    *checksum = hash_bytes(size, piece, head_size);
    for (uint64_t at = *is_filter ? size - TAIL_SIZE : head_size; at < size; at += PIECE_SIZE) {
        const size_t piece_size = min_u64(size - at, PIECE_SIZE);
        status = *cancel ? STATUS_CANCELLED : file_read_at(fd, piece, piece_size, at);
        if (status != STATUS_OK)
            return status;
        *checksum = hash_bytes(*checksum, piece, piece_size);
    }
    return STATUS_OK;
}

static const char *path_of(const char *dir, struct bytes key, char path[static PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/preload-%016" PRIx64, dir, hash_bytes(0, key.data, key.size));
    return path;
}

bool receipt_read(const char *dir, struct bytes key, uint64_t *checksum)
{
    char path[PATH_MAX];
    const int fd = open(path_of(dir, key, path), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char line[LINE_SIZE + 1] = {0};
    const enum status status = file_read_at(fd, line, LINE_SIZE, 0);
    close(fd);
    char *end = NULL;
    *checksum = strtoull(line, &end, 16);
    return status == STATUS_OK && end == line + LINE_SIZE - 1;
}

bool receipt_write(const char *dir, struct bytes key, uint64_t checksum, struct error *error)
{
    char path[PATH_MAX];
    const int fd = open(path_of(dir, key, path), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    enum status status =
        fd >= 0 && dprintf(fd, "%016" PRIx64 "\n", checksum) == LINE_SIZE && fsync(fd) == 0
            ? STATUS_OK
            : status_of_errno(errno);
    if (fd >= 0)
        close(fd);
    if (status == STATUS_OK)
        status = directory_sync(dir);
    return status == STATUS_OK || FAIL(error, "cannot write %s: %s", path, status_text(status));
}

enum status receipt_remove(const char *dir, struct bytes key)
{
    char path[PATH_MAX];
    if (unlink(path_of(dir, key, path)) == 0)
        return directory_sync(dir);
    return errno == ENOENT ? STATUS_OK : status_of_errno(errno);
}
