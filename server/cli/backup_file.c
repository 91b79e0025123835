#include "server/cli/backup_file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/codec.h"
#include "lib/filter_file.h"
#include "server/cli/messages.h"
#include "server/util/files.h"
#include "server/util/log.h"

bool backup_file_recognise(const char *path)
{
    struct stat about;
    FILE *const stream =
        stat(path, &about) == 0 && S_ISREG(about.st_mode) ? fopen(path, "re") : NULL;
    if (stream == NULL)
        return false;
    struct file_source source = file_source_of(stream, (uint64_t)about.st_size);
    const enum status status = backup_read_heading(&source.source, &(struct backup_heading){0});
    fclose(stream);
    return status != STATUS_FOREIGN;
}

/* Nothing may be restored before the last byte has been verified, so the file is read twice. */
static bool copy_to_temporary_file(struct backup_file *file)
{
    FILE *const input = file->stream;
    enum status status = file_open_temporary(&file->stream);
    char piece[64 * KIB];
    while (status == STATUS_OK && !feof(input) && !ferror(input)) {
        const size_t size = fread(piece, 1, sizeof piece, input);
        status = file_write_all(fileno(file->stream), piece, size);
        file->size += size;
    }
    const bool is_read = !ferror(input) || COMPLAIN("%s: %s", file->name, strerror(errno));
    fclose(input);
    return is_read && (status == STATUS_OK ||
                       COMPLAIN("cannot keep a copy of %s in %s (TMPDIR): %s", file->name,
                                file_temporary_directory(), status_text(status)));
}

static bool open_stream(struct backup_file *file, const char *path)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    file->name = is_stdin ? "standard input" : path;
    if (is_stdin && isatty(STDIN_FILENO))
        return COMPLAIN("a backup is not text: redirect standard input, or name a file");
    file->stream = is_stdin ? stdin : fopen(path, "re");
    struct stat about;
    if (file->stream == NULL || fstat(fileno(file->stream), &about) != 0)
        return COMPLAIN("%s: %s", file->name, strerror(errno));
    if (!S_ISREG(about.st_mode))
        return copy_to_temporary_file(file);
    file->size = (uint64_t)about.st_size;
    return true;
}

/* A source of the file's bytes from `offset` on, which is empty if the seek fails. */
static struct file_source source_at(const struct backup_file *file, uint64_t offset, uint64_t size)
{
    const bool is_there = fseeko(file->stream, (off_t)offset, SEEK_SET) == 0;
    return file_source_of(file->stream, is_there ? size : 0);
}

static enum status identify(const struct backup_file *file, struct saved_filter *saved)
{
    char start[FILTER_FILE_HEADER_SIZE];
    const struct filter_ops *ops = NULL;
    enum status status = file_read_at(fileno(file->stream), start, sizeof start, saved->offset);
    if (status == STATUS_OK)
        status = filter_file_identify((struct bytes){start, sizeof start}, &ops);
    if (status == STATUS_OK)
        saved->header.family = ops->family;
    return status == STATUS_FOREIGN ? STATUS_CORRUPT : status;
}

/* The filters must fill the room between the heading and the index exactly. */
static enum status parse_index(struct backup_file *file, struct bytes index, uint64_t index_offset)
{
    uint64_t offset = BACKUP_HEADING_SIZE;
    for (size_t i = 0; i < file->heading.n_filters; i++) {
        struct backup_entry entry;
        const uint64_t room = index_offset - offset;
        if (backup_read_entry(&index, &entry) != STATUS_OK || entry.filter_size > room ||
            entry.kept_size > room - entry.filter_size)
            return STATUS_CORRUPT;
        file->filters[i] = (struct saved_filter){entry.key,
                                                 entry.expire_at_ms,
                                                 offset,
                                                 {.file_size = entry.filter_size,
                                                  .has_kept = entry.has_kept,
                                                  .kept_size = entry.kept_size}};
        const enum status status = identify(file, &file->filters[i]);
        if (status != STATUS_OK)
            return status;
        offset += entry.filter_size + entry.kept_size;
    }
    return offset == index_offset && index.size == 0 ? STATUS_OK : STATUS_CORRUPT;
}

static enum status read_index(struct backup_file *file)
{
    const int fd = fileno(file->stream);
    const uint64_t end = file->size - BACKUP_FOOTER_SIZE;
    uint64_t offset = 0;
    enum status status = file_read_at(fd, &offset, sizeof offset, end);
    if (status != STATUS_OK)
        return status;
    if (offset < BACKUP_HEADING_SIZE || offset > end || file->heading.n_filters > end - offset)
        return STATUS_CORRUPT;
    const size_t size = end - offset;
    file->index = malloc(size + 1);
    file->filters = calloc(file->heading.n_filters + 1, sizeof *file->filters);
    if (file->index == NULL || file->filters == NULL)
        return STATUS_NOMEM;
    status = file_read_at(fd, file->index, size, offset);
    return status == STATUS_OK ? parse_index(file, (struct bytes){file->index, size}, offset)
                               : status;
}

static enum status verify(struct backup_file *file)
{
    struct file_source source = source_at(file, 0, file->size);
    enum status status = backup_read_heading(&source.source, &file->heading);
    if (status != STATUS_OK)
        return status;
    source = source_at(file, 0, file->size);
    status = checksummed_verify(&source.source, NULL);
    return status == STATUS_OK ? read_index(file) : status;
}

bool backup_file_open(struct backup_file *file, const char *path)
{
    *file = (struct backup_file){0};
    if (!open_stream(file, path))
        return false;
    const enum status status = verify(file);
    if (status == STATUS_FOREIGN)
        return COMPLAIN("%s: not a backup as `tamis backup` writes them, or one that was since "
                        "compressed or converted as text",
                        file->name);
    if (status == STATUS_CORRUPT || status == STATUS_TRUNCATED)
        return COMPLAIN("%s: the backup is damaged or cut short", file->name);
    return status == STATUS_OK || COMPLAIN("%s: %s", file->name, status_text(status));
}

void backup_file_close(struct backup_file *file)
{
    if (file->stream != NULL)
        fclose(file->stream);
    free(file->filters);
    free(file->index);
}

struct filter *backup_file_decode(const struct backup_file *file, const struct saved_filter *saved)
{
    const struct chunk_header header = saved->header;
    struct file_source source = source_at(file, saved->offset, header.file_size);
    struct filter *filter = NULL;
    enum status status = filter_file_read(&source.source, NULL, &filter);
    if (status == STATUS_OK && source.source.remaining > 0)
        status = STATUS_CORRUPT;
    source.source.remaining = header.kept_size;
    if (status == STATUS_OK && header.kept_size > 0)
        status = checksummed_verify(&source.source, NULL);
    if (status == STATUS_OK)
        return filter;
    complain("%s: the filter %s: %s", file->name, printable(saved->key).text, status_text(status));
    filter_release(filter);
    return NULL;
}
