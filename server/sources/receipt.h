/* A receipt holds the checksum of the file that a key was last preloaded from, so that a restart
 * need not load it again. It is a file in `dir`, named preload-<XXH3-64 of the key>, with one line
 * of text. A receipt that is missing or damaged only means that the file is loaded again. */
#ifndef SERVER_SOURCES_RECEIPT_H
#define SERVER_SOURCES_RECEIPT_H

#include "server/loads/input_file.h"

/* Finds the checksum of a file, and whether it is a filter file rather than a list. A filter file
 * carries its own checksums, so only a list has to be read through. */
MUST_CHECK enum status receipt_sum_file(const struct input_file *file, const _Atomic bool *cancel,
                                        bool *is_filter, uint64_t *checksum);

MUST_CHECK bool receipt_read(const char *dir, struct bytes key, uint64_t *checksum);

/* These two sync the disk before they return. */
MUST_CHECK bool receipt_write(const char *dir, struct bytes key, uint64_t checksum,
                              struct error *error);
MUST_CHECK enum status receipt_remove(const char *dir, struct bytes key);

#endif
