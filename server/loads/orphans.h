/* An orphan is a token that is open in the keyspace after the server that opened it has gone. No
 * one can publish it, so it must be closed. Call these outside the gate. */
#ifndef SERVER_LOADS_ORPHANS_H
#define SERVER_LOADS_ORPHANS_H

#include "server/keyspace/keyspace.h"

/* After a restart every open token is an orphan. This closes them on this server alone, and fails
 * as change_apply does. */
MUST_CHECK enum status orphans_close_all(struct keyspace *keyspace);

/* The same for rebuilds alone. After a repair of a fleet's log, one that is open may have been
 * begun from a filter that lacked the entries which were brought back. */
MUST_CHECK enum status orphans_close_rebuilds(struct keyspace *keyspace);

/* In a fleet, each node keeps renewing its registry's tokens with the engine. This asks the engine
 * about one token, and returns false if it cannot. */
typedef bool renewal_query(void *context, uint64_t token, bool *is_renewed);

/* Closes, through the fleet's log, the tokens that are not renewed and were already `suspects`. The
 * other unrenewed ones become the suspects, since after an outage their nodes need a moment to
 * renew them. `suspects` is an array of uint64_t that starts empty, and the caller frees it. */
void orphans_close_unrenewed(struct keyspace *keyspace, renewal_query *query, void *context,
                             struct buffer *suspects);

#endif
