#include "server/util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum status file_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t n = write(fd, (const char *)data + done, size - done);
        if (n < 0 && errno != EINTR)
            return status_of_errno(errno);
        done += n > 0 ? (size_t)n : 0;
    }
    return STATUS_OK;
}

enum status file_read_at(int fd, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        const ssize_t n = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (n == 0)
            return STATUS_TRUNCATED;
        if (n < 0 && errno != EINTR)
            return status_of_errno(errno);
        done += n > 0 ? (size_t)n : 0;
    }
    return STATUS_OK;
}

enum status directory_sync(const char *dir)
{
    const int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const enum status status = fd >= 0 && fsync(fd) == 0 ? STATUS_OK : status_of_errno(errno);
    file_close(fd);
    return status;
}

void file_close(int fd)
{
    if (fd >= 0)
        close(fd);
}

const char *file_temporary_directory(void)
{
    const char *const variable = getenv("TMPDIR");
    return variable != NULL && variable[0] != '\0' ? variable : "/tmp";
}

enum status file_open_temporary(FILE **out)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tamis-XXXXXX", file_temporary_directory());
    const int fd = mkostemp(path, O_CLOEXEC);
    *out = fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w+") : NULL;
    if (*out != NULL)
        return STATUS_OK;
    const enum status status = status_of_errno(errno);
    file_close(fd);
    return status;
}
