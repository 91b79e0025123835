/* A backup file whose checksums have been verified, open for reading. */
#ifndef SERVER_CLI_BACKUP_FILE_H
#define SERVER_CLI_BACKUP_FILE_H

#include <stdio.h>

#include "server/loads/backup.h"
#include "server/loads/chunk.h"

/* Its filter file and its kept hashes lie end to end, as in the dump that `header` announces. */
struct saved_filter {
    struct bytes key;
    uint64_t expire_at_ms; /* 0 for never. */
    uint64_t offset;
    struct chunk_header header;
};

struct backup_file {
    const char *name;
    FILE *stream;
    uint64_t size;
    struct backup_heading heading;
    struct saved_filter *filters; /* As many as the heading says. */
    char *index;                  /* Holds their keys. */
};

/* Whether `path` is a regular file that begins as a backup does, of whatever version. */
bool backup_file_recognise(const char *path);

/* "-" is standard input. That, or a pipe, is first copied to a temporary file. Complains if it
 * fails. Close the file whatever happened. */
MUST_CHECK bool backup_file_open(struct backup_file *file, const char *path);
void backup_file_close(struct backup_file *file);

/* Decodes and validates one filter. NULL after complaining; otherwise the caller releases it. */
struct filter *backup_file_decode(const struct backup_file *file, const struct saved_filter *saved);

#endif
