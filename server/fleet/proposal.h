/* Changes that a node asks its fleet to make, in order, and what became of each. */
#ifndef SERVER_FLEET_PROPOSAL_H
#define SERVER_FLEET_PROPOSAL_H

#include "server/fleet/engine_log.h"
#include "server/keyspace/keyspace.h"
#include "server/util/progress.h"

/* The most items in one write, which every node applies in one slice. */
enum { WRITE_MAX_ITEMS = 2048 };

enum write_state { WRITE_UNSENT, WRITE_SENT, WRITE_SETTLED };

/* One change of a proposal. Besides failing as the change does, it fails with STATUS_STALE if it
 * was not made, and with STATUS_UNCERTAIN if that is not known. */
struct write {
    struct change change;
    /* A write of items brings them unhashed, since only the fleet's order decides which filter they
     * will meet. `result` has room for their outcomes. */
    const struct bytes *items;
    size_t n_items;
    bool follows_read; /* In a block: `observe` is called just before it is applied. */

    enum status status;
    struct change_result result;

    /* These belong to the fleet. */
    enum write_state state;
    struct write *next_merged;
};

enum { PROPOSAL_SETTLED = 1 };

/* The proposer sets the first group of fields, and zeroes the rest. From fleet_propose until
 * `progress` reaches PROPOSAL_SETTLED, the proposal and all that it points to are the fleet's. */
struct proposal {
    struct write *writes;
    size_t n_writes;
    /* Makes the proposal a block, which every node applies whole, in one pause, or not at all. This
     * node's follower calls it in that pause, when the first `n_applied` writes have been applied:
     * before each write that follows a read, and at the end. */
    void (*observe)(struct proposal *proposal, size_t n_applied, struct actor *actor);
    struct blob attachment; /* Holds the filter of a proposal's only write, if that brings one. */
    struct progress progress;

    enum status failure; /* Why the writes that were not applied were given up; or STATUS_OK. */

    /* Used by round.c. */
    size_t n_settled;    /* All the writes before this one are settled. */
    struct buffer parts; /* Of the present round. */
    size_t n_parts_applied;

    /* Used by proposals.c, under its mutex. */
    struct link link;
    uint64_t deadline_ms;
    uint64_t ticket;       /* Of the present round; 0 while the proposal is queued. */
    uint64_t batch_ticket; /* Of the batch that holds the round. */
    uint64_t term;         /* Of the entry that the engine acknowledged, like the next two. */
    uint64_t position;
    uint64_t appended_token;
    uint64_t applied_token; /* Of the entry that was applied, which a failover can make another. */
    bool is_claimed;        /* The appender or the follower is using it, outside the mutex. */
};

#endif
