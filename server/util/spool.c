#include "server/util/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/util/files.h"
#include "server/util/numbers.h"

/* The most that stays in memory when there is a directory; also the size of writes to the file. */
#define MEMORY_SIZE (64 * KIB)

static enum status write_to_spool(struct sink *sink, const void *data, size_t size)
{
    return spool_write(CONTAINER_OF(sink, struct spool, sink), data, size);
}

struct spool *spool_create(const char *dir, struct budget *budget)
{
    struct spool *const spool = malloc(sizeof *spool);
    if (spool != NULL)
        *spool = (struct spool){.sink = {write_to_spool},
                                .memory = {.budget = budget},
                                .dir = dir,
                                .fd = -1,
                                .references = 1};
    return spool;
}

static bool choose_path(struct spool *spool)
{
    if (asprintf(&spool->path, "%s/" SPOOL_FILE_PREFIX "%016" PRIx64, spool->dir, random_u64()) < 0)
        spool->path = NULL;
    return spool->path != NULL;
}

enum status spool_adopt(const char *dir, const char *path, struct spool **out)
{
    struct spool *const spool = spool_create(dir, NULL);
    struct stat file;
    enum status status = STATUS_NOMEM;
    if (spool != NULL && choose_path(spool))
        status = stat(path, &file) == 0 && link(path, spool->path) == 0 ? STATUS_OK
                                                                        : status_of_errno(errno);
    if (status != STATUS_OK) {
        spool_release(spool);
        return status;
    }
    spool->size = (uint64_t)file.st_size;
    *out = spool;
    return STATUS_OK;
}

struct spool *spool_retain(struct spool *spool)
{
    spool->references++;
    return spool;
}

void spool_release(struct spool *spool)
{
    if (spool == NULL || --spool->references > 0)
        return;
    if (spool->fd >= 0)
        close(spool->fd);
    if (spool->path != NULL)
        unlink(spool->path);
    free(spool->path);
    buffer_fini(&spool->memory);
    free(spool);
}

static enum status spill(struct spool *spool)
{
    if (spool->path == NULL) {
        if (!choose_path(spool))
            return STATUS_NOMEM;
        spool->fd = open(spool->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (spool->fd < 0)
            return status_of_errno(errno);
    }
    const size_t size = spool->memory.size;
    spool->memory.size = 0;
    return file_write_all(spool->fd, spool->memory.data, size);
}

struct spool *spool_create_for(const char *dir, struct budget *budget, uint64_t size)
{
    struct spool *const spool = spool_create(dir, budget);
    if (spool == NULL || dir[0] != '\0' || buffer_reserve(&spool->memory, size))
        return spool;
    spool_release(spool);
    return NULL;
}

enum status spool_write(struct spool *spool, const void *data, size_t size)
{
    spool->size += size;
    if (spool->dir[0] != '\0' && spool->memory.size + size > MEMORY_SIZE) {
        const enum status status = spill(spool);
        if (status != STATUS_OK)
            return status;
        if (size >= MEMORY_SIZE)
            return file_write_all(spool->fd, data, size);
    }
    buffer_append(&spool->memory, data, size);
    return spool->memory.failed ? STATUS_NOMEM : STATUS_OK;
}

enum status spool_finish(struct spool *spool)
{
    if (spool->path == NULL)
        return STATUS_OK;
    const enum status status = spill(spool);
    if (status != STATUS_OK)
        return status;
    buffer_fini(&spool->memory);
    const int fd = spool->fd;
    spool->fd = -1;
    return close(fd) == 0 ? STATUS_OK : status_of_errno(errno);
}

static enum status read_spool(struct source *source, void *data, size_t size)
{
    struct spool_reader *const reader = CONTAINER_OF(source, struct spool_reader, source);
    const uint64_t offset = reader->offset;
    reader->offset += size;
    if (reader->spool->path == NULL) {
        memcpy(data, reader->spool->memory.data + offset, size);
        return STATUS_OK;
    }
    if (reader->fd < 0)
        reader->fd = open(reader->spool->path, O_RDONLY | O_CLOEXEC);
    return reader->fd < 0 ? status_of_errno(errno) : file_read_at(reader->fd, data, size, offset);
}

struct spool_reader spool_reader_open(const struct spool *spool, uint64_t offset)
{
    return (struct spool_reader){{read_spool, spool->size - offset}, spool, offset, -1};
}

void spool_reader_close(struct spool_reader *reader)
{
    if (reader->fd >= 0)
        close(reader->fd);
}
