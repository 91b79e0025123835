/* Bytes whose last eight are the checksum of all the others, as encode_checksum writes it: an Xor
 * filter's kept hashes, or a backup. */
#ifndef SERVER_UTIL_CHECKSUMMED_H
#define SERVER_UTIL_CHECKSUMMED_H

#include "lib/codec.h"

/* Reads the source to its end, and passes every byte on to `copy` unless that is NULL. Fails as
 * either of them does, or with STATUS_TRUNCATED or STATUS_CORRUPT. */
MUST_CHECK enum status checksummed_verify(struct source *source, struct sink *copy);

#endif
