#include "server/sources/receipt.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/hash.h"
#include "server/util/files.h"

enum { LINE_SIZE = 17 };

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
    const bool written =
        fd >= 0 && dprintf(fd, "%016" PRIx64 "\n", checksum) == LINE_SIZE && fsync(fd) == 0;
    if (fd >= 0)
        close(fd);
    return (written && directory_sync(dir) == STATUS_OK) ||
           FAIL(error, "cannot write %s: %s", path, strerror(errno));
}

enum status receipt_remove(const char *dir, struct bytes key)
{
    char path[PATH_MAX];
    if (unlink(path_of(dir, key, path)) == 0)
        return directory_sync(dir);
    return errno == ENOENT ? STATUS_OK : status_of_errno(errno);
}
