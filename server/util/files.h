/* Whole reads and writes on file descriptors. STATUS_IO leaves the cause in errno. */
#ifndef SERVER_UTIL_FILES_H
#define SERVER_UTIL_FILES_H

#include <stdint.h>
#include <stdio.h>

#include "lib/base.h"
#include "lib/codec.h"
#include "lib/status.h"

MUST_CHECK enum status file_write_all(int fd, const void *data, size_t size);

/* STATUS_TRUNCATED if the file ends first. */
MUST_CHECK enum status file_read_at(int fd, void *data, size_t size, uint64_t offset);

MUST_CHECK enum status directory_sync(const char *dir); /* Makes the names in it durable. */

void file_close_quietly(int fd); /* Leaves errno as it was. Accepts -1. */

const char *file_temporary_directory(void); /* TMPDIR, or /tmp. */

/* A new file there without a name, for writing and then reading. NULL on failure. */
FILE *file_open_temporary(void);

#endif
