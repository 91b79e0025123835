#include "server/util/files.h"

#include <errno.h>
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

static enum status read_file(struct source *source, void *data, size_t size)
{
    FILE *const file = CONTAINER_OF(source, struct file_source, source)->file;
    if (fread(data, 1, size, file) == size)
        return STATUS_OK;
    return ferror(file) ? STATUS_IO : STATUS_TRUNCATED;
}

struct file_source file_source_of(FILE *file, uint64_t size)
{
    return (struct file_source){{read_file, size}, file};
}

static enum status write_file(struct sink *sink, const void *data, size_t size)
{
    FILE *const file = CONTAINER_OF(sink, struct file_sink, sink)->file;
    return fwrite(data, 1, size, file) == size ? STATUS_OK : STATUS_IO;
}

struct file_sink file_sink_of(FILE *file)
{
    return (struct file_sink){{write_file}, file};
}
