/* The filter file: the one form in which a filter is stored or sent. See docs/formats.md. */
#ifndef LIB_FILTER_FILE_H
#define LIB_FILTER_FILE_H

#include <stdint.h>

#include "lib/codec.h"
#include "lib/filter.h"

enum { FILTER_FILE_VERSION = 2, FILTER_FILE_MAGIC_SIZE = 8, FILTER_FILE_HEADER_SIZE = 32 };

/* Whether `start` begins as a filter file does, of whatever version. */
bool filter_file_recognise(struct bytes start);

/* Tells a file's kind from its first FILTER_FILE_HEADER_SIZE bytes. Fails as filter_file_read. */
MUST_CHECK enum status filter_file_identify(struct bytes start, const struct filter_ops **ops);

/* Writes a filter that other threads may be using. The file holds every write that ended before
 * `mark` (from filter_mark) was taken, and perhaps later ones. No lock is held while the sink runs.
 * Fails as the sink does, or with STATUS_NOMEM. */
MUST_CHECK enum status filter_file_write(struct filter *filter, uint64_t mark, struct sink *sink);

/* Reads and validates one filter, and leaves the source just past it. Allocates in proportion to
 * what the source really holds. Fails as the source does, or with STATUS_FOREIGN, STATUS_NEWER,
 * STATUS_TRUNCATED, STATUS_CORRUPT or STATUS_NOMEM. */
MUST_CHECK enum status filter_file_read(struct source *source, struct budget *budget,
                                        struct filter **out);

#endif
