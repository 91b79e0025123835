/* Makes the journal that recovery has read durable.
 *
 * A process that was killed leaves writes that the kernel has and the disk may not. Syncing them is
 * not enough: when a sync fails, Linux marks the pages clean and goes on serving them from its
 * cache, and every later sync skips them and succeeds. So whatever lies beyond the last sync
 * that is known to have succeeded is written again. That is a few kilobytes under `appendfsync
 * always`, and a second's writes under `everysec`. */
#include "server/store/state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/store/directory.h"
#include "server/util/files.h"

/* A source that writes each piece back to where it was read from. The kernel may drop a clean page
 * at any moment, so only bytes that are verified on their way through are known to be right. */
struct rewriter {
    struct source source;
    int fd; /* Its position is `offset`. */
    uint64_t offset;
};

static enum status read_and_write_back(struct source *source, void *data, size_t size)
{
    struct rewriter *const rewriter = CONTAINER_OF(source, struct rewriter, source);
    const enum status status = file_read_at(rewriter->fd, data, size, rewriter->offset);
    rewriter->offset += size;
    return status == STATUS_OK ? file_write_all(rewriter->fd, data, size) : status;
}

static enum status rewrite_file(int fd, struct journal_place start, struct journal_place end)
{
    struct stat file;
    if (fstat(fd, &file) != 0 || lseek(fd, (off_t)start.offset, SEEK_SET) < 0)
        return status_of_errno(errno);
    const bool is_last = start.file == end.file;
    const uint64_t size = is_last ? end.offset : (uint64_t)file.st_size;
    struct rewriter rewriter = {{read_and_write_back, size - start.offset}, fd, start.offset};
    struct frames_summary summary;
    const enum status status = frames_read(&rewriter.source, start, NULL, &summary);
    if (status_is_io(status) || status == STATUS_NOMEM)
        return status;
    if (status != STATUS_OK || (is_last ? summary.committed_size != end.offset : !summary.is_ended))
        return status_of_errno(EIO);
    return fdatasync(fd) == 0 ? STATUS_OK : status_of_errno(errno);
}

enum status rewrite_journal(const char *dir, struct journal_place start, struct journal_place end)
{
    enum status status = STATUS_OK;
    while (status == STATUS_OK && journal_place_precedes(start, end)) {
        const struct file_name name = {FILE_JOURNAL, start.file};
        const int fd = open(directory_path(dir, name).text, O_RDWR | O_CLOEXEC);
        status = fd >= 0 ? rewrite_file(fd, start, end) : status_of_errno(errno);
        file_close(fd);
        start = (struct journal_place){start.file + 1, STORE_HEADER_SIZE};
    }
    return status;
}
