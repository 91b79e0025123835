/* What preload remembers across restarts: the checksum of the file that a key was last loaded from.
 * Each key has one file in `dir`, named preload-<XXH3-64 of the key>, that holds one line of text.
 * A receipt that is missing or damaged only means that the file is loaded again. */
#ifndef SERVER_SOURCES_RECEIPT_H
#define SERVER_SOURCES_RECEIPT_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/bytes.h"
#include "server/util/error.h"

MUST_CHECK bool receipt_read(const char *dir, struct bytes key, uint64_t *checksum);

/* Both are on the disk when they return. */
MUST_CHECK bool receipt_write(const char *dir, struct bytes key, uint64_t checksum,
                              struct error *error);
MUST_CHECK enum status receipt_remove(const char *dir, struct bytes key);

#endif
