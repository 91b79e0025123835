/* How a filter file is cut up for SCANDUMP and LOADCHUNK. See docs/formats/dumps.md.
 *
 * A dump is a header and then the file, in chunks of one size. Each chunk's iterator is one more
 * than the last:
 *
 *     bit 52    bits 51 to 24    bits 23 to 0
 *     1         the dump's id    the chunk's number, 0 for the header
 *
 * It stays below 2^53 for clients whose only numbers are doubles, and above any of RedisBloom's. */
#ifndef SERVER_LOADS_CHUNK_H
#define SERVER_LOADS_CHUNK_H

#include "lib/filter.h"

#define CHUNK_SIZE MIB /* The least that proto-max-bulk-len can be. */
#define CHUNK_MAX_NUMBER (((uint64_t)1 << 24) - 1)
#define CHUNK_MAX_FILE_SIZE (CHUNK_MAX_NUMBER * CHUNK_SIZE)

enum { CHUNK_HEADER_SIZE = 32, CHUNK_MAX_HEADER_SIZE = 48, REDISBLOOM_HEADER_ITERATOR = 1 };

struct chunk_header {
    enum filter_family family; /* 0 if the file is a backup. */
    uint64_t file_size;
    bool has_kept; /* An Xor filter's kept hashes follow the file. */
    uint64_t kept_size;
};

/* The iterator of a dump's header. Only the low bits of `id` count. */
static inline uint64_t chunk_first_iterator(uint64_t id)
{
    return (uint64_t)1 << 52 | (id & ((1 << 28) - 1)) << 24;
}

static inline uint64_t chunk_number(uint64_t iterator)
{
    return iterator & CHUNK_MAX_NUMBER;
}

/* Whether this is the iterator of a header, ours or RedisBloom's. */
static inline bool chunk_is_header(uint64_t iterator)
{
    return iterator == REDISBLOOM_HEADER_ITERATOR ||
           (iterator >> 52 == 1 && chunk_number(iterator) == 0);
}

/* Returns the part of `out` that it filled. */
struct bytes chunk_header_write(struct chunk_header header, char out[static CHUNK_MAX_HEADER_SIZE]);

/* Fails with STATUS_FOREIGN, STATUS_NEWER or STATUS_CORRUPT. */
MUST_CHECK enum status chunk_header_read(struct bytes bytes, struct chunk_header *out);

#endif
