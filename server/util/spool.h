/* Bytes of any size, written once and then read: a dump in transit, an Xor filter's kept hashes.
 * They lie in counted memory while they are few or there is no directory, and otherwise in a file.
 *
 * One thread writes. After spool_finish, any number may read. */
#ifndef SERVER_UTIL_SPOOL_H
#define SERVER_UTIL_SPOOL_H

#include <stdatomic.h>
#include <stdint.h>

#include "lib/buffer.h"
#include "lib/codec.h"

/* Files with this prefix belong to no one after a restart. */
#define SPOOL_FILE_PREFIX "tmp-"

struct spool {
    struct sink sink;
    uint64_t size;
    struct buffer memory; /* The bytes, while there is no file. */
    const char *dir;
    char *path; /* Of the file, which the last release removes. */
    int fd;     /* While the file is being written. */
    _Atomic uint32_t references;
    uint64_t stored_as; /* For the store: the number under which it holds these bytes, or 0. */
};

/* `dir` is "" for none, and must outlive the spool. NULL if out of memory. */
struct spool *spool_create(const char *dir, struct budget *budget);

/* Makes a finished spool of an existing file, through a hard link of its own. */
MUST_CHECK enum status spool_adopt(const char *dir, const char *path, struct spool **out);

struct spool *spool_retain(struct spool *spool);
void spool_release(struct spool *spool); /* Accepts NULL. */

/* As spool_create, for about `size` bytes. If they are to lie in memory, that is taken now, so that
 * a lack of it shows before the work and growth wastes nothing. */
struct spool *spool_create_for(const char *dir, struct budget *budget, uint64_t size);

/* Writing fails with STATUS_NOMEM or STATUS_IO, and the spool is then good only for release. */
MUST_CHECK enum status spool_write(struct spool *spool, const void *data, size_t size);
MUST_CHECK enum status spool_finish(struct spool *spool);

struct spool_reader {
    struct source source;
    const struct spool *spool;
    uint64_t offset;
    int fd;
};

/* Reads from `offset`, at most spool->size, to the end. Close the reader whatever happened. */
struct spool_reader spool_reader_open(const struct spool *spool, uint64_t offset);
void spool_reader_close(struct spool_reader *reader);

#endif
