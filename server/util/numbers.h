/* Numbers as clients, settings and flags write them. Each call takes the whole text or fails. */
#ifndef SERVER_UTIL_NUMBERS_H
#define SERVER_UTIL_NUMBERS_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/base.h"
#include "lib/bytes.h"

MUST_CHECK bool parse_u64(struct bytes text, uint64_t *out);
MUST_CHECK bool parse_i64(struct bytes text, int64_t *out);
MUST_CHECK bool parse_double(struct bytes text, double *out); /* Finite ones only. */

/* A size in bytes, with the units of redis.conf: k, m and g are powers of 1000; kb, mb and gb are
 * powers of 1024. */
MUST_CHECK bool parse_size(struct bytes text, uint64_t *out);

/* From the kernel's generator: for seeds and tokens. */
uint64_t random_u64(void);

#endif
