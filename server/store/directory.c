#include "server/store/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/util/files.h"
#include "server/util/numbers.h"
#include "server/util/spool.h"

#define TRANSFER_SIZE (64 * KIB)
#define PACE_SIZE (2 * MIB)

enum { MAX_NAME_SIZE = 40 };

static const char *const prefixes[] = {
    [FILE_MANIFEST] = "manifest", [FILE_SNAPSHOT] = "snapshot-",
    [FILE_JOURNAL] = "journal-",  [FILE_FILTER] = "filter-",
    [FILE_HASHES] = "hashes-",    [FILE_TEMPORARY] = SPOOL_FILE_PREFIX,
};

static void format_name(struct file_name name, char text[static MAX_NAME_SIZE])
{
    const char *const prefix = prefixes[name.kind];
    if (name.kind == FILE_MANIFEST)
        snprintf(text, MAX_NAME_SIZE, "%s", prefix);
    else if (name.kind == FILE_TEMPORARY)
        snprintf(text, MAX_NAME_SIZE, "%s%016" PRIx64, prefix, name.number);
    else
        snprintf(text, MAX_NAME_SIZE, "%s%08" PRIu64, prefix, name.number);
}

/* Only the exact spelling counts, since a file that is taken for the store's may be removed. */
static bool parse_name(const char *text, struct file_name *name)
{
    for (enum file_kind kind = 0; kind < COUNT_OF(prefixes); kind++) {
        const size_t size = strlen(prefixes[kind]);
        if (strncmp(text, prefixes[kind], size) == 0) {
            const int base = kind == FILE_TEMPORARY ? 16 : 10;
            *name = (struct file_name){kind, strtoull(text + size, NULL, base)};
            char exact[MAX_NAME_SIZE];
            format_name(*name, exact);
            return strcmp(text, exact) == 0;
        }
    }
    return false;
}

struct file_path directory_path(const char *dir, struct file_name name)
{
    char text[MAX_NAME_SIZE];
    format_name(name, text);
    struct file_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", dir, text);
    return path;
}

/* As mkdir -p, and each new directory's name is synced in its parent. */
static enum status make_directories(const char *dir)
{
    struct file_path path;
    for (size_t size = 1; size <= strlen(dir); size++) {
        if (dir[size] != '/' && dir[size] != '\0')
            continue;
        snprintf(path.text, sizeof path.text, "%.*s", (int)size, dir);
        if (mkdir(path.text, 0750) == 0) {
            snprintf(path.text, sizeof path.text, "%.*s/..", (int)size, dir);
            const enum status status = directory_sync(path.text);
            if (status != STATUS_OK)
                return status;
        } else if (errno != EEXIST) {
            return status_of_errno(errno);
        }
    }
    return STATUS_OK;
}

bool directory_lock(const char *dir, int *fd, struct error *error)
{
    struct file_path path;
    if (strlen(dir) + MAX_NAME_SIZE >= sizeof path.text)
        return FAIL(error, "the name of the data directory is too long");
    snprintf(path.text, sizeof path.text, "%s/lock", dir);
    const enum status made = make_directories(dir);
    *fd = made == STATUS_OK ? open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (*fd < 0)
        return FAIL(error,
                    "cannot use the data directory %s: %s. Set 'dir' to one that can be written, "
                    "or to \"\" to keep filters in memory only",
                    dir, status_text(made == STATUS_OK ? status_of_errno(errno) : made));
    if (flock(*fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        error_set(error, STATUS_DECLINED, "the data directory %s is in use by another Tamis", dir);
    else
        error_set(error, STATUS_DECLINED, "cannot lock the data directory %s: %s", dir,
                  strerror(errno));
    close(*fd);
    *fd = -1;
    return false;
}

enum status directory_list(const char *dir, directory_visitor *visit, void *context)
{
    /* ThreadSanitizer does not see opendir open its descriptor, nor libuv close its sockets, and
     * would confuse the two. */
    const int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return status_of_errno(errno);
    DIR *const listing = fdopendir(fd);
    if (listing == NULL) {
        file_close(fd);
        return status_of_errno(errno);
    }
    errno = 0;
    for (const struct dirent *file; (file = readdir(listing)) != NULL; errno = 0) {
        struct file_name name;
        if (parse_name(file->d_name, &name))
            visit(context, dir, name);
    }
    const int cause = errno;
    closedir(listing);
    return cause == 0 ? STATUS_OK : status_of_errno(cause);
}

void directory_remove(const char *dir, struct file_name name)
{
    unlink(directory_path(dir, name).text);
}

/* Sends one piece to the disk and waits for the one before it. A failed write is reported once, so
 * a failure here must be returned: the final sync would not see it. */
static bool write_back(int fd, uint64_t piece)
{
    const off_t start = (off_t)(piece * PACE_SIZE);
    const unsigned whole =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    return (sync_file_range(fd, start, PACE_SIZE, SYNC_FILE_RANGE_WRITE) == 0 &&
            (piece == 0 || sync_file_range(fd, start - (off_t)PACE_SIZE, PACE_SIZE, whole) == 0)) ||
           errno == ENOSYS;
}

enum status directory_sync_file(const char *path, uint64_t size)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool synced = fd >= 0;
    for (uint64_t piece = 0; synced && piece < size / PACE_SIZE; piece++)
        synced = write_back(fd, piece);
    const enum status status = synced && fsync(fd) == 0 ? STATUS_OK : status_of_errno(errno);
    file_close(fd);
    return status;
}

static enum status draft_write_through(struct draft *draft, const void *data, size_t size)
{
    enum status status = file_write_all(draft->fd, data, size);
    uint64_t piece = draft->size / PACE_SIZE;
    for (draft->size += size; status == STATUS_OK && piece < draft->size / PACE_SIZE; piece++)
        status = write_back(draft->fd, piece) ? STATUS_OK : status_of_errno(errno);
    return status;
}

static enum status draft_flush(struct draft *draft)
{
    const size_t size = draft->pending.size;
    draft->pending.size = 0;
    return draft_write_through(draft, draft->pending.data, size);
}

static enum status draft_write(struct sink *sink, const void *data, size_t size)
{
    struct draft *const draft = CONTAINER_OF(sink, struct draft, sink);
    if (cancel_is_set(draft->cancel))
        return STATUS_CANCELLED;
    if (size >= TRANSFER_SIZE) {
        const enum status status = draft_flush(draft);
        return status == STATUS_OK ? draft_write_through(draft, data, size) : status;
    }
    buffer_append(&draft->pending, data, size);
    if (draft->pending.failed)
        return STATUS_NOMEM;
    return draft->pending.size >= TRANSFER_SIZE ? draft_flush(draft) : STATUS_OK;
}

enum status draft_open(struct draft *draft, const char *dir)
{
    *draft = (struct draft){{draft_write}, dir, {FILE_TEMPORARY, random_u64()}};
    draft->fd =
        open(directory_path(dir, draft->name).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return draft->fd >= 0 ? STATUS_OK : status_of_errno(errno);
}

enum status draft_close(struct draft *draft, enum status status, struct file_name name)
{
    if (status == STATUS_OK)
        status = draft_flush(draft);
    if (status == STATUS_OK &&
        (fsync(draft->fd) != 0 || rename(directory_path(draft->dir, draft->name).text,
                                         directory_path(draft->dir, name).text) != 0))
        status = status_of_errno(errno);
    file_close(draft->fd);
    buffer_fini(&draft->pending);
    if (status == STATUS_OK)
        return directory_sync(draft->dir);
    directory_remove(draft->dir, draft->name);
    return status;
}

static enum status read_onward(struct stored_file *file, void *data, size_t size)
{
    file->offset += size;
    return file_read_at(file->fd, data, size, file->offset - size);
}

/* Most reads are of a few bytes, for which stdio would make a restore a tenth slower. */
static enum status read_stored_file(struct source *source, void *data, size_t size)
{
    struct stored_file *const file = CONTAINER_OF(source, struct stored_file, source);
    const size_t n_taken = min_u64(size, file->n_buffered - file->n_used);
    memcpy(data, file->buffer + file->n_used, n_taken);
    file->n_used += n_taken;
    if (n_taken == size)
        return STATUS_OK;
    if (size - n_taken >= sizeof file->buffer)
        return read_onward(file, (char *)data + n_taken, size - n_taken);

    file->n_buffered = min_u64(file->size - file->offset, sizeof file->buffer);
    file->n_used = size - n_taken;
    const enum status status = read_onward(file, file->buffer, file->n_buffered);
    memcpy((char *)data + n_taken, file->buffer, file->n_used);
    return status;
}

enum status stored_file_open(struct stored_file *file, const char *dir, struct file_name name)
{
    const int fd = open(directory_path(dir, name).text, O_RDONLY | O_CLOEXEC);
    *file = (struct stored_file){{read_stored_file}, fd};
    struct stat attributes;
    if (fd < 0 || fstat(fd, &attributes) != 0)
        return status_of_errno(errno);
    file->size = file->source.remaining = (uint64_t)attributes.st_size;
    return STATUS_OK;
}

void stored_file_close(struct stored_file *file)
{
    file_close(file->fd);
}

void store_encode_header(struct encoder *encoder, const char magic[static STORE_MAGIC_SIZE],
                         uint64_t version)
{
    encode_bytes(encoder, magic, STORE_MAGIC_SIZE);
    encode_u64(encoder, version);
    encode_checksum(encoder);
}

void store_decode_header(struct decoder *decoder, const char magic[static STORE_MAGIC_SIZE])
{
    char start[STORE_MAGIC_SIZE] = {0};
    decode_bytes(decoder, start, sizeof start);
    if (memcmp(start, magic, sizeof start) != 0)
        decoder_fail(decoder, STATUS_FOREIGN);
    const uint64_t version = decode_u64(decoder);
    decode_checksum(decoder);
    if (decoder_require(decoder, version > 0) && version > NEWEST_STORE_VERSION)
        decoder_fail(decoder, STATUS_NEWER);
}
