/* Read leases, by which an acknowledged write is seen on every node.
 *
 * A node registers in the engine as a reader, and reports each position that it reaches. A write is
 * acknowledged once every reader has passed its entry. The engine tells a reader its head at each
 * renewal; once the reader has applied that much, it may answer checks until LEASE_MS after it sent
 * the renewal. Another node evicts a reader only after it has itself watched the same renewal stand
 * for longer than that. So no clock is compared with another, and only their rates must agree. */
#ifndef SERVER_FLEET_LEASE_H
#define SERVER_FLEET_LEASE_H

#include "lib/buffer.h"
#include "server/fleet/engine_log.h"

enum {
    LEASE_MS = 1600,
    LEASE_RENEWAL_MS = 300,
    LEASE_LAPSE_MS = LEASE_MS + LEASE_MS / 32, /* On another's clock, which may be 3% faster. */
};

/* One renewal of one node's lease. Its numbers only rise. */
struct renewal {
    uint64_t node_id;
    uint64_t number;
};

/* Registers a reader, and gives the log's head. `applied` is the reader's position, and the term in
 * which it last inspected the log. If the fleet is closed or in another term, nothing is done and
 * the head is 0. */
MUST_CHECK bool lease_renew(struct engine_connection *connection, struct renewal renewal,
                            struct term_position applied, uint64_t *head, struct error *error);

/* The node must have stopped answering checks first. A call that is held up in the network does not
 * end a renewal later than `last`. */
MUST_CHECK bool lease_release(struct engine_connection *connection, struct renewal last,
                              struct error *error);

/* Queues a report, whose reply the caller reads with script_finish. */
void lease_begin_report(struct engine_connection *connection, uint64_t node_id, uint64_t position);

/* Waits until every reader has passed `position`, and gives the last entry that they all have. That
 * is left as it is if the time runs out. */
MUST_CHECK bool lease_await_readers(struct engine_connection *connection, uint64_t position,
                                    unsigned wait_ms, struct term_position *visible,
                                    struct error *error);

/* Evicts the readers whose last renewal is among the `lapsed`, and then appends to `behind` the
 * last renewal of each reader that has not passed `position`. Both are arrays of struct renewal. */
MUST_CHECK bool lease_list_readers(struct engine_connection *connection, uint64_t position,
                                   struct bytes lapsed, struct buffer *behind, struct error *error);

#endif
