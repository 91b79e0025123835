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
            return STATUS_IO;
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
            return STATUS_IO;
        done += n > 0 ? (size_t)n : 0;
    }
    return STATUS_OK;
}

enum status directory_sync(const char *dir)
{
    const int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const bool synced = fd >= 0 && fsync(fd) == 0;
    file_close_quietly(fd);
    return synced ? STATUS_OK : status_of_errno(errno);
}

void file_close_quietly(int fd)
{
    const int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
}

const char *file_temporary_directory(void)
{
    const char *const variable = getenv("TMPDIR");
    return variable != NULL && variable[0] != '\0' ? variable : "/tmp";
}

FILE *file_open_temporary(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tamis-XXXXXX", file_temporary_directory());
    const int fd = mkostemp(path, O_CLOEXEC);
    FILE *const file = fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w+") : NULL;
    if (file == NULL)
        file_close_quietly(fd);
    return file;
}
