/* The "no" of a followed filter, which stands only if the filter is fresh enough. */
#ifndef SERVER_COMMANDS_DENIALS_H
#define SERVER_COMMANDS_DENIALS_H

#include "server/commands/call.h"
#include "server/loads/freshness.h"

/* Call it before the filter is read. A block or script that writes cannot be run again, so it is
 * never told to wait. */
enum verdict denials_judge(const struct call *call, const struct freshness *freshness);

/* Turns each "no" that may be untrue into a "maybe". If a fence could tell, it asks for one
 * instead, sets the session's `awaited` and returns false: the request is then left to run again.
 */
MUST_CHECK bool denials_review(const struct call *call, struct freshness *freshness,
                               enum verdict verdict, const struct bytes *items, size_t n_items,
                               uint8_t *answers);

#endif
