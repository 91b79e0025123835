/* Filters that come from RedisBloom's SCANDUMP. They keep its hashing and layout, so they give its
 * answers, and are otherwise filters like any other. See docs/formats/redisbloom.md.
 *
 * A dump is a header chunk, whose iterator is 1, and data chunks, each with an iterator of 1 plus
 * the offset of its end. The data has no checksum: the caller must enforce that order. */
#ifndef LIB_REDISBLOOM_DUMP_H
#define LIB_REDISBLOOM_DUMP_H

#include <stdint.h>

#include "lib/codec.h"
#include "lib/filter.h"

/* NULL if `bytes` are the header of a dump of that family, and then *data_size is the number of
 * bytes that must follow. Otherwise a static phrase that says what is wrong with it. Allocates
 * nothing. */
const char *redisbloom_header_problem(enum filter_family family, struct bytes bytes,
                                      uint64_t *data_size);

/* Builds the filter from its header and all the data, which must be the whole of the source.
 * `seed` is only passed on to a native filter made from its spec. Fails as the source does, or with
 * STATUS_TRUNCATED, STATUS_CORRUPT or STATUS_NOMEM. */
MUST_CHECK enum status redisbloom_load(enum filter_family family, struct bytes bytes,
                                       struct source *data, uint64_t seed, struct budget *budget,
                                       struct filter **out);

#endif
