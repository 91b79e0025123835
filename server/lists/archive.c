/* Every packing but gzip, by libarchive. It is given one layer at a time, so that each is read to
 * its end: left to read a .tar.xz alone, it would stop at the tar's end and never see the checksum.
 *
 * Name only the readers that are used. The library is linked statically so that the others, one of
 * which needs libxml2 and ICU, stay out of the program. */
#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <stdlib.h>

#include "server/lists/stream.h"

enum { ZIP_END_SIGNATURE = 0x504b0506, ZIP_END_RECORD_SIZE = 22 };

static const struct {
    const char *name;
    int (*support)(struct archive *);
} PACKINGS[] = {
    [PACKING_XZ] = {"xz", archive_read_support_filter_xz},
    [PACKING_ZSTD] = {"zstd", archive_read_support_filter_zstd},
    [PACKING_BZIP2] = {"bzip2", archive_read_support_filter_bzip2},
    [PACKING_LZ4] = {"lz4", archive_read_support_filter_lz4},
    [PACKING_ZIP] = {"zip", archive_read_support_format_zip_streamable},
    [PACKING_TAR] = {"tar", archive_read_support_format_tar},
};

struct unpacker {
    struct list_stream stream;
    enum list_packing packing;
    struct archive *archive;
    locale_t utf8; /* libarchive gives a file's name only if the locale can spell it. */
    char *file_name;
    bool has_file;

    uint64_t n_taken;     /* From the layer below. */
    uint32_t last_four;   /* Zip: the last bytes taken. */
    uint64_t end_of_file; /* Zip: where the last end record that was seen ends; 0 before one. */
};

static bool holds_files(const struct unpacker *unpacker)
{
    return unpacker->packing == PACKING_ZIP || unpacker->packing == PACKING_TAR;
}

static bool fail_damaged(struct unpacker *unpacker, const char *cause)
{
    /* If the layer below has failed, that is the cause. */
    return unpacker->stream.error->status == STATUS_OK &&
           FAIL_AS(unpacker->stream.error, STATUS_CORRUPT,
                   "the %s data is cut off or damaged (%.100s); export or copy the file again",
                   PACKINGS[unpacker->packing].name, cause != NULL ? cause : "it ends too soon");
}

static bool fail_library(struct unpacker *unpacker)
{
    return fail_damaged(unpacker, archive_error_string(unpacker->archive));
}

/* Reading a zip as a stream stops before its directory, so a cut there would go unnoticed. */
static void find_zip_end(struct unpacker *unpacker, struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        unpacker->last_four = unpacker->last_four << 8 | (unsigned char)bytes.data[i];
        if (unpacker->last_four == ZIP_END_SIGNATURE)
            unpacker->end_of_file = unpacker->n_taken + i - 3 + ZIP_END_RECORD_SIZE;
    }
}

static la_ssize_t take_below(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct unpacker *const unpacker = context;
    struct bytes bytes;
    if (!list_stream_take(unpacker->stream.below, &bytes))
        return -1;
    if (unpacker->packing == PACKING_ZIP)
        find_zip_end(unpacker, bytes);
    unpacker->n_taken += bytes.size;
    *data = bytes.data;
    return (la_ssize_t)bytes.size;
}

/* What macOS adds to the archives that it makes. */
static bool is_metadata(const char *path)
{
    const char *const slash = strrchr(path, '/');
    const char *const name = slash != NULL ? slash + 1 : path;
    return strncmp(name, "._", 2) == 0 || strcmp(name, ".DS_Store") == 0;
}

static bool is_part_of_workbook(const char *path)
{
    static const char *const starts[] = {"[Content_Types].xml", "_rels/", "docProps/", "xl/",
                                         "mimetype"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (strncmp(path, starts[i], strlen(starts[i])) == 0)
            return true;
    }
    return false;
}

/* Moves to the next regular file. *path is NULL if there is none, and lasts until the next call. */
static bool next_file(struct unpacker *unpacker, const char **path)
{
    locale_t before = uselocale(unpacker->utf8);
    struct archive_entry *entry = NULL;
    int result;
    *path = NULL;
    do {
        result = archive_read_next_header(unpacker->archive, &entry);
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            break;
        const char *const name = archive_entry_pathname(entry);
        if (archive_entry_filetype(entry) == AE_IFREG && (name == NULL || !is_metadata(name)))
            *path = name != NULL ? name : "";
    } while (*path == NULL);
    uselocale(before);

    if (*path != NULL && archive_entry_is_encrypted(entry))
        return FAIL_AS(unpacker->stream.error, STATUS_FOREIGN,
                       "the archive is encrypted; unpack it first");
    return *path != NULL || result == ARCHIVE_EOF || fail_library(unpacker);
}

static bool check_end(struct unpacker *unpacker)
{
    const char *other = NULL;
    if (unpacker->has_file && holds_files(unpacker) && !next_file(unpacker, &other))
        return false;
    if (other != NULL)
        return FAIL_AS(unpacker->stream.error, STATUS_FOREIGN,
                       "the archive holds more than one file (\"%.100s\", \"%.100s\"); unpack "
                       "the one with the list",
                       unpacker->file_name, other);

    la_ssize_t size;
    do
        size = take_below(NULL, unpacker, &(const void *){NULL});
    while (size > 0);
    if (size < 0)
        return false;
    if (unpacker->packing == PACKING_ZIP)
        return (unpacker->end_of_file != 0 && unpacker->end_of_file <= unpacker->n_taken) ||
               fail_damaged(unpacker, NULL);
    return holds_files(unpacker) ||
           (uint64_t)archive_filter_bytes(unpacker->archive, -1) == unpacker->n_taken ||
           fail_damaged(unpacker, "other bytes follow its end");
}

static bool produce(struct list_stream *stream, char *out, size_t room, size_t *size)
{
    struct unpacker *const unpacker = CONTAINER_OF(stream, struct unpacker, stream);
    const la_ssize_t result =
        unpacker->has_file ? archive_read_data(unpacker->archive, out, room) : 0;
    if (result < 0)
        return fail_library(unpacker);
    *size = (size_t)result;
    return result > 0 || check_end(unpacker);
}

static bool open_first_file(struct unpacker *unpacker)
{
    struct archive *const archive = unpacker->archive;
    struct error *const error = unpacker->stream.error;
    if (PACKINGS[unpacker->packing].support(archive) != ARCHIVE_OK ||
        (!holds_files(unpacker) && (archive_read_support_format_raw(archive) != ARCHIVE_OK ||
                                    archive_read_support_format_empty(archive) != ARCHIVE_OK)))
        return succeeded(STATUS_NOMEM, error);
    if (archive_read_open(archive, unpacker, NULL, take_below, NULL) != ARCHIVE_OK)
        return fail_library(unpacker);
    /* Data that is too short to be recognised would be passed on as it stands. */
    if (!holds_files(unpacker) && archive_filter_code(archive, 0) == ARCHIVE_FILTER_NONE)
        return fail_damaged(unpacker, NULL);

    const char *path;
    if (!next_file(unpacker, &path))
        return false;
    unpacker->has_file = path != NULL;
    if (path == NULL || !holds_files(unpacker))
        return true;
    if (unpacker->packing == PACKING_ZIP && is_part_of_workbook(path))
        return FAIL_AS(error, STATUS_FOREIGN,
                       "the file is an .xlsx or .ods workbook; save it as CSV");
    unpacker->stream.file_name = unpacker->file_name = strdup(path);
    return unpacker->file_name != NULL || succeeded(STATUS_NOMEM, error);
}

static void fini(struct list_stream *stream)
{
    struct unpacker *const unpacker = CONTAINER_OF(stream, struct unpacker, stream);
    archive_read_free(unpacker->archive);
    if (unpacker->utf8 != NULL)
        freelocale(unpacker->utf8);
    free(unpacker->file_name);
}

bool list_stream_push_archive(struct list_stream **top, enum list_packing packing)
{
    struct error *const error = (*top)->error;
    if (!list_stream_push(top, sizeof(struct unpacker), error))
        return false;
    struct unpacker *const unpacker = CONTAINER_OF(*top, struct unpacker, stream);
    unpacker->stream.produce = produce;
    unpacker->stream.fini = fini;
    unpacker->packing = packing;
    unpacker->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    unpacker->archive = archive_read_new();
    return unpacker->archive != NULL ? open_first_file(unpacker) : succeeded(STATUS_NOMEM, error);
}
