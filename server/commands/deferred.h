/* The commands of one connection whose replies wait for the fleet: a pipelined run of writes, or a
 * MULTI block that writes.
 *
 * Each handler runs once. It adds its changes here, and says how to reply when their results are
 * known. The changes go to the fleet as one proposal, and the connection waits for that without a
 * thread. A block's reads are kept, and run between its writes as the follower applies those. */
#ifndef SERVER_COMMANDS_DEFERRED_H
#define SERVER_COMMANDS_DEFERRED_H

#include "server/commands/call.h"
#include "server/fleet/proposal.h"

struct deferred;

/* How one command replies, given the writes that it added. `rule` and `missing` are static, and are
 * for `reply` to interpret. */
struct conclusion {
    void (*reply)(const struct call *call, const struct conclusion *conclusion,
                  const struct write *writes, size_t n_writes);
    const void *rule;
    const char *missing;
};

typedef void request_runner(const struct call *call, struct bytes requests);

/* Sets the session's `deferred`, and points call->reply at a place for the replies that need no
 * result. `run_reads` is NULL unless it is for a block. Replies if it fails. */
MUST_CHECK bool deferred_begin(struct call *call, request_runner *run_reads);

/* A command adds any number of changes, and then its conclusion. All that a change points to is
 * copied. `items`, if there are any, are to be hashed into its effect. */
void deferred_add_change(const struct call *call, const struct change *change,
                         const struct bytes *items, size_t n_items);
void deferred_add_conclusion(const struct call *call, struct conclusion conclusion);

/* Keeps requests of a block that only read. They stay where they are until the block is over. */
void deferred_add_reads(const struct call *call, struct bytes requests);

/* Sends the proposal. Until deferred_progress reaches PROPOSAL_SETTLED, only the follower may use
 * the session, apart from its replies. */
void deferred_propose(const struct call *call);
struct progress *deferred_progress(struct deferred *deferred);

/* Whether replying would be too long a job for a loop. */
bool deferred_is_large(const struct deferred *deferred);

/* Once the proposal is settled: appends every reply to call->reply, and ends the block, if any. */
void deferred_reply(const struct call *call);

/* Frees the session's `deferred`, if it has one. Its proposal is settled. */
void deferred_end(struct session *session, struct clients *clients);

#endif
