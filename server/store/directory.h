/* The data directory: its lock, the names of its files, and how one is written and read. */
#ifndef SERVER_STORE_DIRECTORY_H
#define SERVER_STORE_DIRECTORY_H

#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>

#include "lib/buffer.h"
#include "server/util/error.h"

enum file_kind {
    FILE_MANIFEST,
    FILE_SNAPSHOT,
    FILE_JOURNAL,
    FILE_FILTER,
    FILE_HASHES,
    FILE_TEMPORARY,
};

struct file_name {
    enum file_kind kind;
    uint64_t number;
};

struct file_path {
    char text[PATH_MAX];
};

struct file_path directory_path(const char *dir, struct file_name name);

/* Makes the directory if it is missing, and keeps other servers out of it until *fd is closed. */
MUST_CHECK bool directory_lock(const char *dir, int *fd, struct error *error);

/* Visits each file whose name is a struct file_name, and no other. The visitor may remove it. */
typedef void directory_visitor(void *context, const char *dir, struct file_name name);
MUST_CHECK enum status directory_list(const char *dir, directory_visitor *visit, void *context);

void directory_remove(const char *dir, struct file_name name);

/* Syncs a file a piece at a time, so that a sync of the journal never queues behind all of it. */
MUST_CHECK enum status directory_sync_file(const char *path, uint64_t size);

/* A file that is written under a temporary name, and then appears whole and synced, or not at all.
 */
struct draft {
    struct sink sink;
    const char *dir;
    struct file_name name;
    int fd;
    uint64_t size; /* The bytes written to `fd` so far. */
    struct buffer pending;
    const _Atomic bool *cancel; /* Or NULL. Once it is set, writes fail with STATUS_CANCELLED. */
};

/* Close the draft whatever happened, and say in `status` how the writing went. If it succeeded, the
 * draft is published under `name`; otherwise it is removed. Returns the first failure. */
MUST_CHECK enum status draft_open(struct draft *draft, const char *dir);
MUST_CHECK enum status draft_close(struct draft *draft, enum status status, struct file_name name);

struct stored_file {
    struct source source;
    int fd;
    uint64_t size;
    uint64_t offset; /* Of the next read from `fd`. */
    size_t n_buffered, n_used;
    char buffer[64 * KIB];
};

/* Close the file whatever happened. */
MUST_CHECK enum status stored_file_open(struct stored_file *file, const char *dir,
                                        struct file_name name);
void stored_file_close(struct stored_file *file);

/* The start of a manifest or of a journal file: a magic number, and the format's version under a
 * checksum of its own, so that a flipped bit is not taken for a later version. Every file begins
 * as version 1, and a journal file is raised to 2 before it takes a record that needs that. */
enum { STORE_VERSION = 1, NEWEST_STORE_VERSION = 2, STORE_MAGIC_SIZE = 8, STORE_HEADER_SIZE = 24 };
void store_encode_header(struct encoder *encoder, const char magic[static STORE_MAGIC_SIZE],
                         uint64_t version);
void store_decode_header(struct decoder *decoder, const char magic[static STORE_MAGIC_SIZE]);

#endif
