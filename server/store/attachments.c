/* A locator is a zero byte and the contents, or a one and a struct reference. An attachment is the
 * size of its filter's locator, that locator, and the locator of the kept hashes if there are any.
 */
#include "server/store/attachments.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/codec.h"
#include "lib/filter_file.h"
#include "server/util/files.h"
#include "server/util/spool.h"

/* Kept hashes are seven times their filter's size, so a start verifies only this much of them. */
#define VERIFIED_AT_START (64 * MIB)

/* In a spool's `stored_as`: the last attempt to store it failed. */
#define STORING_FAILED UINT64_MAX

enum { LOCATOR_INLINE = 0, LOCATOR_FILE = 1 };

struct reference {
    uint64_t number;
    uint64_t size;
};

struct side_file {
    struct reference reference;
    enum file_kind kind;
    unsigned n_pins;
    uint64_t named_by; /* The newest snapshot or journal file that names it, or 0. */
    bool is_in_snapshot;
};

struct attachments {
    const char *dir;
    pthread_mutex_t mutex; /* Guards the rest, and the `stored_as` of every spool. */
    struct buffer files;   /* Of struct side_file, in order of number. */
    uint64_t last_number;
};

static struct side_file *files_of(const struct attachments *attachments, size_t *n_files)
{
    *n_files = attachments->files.size / sizeof(struct side_file);
    return (struct side_file *)(void *)attachments->files.data;
}

static struct file_name name_of(const struct side_file *file)
{
    return (struct file_name){file->kind, file->reference.number};
}

static int compare_files(const void *a, const void *b)
{
    const uint64_t first = ((const struct side_file *)a)->reference.number;
    const uint64_t second = ((const struct side_file *)b)->reference.number;
    return (first > second) - (first < second);
}

static struct side_file *find(const struct attachments *attachments, uint64_t number)
{
    size_t n_files = 0;
    struct side_file *const files = files_of(attachments, &n_files);
    const struct side_file wanted = {.reference.number = number};
    return n_files > 0 ? bsearch(&wanted, files, n_files, sizeof wanted, compare_files) : NULL;
}

static void add_existing_file(void *context, const char *dir, struct file_name name)
{
    (void)dir;
    struct attachments *const attachments = context;
    if (name.kind == FILE_FILTER || name.kind == FILE_HASHES) {
        const struct side_file file = {.reference.number = name.number, .kind = name.kind};
        buffer_append(&attachments->files, &file, sizeof file);
        attachments->last_number = max_u64(attachments->last_number, name.number);
    }
}

enum status attachments_create(const char *dir, struct attachments **out)
{
    struct attachments *const attachments = malloc(sizeof *attachments);
    if (attachments == NULL)
        return STATUS_NOMEM;
    *attachments = (struct attachments){.dir = dir, .mutex = PTHREAD_MUTEX_INITIALIZER};
    enum status status = directory_list(dir, add_existing_file, attachments);
    if (attachments->files.failed)
        status = STATUS_NOMEM;
    if (status != STATUS_OK) {
        attachments_destroy(attachments);
        return status;
    }
    size_t n_files = 0;
    struct side_file *const files = files_of(attachments, &n_files);
    if (n_files > 0)
        qsort(files, n_files, sizeof *files, compare_files);
    *out = attachments;
    return STATUS_OK;
}

void attachments_destroy(struct attachments *attachments)
{
    if (attachments != NULL)
        buffer_fini(&attachments->files);
    free(attachments);
}

/* Adding and removing side files */

static bool parse_reference(struct bytes locator, struct reference *reference)
{
    if (locator.size != 1 + sizeof *reference || locator.data[0] != LOCATOR_FILE)
        return false;
    memcpy(reference, locator.data + 1, sizeof *reference);
    return true;
}

static void note_use(struct side_file *file, uint64_t number, bool by_snapshot)
{
    file->named_by = max_u64(file->named_by, number);
    file->is_in_snapshot |= by_snapshot && number > 0;
}

static void forget(struct attachments *attachments, struct side_file *file)
{
    attachments->files.size -= sizeof *file;
    memmove(file, file + 1,
            (size_t)(attachments->files.data + attachments->files.size - (char *)file));
}

/* Removing a large file takes long, so the mutex is released first. */
static void unpin(struct attachments *attachments, uint64_t file_number, uint64_t named_by,
                  bool by_snapshot)
{
    pthread_mutex_lock(&attachments->mutex);
    struct side_file *const file = find(attachments, file_number);
    const struct file_name name = name_of(file);
    note_use(file, named_by, by_snapshot);
    const bool is_unused = --file->n_pins == 0 && file->named_by == 0;
    if (is_unused)
        forget(attachments, file);
    pthread_mutex_unlock(&attachments->mutex);
    if (is_unused)
        directory_remove(attachments->dir, name);
}

static void unpin_locator(struct attachments *attachments, struct bytes locator, uint64_t named_by,
                          bool by_snapshot)
{
    struct reference reference;
    if (parse_reference(locator, &reference))
        unpin(attachments, reference.number, named_by, by_snapshot);
}

/* Pins the side file that has the spool's bytes, or else the number for a new one. */
static bool pin(struct attachments *attachments, const struct spool *spool,
                struct side_file *pinned, bool *is_new)
{
    pthread_mutex_lock(&attachments->mutex);
    struct side_file *const known = find(attachments, spool->stored_as);
    *is_new = known == NULL;
    if (known != NULL) {
        known->n_pins++;
        *pinned = *known;
    } else {
        pinned->reference = (struct reference){++attachments->last_number, spool->size};
        pinned->n_pins = 1;
        buffer_append(&attachments->files, pinned, sizeof *pinned);
    }
    const bool failed = attachments->files.failed;
    attachments->files.failed = false;
    pthread_mutex_unlock(&attachments->mutex);
    return !failed;
}

static enum status link_spool(const char *dir, const struct spool *spool, struct file_name name)
{
    const enum status status = directory_sync_file(spool->path, spool->size);
    if (status != STATUS_OK)
        return status;
    return link(spool->path, directory_path(dir, name).text) == 0 ? directory_sync(dir)
                                                                  : status_of_errno(errno);
}

static enum status copy_hashes(const char *dir, const struct spool *spool, struct file_name name)
{
    struct spool_reader reader = spool_reader_open(spool, 0);
    struct draft draft;
    enum status status = draft_open(&draft, dir);
    if (status == STATUS_OK)
        status = checksummed_verify(&reader.source, &draft.sink);
    status = draft_close(&draft, status, name);
    spool_reader_close(&reader);
    return status;
}

/* Only kept hashes are offered again after a failure, by the next snapshot. A second sync of their
 * file would succeed without writing what the first one lost, so they go to a new file. */
static enum status store_spool(struct attachments *attachments, struct spool *spool,
                               struct file_name name)
{
    pthread_mutex_lock(&attachments->mutex);
    const bool has_failed = spool->stored_as == STORING_FAILED;
    pthread_mutex_unlock(&attachments->mutex);
    const enum status status =
        (has_failed ? copy_hashes : link_spool)(attachments->dir, spool, name);
    pthread_mutex_lock(&attachments->mutex);
    spool->stored_as = status == STATUS_OK ? name.number : STORING_FAILED;
    pthread_mutex_unlock(&attachments->mutex);
    return status;
}

/* If it succeeds, the locator's side file is pinned. */
static enum status append_locator(struct attachments *attachments, struct spool *spool,
                                  enum file_kind kind, struct buffer *out)
{
    const bool is_inline = spool->path == NULL;
    if (!buffer_reserve(out, 1 + (is_inline ? spool->size : sizeof(struct reference))))
        return STATUS_NOMEM;
    buffer_append(out, &(char){is_inline ? LOCATOR_INLINE : LOCATOR_FILE}, 1);
    if (is_inline) {
        buffer_append(out, spool->memory.data, spool->size);
        return STATUS_OK;
    }

    struct side_file file = {.kind = kind};
    bool is_new = false;
    if (!pin(attachments, spool, &file, &is_new))
        return STATUS_NOMEM;
    const enum status status = is_new ? store_spool(attachments, spool, name_of(&file)) : STATUS_OK;
    if (status == STATUS_OK)
        buffer_append(out, &file.reference, sizeof file.reference);
    else
        unpin(attachments, file.reference.number, 0, false);
    return status;
}

static enum status append_filter(struct attachments *attachments, struct filter *filter,
                                 struct buffer *out)
{
    struct spool *const spool = spool_create(attachments->dir, NULL);
    enum status status = STATUS_NOMEM;
    if (spool != NULL)
        status = filter_file_write(filter, filter_mark(filter), &spool->sink);
    if (status == STATUS_OK)
        status = spool_finish(spool);
    if (status == STATUS_OK)
        status = append_locator(attachments, spool, FILE_FILTER, out);
    spool_release(spool);
    return status;
}

static bool split_attachment(struct bytes attachment, struct bytes *filter, struct bytes *kept)
{
    uint32_t size = 0;
    if (attachment.size < sizeof size)
        return false;
    memcpy(&size, attachment.data, sizeof size);
    if (size > attachment.size - sizeof size)
        return false;
    *filter = (struct bytes){attachment.data + sizeof size, size};
    *kept = (struct bytes){filter->data + size, attachment.size - sizeof size - size};
    return true;
}

enum status attachments_pack(struct attachments *attachments, const struct change *change,
                             struct buffer *attachment)
{
    uint32_t size = 0;
    buffer_append(attachment, &size, sizeof size);
    enum status status = append_filter(attachments, change->filter, attachment);
    if (status != STATUS_OK)
        return status;
    size = (uint32_t)(attachment->size - sizeof size);
    memcpy(attachment->data, &size, sizeof size);

    if (change->kept != NULL)
        status = append_locator(attachments, change->kept, FILE_HASHES, attachment);
    if (status == STATUS_OK && attachment->size > ATTACHMENT_MAX_SIZE)
        status = STATUS_RANGE; /* Only a spool without a directory can be so large. */
    if (status != STATUS_OK)
        attachments_settle(attachments, buffer_bytes(attachment), 0);
    return status;
}

void attachments_settle(struct attachments *attachments, struct bytes attachment,
                        uint64_t journal_number)
{
    struct bytes filter, kept;
    if (split_attachment(attachment, &filter, &kept)) {
        unpin_locator(attachments, filter, journal_number, false);
        unpin_locator(attachments, kept, journal_number, false);
    }
}

/* Forgets one file that is no longer needed, if there is any, and gives its name. */
static bool take_outdated(struct attachments *attachments, uint64_t number, struct file_name *name)
{
    pthread_mutex_lock(&attachments->mutex);
    size_t n = 0;
    struct side_file *const files = files_of(attachments, &n);
    while (n > 0 && (files[n - 1].n_pins > 0 || files[n - 1].named_by >= number))
        n--;
    if (n > 0) {
        *name = name_of(&files[n - 1]);
        forget(attachments, &files[n - 1]);
    }
    pthread_mutex_unlock(&attachments->mutex);
    return n > 0;
}

void attachments_sweep(struct attachments *attachments, uint64_t number)
{
    for (struct file_name name; take_outdated(attachments, number, &name);)
        directory_remove(attachments->dir, name);
}

uint64_t attachments_bytes_since(struct attachments *attachments, uint64_t number)
{
    uint64_t bytes = 0;
    pthread_mutex_lock(&attachments->mutex);
    size_t n_files = 0;
    const struct side_file *const files = files_of(attachments, &n_files);
    for (size_t i = 0; i < n_files; i++) {
        if (files[i].named_by >= number && !files[i].is_in_snapshot)
            bytes += files[i].reference.size;
    }
    pthread_mutex_unlock(&attachments->mutex);
    return bytes;
}

/* The codec */

static enum status write_kept(struct kept_codec *kept, struct spool *spool, struct buffer *locator)
{
    const struct attachment_codec *const codec = CONTAINER_OF(kept, struct attachment_codec, kept);
    const enum status status = append_locator(codec->attachments, spool, FILE_HASHES, locator);
    if (status == STATUS_OK)
        unpin_locator(codec->attachments, buffer_bytes(locator), codec->number, true);
    return status;
}

static bool parse_inline(struct bytes locator, struct bytes *contents)
{
    if (locator.size == 0 || locator.data[0] != LOCATOR_INLINE)
        return false;
    *contents = (struct bytes){locator.data + 1, locator.size - 1};
    return true;
}

/* Close the file whatever happened. */
static enum status open_side_file(struct attachment_codec *codec, enum file_kind kind,
                                  struct reference reference, bool by_snapshot,
                                  struct stored_file *file)
{
    struct attachments *const attachments = codec->attachments;
    pthread_mutex_lock(&attachments->mutex);
    struct side_file *const known = find(attachments, reference.number);
    if (known != NULL) {
        known->reference = reference;
        note_use(known, codec->number, by_snapshot);
    }
    pthread_mutex_unlock(&attachments->mutex);

    codec->failed_file = (struct file_name){kind, reference.number};
    const enum status status = stored_file_open(file, attachments->dir, codec->failed_file);
    return status == STATUS_OK && file->size != reference.size ? STATUS_CORRUPT : status;
}

static enum status read_hashes_file(struct attachment_codec *codec, struct reference reference,
                                    bool by_snapshot, struct spool **out)
{
    struct stored_file file;
    enum status status = open_side_file(codec, FILE_HASHES, reference, by_snapshot, &file);
    if (status == STATUS_OK && (codec->handling != ATTACHMENTS_SERVE ||
                                codec->verified_bytes + reference.size <= VERIFIED_AT_START)) {
        codec->verified_bytes += reference.size;
        status = checksummed_verify(&file.source, NULL);
    }
    stored_file_close(&file);

    const bool is_lost = status == STATUS_CORRUPT || status_errno(status) == ENOENT;
    if (is_lost && codec->handling == ATTACHMENTS_SALVAGE) {
        codec->n_dropped++;
        return STATUS_OK;
    }
    if (status != STATUS_OK || codec->handling == ATTACHMENTS_INSPECT)
        return status;
    const char *const dir = codec->attachments->dir;
    status = spool_adopt(dir, directory_path(dir, codec->failed_file).text, out);
    if (status == STATUS_OK)
        (*out)->stored_as = reference.number;
    return status;
}

static enum status read_hashes(struct attachment_codec *codec, struct bytes locator,
                               bool by_snapshot, struct spool **out)
{
    struct reference reference;
    if (parse_reference(locator, &reference)) {
        const enum status status = read_hashes_file(codec, reference, by_snapshot, out);
        if (status == STATUS_OK)
            codec->failed_file.number = 0;
        return status;
    }
    struct bytes contents;
    if (!parse_inline(locator, &contents))
        return STATUS_CORRUPT;
    *out = spool_create("", codec->budget);
    return *out != NULL ? spool_write(*out, contents.data, contents.size) : STATUS_NOMEM;
}

static enum status read_kept(struct kept_codec *kept, struct bytes locator, struct spool **out)
{
    return read_hashes(CONTAINER_OF(kept, struct attachment_codec, kept), locator, true, out);
}

struct attachment_codec attachment_codec_of(struct attachments *attachments, struct budget *budget,
                                            enum attachment_handling handling)
{
    return (struct attachment_codec){{write_kept, read_kept}, attachments, budget, handling};
}

static enum status read_filter(struct attachment_codec *codec, struct bytes locator,
                               struct filter **out)
{
    struct bytes contents;
    if (parse_inline(locator, &contents)) {
        struct memory_source memory = memory_source_of(contents);
        return filter_file_read(&memory.source, codec->budget, out);
    }
    struct reference reference;
    if (!parse_reference(locator, &reference))
        return STATUS_CORRUPT;
    struct stored_file file;
    enum status status = open_side_file(codec, FILE_FILTER, reference, false, &file);
    if (status == STATUS_OK)
        status = filter_file_read(&file.source, codec->budget, out);
    stored_file_close(&file);
    if (status == STATUS_OK)
        codec->failed_file.number = 0;
    return status;
}

enum status attachment_codec_open(struct attachment_codec *codec, struct change *change)
{
    struct bytes filter, kept;
    if (!split_attachment(change->attachment, &filter, &kept))
        return STATUS_CORRUPT;
    const enum status status = read_filter(codec, filter, &change->filter);
    if (status != STATUS_OK || kept.size == 0)
        return status;
    return read_hashes(codec, kept, false, &change->kept);
}
