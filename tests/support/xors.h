/* Numbered items for Xor filters on a test server. */
#ifndef TESTS_SUPPORT_XORS_H
#define TESTS_SUPPORT_XORS_H

#include "tests/support/server.h"

/* Writes a list of <prefix>0 to <prefix><n_items - 1> in the scratch directory. Returns its path.
 */
const char *write_list(const char *name, const char *prefix, uint64_t n_items);

/* Appends <prefix><first> to <prefix><end - 1> to the upload "<key> <name>". Returns the last
 * count received. An error fails the test. */
uint64_t append_range(redisContext *client, const char *key, const char *name, const char *prefix,
                      uint64_t first, uint64_t end);

/* Whether XF.INFO shows a filter with no load open. */
bool xor_is_ready(redisContext *client, const char *key);

/* `usual`, or under TEST_SOAK `soaking`. */
uint64_t soak_or(uint64_t soaking, uint64_t usual);

#endif
