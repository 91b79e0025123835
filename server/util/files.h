/* Whole reads and writes on file descriptors. */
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

void file_close(int fd); /* Accepts -1. */

const char *file_temporary_directory(void); /* TMPDIR, or /tmp. */

/* A new file there without a name, for writing and then reading. */
MUST_CHECK enum status file_open_temporary(FILE **out);

#endif
